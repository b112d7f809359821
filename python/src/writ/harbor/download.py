"""Copies files out of a sandbox, which chooses their names, sizes and number."""

from pathlib import Path, PurePosixPath

import anyio

from .. import AsyncFiles

MAX_BYTES = 2 << 30
MAX_ENTRIES = 100_000


class Download:
    """Only regular files and directories come out, so nothing here follows a link of the sandbox's making."""

    def __init__(self, files: AsyncFiles) -> None:
        self._files, self._bytes, self._entries = files, 0, 0

    async def file(self, source: str, target: Path) -> None:
        async with self._files.open(source) as pieces:
            await anyio.Path(target.parent).mkdir(parents=True, exist_ok=True)
            async with await anyio.open_file(target, "wb") as out:
                async for piece in pieces:
                    self._bytes += len(piece)
                    if self._bytes > MAX_BYTES:
                        raise ValueError(f"{source!r} takes the download past {MAX_BYTES:,} bytes")
                    await out.write(piece)

    async def directory(self, source: str, target: Path) -> None:
        listing = await self._files.list(source)
        self._entries += len(listing.items)
        if listing.truncated or self._entries > MAX_ENTRIES:
            raise ValueError(f"{source!r} has too many entries to download")
        await anyio.Path(target).mkdir(parents=True, exist_ok=True)
        for entry in listing.items:
            name = PurePosixPath(entry.path).name
            if name in ("", "..") or (target / name).name != name:
                raise ValueError(f"{entry.path!r} is not a file's name")
            if entry.type == "directory":
                await self.directory(f"{source}/{name}", target / name)
            elif entry.type == "file":
                await self.file(f"{source}/{name}", target / name)
