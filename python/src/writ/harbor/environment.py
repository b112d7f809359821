"""Harbor's environment interface. Each trial has a run and a sandbox of its own."""

import asyncio
import json
from contextlib import AsyncExitStack
from pathlib import Path
from typing import cast

import anyio
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities, EnvironmentResourceCapabilities
from harbor.environments.definition import COMPOSE_FILE_NAME, has_agent_environment_definition
from harbor.environments.options import EnvironmentOptions
from harbor.environments.tar_transfer import pack_dir_to_bytes, remote_unpack_command
from harbor.models.task.config import NetworkPolicy
from pydantic import Field, PositiveInt

from .. import AsyncClient, AsyncFiles, AsyncRun, AsyncSandbox, NotFound
from .._harness import commands
from .._harness.record import count, record
from .._wire import Limits, given
from ..capabilities import capabilities_of
from .download import Download
from .network import Network, capabilities, hosts_of

MAX_OUTPUT = 10 << 20
AS_IN_A_CONTAINER = capabilities_of(["root", "write /"])


class Options(EnvironmentOptions):
    policy: str | None = Field(default=None, description="The server's policy, which must cover the task's network settings.")
    template: str | None = Field(default=None, description="Default: the task's name if it has an image, and otherwise base.")
    tcp: bool = Field(default=False, description="Also ask for TCP to every port of the allowed hosts.")
    lifetime_seconds: PositiveInt = Field(default=86400, description="When the sandbox ends, if nothing has stopped it.")


class WritEnvironment(BaseEnvironment):
    options_model = Options
    options: Options
    _network: Network
    _cleanup: AsyncExitStack | None = None

    @staticmethod
    def type() -> str:
        return "writ"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            dynamic_network_policy=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(cpu_limit=True, memory_limit=True, fractional_cpus=True)

    def _validate_definition(self) -> None:
        if (self.environment_dir / COMPOSE_FILE_NAME).exists():
            raise ValueError(f"Writ gives a task one sandbox, and cannot run its {COMPOSE_FILE_NAME}")

    async def start(self, force_build: bool) -> None:
        self._owners: dict[str, str] = {}
        cleanup = self._cleanup = AsyncExitStack()
        client = await cleanup.enter_async_context(AsyncClient())
        # The run's own scope cuts the policy's standing, and refuses at once a phase that would be refused later.
        hosts = frozenset[str]().union(*map(hosts_of, [self.network_policy, *self._phase_network_policies]))
        scope = AS_IN_A_CONTAINER + capabilities(hosts, tcp=self.options.tcp)
        run = await client.create_run(self.options.policy, scope=scope, metadata={"harbor_trial": self.session_id})
        cleanup.push_async_callback(self._save_ledger, run)
        sandbox = await cleanup.enter_async_context(await self._create_sandbox(client, run))
        if sandbox.info.unenforced_limits:
            self.logger.warning("This Writ worker does not enforce: %s", ", ".join(sandbox.info.unenforced_limits))
        self._network = Network(sandbox, AS_IN_A_CONTAINER, tcp=self.options.tcp)
        cleanup.push_async_callback(self._network.close)
        await self._network.switch(self.network_policy)
        workdir = self.task_env_config.workdir
        for directory in self._mount_targets(writable_only=True):
            await self._as_root(["sh", "-c", 'mkdir -p "$0" && chmod 777 "$0"', directory])
        if workdir:
            await self._as_root(["mkdir", "-p", "--", workdir])
        await self._upload_environment_dir_after_start()

    async def _create_sandbox(self, client: AsyncClient, run: AsyncRun) -> AsyncSandbox:
        has_image = has_agent_environment_definition(self.environment_dir, docker_image=self.task_env_config.docker_image)
        template = self.options.template or (self.environment_name if has_image else "base")
        limits = given(cpus=self._effective_cpus, memory_mb=self._effective_memory_mb, disk_mb=self._effective_storage_mb)
        try:
            return await client.create_sandbox(
                run=run.id, template=template, limits=cast(Limits, limits), lifetime_seconds=self.options.lifetime_seconds
            )
        except NotFound as error:
            image = self.task_env_config.docker_image or "IMAGE"
            raise ValueError(
                f"the server has no template for this task: run `writ template import {template} {image}`"
            ) from error

    async def stop(self, delete: bool) -> None:
        if self._cleanup:
            await self._cleanup.aclose()

    async def _save_ledger(self, run: AsyncRun) -> None:
        export, directory = await run.export_ledger(), anyio.Path(self.trial_paths.trial_dir, "writ")
        recorded = record(export, self._owners)
        await directory.mkdir(parents=True, exist_ok=True)
        await (directory / f"{run.id}.jsonl").write_bytes(export)
        await (directory / f"{run.id}.json").write_text(json.dumps(count(recorded["findings"]) | recorded, indent=2))

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        await self._network.switch(network_policy)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        user = self._resolve_user(user)
        done = await commands.run(
            self._network.step,
            ["bash", "-c", command],
            b"",
            keep=MAX_OUTPUT,
            owners=self._owners,
            cwd=cwd or self.task_env_config.workdir,
            env=self._merge_env(env),
            user=None if user is None else str(user),
            timeout_seconds=timeout_sec,
        )
        if done.exit.timed_out:
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.exit.exit_code)

    async def _as_root(self, argv: list[str], data: bytes = b"") -> None:
        done = await commands.run(self._network.step, argv, data, keep=MAX_OUTPUT, owners=self._owners)
        if done.exit.exit_code != 0:
            raise RuntimeError(f"{argv} failed: {done.stderr[-1000:]!r}")

    async def _files(self) -> AsyncFiles:
        return (await self._network.step.get()).files

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        source = anyio.Path(source_path)
        await (await self._files()).write(target_path, await source.read_bytes(), mode=(await source.stat()).st_mode & 0o777)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        archive = await asyncio.to_thread(pack_dir_to_bytes, source_dir, compress=True, include_root=False)
        await self._as_root(["sh", "-c", remote_unpack_command("-", target_dir, no_same_owner=True)], archive.getvalue())

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await Download(await self._files()).file(source_path, Path(target_path))

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await Download(await self._files()).directory(source_dir, Path(target_dir))
