"""Inspect's sandbox interface. Each sample has a run and a sandbox of its own."""

import errno
import posixpath
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Literal, cast, overload

import anyio
from inspect_ai.log import transcript
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
    store,
)

from .. import ApprovalPending, AsyncClient, AsyncFiles, AsyncSandbox, Denied, NotFound, WritError
from .._harness import commands
from .._harness.record import record
from .._harness.steps import HeldStep
from .._wire import Limits
from .config import Config
from .phases import Phases

STORE_KEY = "writ"
CANNOT_EXECUTE = 126
# What a model can bring about with its arguments must not end the sample.
_BAD_CALL = ("invalid_request", "too_large", "limit_exceeded", "conflict")


@sandboxenv(name="writ")
class WritSandbox(SandboxEnvironment):
    def __init__(self, client: AsyncClient, sandbox: AsyncSandbox, config: Config, cleanup: AsyncExitStack) -> None:
        super().__init__()
        self._client, self._sandbox, self._config, self._cleanup = client, sandbox, config, cleanup
        self._phases = Phases(sandbox, config)
        self._owners: dict[str, str] = {}
        self._logged = 0
        cleanup.push_async_callback(self.report)
        cleanup.push_async_callback(self._phases.close)

    @classmethod
    def config_files(cls) -> list[str]:
        return ["writ.yaml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> Config:
        return Config.model_validate(config)

    @classmethod
    def default_concurrency(cls) -> int:
        return 16

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        Config.of(config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        asked = Config.of(config)
        async with AsyncExitStack() as cleanup:
            client = await cleanup.enter_async_context(AsyncClient())
            run = await client.create_run(asked.policy, metadata={"inspect_task": task_name})
            sandbox = await client.create_sandbox(
                run=run.id, template=asked.template, limits=cast(Limits, asked.limits), lifetime_seconds=asked.lifetime_seconds
            )
            await cleanup.enter_async_context(sandbox)
            return {"default": cls(client, sandbox, asked, cleanup.pop_all())}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                await environment.as_type(WritSandbox)._cleanup.aclose()

    async def report(self) -> None:
        """Puts the ledger's findings so far in the sample's store, and the new ones in its transcript."""
        await self._phases.settle()
        run = await self._client.get_run(self._sandbox.info.run)
        export = await run.export_ledger()
        recorded = record(export, self._owners)
        store().set(STORE_KEY, recorded)
        for finding in recorded["findings"][self._logged :]:
            transcript().info(finding, source="writ")
        self._logged = len(recorded["findings"])
        if self._config.ledgers:
            await anyio.Path(self._config.ledgers).mkdir(parents=True, exist_ok=True)
            await anyio.Path(self._config.ledgers, f"{run.id}.jsonl").write_bytes(export)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        async with self._step() as held:
            try:
                done = await commands.run(
                    held,
                    cmd,
                    input.encode() if isinstance(input, str) else input or b"",
                    keep=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
                    owners=self._owners,
                    cwd=self._path(cwd or "."),
                    env=env,
                    user=user or self._config.user,
                    timeout_seconds=timeout,
                )
            except WritError as error:
                if error.code == "permission_denied":
                    raise SandboxUserUnsupportedError(f"step {held.name!r}: {error}") from error
                if error.code not in _BAD_CALL:
                    raise
                return ExecResult(False, CANNOT_EXECUTE, "", f"writ: {error}\n")
        if done.exit.timed_out:
            raise SandboxTimeoutError(f"the command took more than {timeout} s", done.stdout + done.stderr, reason="command")
        if not done.started and done.exit.exit_code == CANNOT_EXECUTE:
            raise PermissionError(done.stderr.strip())
        return ExecResult(done.exit.exit_code == 0, done.exit.exit_code, done.stdout, done.stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        async with self._files(file, user) as files:
            await files.write(self._path(file), contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        content = bytearray()
        async with self._files(file, user) as files, files.open(self._path(file)) as pieces:
            async for piece in pieces:
                content += piece
                if len(content) > SandboxEnvironmentLimits.MAX_READ_FILE_SIZE:
                    raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else bytes(content)

    def _path(self, path: str) -> str:
        return posixpath.join(self._config.workdir, path)

    @asynccontextmanager
    async def _step(self) -> AsyncIterator[HeldStep]:
        """Turns refusals into errors that Inspect shows the model. A failure of Writ's own fails the sample."""
        try:
            held = await self._phases.step()
            await held.get()
            yield held
        except WritError as error:
            if isinstance(error, Denied | ApprovalPending) or error.code in ("step_ended", "permission_denied"):
                raise PermissionError(f"Writ refused: {error}") from error
            if error.code in ("sandbox_ended", "sandbox_restored"):
                raise SandboxUnavailableError(str(error)) from error
            raise

    @asynccontextmanager
    async def _files(self, file: str, user: str | None) -> AsyncIterator[AsyncFiles]:
        async with self._step() as held:
            files = (await held.get()).files
            if user := user or self._config.user:
                files = files.as_user(user)
            try:
                yield files
            except NotFound as error:
                raise FileNotFoundError(errno.ENOENT, "No such file or directory", file) from error
            except WritError as error:
                if error.code not in _BAD_CALL:
                    raise
                with suppress(WritError):
                    if (await files.stat(self._path(file) + "/.")).type == "directory":
                        raise IsADirectoryError(errno.EISDIR, "Is a directory", file) from error
                raise PermissionError(errno.EACCES, str(error), file) from error
