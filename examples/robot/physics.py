"""The arm's dynamics, with servos that follow a trajectory."""

import mujoco
import numpy as np
from kinematics import CELL, JOINTS, Array, Json
from spline import Spline, goal, point


class Robot:
    def __init__(self) -> None:
        self.model = mujoco.MjModel.from_xml_path(CELL)
        self.data = mujoco.MjData(self.model)
        self.period = float(self.model.opt.timestep)
        self.positions, self.velocities = self.data.qpos[: len(JOINTS)], self.data.qvel[: len(JOINTS)]
        self.hold()

    @property
    def time(self) -> float:
        return float(self.data.time)

    def place(self, time: float, positions: Array) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self.data.time, self.positions[:] = time, positions
        self.data.joint("other_finger").qpos = positions[-1]
        self.hold()

    def hold(self) -> None:
        """Stops abruptly, as a cancelled goal does."""
        self.spline = Spline(goal([point(0, self.positions)])["trajectory"], self.time, {})

    def follow(self, trajectory: Json) -> None:
        commanded = [self.spline.at(np.array([self.time]), order)[0] for order in range(3)]
        self.spline = Spline(trajectory, self.time, point(0, *commanded))

    def force(self) -> Array:
        """Returns the force on the flange, less the gripper's weight."""
        measured = self.data.site("flange").xmat.reshape(3, 3) @ self.data.sensordata
        return np.asarray(measured + self.model.body("gripper").subtreemass * self.model.opt.gravity)

    def advance(self, steps: int) -> Array:
        """Returns the joints' positions after each step."""
        times = self.time + self.period * np.arange(steps)
        lead = self.model.actuator_biasprm[:, 2] / self.model.actuator_biasprm[:, 1]
        poses = self.spline.at(times) + lead * self.spline.at(times + self.period, 1)
        for pose in poses:
            self.data.ctrl[:] = pose
            mujoco.mj_step(self.model, self.data)
            pose[:] = self.positions
        return np.asarray(poses)
