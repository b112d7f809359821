"""Trajectories, as ros2_control's joint_trajectory_controller interpolates them."""

from collections.abc import Sequence
from functools import cache
from math import perm

import numpy as np
from kinematics import JOINTS, Array, Json

FIELDS = ("positions", "velocities", "accelerations")


def seconds(time: Json) -> float:
    return float(time["sec"] + time["nanosec"] / 1e9)


def ros_time(time: float) -> Json:
    sec, nanosec = divmod(round(time * 1e9), 10**9)
    return {"sec": sec, "nanosec": nanosec}


def point(time: float, *state: Sequence[float] | Array) -> Json:
    """Takes positions, and then any velocities and accelerations."""
    values = {field: [float(value) for value in given] for field, given in zip(FIELDS, state, strict=False)}
    return {**values, "time_from_start": ros_time(time)}


def goal(points: list[Json]) -> Json:
    return {"trajectory": {"joint_names": JOINTS, "points": points}}


@cache
def hermite(orders: int) -> Array:
    """Takes the first derivatives at times 0 and 1 to the coefficients of the line, cubic or quintic that has them."""
    conditions = [[perm(n, k) * t ** max(n - k, 0) for n in range(2 * orders)] for t in (0, 1) for k in range(orders)]
    return np.pad(np.linalg.inv(np.array(conditions, float)), ((0, 6 - 2 * orders), (0, 0))).round(1)


def piece(start: Json, end: Json, length: float) -> Array:
    fields = [field for field in FIELDS if start.get(field) and end.get(field)]
    values = np.array([given[field] for given in (start, end) for field in fields])
    return np.asarray(hermite(len(fields)) @ (values * [[length**k] for k in 2 * [*range(len(fields))]]))


class Spline:
    def __init__(self, trajectory: Json, now: float, state: Json) -> None:
        """Takes the time and the state at which the trajectory arrives. Its stamp may lie before that."""
        if trajectory["joint_names"] != JOINTS:
            raise ValueError("the joints are not the controller's")
        stamp = seconds(trajectory["header"]["stamp"]) if "header" in trajectory else 0
        points = trajectory["points"]
        times = [(stamp or now) + seconds(p["time_from_start"]) for p in points]
        if times[-1] < now or np.any(np.diff(times) <= 0) or np.any(points[-1].get("velocities", 0)):
            raise ValueError("the trajectory ends in the past or in motion, or its times do not rise")
        if times[0] > now:
            points, times = [state, *points], [now, *times]
        self.start, self.end = times[0], times[-1]
        rest = {"positions": points[-1]["positions"]}
        self.times, self.lengths = np.array(times), np.append(np.diff(times), 1)
        self.pieces = np.array(list(map(piece, [*points[:-1], rest], [*points[1:], rest], self.lengths)))

    def at(self, times: Array, order: int = 0) -> Array:
        """Returns the joints' positions at each time, or a derivative of them."""
        index = (np.searchsorted(self.times, times, side="right") - 1).clip(min=0)
        lengths = self.lengths[index, None]
        along = (times - self.times[index]).clip(min=0) / self.lengths[index]
        basis = np.vander(along, 6 - order, increasing=True) * [perm(n, order) for n in range(order, 6)]
        return np.asarray(np.einsum("tn,tnj->tj", basis, self.pieces[index, order:]) / lengths**order)
