"""Sandboxes and their lifecycle."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self, Unpack

from .. import _wire
from ..capabilities import Allow
from ..models import Page, SandboxInfo, Snapshot, StepInfo
from .connection import AsyncConnection
from .ports import AsyncPort
from .steps import AsyncStep
from .workspace import AsyncWorkspace


class AsyncSandbox(AsyncWorkspace):
    """A sandbox, which a `with` block deletes. Its own commands and files have standing alone. `info` is as last seen."""

    def __init__(self, connection: AsyncConnection, info: SandboxInfo) -> None:
        super().__init__(connection, info.id, None)
        self.id, self.info = info.id, info
        self._route = _wire.route("sandboxes", info.id)

    def __repr__(self) -> str:
        return f"<sandbox {self.id}, {self.info.state}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with _wire.unless_ended():
            await self.delete()

    @asynccontextmanager
    async def step(
        self, name: str, allow: Allow = (), *, wait: float | None = None, **options: Unpack[_wire.StepOptions]
    ) -> AsyncIterator[AsyncStep]:
        """Holds a step for the length of a block, or raises StepRefused.

        If it escalates to a person, this waits for the decision. After `wait` seconds it withdraws the request,
        and raises ApprovalPending.
        """
        async with await self.open_step(name, allow, **options) as step:
            await step.wait(wait)
            yield step

    async def open_step(self, name: str, allow: Allow = (), **options: Unpack[_wire.StepOptions]) -> AsyncStep:
        """Asks for a step, and returns at once: it is open, or pending. Closing it is up to the caller."""
        body = _wire.step_request(name, allow, options)
        return AsyncStep(self._connection, await self._connection.call(StepInfo, "POST", f"{self._route}/steps", body=body))

    async def steps(self) -> list[AsyncStep]:
        found = await self._connection.all_pages(Page[StepInfo], f"{self._route}/steps")
        return [AsyncStep(self._connection, info) for info in found]

    def port(self, number: int) -> AsyncPort:
        return AsyncPort(self._connection, self.id, number)

    async def _act(self, action: str, **body: object) -> SandboxInfo:
        return await self._connection.call(SandboxInfo, "POST", f"{self._route}/{action}", body=_wire.given(**body))

    async def refresh(self) -> None:
        self.info = await self._connection.call(SandboxInfo, "GET", self._route)

    async def pause(self) -> None:
        """Saves the sandbox and stops it. Its steps keep their deadlines."""
        self.info = await self._act("pause")

    async def resume(self, *, worker: str | None = None, from_files: bool | None = None) -> None:
        self.info = await self._act("resume", worker=worker, from_files=from_files)

    async def move(self, worker: str | None = None) -> None:
        """Gives the sandbox a new execution, with its processes, steps and streams."""
        self.info = await self._act("move", worker=worker)

    async def fork(self, worker: str | None = None) -> "AsyncSandbox":
        """Starts a copy in the same run, with the standing processes and the files but none of the steps."""
        return AsyncSandbox(self._connection, await self._act("fork", worker=worker))

    async def snapshot(self) -> Snapshot:
        """Saves the sandbox, which goes on."""
        return await self._connection.call(Snapshot, "POST", f"{self._route}/snapshots")

    async def delete(self) -> None:
        await self._connection.send("DELETE", self._route)
