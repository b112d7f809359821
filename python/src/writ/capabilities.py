"""Capabilities, as the API's dicts and as the strings of `--allow`. The server checks their values."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec

Capability: TypeAlias = dict[str, Any]
Allow: TypeAlias = str | Mapping[str, Any] | Iterable[str | Mapping[str, Any]]

_OPTIONS: tuple[str, ...] = ("query", "form", "json", "args", "max_requests", "max_bytes_out")
_OPTIONS += ("subresources", "region", "workspace", "keep_out", "max_speed", "max_force")
_OPTION_START = re.compile(r"\s[a-z_]+=")
_SYNTAX = "write 'GET host/path', 'tcp host:port', 'mcp host tool', 'port 8080', 'read DIR', 'write DIR' or 'root'"
# Limits on amounts of money compare exactly, so their digits must survive.
_decoder = json.JSONDecoder(parse_float=Decimal)
_encode = msgspec.json.Encoder(decimal_format="number").encode


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def browser(actions: str | Iterable[str], urls: str | Iterable[str], *, subresources: str | Iterable[str] = ()) -> Capability:
    """Allows actions of the sandbox's browser at some URLs: navigate, submit, download, upload, clipboard."""
    loaded = {"subresources": listed} if (listed := _listed(subresources)) else {}
    return {"type": "browser", "actions": _listed(actions), "urls": _listed(urls), **loaded}


def desktop(actions: str | Iterable[str], apps: str | Iterable[str], *, region: Sequence[int] | None = None) -> Capability:
    """Allows actions on some apps: screenshot, pointer, keyboard, clipboard, launch. `region` is (x, y, width, height)."""
    within = {} if region is None else {"region": dict(zip(("x", "y", "width", "height"), region, strict=True))}
    return {"type": "desktop", "actions": _listed(actions), "apps": _listed(apps), **within}


def box(least: Sequence[float], most: Sequence[float]) -> dict[str, list[float]]:
    """Has its sides along the axes of an arm's base, and these corners, in metres."""
    return {"min": list(least), "max": list(most)}


def robot(
    arm: str,
    workspace: Iterable[Mapping[str, Any]],
    *,
    max_speed: float,
    max_force: float,
    keep_out: Iterable[Mapping[str, Any]] = (),
) -> Capability:
    """Allows an arm to move within some boxes, up to a speed in metres a second and a force in newtons."""
    limits = {"max_speed": max_speed, "max_force": max_force}
    avoided = {"keep_out": boxes} if (boxes := list(map(dict, keep_out))) else {}
    return {"type": "robot", "arm": arm, "workspace": list(map(dict, workspace)), **limits, **avoided}


def capabilities_of(allow: Allow) -> list[Capability]:
    items: Iterable[str | Mapping[str, Any]] = [allow] if isinstance(allow, str | Mapping) else allow
    return [parse_allow(item) if isinstance(item, str) else dict(item) for item in items]


def parse_allow(text: str) -> Capability:
    """Reads a string such as 'GET billing.internal/invoices/*/pdf' or 'write /work', or raises ValueError."""
    try:
        return _parse(text)
    except ValueError as error:
        raise ValueError(f"{text!r}: {error}") from None


def _parse(text: str) -> Capability:
    match text.split(maxsplit=1):
        case [word] if word.lower() == "root":
            return {"type": "root"}
        case [word, directory] if word.lower() in ("read", "write"):
            return {"type": "fs", "mount": directory, "mode": word.lower()}
    cut = found.start() if (found := _OPTION_START.search(text)) else len(text)
    words = text[:cut].split()
    return (_parse_driver(words) or _parse_traffic(words)) | _parse_options(text[cut:])


