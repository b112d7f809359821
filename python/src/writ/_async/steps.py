"""Steps, and the decisions on them."""

import math
import time
from typing import Self

from .. import _wire
from ..errors import _require_open
from ..models import StepInfo
from .connection import AsyncConnection
from .desktop import AsyncDesktop
from .workspace import AsyncWorkspace


class AsyncStep(AsyncWorkspace):
    """One unit of work, whose commands and file calls have its capabilities alone. `info` is as last seen."""

    def __init__(self, connection: AsyncConnection, info: StepInfo) -> None:
        super().__init__(connection, info.sandbox, info.id)
        self.id, self.info = info.id, info
        self.desktop = AsyncDesktop(connection, info.sandbox, info.id)
        self._route = _wire.route("steps", info.id)

    def __repr__(self) -> str:
        return f"<step {self.id} {self.info.name!r}, {self.info.state}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _act(self, action: str, **body: object) -> None:
        self.info = await self._connection.call(StepInfo, "POST", f"{self._route}/{action}", body=_wire.given(**body))

    async def refresh(self) -> None:
        self.info = await self._connection.call(StepInfo, "GET", self._route)

    async def wait(self, timeout: float | None = None) -> None:
        """Returns once the step is open. Raises StepRefused if it is denied, or ApprovalPending if it still waits."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while self.info.state == "pending":
            wait = min(max(deadline - time.monotonic(), 0), _wire.MAX_WAIT)
            self.info = await self._connection.call(StepInfo, "GET", self._route, wait=f"{wait:.3f}")
            if time.monotonic() >= deadline:
                break
        _require_open(self.info)

    async def renew(self, ttl_seconds: int | None = None) -> None:
        """Asks for a new deadline, counted from now. That is a new decision, and costs a step."""
        await self._act("renew", ttl_seconds=ttl_seconds)

    async def close(self) -> None:
        """Ends the step's processes and connections, or withdraws it if it is pending."""
        with _wire.unless_ended():
            await self._act("close")

    async def approve(self, ttl_seconds: int | None = None) -> None:
        """Opens a pending step. Nobody can approve a request of their own key."""
        await self._act("approve", ttl_seconds=ttl_seconds)

    async def deny(self, reason: str | None = None) -> None:
        await self._act("deny", reason=reason)

    async def revoke(self) -> None:
        await self._act("revoke")
