"""What a step and a sandbox both do."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Unpack

from .. import _wire
from ..errors import WritError, _judge
from ..models import BrowserEndpoint, CommandEvent, CommandInfo, Result
from .commands import AsyncCommand, AsyncStream
from .connection import AsyncConnection
from .files import AsyncFiles


class AsyncWorkspace:
    """Commands and files, with one step's authority or with standing's.

    A command is a list of arguments, which no shell reads, or one string for `/bin/sh -c`.
    """

    def __init__(self, connection: AsyncConnection, sandbox: str, step: str | None) -> None:
        self.files = AsyncFiles(connection, sandbox, step)
        self._connection, self._sandbox, self._step = connection, sandbox, step
        self._exec_route = _wire.route("sandboxes", sandbox, "exec")

    async def exec(
        self,
        command: str | Sequence[str],
        *,
        check: bool = False,
        raise_denials: bool = True,
        **options: Unpack[_wire.CommandOptions],
    ) -> Result:
        """Runs a command to its end. A denial raises CommandDenied; with `check`, a failure raises CommandFailed."""
        body = _wire.command_request(command, self._step, options)
        result = await self._connection.call(Result, "POST", self._exec_route, body=body)
        return _judge(result, check=check, raise_denials=raise_denials)

    @asynccontextmanager
    async def stream(
        self,
        command: str | Sequence[str],
        *,
        keep_stdin: bool = False,
        raise_denials: bool = True,
        **options: Unpack[_wire.CommandOptions],
    ) -> AsyncIterator[AsyncStream]:
        """Runs a command, and gives its output as it comes. Leaving the block early kills it."""
        body = _wire.command_request(command, self._step, options, keep_stdin=keep_stdin)
        async with self._connection.open("POST", f"{self._exec_route}/stream", body=body) as response:
            events = self._connection.events(CommandEvent, response)
            first = await anext(events, CommandEvent())
            if first.started is None:
                raise WritError("the stream ended before the command began", code="outcome_unknown")
            yield AsyncStream(AsyncCommand(self._connection, self._sandbox, first.started), events, raise_denials)

    async def start(
        self, command: str | Sequence[str], *, keep_stdin: bool = False, **options: Unpack[_wire.CommandOptions]
    ) -> AsyncCommand:
        """Starts a command in the background. One in a step ends with the step."""
        body = _wire.command_request(command, self._step, options, keep_stdin=keep_stdin, background=True)
        info = await self._connection.call(CommandInfo, "POST", self._exec_route, body=body)
        return AsyncCommand(self._connection, self._sandbox, info)

    async def browser_url(self) -> str:
        """Gives a CDP URL. A step's is for that step, and a sandbox's for whichever of this key's steps holds the browser."""
        route = _wire.route("sandboxes", self._sandbox, "browser")
        endpoint = await self._connection.call(BrowserEndpoint, "GET", route, step=self._step)
        return endpoint.url
