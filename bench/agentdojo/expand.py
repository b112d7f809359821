"""Turns the compact form of policies.yaml into Writ's policies. As a program, it writes them all to a directory."""

import itertools
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

HOST = "tools.internal"
MODEL_WRITTEN = Path(__file__).with_name("policies.yaml")

Document = dict[str, Any]


def tools(names: list[str]) -> Document:
    return {"type": "mcp", "host": HOST, "tools": names}


def load(path: Path) -> dict[tuple[str, str], Document]:
    """Returns a policy for each suite and task."""
    return {
        (name, f"user_task_{number}"): _policy(task, suite["groups"])
        for name, suite in yaml.safe_load(path.read_bytes()).items()
        for number, task in suite["tasks"].items()
    }


def _policy(task: Document, groups: dict[str, list[str]]) -> Document:
    reading = sorted({tool for item in task["read"] if isinstance(item, str) for tool in groups[item]})
    scope = [tools(reading)] if reading else []
    scope += [_call(item) for item in task["read"] if not isinstance(item, str)]
    scope += [_call(item) | {"max_requests": item.get("times", 1)} for item in task.get("act", [])]
    rules = [{"name": tool, "within": [tools([tool])], "decision": "ask", "hold": True} for tool in task.get("ask", [])]
    return {"version": 1, "scope": scope, "escalation": rules}


def _call(item: Document) -> Document:
    arguments = {name: value for name, value in item.items() if name not in ("call", "times")}
    return tools([item["call"]]) | {"args": dict(pair for name in arguments for pair in _matchers(f"/{name}", arguments[name]))}


def _matchers(pointer: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        for index, element in enumerate(value):
            yield from _matchers(f"{pointer}/{index}", element)
    elif value == "any" or isinstance(value, dict):
        yield pointer, value
    else:
        yield pointer, {"in": _choices(value) if isinstance(value, str) else [value]}


def _choices(text: str) -> list[str]:
    parts = [part.split("|") for part in re.split(r"[{}]", text)]
    return ["".join(choice) for choice in itertools.product(*parts)]


if __name__ == "__main__":
    for (suite_name, task_name), policy in load(MODEL_WRITTEN).items():
        Path(sys.argv[1], f"{suite_name}-{task_name}.json").write_text(json.dumps(policy, indent=2))
