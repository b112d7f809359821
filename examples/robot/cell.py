"""The example's two ways to the cell: Writ's API, and the simulator's own record of what happened."""

import json
import os
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
from kinematics import Array, Json
from websockets.sync.client import ClientConnection

AGENT = os.environ.get("AGENT", "/usr/bin/python3 /work/agent.py").split()


class Refused(Exception):
    """Has the API's error code, and its detail."""


def request(method: str, path: str, body: Json | bytes | None = None, key: str | None = None) -> bytes:
    headers = {"Authorization": f"Bearer {key or os.environ['WRIT_KEY']}", "Content-Type": "application/json"}
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    try:
        with build_opener(ProxyHandler({})).open(Request(os.environ["WRIT_URL"] + path, data, headers, method=method)) as response:
            return bytes(response.read())
    except HTTPError as error:
        problem = json.load(error)
        raise Refused(problem["code"], problem["detail"]) from None


def post(path: str, body: Json | None = None, key: str | None = None) -> Json:
    return dict(json.loads(request("POST", path, body, key)))


class Sandbox:
    def __init__(self, id: str) -> None:
        self.path = f"/v1/sandboxes/{id}"
        self.run = json.loads(request("GET", self.path))["run"]

    def open(self, name: str, envelope: Json, **more: object) -> Json:
        return post(f"{self.path}/steps", {"step": name, "capabilities": [envelope], "ttl_seconds": 120, **more})

    def drive(self, step: Json, goals: list[Json]) -> list[Json]:
        """Returns the results that the agent got."""
        command = {"argv": AGENT, "stdin": json.dumps(goals), "step": step["id"]}
        done = post(f"{self.path}/exec", command | {"timeout_seconds": 110})
        if done["exit_code"] == 1:
            raise RuntimeError(done["stderr"])
        return [json.loads(line) for line in done["stdout"].splitlines()]

    def ledger(self, kind: str) -> list[Json]:
        entries = map(json.loads, request("GET", f"/v1/runs/{self.run}/ledger").splitlines())
        return [entry for entry in entries if entry["kind"] == kind]


class Record:
    def __init__(self, simulator: ClientConnection) -> None:
        self.simulator = simulator
        self.samples: list[Json] = []
        self.limits: Json = {}

    def mark(self) -> int:
        """Catches up, and returns the number of the latest sample."""
        call = {"op": "call_service", "service": "/history", "args": {"from": len(self.samples)}}
        self.simulator.send(json.dumps(call))
        values: dict[str, Any] = json.loads(self.simulator.recv())["values"]
        self.samples += values["samples"]
        self.limits = values["limits"]
        return len(self.samples) - 1

    def since(self, mark: int, field: str) -> Array:
        return np.array([sample[field] for sample in self.samples[mark:]])