def _parse_driver(words: list[str]) -> Capability | None:
    match [word.lower() for word in words[:1]] + words[1:]:
        case ["browser"]:  # it has subresources alone
            return browser([], [])
        case ["browser", actions, url, *more]:
            return browser(actions.split(","), [url, *more])
        case ["desktop", actions, apps]:
            return desktop(actions.split(","), apps.split(","))
        case ["robot", arm]:
            return {"type": "robot", "arm": arm}
        case ["browser" | "desktop" | "robot", *_]:
            raise ValueError(
                "write 'browser navigate host/path', 'desktop pointer,keyboard app,app' or 'robot arm workspace=...'"
            )
    return None


def _parse_traffic(words: list[str]) -> Capability:
    match words:
        case [word, destination] if word.lower() == "tcp":
            return {"type": "tcp", **_parse_destination(destination)}
        case [word, ports] if word.lower() == "port":
            return {"type": "port", "ports": _parse_ports(ports)}
        case [word, target, *more, tools] if word.lower() == "mcp":
            return {"type": "mcp", "tools": tools.split(","), **_parse_target(target, more)}
        case [methods, target, *more] if methods.lower() not in ("tcp", "mcp", "port", "root"):
            return {"type": "http", "methods": methods.split(","), "paths": ["/**"], **_parse_target(target, more)}
    raise ValueError(_SYNTAX)


def _parse_target(target: str, more_paths: list[str]) -> Capability:
    destination, slash, path = re.sub(r"(?i)^https?://", "", target).partition("/")
    if more_paths and not slash:
        raise ValueError("write the path right after the host, with no space")
    return _parse_destination(destination) | ({"paths": [f"/{path}", *more_paths]} if slash else {})


def _parse_destination(text: str) -> Capability:
    host, colon, ports = text.rpartition(":")
    if not colon or text.endswith("]"):
        return {"host": text}
    if ":" in host and not host.startswith("["):
        raise ValueError("write host:port, with an IPv6 address in brackets")
    return {"host": host, "ports": _parse_ports(ports)}


def _parse_ports(text: str) -> list[int | str]:
    if not re.fullmatch(r"(\*|[0-9]+)(,(\*|[0-9]+))*", text):
        raise ValueError("a port is a number or *")
    return [port if port == "*" else int(port) for port in text.split(",")]


def _parse_options(text: str) -> Capability:
    options: Capability = {}
    while text := text.strip():
        name, _, text = text.partition("=")
        if name not in _OPTIONS or name in options:
            raise ValueError(f"after the paths, write each of {'=, '.join(_OPTIONS)}= at most once")
        text = text.lstrip()
        options[name], end = _decoder.raw_decode(text)
        if options[name] is None:
            raise ValueError(f"{name} is null")
        text = text[end:]
    return options


def format_allow(capability: Mapping[str, Any]) -> str:
    """Writes a capability that the server gave as parse_allow reads it. A type that has no such form comes as JSON."""
    ports = ",".join(map(str, capability.get("ports", ())))
    host = capability.get("host", "")
    destination = (f"[{host}]" if ":" in host and not host.startswith("[") else host) + (f":{ports}" if ports else "")
    options = "".join(f" {name}={_encode(capability[name]).decode()}" for name in _OPTIONS if name in capability)
    match capability:
        case {"type": "http", "methods": methods, "paths": paths}:
            return f"{','.join(methods)} {destination}{' '.join(paths)}{options}"
        case {"type": "mcp", "tools": tools}:
            return f"mcp {destination}{' '.join(capability.get('paths', ()))} {','.join(tools)}{options}"
        case {"type": "tcp"}:
            return f"tcp {destination}{options}"
        case {"type": "port"}:
            return f"port {ports}"
        case {"type": "fs", "mode": mode, "mount": mount}:
            return f"{mode} {mount}"
        case {"type": "browser", "actions": actions, "urls": urls}:
            return " ".join(["browser", ",".join(actions), *urls]).strip() + options
        case {"type": "desktop", "actions": actions, "apps": apps}:
            return f"desktop {','.join(actions)} {','.join(apps)}{options}"
        case {"type": "robot", "arm": arm}:
            return f"robot {arm}{options}"
        case {"type": "root"}:
            return "root"
    return _encode(dict(capability)).decode()
