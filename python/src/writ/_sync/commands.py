# Code generated from _async/commands.py by generate.py. DO NOT EDIT.
"""Commands that have started, and their output."""

from collections.abc import Iterator
from contextlib import contextmanager

from .. import _wire
from ..errors import WritError, _judge, _with_output
from ..models import CommandEvent, CommandInfo, Exit, Output, Result
from .connection import Connection


class Command:
    """A command that has started."""

    def __init__(self, connection: Connection, sandbox: str, info: CommandInfo) -> None:
        self.id, self.pid = info.id, info.pid
        self._connection, self._route = connection, _wire.route("sandboxes", sandbox, "commands", info.id)

    def __repr__(self) -> str:
        return f"<command {self.id}>"

    def write(self, data: str | bytes) -> None:
        """Writes to the input of a command that was started with `keep_stdin`."""
        data = data.encode() if isinstance(data, str) else data
        for start in range(0, len(data), _wire.MAX_INPUT):
            self._connection.send("POST", f"{self._route}/input", content=data[start : start + _wire.MAX_INPUT])

    def close_stdin(self) -> None:
        self._connection.send("POST", f"{self._route}/input", close=True)

    def signal(self, name: str = "TERM") -> None:
        """KILL ends the whole process tree. Other signals go to the process group."""
        self._connection.send("POST", f"{self._route}/signal", body={"signal": name})

    @contextmanager
    def follow(self, offset: int = 0, *, raise_denials: bool = True) -> Iterator["Stream"]:
        """Gives the output from an offset on. Leaving the block leaves the command running."""
        with self._connection.open("GET", f"{self._route}/output", offset=offset) as response:
            yield Stream(self, self._connection.events(CommandEvent, response), raise_denials)

    def wait(self, *, check: bool = False, raise_denials: bool = True) -> Result:
        """Waits for the end. The result is `truncated` if output was dropped while nobody followed it."""
        stdout, stderr, end = bytearray(), bytearray(), 0
        with self.follow(raise_denials=False) as stream:
            for piece in stream:
                kept, end = stderr if piece.stderr else stdout, piece.offset + len(piece.data)
                kept += piece.data[: _wire.MAX_OUTPUT - len(kept)]
        truncated = len(stdout) + len(stderr) < end
        result = _with_output(stream.exit, stdout.decode(errors="replace"), stderr.decode(errors="replace"), truncated)
        return _judge(result, check=check, raise_denials=raise_denials)


class Stream:
    """A command's output, to iterate over as it comes. A denial is raised after the last piece."""

    def __init__(self, command: Command, events: Iterator[CommandEvent], raise_denials: bool) -> None:
        self.command = command
        self._events, self._raise_denials = events, raise_denials
        self._exit: Exit | None = None

    @property
    def exit(self) -> Exit:
        """How the command ended."""
        if self._exit is None:
            raise RuntimeError("read the stream to its end first")
        return self._exit

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Output:
        for event in self._events:
            if event.output:
                return event.output
            if event.exit:
                self._exit = event.exit
                _judge(_with_output(event.exit), check=False, raise_denials=self._raise_denials)
        if self._exit is None:
            raise WritError("the stream ended before the command did", code="outcome_unknown")
        raise StopIteration
