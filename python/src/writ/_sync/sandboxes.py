# Code generated from _async/sandboxes.py by generate.py. DO NOT EDIT.
"""Sandboxes and their lifecycle."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, Unpack

from .. import _wire
from ..capabilities import Allow
from ..models import Page, SandboxInfo, Snapshot, StepInfo
from .connection import Connection
from .ports import Port
from .steps import Step
from .workspace import Workspace


class Sandbox(Workspace):
    """A sandbox, which a `with` block deletes. Its own commands and files have standing alone. `info` is as last seen."""

    def __init__(self, connection: Connection, info: SandboxInfo) -> None:
        super().__init__(connection, info.id, None)
        self.id, self.info = info.id, info
        self._route = _wire.route("sandboxes", info.id)

    def __repr__(self) -> str:
        return f"<sandbox {self.id}, {self.info.state}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with _wire.unless_ended():
            self.delete()

    @contextmanager
    def step(
        self, name: str, allow: Allow = (), *, wait: float | None = None, **options: Unpack[_wire.StepOptions]
    ) -> Iterator[Step]:
        """Holds a step for the length of a block, or raises StepRefused.

        If it escalates to a person, this waits for the decision. After `wait` seconds it withdraws the request,
        and raises ApprovalPending.
        """
        with self.open_step(name, allow, **options) as step:
            step.wait(wait)
            yield step

    def open_step(self, name: str, allow: Allow = (), **options: Unpack[_wire.StepOptions]) -> Step:
        """Asks for a step, and returns at once: it is open, or pending. Closing it is up to the caller."""
        body = _wire.step_request(name, allow, options)
        return Step(self._connection, self._connection.call(StepInfo, "POST", f"{self._route}/steps", body=body))

    def steps(self) -> list[Step]:
        found = self._connection.all_pages(Page[StepInfo], f"{self._route}/steps")
        return [Step(self._connection, info) for info in found]

    def port(self, number: int) -> Port:
        return Port(self._connection, self.id, number)

    def _act(self, action: str, **body: object) -> SandboxInfo:
        return self._connection.call(SandboxInfo, "POST", f"{self._route}/{action}", body=_wire.given(**body))

    def refresh(self) -> None:
        self.info = self._connection.call(SandboxInfo, "GET", self._route)

    def pause(self) -> None:
        """Saves the sandbox and stops it. Its steps keep their deadlines."""
        self.info = self._act("pause")

    def resume(self, *, worker: str | None = None, from_files: bool | None = None) -> None:
        self.info = self._act("resume", worker=worker, from_files=from_files)

    def move(self, worker: str | None = None) -> None:
        """Gives the sandbox a new execution, with its processes, steps and streams."""
        self.info = self._act("move", worker=worker)

    def fork(self, worker: str | None = None) -> "Sandbox":
        """Starts a copy in the same run, with the standing processes and the files but none of the steps."""
        return Sandbox(self._connection, self._act("fork", worker=worker))

    def snapshot(self) -> Snapshot:
        """Saves the sandbox, which goes on."""
        return self._connection.call(Snapshot, "POST", f"{self._route}/snapshots")

    def delete(self) -> None:
        self._connection.send("DELETE", self._route)
