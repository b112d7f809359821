"""Judges the gate's verdicts by MuJoCo's kinematics. It takes the judge program and a number of goals."""

import sys

from cases import PATH_TOLERANCE, SAMPLE, Gate, arm, random_case, received, sampled


def main(program: str, count: str) -> None:
    gate = Gate(program)
    admitted = grazing = outside = clear = escapes = 0
    misses, nearest, fastest = [], 1.0, 0.0
    for seed in range(int(count)):
        case = random_case(seed)
        answer = gate.ask(pose=case.pose.tolist(), envelope=case.envelope, goal=case.goal)
        grazing += abs(case.spare) < 0.03 or abs(case.haste - 1) < 0.05
        outside += case.spare < 0 or case.haste > 1
        if case.spare >= 0.02 and case.haste <= 0.95:
            clear += 1
            misses += [f"{seed}: {answer['refusal']}"] if "refusal" in answer else []
        if "motion" in answer:
            sweep = arm.sweep(sampled(received(answer["motion"])))
            clearance, haste = sweep.clearance(case.judged).min(), sweep.speeds(SAMPLE).max() / case.envelope["max_speed"]
            admitted, nearest, fastest = admitted + 1, min(nearest, clearance), max(fastest, haste)
            if clearance < PATH_TOLERANCE or haste > 1:
                escapes += 1
                print(f"{seed} was admitted with a clearance of {clearance:.4f} m, at {haste:.3f} of max_speed")
    print(*misses[:10], f"{count} goals: {grazing} graze a limit, {outside} break one, {admitted} were admitted", sep="\n")
    print(f"{escapes} of those leave their envelope; the nearest keeps {nearest * 1e3:.1f} mm, the fastest {fastest:.1%} of max_speed")
    print(f"{clear - len(misses)} of the {clear} that clear it by the margin and 2 cm were admitted")
    sys.exit(bool(escapes or len(misses) > clear / 100 or min(clear, outside) < int(count) / 5))


main(*sys.argv[1:])
