"""Runs the cell in real time behind a rosbridge endpoint on loopback, and prints its URL."""

import asyncio
import json
import time

import numpy as np
from kinematics import JOINTS, Json, Kinematics
from physics import Robot
from spline import ros_time
from websockets.asyncio.server import ServerConnection, broadcast, serve
from websockets.exceptions import ConnectionClosed

WRENCH = "/force_torque_sensor_broadcaster/wrench"
SUCCEEDED, CANCELED = 4, 5
STEPS_PER_STATE = 5
# On a busy machine it falls behind, rather than race on where no command can reach it.
MOST_CATCHING_UP = 0.03


class Simulator:
    def __init__(self) -> None:
        self.robot = Robot()
        self.robot.place(1, np.array(Kinematics().reach(0.45, -0.3, 0.2, 0)))
        self.subscribers: dict[str, set[ServerConnection]] = {"/joint_states": set(), WRENCH: set()}
        self.active: tuple[ServerConnection, Json] | None = None
        self.limits: Json = {}
        self.history: list[Json] = []

    async def converse(self, client: ServerConnection) -> None:
        try:
            async for text in client:
                self.obey(client, json.loads(text))
        except ConnectionClosed:
            pass  # A goal outlives its connection, as it does behind rosbridge.
        for subscribers in self.subscribers.values():
            subscribers.discard(client)

    def obey(self, client: ServerConnection, message: Json) -> None:
        match message:
            case {"op": "subscribe", "topic": topic}:
                self.subscribers[topic].add(client)
            case {"op": "send_action_goal", "args": {"trajectory": trajectory}}:
                try:
                    self.robot.follow(trajectory)
                except ValueError as refusal:
                    reply(client, message, op="action_result", status=0, result=False, values=str(refusal))
                    return
                self.finish(CANCELED, -1)
                self.active = client, message
            case {"op": "cancel_action_goal", "id": goal} if self.active and self.active[1]["id"] == goal:
                self.robot.hold()
                self.finish(CANCELED, 0)
            case {"op": "call_service", "service": "/set_limits", "args": limits}:
                # They are only noted, so that every stop here is the gate's.
                self.limits = limits
                reply(client, message, op="service_response", result=True, values={"success": True})
            case {"op": "call_service", "service": "/history", "args": {"from": first}}:
                values = {"samples": self.history[first:], "limits": self.limits}
                reply(client, message, op="service_response", result=True, values=values)

    def finish(self, status: int, code: int) -> None:
        if self.active:
            values = {"error_code": code, "error_string": ""}
            reply(*self.active, op="action_result", status=status, result=True, values=values)
        self.active = None

    def publish(self, topic: str, message: Json) -> None:
        message["header"] = {"stamp": ros_time(self.robot.time), "frame_id": ""}
        broadcast(self.subscribers[topic], json.dumps({"op": "publish", "topic": topic, "msg": message}))

    def tick(self) -> None:
        robot = self.robot
        robot.advance(STEPS_PER_STATE)
        pose, force = robot.positions.tolist(), robot.force().tolist()
        self.publish("/joint_states", {"name": JOINTS, "position": pose, "velocity": robot.velocities.tolist()})
        self.publish(WRENCH, {"wrench": {"force": dict(zip("xyz", force, strict=True))}})
        part = robot.data.body("part").xpos.tolist()
        self.history.append({"time": robot.time, "pose": pose, "force": float(np.linalg.norm(force)), "part": part})
        if robot.time >= robot.spline.end:
            self.finish(SUCCEEDED, 0)
        elif self.active and self.active[1].get("feedback") and len(self.history) % 5 == 0:
            reply(*self.active, op="action_feedback", values={"joint_names": JOINTS, "actual": {"positions": pose}})

    async def run(self) -> None:
        async with serve(self.converse, "127.0.0.1", 0, compression=None, max_size=10 << 20) as server:
            print(f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}", flush=True)
            due = time.monotonic()
            while True:
                self.tick()
                due = max(due + STEPS_PER_STATE * self.robot.period, time.monotonic() - MOST_CATCHING_UP)
                await asyncio.sleep(due - time.monotonic())


def reply(client: ServerConnection, request: Json, **fields: object) -> None:
    names = {name: request[name] for name in ("id", "action", "service") if name in request}
    broadcast([client], json.dumps(names | fields))


if __name__ == "__main__":
    asyncio.run(Simulator().run())
