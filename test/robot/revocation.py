"""Revokes motions at random moments, in MuJoCo's dynamics and simulated time. It takes the judge program and a number of stops."""

import sys
from collections.abc import Iterator
from itertools import count, islice

import mujoco
import numpy as np
import ruckig
from cases import ACCELERATION, JERK, PERIOD, Case, Gate, arm, random_case, received
from kinematics import Array, Json
from physics import Robot
from spline import Spline

RUN_UP, SETTLING = 0.1, 0.05
robot = Robot()
robot.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)


def quickest_stop(velocities: Array, accelerations: Array) -> float:
    """Asks Ruckig, which brakes each joint by itself and so leaves the path. With no waypoints it works offline."""
    joints = len(velocities)
    asked, stop = ruckig.InputParameter(joints), ruckig.Trajectory(joints)
    asked.control_interface = ruckig.ControlInterface.Velocity
    asked.current_velocity, asked.current_acceleration = velocities.tolist(), accelerations.tolist()
    asked.max_velocity, asked.max_acceleration, asked.max_jerk = [10] * joints, [ACCELERATION] * joints, [JERK] * joints
    ruckig.Ruckig(joints).calculate(asked, stop)
    return float(stop.duration)


def state(spline: Spline, time: float) -> Array:
    return np.array([spline.at(np.array([time]), order)[0] for order in range(3)])


def simulate(motion: Spline, braking: Json, revoked_at: float) -> Array:
    """Returns the measured poses. The braking arrives one control period after the revocation."""
    positions, velocities, _ = state(motion, revoked_at - RUN_UP)
    robot.place(revoked_at - RUN_UP, positions)
    robot.velocities[:], robot.spline = velocities, motion
    before = robot.advance(round((RUN_UP + PERIOD) / robot.period))
    robot.data.time -= 1e-8  # so that rounding cannot put a stop that takes no time in the past
    robot.follow(braking["args"]["trajectory"])
    return np.concatenate([before, robot.advance(round((robot.spline.end + SETTLING - robot.time) / robot.period))])


def measure(case: Case, answer: Json) -> dict[str, float]:
    motion, braking, begins = received(answer["motion"]), received(answer["braking"]), answer["revoked_at"] + PERIOD
    poses = simulate(motion, answer["braking"], answer["revoked_at"])
    sweep, times = arm.sweep(poses[::2]), np.arange(begins, braking.end + 0.001, 0.0005)
    path = arm.sweep(motion.at(np.arange(begins - RUN_UP - 0.01, braking.end + 0.01, 0.001))).tips
    return {
        "clearance": sweep.clearance(case.judged).min(),
        "stray": np.sqrt(((sweep.tips[:, None] - path) ** 2).sum(axis=2).min(axis=1).max()),
        "jump": np.abs(state(motion, begins) - state(braking, begins)).max(),
        "acceleration": np.abs(braking.at(times, 2)).max(),
        "jerk": np.abs(braking.at(times, 3)).max(),
        "measured": np.abs(np.diff(poses[round(RUN_UP / robot.period) :, :6], 2, axis=0)).max() / robot.period**2,
        "residue": np.abs(robot.velocities).max(),
        "seconds": braking.end - begins,
        "quickest": quickest_stop(*state(motion, begins)[1:]),
    }


def stops(gate: Gate) -> Iterator[dict[str, float]]:
    for seed in count(1_000_000):
        case, share = random_case(seed), np.random.default_rng(-seed % 2**32).uniform()
        answer = gate.ask(pose=case.pose.tolist(), envelope=case.envelope, goal=case.goal, revoke=share)
        if "motion" in answer:
            yield measure(case, answer)


def main(program: str, number: str) -> None:
    rows = list(islice(stops(Gate(program)), int(number)))
    got = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    moving = got["quickest"] > 0.02
    ratios = np.quantile(got["seconds"][moving] / got["quickest"][moving], [0, 0.5, 0.95, 1])
    claims = {
        f"the nearest keeps {got['clearance'].min() * 1e3:.1f} mm inside its envelope": got["clearance"].min() > 0,
        f"the gripper strays at most {got['stray'].max() * 1e3:.1f} mm from its path": got["stray"].max() < 0.005,
        f"the command jumps by at most {got['jump'].max():.1e} as braking takes over": got["jump"].max() < 1e-4,
        f"it asks for at most {got['acceleration'].max():.2f} rad/s² (measured {got['measured'].max():.2f})": (
            got["acceleration"].max() <= ACCELERATION
        ),
        f"and {got['jerk'].max():.2f} rad/s³": got["jerk"].max() <= JERK + 1e-3,
        f"all end at rest, after {np.median(got['seconds']):.2f} s (at most {got['seconds'].max():.2f} s)": got["residue"].max() < 0.01,
        "beside Ruckig's times: least {:.2f}x, median {:.2f}x, p95 {:.2f}x, most {:.2f}x".format(*ratios): (
            ratios[0] > 0.99 and ratios[1] < 1.3
        ),
    }
    print(f"{number} revocations:")
    for text, holds in claims.items():
        print("  ok " if holds else "  FAILED:", text)
    sys.exit(not all(claims.values()))


main(*sys.argv[1:])
