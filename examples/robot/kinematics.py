"""Where the simulated arm is, by MuJoCo's kinematics alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Json = dict[str, Any]

JOINTS = [
    "shoulder_pan_joint",
    "shoulder_lift_joint",
    "elbow_joint",
    "wrist_1_joint",
    "wrist_2_joint",
    "wrist_3_joint",
    "finger_joint",
]
CELL = str(Path(__file__).with_name("cell.xml"))


@dataclass
class Sweep:
    """The arm's capsules at a series of poses. Arrays go by pose, and then by capsule."""

    ends: Array
    axes: Array
    radii: Array
    tips: Array

    def clearance_within(self, box: Json) -> Array:
        inside = np.minimum(self.ends - box["min"], box["max"] - self.ends)
        return np.asarray(inside.min(axis=(2, 3)) - self.radii)

    def clearance_from(self, box: Json) -> Array:
        """It is exact to a millimetre within 0.2 m, and a lower bound beyond."""
        gaps = np.maximum(box["min"] - self.ends.max(axis=2), self.ends.min(axis=2) - box["max"])
        distance = np.linalg.norm(gaps.clip(min=0), axis=-1)
        near = distance < 0.2 + self.radii
        along = np.linspace(0, 1, 33)
        points = [ends @ [1 - along, along] for ends in np.moveaxis(self.ends[near], 2, 0)]
        beyond = [x - x.clip(low, high) for x, low, high in zip(points, box["min"], box["max"], strict=True)]
        distance[near] = np.sqrt(np.square(beyond).sum(axis=0).min(axis=1))
        return np.asarray(distance - self.radii)

    def clearance(self, envelope: Json) -> Array:
        """Takes an envelope whose workspace is one box."""
        around = [self.clearance_from(box) for box in envelope.get("keep_out", [])]
        return np.asarray(np.min([self.clearance_within(envelope["workspace"][0]), *around], axis=0))

    def speeds(self, period: float) -> Array:
        """Follows six points on the surface at each end of a capsule."""
        ends = np.gradient(self.ends, period, axis=0)[:, :, :, None]
        spokes = np.gradient(self.axes * self.radii[:, None, None], period, axis=0)[:, :, None]
        squares = np.maximum(((ends + spokes) ** 2).sum(axis=-1), ((ends - spokes) ** 2).sum(axis=-1))
        return np.asarray(np.sqrt(squares.max(axis=(2, 3))))


class Kinematics:
    def __init__(self) -> None:
        self.model = mujoco.MjModel.from_xml_path(CELL)
        self.data = mujoco.MjData(self.model)
        self.tip = self.data.site("tip")

    def sweep(self, poses: Array) -> Sweep:
        model, data = self.model, self.data
        joints, places, turns, tip = data.qpos[:6], data.geom_xpos, data.geom_xmat, self.tip.xpos
        count = len(poses)
        centres, frames, tips = np.empty((count, *places.shape)), np.empty((count, *turns.shape)), np.empty((count, 3))
        for i, pose in enumerate(poses[:, :6]):
            joints[:] = pose
            mujoco.mj_kinematics(model, data)
            centres[i], frames[i], tips[i] = places, turns, tip
        hull = model.geom_group == 3
        axes = frames[:, hull].reshape(count, -1, 3, 3).swapaxes(2, 3)
        half = axes[:, :, 2] * model.geom_size[hull, 1:2]
        ends = np.stack([centres[:, hull] - half, centres[:, hull] + half], axis=2)
        # NumPy is several times quicker along the poses than along three coordinates.
        return Sweep(np.asfortranarray(ends), np.asfortranarray(axes), model.geom_size[hull, 0], tips)

    def reach(self, x: float, y: float, z: float, finger: float) -> list[float]:
        """Returns the joints that put the gripper's tip at a point, from above."""
        downward = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
        joints = self.data.qpos[:6]
        joints[:] = [np.arctan2(y, x) - 0.25, -1.4, 1.9, -2.0, -np.pi / 2, np.arctan2(y, x)]
        jacobian = np.zeros((6, self.model.nv))
        for _ in range(200):
            mujoco.mj_forward(self.model, self.data)
            turn = np.cross(self.tip.xmat.reshape(3, 3).T, downward.T).sum(axis=0) / 2
            error = np.concatenate([[x, y, z] - self.tip.xpos, turn])
            if np.abs(error).max() < 1e-7:
                return [*joints.tolist(), finger]
            mujoco.mj_jacSite(self.model, self.data, jacobian[:3], jacobian[3:], self.tip.id)
            joints += 0.5 * np.linalg.solve(jacobian[:, :6], error).clip(-0.5, 0.5)
        raise ValueError(f"the arm cannot reach {x, y, z}")
