# Code generated from _async/workspace.py by generate.py. DO NOT EDIT.
"""What a step and a sandbox both do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Unpack

from .. import _wire
from ..errors import WritError, _judge
from ..models import BrowserEndpoint, CommandEvent, CommandInfo, Result
from .commands import Command, Stream
from .connection import Connection
from .files import Files


class Workspace:
    """Commands and files, with one step's authority or with standing's.

    A command is a list of arguments, which no shell reads, or one string for `/bin/sh -c`.
    """

    def __init__(self, connection: Connection, sandbox: str, step: str | None) -> None:
        self.files = Files(connection, sandbox, step)
        self._connection, self._sandbox, self._step = connection, sandbox, step
        self._exec_route = _wire.route("sandboxes", sandbox, "exec")

    def exec(
        self,
        command: str | Sequence[str],
        *,
        check: bool = False,
        raise_denials: bool = True,
        **options: Unpack[_wire.CommandOptions],
    ) -> Result:
        """Runs a command to its end. A denial raises CommandDenied; with `check`, a failure raises CommandFailed."""
        body = _wire.command_request(command, self._step, options)
        result = self._connection.call(Result, "POST", self._exec_route, body=body)
        return _judge(result, check=check, raise_denials=raise_denials)

    @contextmanager
    def stream(
        self,
        command: str | Sequence[str],
        *,
        keep_stdin: bool = False,
        raise_denials: bool = True,
        **options: Unpack[_wire.CommandOptions],
    ) -> Iterator[Stream]:
        """Runs a command, and gives its output as it comes. Leaving the block early kills it."""
        body = _wire.command_request(command, self._step, options, keep_stdin=keep_stdin)
        with self._connection.open("POST", f"{self._exec_route}/stream", body=body) as response:
            events = self._connection.events(CommandEvent, response)
            first = next(events, CommandEvent())
            if first.started is None:
                raise WritError("the stream ended before the command began", code="outcome_unknown")
            yield Stream(Command(self._connection, self._sandbox, first.started), events, raise_denials)

    def start(
        self, command: str | Sequence[str], *, keep_stdin: bool = False, **options: Unpack[_wire.CommandOptions]
    ) -> Command:
        """Starts a command in the background. One in a step ends with the step."""
        body = _wire.command_request(command, self._step, options, keep_stdin=keep_stdin, background=True)
        info = self._connection.call(CommandInfo, "POST", self._exec_route, body=body)
        return Command(self._connection, self._sandbox, info)

    def browser_url(self) -> str:
        """Gives a CDP URL. A step's is for that step, and a sandbox's for whichever of this key's steps holds the browser."""
        route = _wire.route("sandboxes", self._sandbox, "browser")
        endpoint = self._connection.call(BrowserEndpoint, "GET", route, step=self._step)
        return endpoint.url
