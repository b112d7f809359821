# Code generated from _async/connection.py by generate.py. DO NOT EDIT.
"""Calls to one server with one key."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx

from .. import _wire
from ..models import Page

T = TypeVar("T")


class Connection:
    def __init__(self, http: httpx.Client) -> None:
        self.http = http

    @contextmanager
    def open(
        self,
        method: str,
        route: str,
        *,
        body: object = None,
        content: bytes | Iterable[bytes] | None = None,
        **query: object,
    ) -> Iterator[httpx.Response]:
        """Gives a successful answer, whose body is yet to be read."""
        headers = {"Content-Type": "application/octet-stream" if body is None else "application/json"}
        content = content if body is None else _wire.encode(body)
        request = self.http.build_request(method, route, params=_wire.given(**query), content=content, headers=headers)
        with _wire.reaching(self.http.base_url):
            response = self.http.send(request, stream=True)
        try:
            if not response.is_success:
                with _wire.reaching(self.http.base_url):
                    response.read()
                raise _wire.failure(response)
            yield response
        finally:
            response.close()

    def send(self, method: str, route: str, **arguments: Any) -> bytes:
        with self.open(method, route, **arguments) as response:
            with _wire.reaching(self.http.base_url):
                return response.read()

    def call(self, kind: type[T], method: str, route: str, **arguments: Any) -> T:
        return _wire.decode(self.send(method, route, **arguments), kind)

    def all_pages(self, kind: type[Page[T]], route: str, **query: object) -> list[T]:
        page = self.call(kind, "GET", route, **query)
        items = list(page.items)
        while page.next:
            page = self.call(kind, "GET", route, after=page.next, **query)
            items += page.items
        return items

    def chunks(self, response: httpx.Response) -> Generator[bytes, None]:
        with _wire.reaching(self.http.base_url):
            for chunk in response.iter_bytes():
                yield chunk

    def events(self, kind: type[T], response: httpx.Response) -> Generator[T, None]:
        # httpx's own lines also end at U+0085, which JSON leaves unescaped.
        rest = b""
        for chunk in self.chunks(response):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                yield _wire.event(line, kind)
