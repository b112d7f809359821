"""Requests and answers as bytes, with no I/O."""

import functools
import ipaddress
import os
import ssl
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, TypedDict, TypeVar, cast
from urllib.parse import quote

import httpx
import msgspec

from .capabilities import Allow, capabilities_of
from .errors import WritError, _from_problem
from .models import Problem

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:7070"
MAX_WAIT = 300.0
MAX_INPUT = 1 << 20
MAX_OUTPUT = 8 << 20

encode = msgspec.json.Encoder(decimal_format="number").encode


class Limits(TypedDict, total=False):
    cpus: float
    memory_mb: int
    processes: int
    disk_mb: int


class MoreBudget(TypedDict, total=False):
    steps: int
    requests: int
    bytes_out: int | str
    sums: Mapping[str, int | float | Decimal]


class StepOptions(TypedDict, total=False):
    ttl_seconds: int | None
    escalate: str | None
    """Why the step needs what is beyond the scope or the budget. Without it, such a step is refused."""
    more: MoreBudget | None
    """With `escalate`: how much more budget the run asks for."""
    adopt: int | None
    """The PID of a standing process that gets the step's network capabilities."""


class CommandOptions(TypedDict, total=False):
    env: Mapping[str, str] | None
    cwd: str | None
    user: str | None
    stdin: str | None
    timeout_seconds: float | None


def given(**fields: object) -> dict[str, Any]:
    """Leaves out None alone: an empty step or scope must not become a default."""
    return {name: value for name, value in fields.items() if value is not None}


def route(*segments: str | int) -> str:
    """Builds a path, in which each name stays one segment whatever it holds."""
    for segment in segments:
        if segment in ("", ".", ".."):
            raise ValueError(f"{segment!r} is not a name")
    return "/v1/" + "/".join(quote(str(segment), safe="") for segment in segments)


def step_request(name: str, allow: Allow, options: StepOptions) -> dict[str, Any]:
    request = given(step=name, capabilities=capabilities_of(allow), **options)
    if "escalate" in request:
        request["escalate"] = given(reason=request["escalate"], budget=request.pop("more", None))
    elif "more" in request:
        raise ValueError("more goes with escalate, which says why")
    return request


def command_request(command: str | Sequence[str], step: str | None, options: CommandOptions, **more: object) -> dict[str, Any]:
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    request = given(argv=argv, step=step, **options, **more)
    if "env" in request:
        request["env"] = dict(request["env"])  # such as os.environ, which is no dict
    return request


def http_settings(url: str | None, key: str | None, ca_file: str | os.PathLike[str] | None) -> dict[str, Any]:
    base = httpx.URL(url or os.environ.get("WRIT_URL") or DEFAULT_URL)
    if base.scheme not in ("http", "https") or not base.host:
        raise ValueError(f"{str(base)!r} is not a URL such as {DEFAULT_URL}")
    # An empty key must not fall back to the environment's, which may be a stronger one.
    key = (os.environ.get("WRIT_KEY", "") if key is None else key).strip()
    if not key or not key.isascii() or not key.isprintable():
        raise ValueError("pass a key, or set WRIT_KEY to one")
    return {
        "base_url": base,
        "headers": {"Authorization": f"Bearer {key}"},
        "verify": ssl.create_default_context(cafile=ca_file or os.environ.get("WRIT_CA_FILE") or None),
        # A command or an approval takes as long as it takes, and holds a connection meanwhile.
        "timeout": httpx.Timeout(None, connect=10),
        "limits": httpx.Limits(max_connections=None),
        # httpx would send even loopback's traffic, and the key with it, to HTTP_PROXY.
        "trust_env": not _is_loopback(base.host),
    }


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@functools.cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    # A capability that is asked for again must keep the digits of its amounts.
    return msgspec.json.Decoder(kind, float_hook=Decimal)


def decode(data: bytes, kind: type[T]) -> T:
    try:
        return cast(T, _decoder(cast(Hashable, kind)).decode(data))
    except msgspec.DecodeError as error:
        raise WritError(f"the answer is not one of Writ's: {error}", code="bad_answer") from error


def failure(response: httpx.Response) -> WritError:
    try:
        return _from_problem(decode(response.content, Problem))
    except WritError:
        message = f"{response.url.host} answered {response.status_code}, which is not an answer of Writ's"
        return WritError(message, code="bad_answer", status=response.status_code)


class _Line(msgspec.Struct):
    error: Problem | None = None


def event(line: bytes, kind: type[T]) -> T:
    """Reads a line of a stream, whose last may be a failure."""
    if problem := decode(line, _Line).error:
        raise _from_problem(problem)
    return decode(line, kind)


@contextmanager
def reaching(url: httpx.URL) -> Iterator[None]:
    try:
        yield
    except httpx.TransportError as error:
        raise WritError(f"no answer from {url}: {error!r}", code="unreachable") from error


@contextmanager
def unless_ended() -> Iterator[None]:
    """Lets cleaning up pass over what is gone already."""
    try:
        yield
    except WritError as error:
        if error.code not in ("not_found", "step_ended", "sandbox_ended", "run_revoked"):
            raise


def target(path: str) -> bytes:
    """Escapes what a request line cannot hold, and leaves the rest of a path and its query as they are."""
    return quote(path, safe="/?%:@!$&'()*+,;=").encode()
