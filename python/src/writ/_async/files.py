"""The file API."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from .. import _wire
from ..models import FileEvent, FileInfo, Listing
from .connection import AsyncConnection


class AsyncFiles:
    """A sandbox's files as one step, or standing, sees them. A path outside its capabilities raises Denied."""

    def __init__(self, connection: AsyncConnection, sandbox: str, step: str | None, user: str | None = None) -> None:
        self._connection, self._sandbox, self._step, self._user = connection, sandbox, step, user
        self._route = _wire.route("sandboxes", sandbox, "files")

    def _at(self, path: str) -> dict[str, Any]:
        return {"path": path, "step": self._step, "user": self._user}

    def as_user(self, user: str) -> "AsyncFiles":
        """Acts as `user`, or as `root` with the root capability."""
        return AsyncFiles(self._connection, self._sandbox, self._step, user)

    async def read(self, path: str) -> bytes:
        return await self._connection.send("GET", self._route, **self._at(path))

    async def read_text(self, path: str) -> str:
        return (await self.read(path)).decode()

    @asynccontextmanager
    async def open(self, path: str) -> AsyncIterator[AsyncIterator[bytes]]:
        """Gives a file in pieces, so that its size does not matter."""
        async with self._connection.open("GET", self._route, **self._at(path)) as response:
            yield self._connection.chunks(response)

    async def write(self, path: str, content: str | bytes | AsyncIterable[bytes], *, mode: int | None = None) -> FileInfo:
        """Makes or replaces a file, and its missing parents."""
        data = content.encode() if isinstance(content, str) else content
        octal = None if mode is None else f"{mode:o}"
        return await self._connection.call(FileInfo, "PUT", self._route, content=data, mode=octal, **self._at(path))

    async def stat(self, path: str) -> FileInfo:
        return await self._connection.call(FileInfo, "GET", f"{self._route}/stat", **self._at(path))

    async def list(self, path: str) -> Listing:
        return await self._connection.call(Listing, "GET", f"{self._route}/list", **self._at(path))

    async def mkdir(self, path: str) -> FileInfo:
        return await self._connection.call(FileInfo, "POST", f"{self._route}/mkdir", **self._at(path))

    async def move(self, path: str, to: str) -> FileInfo:
        """Renames a path, within one granted directory."""
        return await self._connection.call(FileInfo, "POST", f"{self._route}/move", to=to, **self._at(path))

    async def remove(self, path: str, *, recursive: bool = False) -> None:
        await self._connection.send("DELETE", self._route, recursive=recursive, **self._at(path))

    @asynccontextmanager
    async def watch(self, path: str, *, recursive: bool = False) -> AsyncIterator[AsyncIterator[FileEvent]]:
        """Gives the changes in a directory from the start of the block on."""
        async with self._connection.open("GET", f"{self._route}/watch", recursive=recursive, **self._at(path)) as response:
            events = self._connection.events(FileEvent, response)
            await anext(events)  # "ready"
            yield events
