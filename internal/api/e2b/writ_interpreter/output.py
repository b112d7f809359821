"""Turns Jupyter's messages into the lines that E2B's SDKs read."""

from __future__ import annotations

import re
import time
from typing import Any

STRUCTURED = "application/vnd.writ.structured+json"
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
}
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def failure(name: str, value: str, traceback: str = "") -> dict[str, Any]:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def result(bundle: dict[str, Any], is_main: bool) -> dict[str, Any]:
    line = {"type": "result", "is_main_result": is_main, **bundle.pop(STRUCTURED, {})}
    line.update({name: bundle.pop(mime) for mime, name in FORMATS.items() if mime in bundle})
    # Programs written for E2B expect a string without its quotes.
    if isinstance(text := line.get("text"), str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        line["text"] = text[1:-1]
    return {**line, "extra": bundle} if bundle else line


def translate(message: dict[str, Any]) -> dict[str, Any] | None:
    kind, content = message["msg_type"], message["content"]
    if kind == "stream":
        return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
    if kind in ("execute_result", "display_data", "update_display_data"):
        return result(content["data"], kind == "execute_result")
    if kind == "error":
        return failure(content["ename"], content["evalue"], COLOUR.sub("", "\n".join(content["traceback"])))
    if kind == "execute_input":
        return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    return None
