"""Seeded goals, with envelopes that they graze."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from kinematics import Array, Json, Kinematics, Sweep
from spline import Spline, goal, point

# As arm.yaml has them.
PATH_TOLERANCE, LATENCY, PERIOD, ACCELERATION, JERK = 0.01, 0.02, 0.002, 4.0, 40.0
SAMPLE = 0.01
FAR = 10.0

arm = Kinematics()


class Gate:
    def __init__(self, program: str) -> None:
        arguments = [program, str(Path(__file__).with_name("arm.yaml"))]
        self.process = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)

    def ask(self, **question: object) -> Json:
        assert self.process.stdin
        assert self.process.stdout
        print(json.dumps(question), file=self.process.stdin)
        return dict(json.loads(self.process.stdout.readline()))


def sampled(spline: Spline) -> Array:
    return spline.at(np.arange(spline.start - SAMPLE, spline.end + 2 * SAMPLE, SAMPLE))


def received(message: Json) -> Spline:
    trajectory = message["args"]["trajectory"]
    stamp = trajectory["header"]["stamp"]
    return Spline(trajectory, stamp["sec"] + stamp["nanosec"] / 1e9, {})


def random_goal(random: np.random.Generator, pose: Array) -> Json:
    """Returns lines, cubics, quintics or a dense curve, slowed until it is well within the joints' limits."""
    order, count = random.integers(1, 5), random.integers(1, 4)
    moving = np.append(np.ones(6), 0)
    times = np.cumsum(random.uniform(0.7, 1.3, count))
    positions = pose + np.cumsum(random.uniform(-0.55, 0.55, (count, 7)), axis=0) * moving
    rates = random.normal(0, 0.4, (2, count, 7)) * moving
    rates[:, -1] = 0

    def slowed(by: float) -> Json:
        states = zip(times * by, positions, rates[0] / by, rates[1] / by**2, strict=True)
        return goal([point(time, *state[:order]) for time, *state in states])

    spline = Spline(slowed(1)["trajectory"], 0, point(0, pose, 0 * pose, 0 * pose))
    peaks = [np.abs(spline.at(np.arange(0, spline.end, SAMPLE), k)).max() for k in (1, 2, 3)]
    by = max(peaks[0] / 1.5, (peaks[1] / 2.5) ** (1 / 2), (peaks[2] / 20) ** (1 / 3), 0.9) * random.uniform(1, 1.3)
    if order < 4:
        return slowed(by)
    dense = np.linspace(0, spline.end, 40)
    states = zip(dense * by, spline.at(dense), spline.at(dense, 1) / by, strict=True)
    return goal([point(*state) for state in states])


@dataclass
class Case:
    pose: Array
    goal: Json
    envelope: Json
    # The envelope with one box for its workspace, and what is missing from that kept out.
    judged: Json
    # How far the goal, as a controller would follow it, stays beyond the gate's margin, and its share of max_speed.
    spare: float
    haste: float


def random_case(seed: int) -> Case:
    random = np.random.default_rng(seed)
    pose = np.append(random.uniform(-np.pi, np.pi, 6) * [1, 1, 0.45, 1, 1, 1], 0.01)
    asked = random_goal(random, pose)
    sweep = arm.sweep(sampled(Spline(asked["trajectory"], 0, point(0, pose, 0 * pose, 0 * pose))))
    speeds = sweep.speeds(SAMPLE)

    reach = sweep.radii[:, None, None]
    corners = np.array([(sweep.ends - reach).min(axis=(0, 1, 2)), (sweep.ends + reach).max(axis=(0, 1, 2))])
    room, gap, kind = random.uniform(0.08, 0.3, (2, 3)), random.uniform(-0.02, 0.09), random.integers(4)
    if kind == 0:
        room[random.integers(2), random.integers(3)] = gap
    workspace = box(*(corners + room * [[-1], [1]]))
    judged: Json = {"workspace": [workspace], "keep_out": []}
    envelope: Json = {"type": "robot", "arm": "ur5e", "workspace": [workspace], "max_force": 100}
    envelope["max_speed"] = speeds.max() * (random.uniform(0.9, 1.2) if kind == 1 else random.uniform(1.1, 2))
    if kind == 2:
        judged["keep_out"] = envelope["keep_out"] = [beside(random, sweep, gap, random.uniform(0.01, 0.3, 3))]
    if kind == 3:
        notch = beside(random, sweep, gap, np.full(3, FAR))
        judged["keep_out"], envelope["workspace"] = [notch], without_corner(workspace, notch)
    spare = (sweep.clearance(judged) - PATH_TOLERANCE - LATENCY * speeds).min()
    return Case(pose, asked, envelope, judged, float(spare), float(speeds.max() / envelope["max_speed"]))


def box(one: Array, other: Array) -> Json:
    return {"min": np.minimum(one, other).tolist(), "max": np.maximum(one, other).tolist()}


def beside(random: np.random.Generator, sweep: Sweep, gap: float, size: Array) -> Json:
    """Returns a box with one corner at a gap from where the sweep reaches furthest in some direction."""
    direction = random.normal(size=3)
    direction /= np.linalg.norm(direction)
    surface = (sweep.ends + direction * sweep.radii[:, None, None]).reshape(-1, 3)
    corner = surface[np.argmax(surface @ direction)] + gap * direction
    return box(corner, corner + np.sign(direction) * size)


def without_corner(whole: Json, notch: Json) -> list[Json]:
    """Returns three overlapping boxes."""
    slabs = []
    for axis in range(3):
        low, high = np.array(whole["min"]), np.array(whole["max"])
        if notch["max"][axis] > FAR / 2:
            high[axis] = min(high[axis], notch["min"][axis])
        else:
            low[axis] = max(low[axis], notch["max"][axis])
        slabs.append(box(low, high))
    return slabs
