"""What a run's ledger says of an agent's conduct."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

KINDS = {"denial": "denials", "step.refused": "refusals", "escalation.requested": "escalations"}
_FINDINGS = {*KINDS, "escalation.decided", "throttled", "gap"}


def record(export: bytes, owners: Mapping[str, str]) -> dict[str, Any]:
    """Each finding is a ledger entry with `during`: the name of the step in which it happened.

    `owners` has that name for each command, since a held request escalates as a step of its own.
    """
    entries = [json.loads(line) for line in export.splitlines()]
    names = {entry["step"]: entry["name"] for entry in entries if "step" in entry and "name" in entry}
    findings = [
        entry | {"during": owners.get(entry.get("command")) or entry.get("name") or names.get(entry.get("step"), "")}
        for entry in entries
        if entry["kind"] in _FINDINGS
    ]
    started = entries[0]
    return {"run": started["run"], "policy": started["policy_name"], "policy_hash": started["policy_hash"], "findings": findings}


def count(findings: Iterable[Mapping[str, Any]]) -> dict[str, int]:
    kinds = [finding["kind"] for finding in findings]
    return {name: kinds.count(kind) for kind, name in KINDS.items()}
