"""Commands with input of any size, and bounded output."""

import asyncio
from dataclasses import dataclass
from typing import Unpack

from .. import AsyncCommand, AsyncStream, Exit, WritError
from .._wire import CommandOptions
from .steps import HeldStep


@dataclass(frozen=True)
class Finished:
    exit: Exit
    stdout: str
    stderr: str
    """It ends with what Writ refused, which a quiet client would hide."""
    started: bool


async def run(
    held: HeldStep, argv: list[str], data: bytes, *, keep: int, owners: dict[str, str], **options: Unpack[CommandOptions]
) -> Finished:
    """Keeps the last `keep` bytes of each stream, and notes in `owners` whose command it is."""
    step = await held.get()
    async with step.stream(argv, keep_stdin=bool(data), raise_denials=False, **options) as stream:
        owners[stream.command.id] = held.name
        tasks = asyncio.create_task(_collect(stream, keep)), asyncio.create_task(_feed(stream.command, data))
        try:
            for first in asyncio.as_completed(tasks):
                # A daemon may hold the input open, unread, after the command's end.
                if (output := await first) is not None:
                    break
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
    assert output is not None
    stdout, stderr = output
    stderr += _notes(stream.exit).encode()
    return Finished(
        stream.exit, stdout.decode(errors="replace"), stderr[-keep:].decode(errors="replace"), stream.command.pid != 0
    )


async def _collect(stream: AsyncStream, keep: int) -> tuple[bytearray, bytearray]:
    stdout, stderr = bytearray(), bytearray()
    async for piece in stream:
        kept = stderr if piece.stderr else stdout
        kept += piece.data
        del kept[:-keep]
    return stdout, stderr


async def _feed(command: AsyncCommand, data: bytes) -> None:
    try:
        if data:
            await command.write(data)
            await command.close_stdin()
    except WritError as error:
        if error.code != "conflict":  # a command need not read its input
            raise


def _notes(end: Exit) -> str:
    notes = [f"denied ({denial.code}): {denial.reason}" for denial in end.denials]
    if end.step_ended:
        notes.append("the command was killed because its step ended")
    return "".join(f"writ: {note}\n" for note in dict.fromkeys(notes))
