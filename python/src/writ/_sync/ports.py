# Code generated from _async/ports.py by generate.py. DO NOT EDIT.
"""Servers inside a sandbox."""

from collections.abc import Mapping

import httpx

from .. import _wire
from ..models import PortInfo, PortToken
from .connection import Connection


class Port:
    """A port of a sandbox. The step that listens on it, or standing, must hold it, as with `allow=["port 8000"]`."""

    def __init__(self, connection: Connection, sandbox: str, number: int) -> None:
        self._connection, self._route = connection, _wire.route("sandboxes", sandbox, "ports", number)

    def info(self) -> PortInfo:
        return self._connection.call(PortInfo, "GET", self._route)

    def share(self, public: bool = True) -> PortInfo:
        """Lets anybody who has the URL in, or with False undoes that."""
        return self._connection.call(PortInfo, "PUT", self._route, body={"public": public})

    def token(self, ttl_seconds: int | None = None) -> PortToken:
        """Makes a token for this port alone, and a URL that gives it to a browser."""
        return self._connection.call(PortToken, "POST", f"{self._route}/tokens", body=_wire.given(ttl_seconds=ttl_seconds))

    def request(
        self, method: str, path: str, *, content: str | bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> httpx.Response:
        """Sends an HTTP request through the API's address, so that the port's own name need not resolve."""
        if not path.startswith("/"):
            raise ValueError("the path must start with a slash")
        http = self._connection.http
        request = httpx.Request(method, http.base_url.copy_with(raw_path=_wire.target(path)), content=content, headers=headers)
        request.headers["Host"] = httpx.URL((self.info()).url).netloc.decode()
        request.headers["Authorization"] = http.headers["Authorization"]
        with _wire.reaching(http.base_url):
            response = http.send(request)
        if response.status_code == httpx.codes.FORBIDDEN and (error := _wire.failure(response)).code == "port_denied":
            raise error
        return response
