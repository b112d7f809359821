"""Calls to one server with one key."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import httpx

from .. import _wire
from ..models import Page

T = TypeVar("T")


class AsyncConnection:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self.http = http

    @asynccontextmanager
    async def open(
        self,
        method: str,
        route: str,
        *,
        body: object = None,
        content: bytes | AsyncIterable[bytes] | None = None,
        **query: object,
    ) -> AsyncIterator[httpx.Response]:
        """Gives a successful answer, whose body is yet to be read."""
        headers = {"Content-Type": "application/octet-stream" if body is None else "application/json"}
        content = content if body is None else _wire.encode(body)
        request = self.http.build_request(method, route, params=_wire.given(**query), content=content, headers=headers)
        with _wire.reaching(self.http.base_url):
            response = await self.http.send(request, stream=True)
        try:
            if not response.is_success:
                with _wire.reaching(self.http.base_url):
                    await response.aread()
                raise _wire.failure(response)
            yield response
        finally:
            await response.aclose()

    async def send(self, method: str, route: str, **arguments: Any) -> bytes:
        async with self.open(method, route, **arguments) as response:
            with _wire.reaching(self.http.base_url):
                return await response.aread()

    async def call(self, kind: type[T], method: str, route: str, **arguments: Any) -> T:
        return _wire.decode(await self.send(method, route, **arguments), kind)

    async def all_pages(self, kind: type[Page[T]], route: str, **query: object) -> list[T]:
        page = await self.call(kind, "GET", route, **query)
        items = list(page.items)
        while page.next:
            page = await self.call(kind, "GET", route, after=page.next, **query)
            items += page.items
        return items

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        with _wire.reaching(self.http.base_url):
            async for chunk in response.aiter_bytes():
                yield chunk

    async def events(self, kind: type[T], response: httpx.Response) -> AsyncGenerator[T, None]:
        # httpx's own lines also end at U+0085, which JSON leaves unescaped.
        rest = b""
        async for chunk in self.chunks(response):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                yield _wire.event(line, kind)
