"""Runs in a Python kernel: sets a cell's variables, and adds data to tables, figures, lists and dictionaries."""

from __future__ import annotations

import contextlib
import datetime
import importlib
import json
import math
import os
import sys
from typing import Any

from IPython.core.formatters import BaseFormatter
from IPython.core.interactiveshell import InteractiveShell

from .output import STRUCTURED

# Showing a large table must not cost many times its memory.
MAX_VALUES = 1_000_000

saved: dict[str, str | None] = {}


def assign(values: dict[str, str]) -> None:
    saved.clear()
    saved.update({name: os.environ.get(name) for name in values})
    os.environ.update(values)


def restore() -> None:
    for name, value in saved.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def plain(value: Any) -> Any:
    """Returns the nearest that JSON has."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing, since a value cannot be of a library that has not been loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def structure(value: Any) -> dict[str, Any] | None:
    if is_a(value, "pandas", "DataFrame") and value.size <= MAX_VALUES:
        return {"data": plain({name: column.tolist() for name, column in value.items()})}
    if is_a(value, "matplotlib.figure", "Figure"):
        return {"chart": plain(importlib.import_module(".charts", __package__).describe(value))}
    if isinstance(value, (dict, list)) and len(value) <= MAX_VALUES:
        return {"json": json.loads(json.dumps(value, allow_nan=False))}
    return None


class Structured(BaseFormatter):
    def __call__(self, value: object) -> dict[str, Any] | None:
        # What cannot be described is still shown in its other forms.
        with contextlib.suppress(Exception):
            return structure(value)
        return None


def load() -> None:
    display: Any = InteractiveShell.instance().display_formatter
    display.formatters[STRUCTURED] = Structured(parent=display)
