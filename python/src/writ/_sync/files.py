# Code generated from _async/files.py by generate.py. DO NOT EDIT.
"""The file API."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from .. import _wire
from ..models import FileEvent, FileInfo, Listing
from .connection import Connection


class Files:
    """A sandbox's files as one step, or standing, sees them. A path outside its capabilities raises Denied."""

    def __init__(self, connection: Connection, sandbox: str, step: str | None, user: str | None = None) -> None:
        self._connection, self._sandbox, self._step, self._user = connection, sandbox, step, user
        self._route = _wire.route("sandboxes", sandbox, "files")

    def _at(self, path: str) -> dict[str, Any]:
        return {"path": path, "step": self._step, "user": self._user}

    def as_user(self, user: str) -> "Files":
        """Acts as `user`, or as `root` with the root capability."""
        return Files(self._connection, self._sandbox, self._step, user)

    def read(self, path: str) -> bytes:
        return self._connection.send("GET", self._route, **self._at(path))

    def read_text(self, path: str) -> str:
        return (self.read(path)).decode()

    @contextmanager
    def open(self, path: str) -> Iterator[Iterator[bytes]]:
        """Gives a file in pieces, so that its size does not matter."""
        with self._connection.open("GET", self._route, **self._at(path)) as response:
            yield self._connection.chunks(response)

    def write(self, path: str, content: str | bytes | Iterable[bytes], *, mode: int | None = None) -> FileInfo:
        """Makes or replaces a file, and its missing parents."""
        data = content.encode() if isinstance(content, str) else content
        octal = None if mode is None else f"{mode:o}"
        return self._connection.call(FileInfo, "PUT", self._route, content=data, mode=octal, **self._at(path))

    def stat(self, path: str) -> FileInfo:
        return self._connection.call(FileInfo, "GET", f"{self._route}/stat", **self._at(path))

    def list(self, path: str) -> Listing:
        return self._connection.call(Listing, "GET", f"{self._route}/list", **self._at(path))

    def mkdir(self, path: str) -> FileInfo:
        return self._connection.call(FileInfo, "POST", f"{self._route}/mkdir", **self._at(path))

    def move(self, path: str, to: str) -> FileInfo:
        """Renames a path, within one granted directory."""
        return self._connection.call(FileInfo, "POST", f"{self._route}/move", to=to, **self._at(path))

    def remove(self, path: str, *, recursive: bool = False) -> None:
        self._connection.send("DELETE", self._route, recursive=recursive, **self._at(path))

    @contextmanager
    def watch(self, path: str, *, recursive: bool = False) -> Iterator[Iterator[FileEvent]]:
        """Gives the changes in a directory from the start of the block on."""
        with self._connection.open("GET", f"{self._route}/watch", recursive=recursive, **self._at(path)) as response:
            events = self._connection.events(FileEvent, response)
            next(events)  # "ready"
            yield events
