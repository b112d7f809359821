# Code generated from _async/runs.py by generate.py. DO NOT EDIT.
"""Runs and their ledgers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import _wire
from ..models import RunInfo
from .connection import Connection


class Run:
    """One task: a policy, a budget and a ledger. `info` is as last seen.

    `key` is good for this run alone, and so is the one to hand to a model-driven loop. Only `create_run` sets it.
    """

    def __init__(self, connection: Connection, info: RunInfo, key: str = "") -> None:
        self.id, self.info, self.key = info.id, info, key
        self._connection, self._route = connection, _wire.route("runs", info.id)

    def __repr__(self) -> str:
        return f"<run {self.id}, {self.info.state}>"

    def refresh(self) -> None:
        self.info = self._connection.call(RunInfo, "GET", self._route)

    def revoke(self) -> None:
        """Ends the run for good, with its sandboxes and their files."""
        self.info = self._connection.call(RunInfo, "POST", f"{self._route}/revoke")

    def export_ledger(self) -> bytes:
        """Returns the signed export, byte for byte as `writ ledger verify` needs it."""
        return self._connection.send("GET", f"{self._route}/ledger")

    def ledger(self) -> list[dict[str, Any]]:
        """Returns the entries so far, the last of which is the signed head."""
        with self._connection.open("GET", f"{self._route}/ledger") as response:
            return [entry for entry in self._connection.events(dict[str, Any], response)]

    @contextmanager
    def follow_ledger(self, after: int = 0) -> Iterator[Iterator[dict[str, Any]]]:
        """Gives the entries whose `seq` is over `after`, and then each new one."""
        with self._connection.open("GET", f"{self._route}/ledger/follow", after=after) as response:
            yield self._connection.events(dict[str, Any], response)
