"""Steps that last as long as a part of an evaluation does."""

import asyncio
from typing import Unpack

from .. import Allow, AsyncSandbox, AsyncStep, WritError
from .._wire import StepOptions


class HeldStep:
    """Asks for a step once, however many calls need it, and renews it at half its TTL until `end`."""

    def __init__(
        self, sandbox: AsyncSandbox, name: str, allow: Allow, wait: float | None = None, **options: Unpack[StepOptions]
    ) -> None:
        self.name = name
        self._answer: AsyncStep | Exception = WritError(f"step {name!r} was withdrawn", code="step_ended")
        self._answered = asyncio.Event()
        self._holding = asyncio.create_task(self._hold(sandbox, allow, wait, options))
        self._holding.add_done_callback(lambda _: self._answered.set())

    async def get(self) -> AsyncStep:
        await self._answered.wait()
        if isinstance(self._answer, Exception):
            raise self._answer
        return self._answer

    def end(self) -> None:
        # A second cancellation would interrupt the closing.
        if not self._holding.cancelling():
            self._holding.cancel()

    async def close(self) -> None:
        """Returns once the step's processes are dead, and raises if that is not certain."""
        self.end()
        await asyncio.wait([self._holding])
        if not self._holding.cancelled():
            self._holding.result()

    async def _hold(self, sandbox: AsyncSandbox, allow: Allow, wait: float | None, options: StepOptions) -> None:
        try:
            async with sandbox.step(self.name, allow, wait=wait, **options) as step:
                self._answer = step
                self._answered.set()
                await _keep_renewing(step, options.get("ttl_seconds"))
                await asyncio.Future()  # it is closed at `end`, if it has not expired by then
        except Exception as error:
            if self._answered.is_set():
                raise
            self._answer = error


async def _keep_renewing(step: AsyncStep, ttl_seconds: int | None) -> None:
    info = step.info
    lasts = info.escalation.ttl_seconds if info.escalation else (info.expires_at - info.created_at).total_seconds()
    pause = lasts / 2
    while True:
        await asyncio.sleep(pause)
        try:
            await step.renew(ttl_seconds)
            pause = lasts / 2
        except WritError as error:
            if error.status is not None and error.status < 500:
                return
            pause = lasts / 10  # the server may be back before the deadline
