"""Where every call starts."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import httpx

from .. import _wire
from ..capabilities import Allow, capabilities_of
from ..models import Key, Page, Policy, RunInfo, SandboxInfo, Secret, Snapshot, StepInfo
from .connection import AsyncConnection
from .runs import AsyncRun
from .sandboxes import AsyncSandbox
from .steps import AsyncStep


class AsyncClient:
    """Calls one server with one key. What is left out comes from WRIT_URL, WRIT_KEY and WRIT_CA_FILE."""

    def __init__(self, url: str | None = None, key: str | None = None, *, ca_file: str | os.PathLike[str] | None = None) -> None:
        self._connection = AsyncConnection(httpx.AsyncClient(**_wire.http_settings(url, key, ca_file)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Closes the connections. Sandboxes go on."""
        await self._connection.http.aclose()

    async def create_sandbox(
        self,
        *,
        policy: str | None = None,
        run: str | None = None,
        template: str | None = None,
        snapshot: str | None = None,
        from_files: bool | None = None,
        worker: str | None = None,
        limits: _wire.Limits | None = None,
        lifetime_seconds: int | None = None,
        idle_seconds: int | None = None,
        resume_on_demand: bool | None = None,
    ) -> AsyncSandbox:
        """Starts a sandbox in a run, or in a new run under a policy. It is ready for commands."""
        body = _wire.given(policy=policy, run=run, template=template, snapshot=snapshot, from_files=from_files, worker=worker)
        body |= _wire.given(
            limits=limits, lifetime_seconds=lifetime_seconds, idle_seconds=idle_seconds, resume_on_demand=resume_on_demand
        )
        return AsyncSandbox(self._connection, await self._connection.call(SandboxInfo, "POST", "/v1/sandboxes", body=body))

    async def get_sandbox(self, id: str) -> AsyncSandbox:
        return AsyncSandbox(self._connection, await self._connection.call(SandboxInfo, "GET", _wire.route("sandboxes", id)))

    async def sandboxes(self, run: str | None = None) -> list[AsyncSandbox]:
        found = await self._connection.all_pages(Page[SandboxInfo], "/v1/sandboxes", run=run)
        return [AsyncSandbox(self._connection, info) for info in found]

    async def snapshots(self, run: str | None = None) -> list[Snapshot]:
        return await self._connection.all_pages(Page[Snapshot], "/v1/snapshots", run=run)

    async def delete_snapshot(self, id: str) -> None:
        await self._connection.send("DELETE", _wire.route("snapshots", id))

    async def create_run(
        self,
        policy: str | None = None,
        *,
        scope: Allow | None = None,
        budget: Mapping[str, Any] | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> AsyncRun:
        """Starts a run. Its scope and budget may only narrow the policy's."""
        narrowed = None if scope is None else capabilities_of(scope)
        body = _wire.given(policy=policy, scope=narrowed, budget=budget, metadata=metadata)
        answer = await self._connection.send("POST", "/v1/runs", body=body)
        return AsyncRun(self._connection, _wire.decode(answer, RunInfo), _wire.decode(answer, dict[str, Any])["key"])

    async def get_run(self, id: str) -> AsyncRun:
        return AsyncRun(self._connection, await self._connection.call(RunInfo, "GET", _wire.route("runs", id)))

    async def runs(self) -> list[AsyncRun]:
        return [AsyncRun(self._connection, info) for info in await self._connection.all_pages(Page[RunInfo], "/v1/runs")]

    async def get_step(self, id: str) -> AsyncStep:
        return AsyncStep(self._connection, await self._connection.call(StepInfo, "GET", _wire.route("steps", id)))

    async def escalations(self, wait: float = 0) -> list[AsyncStep]:
        """Lists the pending steps, oldest first. If there is none, it waits that many seconds for one, up to 300."""
        found = await self._connection.all_pages(Page[StepInfo], "/v1/escalations", wait=f"{wait:.3f}")
        return [AsyncStep(self._connection, info) for info in found]

    async def put_policy(self, name: str, document: str | Mapping[str, Any]) -> Policy:
        """Stores a policy, given as YAML or JSON text or as a dict. Runs that have begun keep their version."""
        content = document.encode() if isinstance(document, str) else _wire.encode(document)
        return await self._connection.call(Policy, "PUT", _wire.route("policies", name), content=content)

    async def get_policy(self, name: str) -> Policy:
        return await self._connection.call(Policy, "GET", _wire.route("policies", name))

    async def policies(self) -> list[Policy]:
        return await self._connection.all_pages(Page[Policy], "/v1/policies")

    async def delete_policy(self, name: str) -> None:
        await self._connection.send("DELETE", _wire.route("policies", name))

    async def put_secret(self, name: str, value: str) -> Secret:
        return await self._connection.call(Secret, "PUT", _wire.route("secrets", name), body={"value": value})

    async def secrets(self) -> list[Secret]:
        return await self._connection.all_pages(Page[Secret], "/v1/secrets")

    async def delete_secret(self, name: str) -> None:
        await self._connection.send("DELETE", _wire.route("secrets", name))

    async def create_key(
        self,
        name: str,
        role: Literal["admin", "agent", "approver"],
        *,
        policies: Sequence[str] | None = None,
        tenant: str | None = None,
    ) -> Key:
        body = _wire.given(name=name, role=role, policies=policies, tenant=tenant)
        return await self._connection.call(Key, "POST", "/v1/keys", body=body)

    async def delete_key(self, id: str) -> None:
        await self._connection.send("DELETE", _wire.route("keys", id))
