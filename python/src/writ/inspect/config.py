"""What each part of a sample asks for. The policy, on the server, decides."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, field_validator, model_validator

from ..capabilities import capabilities_of

MAX_FILE = 1 << 20


class Grant(BaseModel):
    """A capability request. A bare list stands for `allow`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    allow: list[str | dict[str, Any]]
    ttl_seconds: PositiveInt | None = None
    escalate: str | None = None
    wait: PositiveFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, given: Any) -> Any:
        return {"allow": given} if isinstance(given, list) else given

    @field_validator("allow")
    @classmethod
    def _parses(cls, allow: list[str | dict[str, Any]]) -> list[str | dict[str, Any]]:
        capabilities_of(allow)
        return allow


class Config(BaseModel):
    """A grant that is left out asks for `workdir` alone."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    policy: str | None = None
    template: str | None = None
    limits: dict[str, PositiveInt | PositiveFloat] | None = None
    lifetime_seconds: PositiveInt = 86400
    workdir: str = Field(default="/work", pattern="^/")
    user: str | None = None
    ledgers: str | None = None

    setup: Grant | None = None
    scoring: Grant | None = None
    tools: dict[str, Grant] = {}
    solvers: dict[str, Grant] = {}
    default: Grant | None = None

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def or_workdir(self, grant: Grant | None) -> Grant:
        return grant or Grant(allow=[{"type": "fs", "mount": self.workdir, "mode": "write"}])

    @classmethod
    def of(cls, given: BaseModel | str | None) -> Self:
        """Takes what Inspect passes: a Config, a file's path or nothing."""
        if not isinstance(given, str):
            return cls.model_validate(given or {})
        if Path(given).stat().st_size > MAX_FILE:
            raise ValueError(f"{given}: is larger than 1 MiB")
        try:
            return cls.model_validate(yaml.load(Path(given).read_bytes(), _NoRepeatedKeys) or {})
        except yaml.YAMLError as error:
            raise ValueError(f"{given}: is not YAML in UTF-8, or in UTF-16 with a byte order mark: {error}") from None
        except ValidationError as error:
            mistakes = [f"{'.'.join(map(str, mistake['loc'])) or 'the file'}: {mistake['msg']}" for mistake in error.errors()]
            raise ValueError(f"{given}: {'; '.join(mistakes)}") from None


class _NoRepeatedKeys(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)
