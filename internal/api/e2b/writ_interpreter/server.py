"""Answers the door's calls. A line that starts with ! is for the door, and any other is for the SDK."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import socket
import uuid
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

from .kernel import Kernel, Refusal, language_of

MAX_CONTEXTS = 64
MAX_LINE = 16 << 20
KEEPALIVE_SECONDS = 30


class Call:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self.environment: dict[str, str] = {}

    async def begin(self) -> Any:
        pairs = os.fsdecode(bytes.fromhex((await self.reader.readline()).decode())).split("\0")
        self.environment = dict(pair.partition("=")[::2] for pair in pairs)
        return await self.receive()

    async def receive(self) -> Any:
        return json.loads(await self.reader.readuntil())

    async def send(self, message: dict[str, Any], mark: str = "") -> None:
        # Only ASCII, since some SDKs decode each piece of a stream alone.
        self.writer.write(f"{mark}{json.dumps(message)}\n".encode())
        await self.writer.drain()

    async def tell(self, kind: str, **fields: Any) -> None:
        await self.send({"kind": kind, **fields}, "!")

    async def attend(self, work: Awaitable[None]) -> None:
        """Waits for work, and cancels it if the door leaves."""
        working, left = asyncio.ensure_future(work), asyncio.ensure_future(self.reader.read())
        try:
            while not (await asyncio.wait([working, left], timeout=KEEPALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED))[0]:
                await self.send({"type": "keepalive"})
        finally:
            left.cancel()
            working.cancel()
            await asyncio.wait([working, left])
        if working.cancelled():
            raise ConnectionAbortedError
        working.result()


class Context:
    """A kernel that starts when it is needed, and runs one cell at a time."""

    def __init__(self, language: str, cwd: Path) -> None:
        self.id, self.language, self.cwd = str(uuid.uuid4()), language, cwd
        self.turn = asyncio.Lock()
        self.kernel: Kernel | None = None
        self.removed = False

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": str(self.cwd)}

    async def ready(self, environment: dict[str, str]) -> Kernel:
        """Needs the turn."""
        if self.kernel is None or not await self.kernel.is_alive():
            if self.kernel is not None:
                self.kernel.close()
            self.kernel = None
            if not self.removed:
                self.kernel = await Kernel.start(self.language, self.cwd, environment)
        if self.kernel is None or self.removed:
            raise Refusal("the context has been removed", missing=True)
        await self.kernel.follow(environment)
        return self.kernel

    async def stop(self) -> None:
        # A cell that is running has the turn until its kernel is dead.
        if self.kernel is not None:
            await self.kernel.kill()


class Interpreter:
    def __init__(self) -> None:
        self.contexts: dict[str, Context] = {}
        self.defaults: dict[str, Context] = {}
        self.default("python")

    def add(self, language: str, cwd: Path) -> Context:
        if len(self.contexts) >= MAX_CONTEXTS:
            raise Refusal(f"the sandbox has {MAX_CONTEXTS} contexts, which is the limit")
        context = Context(language, cwd)
        self.contexts[context.id] = context
        return context

    def default(self, language: str) -> Context:
        if language not in self.defaults or self.defaults[language].removed:
            self.defaults[language] = self.add(language, Path.home())
        return self.defaults[language]

    def find(self, name: str) -> Context:
        if name not in self.contexts:
            raise Refusal("there is no such context", missing=True)
        return self.contexts[name]

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        call = Call(reader, writer)
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            request = await call.begin()
            try:
                await call.tell("answer", body=await getattr(self, "on_" + request["call"])(call, request))
            except Refusal as refusal:
                await call.tell("missing" if refusal.missing else "refusal", message=str(refusal))
            except Exception as error:
                await call.tell("refusal", message=f"the interpreter failed: {error!r}")

    async def on_list(self, call: Call, request: dict[str, str]) -> list[dict[str, str]]:
        return [context.describe() for context in self.contexts.values()]

    async def on_create(self, call: Call, request: dict[str, str]) -> dict[str, str]:
        context = self.add(language_of(request["language"]), Path.home() / os.path.expanduser(request["cwd"]))
        try:
            async with context.turn:
                await context.ready(call.environment)
        except BaseException:
            self.contexts.pop(context.id, None)
            raise
        return context.describe()

    async def on_remove(self, call: Call, request: dict[str, str]) -> None:
        context = self.contexts.pop(self.find(request["context_id"]).id)
        context.removed = True
        await context.stop()
        async with context.turn:
            await context.stop()
            with contextlib.suppress(Refusal):
                await context.ready(call.environment)

    async def on_restart(self, call: Call, request: dict[str, str]) -> None:
        context = self.find(request["context_id"])
        await context.stop()
        async with context.turn:
            await context.ready(call.environment)

    async def on_execute(self, call: Call, request: dict[str, str]) -> None:
        context = self.find(request["context_id"]) if request["context_id"] else self.default(language_of(request["language"]))
        if context.turn.locked():
            await call.tell("queued")
        async with context.turn:
            kernel = await context.ready(call.environment)
            await call.tell("turn", pid=kernel.pid, adopted=kernel.is_adopted())
            cell = await call.receive()
            async with kernel.variables(cell["env_vars"] or {}):
                await call.attend(kernel.execute(cell["code"], call.send))
            # The next cell waits until the door has taken the kernel from this one's step.
            await call.tell("done")
            await call.reader.read()


def run(listener: socket.socket) -> None:
    async def serve() -> None:
        server = await asyncio.start_unix_server(Interpreter().serve, sock=listener, limit=MAX_LINE)
        await server.serve_forever()

    asyncio.run(serve())
