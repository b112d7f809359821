"""The example's story. It takes the simulator's URL, a sandbox, and a directory for the drawings."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import drawings
import numpy as np
from cell import Record, Refused, Sandbox, post
from kinematics import Array, Json, Kinematics
from spline import Spline, goal, point
from websockets.sync.client import connect

WORKSPACE = {"min": [-0.4, -0.65, -0.05], "max": [0.9, 0.8, 0.95]}
BIN_B = {"min": [0.43, -0.02, -0.05], "max": [0.67, 0.22, 0.12]}
ENVELOPE: Json = {"type": "robot", "arm": "ur5e", "workspace": [WORKSPACE], "keep_out": [BIN_B]}
ENVELOPE |= {"max_speed": 1.0, "max_force": 40}
A, B, PLATE = (0.45, -0.3), (0.55, 0.1), (0.25, 0.5)
OPEN, SHUT, HIGH = 0.0, 0.02, 0.33
SAMPLE = 0.01

arm = Kinematics()


def claim(holds: object, text: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {text}")
    print(f"  ok  {text}", flush=True)


def to(place: tuple[float, float], height: float, seconds: float, finger: float = SHUT) -> Json:
    return goal([point(seconds, arm.reach(*place, height, finger))])


def planned(start: Array, motion: Json) -> Array:
    spline = Spline(motion["trajectory"], 0, point(0, start))
    return spline.at(np.linspace(0, spline.end, 2000))


def codes(results: list[Json]) -> list[int]:
    return [result["error_code"] for result in results]


class Story:
    def __init__(self, box: Sandbox, record: Record) -> None:
        self.box, self.record, self.start = box, record, record.mark()

    def latest(self, field: str) -> Array:
        return np.asarray(self.record.since(self.record.mark(), field)[0])

    def pick(self) -> None:
        print("A step may use bin A, and must keep out of bin B:")
        step = self.box.open("pick_from_bin_a", ENVELOPE)
        lifted = to(A, 0.15, 0.6)
        sweep = to((0.3, 0.46), 0.15, 3)
        goals = [to(A, 0.022, 0.8, OPEN), to(A, 0.022, 0.3), lifted, sweep]
        *picked, swept = self.box.drive(step, goals)
        post(f"/v1/steps/{step['id']}/close")
        height = self.latest("part")[2]
        claim(codes(picked) == [0, 0, 0] and height > 0.1, f"the pick completes: the part is {height:.2f} m up")
        claim(self.record.limits == {"speed": 1, "force": 40, "mass": 0.1}, "the controller was given the limits")

        start = np.array(lifted["trajectory"]["points"][0]["positions"])
        self.refused = arm.sweep(planned(start, sweep))
        clearance = self.refused.clearance(ENVELOPE).min(axis=1)
        claim(min(clearance[0], clearance[-1]) > 0.05 > 0 > clearance.min(), "a sweep has legal ends, but crosses bin B")
        claim(swept["error_code"] == -1 and "keep_out" in swept["error_string"], f"refused: {swept['error_string']}")
        claim(np.abs(self.latest("pose") - start)[:6].max() < 1e-3, "nothing moved")

    def press(self) -> None:
        print("The next presses on a plate, with a ceiling of 40 N:")
        step, mark = self.box.open("press", ENVELOPE), self.record.mark()
        waypoints = [(0.5, A, HIGH), (2.5, PLATE, HIGH), (3.3, PLATE, 0.125)]
        over = goal([point(seconds, arm.reach(*place, height, SHUT)) for seconds, place, height in waypoints])
        results = self.box.drive(step, [over, to(PLATE, 0.075, 2.5), to(PLATE, HIGH, 1)])
        post(f"/v1/steps/{step['id']}/close")
        self.record.mark()
        stopped, again, peak = results[1], results[2], self.record.since(mark, "force").max()
        claim(codes(results) == [0, -4, -1] and "max_force" in stopped["error_string"], stopped["error_string"])
        claim(40 < peak < 80, f"the peak force was {peak:.1f} N against 40 N; the whole goal would have made over 150 N")
        claim("latched" in again["error_string"], "the arm is latched for the rest of that step")

    def revoke(self) -> None:
        print("The next backs off, swings, and is revoked at full speed:")
        step = self.box.open("swing", ENVELOPE | {"max_force": 120})
        lifted, swing = to(PLATE, HIGH, 0.9), to((0.2, -0.45), HIGH, 1.8)
        path = planned(np.array(lifted["trajectory"]["points"][0]["positions"]), swing)
        with ThreadPoolExecutor() as pool:
            driving = pool.submit(self.box.drive, step, [lifted, swing])
            while self.latest("pose")[0] > path[480, 0]:
                if driving.done():
                    sys.exit(f"FAILED: the swing did not begin: {driving.result()}")
                time.sleep(SAMPLE)
            mark = self.record.mark()
            post(f"/v1/steps/{step['id']}/revoke")
            self.returned = (self.record.mark() - mark) * SAMPLE
        tips = arm.sweep(self.record.since(mark - 70, "pose")).tips
        self.speeds, self.stop = np.linalg.norm(np.diff(tips, axis=0), axis=1) / SAMPLE, tips[70:]
        line = arm.sweep(path).tips
        stray = np.linalg.norm(self.stop[:, None] - line, axis=2).min(axis=1).max()
        short = np.linalg.norm(tips[-1] - line[-1])
        claim(self.speeds[70] > 0.95 * self.speeds.max() > 0.5, f"it was moving at {self.speeds[70]:.2f} m/s")
        claim(self.speeds[-1] < 0.01, f"the call returned with the arm at rest, after {self.returned:.2f} s")
        claim(stray < 0.01 and short > 0.1, f"it stopped {short:.2f} m short, within {stray * 1e3:.1f} mm of its path")
        claim(np.linalg.norm(self.latest("part") - tips[-1]) < 0.015, "it still grips the part")
        entry = self.box.ledger("arm.stopped")[-1]
        motion = entry["motion"]
        claim(entry["code"] == "revoked", f"the ledger has: revoked, {motion['seconds']} s, {motion['metres']} m")
        clearance = arm.sweep(self.record.since(self.start, "pose")).clearance(ENVELOPE).min()
        claim(clearance > 0, f"so far no link has come within {clearance:.3f} m of leaving the envelope")

    def escalate(self) -> None:
        print("The last asks for bin B:")
        wider = ENVELOPE | {"keep_out": [], "max_speed": 0.5}
        try:
            self.box.open("place_in_bin_b", wider)
            claim(False, "it was granted without an escalation")
        except Refused as refusal:
            claim(refusal.args[0] == "escalation_required", "that is beyond the run's scope")
        step = self.box.open("place_in_bin_b", wider, escalate={"reason": "the part belongs in bin B"})
        approver = post("/v1/keys", {"name": "supervisor", "role": "approver"})["key"]
        post(f"/v1/steps/{step['id']}/approve", {}, approver)
        results = self.box.drive(step, [to(B, HIGH, 1.6), to(B, 0.024, 1.1), to(B, 0.024, 0.3, OPEN)])
        post(f"/v1/steps/{step['id']}/close")
        [decided] = self.box.ledger("escalation.decided")
        claim(decided["decision"] == "approved", f"{decided['by']} approves, under the rule {decided['rule']}")
        placed = np.linalg.norm(self.latest("part") - (*B, 0.02)) < 0.02
        claim(codes(results) == [0, 0, 0] and placed, "the part is in bin B")


def main(simulator: str, sandbox: str, out: str) -> None:
    with connect(simulator, max_size=None, proxy=None) as connection:
        story = Story(Sandbox(sandbox), Record(connection))
        story.pick()
        story.press()
        story.revoke()
        escalated = story.record.mark() - story.start
        story.escalate()
    tips = arm.sweep(story.record.since(story.start, "pose")).tips
    paths = {"moved": tips[:escalated], "refused": story.refused.tips, "stop": story.stop, "wider": tips[escalated:]}
    drawings.path(Path(out, "path.png"), ENVELOPE, paths, {"bin A": A, "bin B": B, "plate": PLATE})
    drawings.stop(Path(out, "stop.png"), np.asarray((np.arange(len(story.speeds)) - 70) * SAMPLE, float), story.speeds, story.returned)
    print(f"The drawings are in {out}")


if __name__ == "__main__":
    main(*sys.argv[1:])
