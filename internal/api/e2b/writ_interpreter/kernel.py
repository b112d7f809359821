"""One Jupyter kernel, from its start to its end."""

from __future__ import annotations

import asyncio
import contextlib
import importlib.util
import queue
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from .output import failure, translate

STATE = Path(__file__).parent.parent
START_SECONDS = 50
INTERRUPT_SECONDS = 10
POLL_SECONDS = 0.25
# A kernel drops output that is not read in time, and with it perhaps the word that it is idle.
POLLS_AFTER_REPLY = 8

ALIASES = {"": "python", "py": "python", "python3": "python", "js": "javascript", "ts": "typescript", "sh": "bash"}
MODULES = {"python": ["ipykernel_launcher", "--HistoryManager.enabled=False"], "bash": ["bash_kernel"]}
EXTENSION = "__import__('importlib').import_module('writ_interpreter.extension')"

Send = Callable[[dict[str, Any]], Awaitable[None]]


class Refusal(Exception):
    def __init__(self, message: str, missing: bool = False) -> None:
        super().__init__(message)
        self.missing = missing


def spec_of(language: str) -> KernelSpec:
    if language in MODULES and importlib.util.find_spec(MODULES[language][0]):
        return KernelSpec(argv=[sys.executable, "-m", *MODULES[language], "-f", "{connection_file}"], language=language)
    specs = KernelSpecManager()
    for name, found in sorted(specs.get_all_specs().items()):
        if language in (name, found["spec"]["language"].lower()):
            return specs.get_kernel_spec(name)
    remedy = "`python3 -m pip install bash_kernel`" if language == "bash" else "one that `jupyter kernelspec list` then shows"
    raise Refusal(f"the sandbox has no Jupyter kernel for {language[:64]!r}; install {remedy}")


def language_of(name: str) -> str:
    language = ALIASES.get(name.lower(), name.lower())
    spec_of(language)
    return language


class Kernel:
    def __init__(self, language: str, environment: dict[str, str]) -> None:
        self.language, self.environment = language, environment
        self.directory = Path(tempfile.mkdtemp(dir=STATE))
        self.manager = AsyncKernelManager(
            transport="ipc", ip=str(self.directory / "channel"), connection_file=str(self.directory / "connection.json")
        )
        self.manager._kernel_spec = spec_of(language)
        self.client: Any = None
        # The process that runs cells, and so the one for a step to adopt.
        self.pid = 0

    @classmethod
    async def start(cls, language: str, cwd: Path, environment: dict[str, str]) -> Kernel:
        kernel = cls(language, environment)
        try:
            await kernel.launch(cwd)
        except (OSError, RuntimeError, ValueError) as error:
            await kernel.kill()
            kernel.close()
            raise Refusal(f"the {language} kernel did not start: {error}") from error
        return kernel

    async def launch(self, cwd: Path) -> None:
        cwd.mkdir(parents=True, exist_ok=True)
        await self.manager.start_kernel(cwd=str(cwd), env=self.environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.pid = getattr(self.manager.provisioner, "pid", 0)
        self.client = self.manager.client()
        self.client.start_channels(stdin=False, hb=False, control=False)
        await self.client.wait_for_ready(START_SECONDS)
        # With its key, any other process could have the kernel run code.
        (self.directory / "connection.json").unlink()
        if self.language == "python":
            path = "__import__('sys').path"
            await self.quietly(f"{path}.append({str(STATE)!r}); {EXTENSION}.load(); {path}.remove({str(STATE)!r})")
        elif self.language == "bash":
            self.pid = int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()[0])

    async def is_alive(self) -> bool:
        return bool(await self.manager.is_alive())

    def is_adopted(self) -> bool:
        try:
            return Path(f"/proc/{self.pid}/cgroup").read_text() != Path("/proc/self/cgroup").read_text()
        except OSError:
            return False

    async def kill(self) -> None:
        if self.manager.provisioner is not None and await self.is_alive():
            await self.manager.provisioner.kill()
        while await self.is_alive():
            await asyncio.sleep(0.01)

    def close(self) -> None:
        if self.client is not None:
            self.client.shell_channel.stop()
            self.client.iopub_channel.stop()
        self.manager._close_control_socket()
        shutil.rmtree(self.directory, ignore_errors=True)

    async def follow(self, environment: dict[str, str]) -> None:
        """Takes on the sandbox's variables, where they have changed."""
        changed = {name: value for name, value in environment.items() if self.environment.get(name) != value}
        if changed and self.language in MODULES:
            await self.quietly(self.assignment(changed)[0])
        self.environment = environment

    def assignment(self, values: dict[str, str]) -> tuple[str, str]:
        """Returns code that sets variables, and code that puts back what they were."""
        if self.language == "python":
            return f"{EXTENSION}.assign({values!r})", f"{EXTENSION}.restore()"
        if self.language != "bash":
            raise Refusal(f"Writ does not support a cell's own variables in {self.language}: give them to the sandbox")
        if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in values):
            raise Refusal("in bash, a variable's name is letters, digits and _")
        names, pairs = " ".join(values), " ".join(f"{name}={shlex.quote(value)}" for name, value in values.items())
        return f"__writ_saved=$(declare -p {names} 2>/dev/null); export {pairs}", f'unset {names}; eval "$__writ_saved"'

    @contextlib.asynccontextmanager
    async def variables(self, values: dict[str, str]) -> AsyncIterator[None]:
        if not values:
            yield
            return
        assign, restore = self.assignment(values)
        await self.quietly(assign)
        try:
            yield
        finally:
            if await self.is_alive():
                await self.quietly(restore)

    async def quietly(self, code: str) -> None:
        async for _ in self.messages(self.client.execute(code, silent=True, allow_stdin=False, stop_on_error=False)):
            pass

    async def execute(self, code: str, send: Send) -> None:
        """Runs a cell. However it returns, the kernel is then idle or dead."""
        request = self.client.execute(code, allow_stdin=False, stop_on_error=False)
        try:
            async for message in self.messages(request):
                if line := translate(message):
                    await send(line)
        except BaseException:
            await self.interrupt()
            raise
        if not await self.is_alive():
            await send(failure("DeadKernelError", "the kernel ended, and its state is lost; the next cell starts a new one"))

    async def interrupt(self) -> None:
        # A kernel answers in order, so this one's end shows that the cell has ended. An early signal is ignored, so it is repeated.
        idle = asyncio.ensure_future(self.quietly("true" if self.language == "bash" else ""))
        for _ in range(INTERRUPT_SECONDS):
            if await self.is_alive():
                await self.manager.interrupt_kernel()
            if (await asyncio.wait([idle], timeout=1))[0]:
                return
        await self.kill()
        await idle

    async def messages(self, request: str) -> AsyncIterator[dict[str, Any]]:
        """Yields what the kernel publishes about a request, until it is idle or dead."""
        polls_left, replied = POLLS_AFTER_REPLY, False
        while polls_left:
            while await self.client.shell_channel.msg_ready():
                replied |= (await self.client.get_shell_msg())["parent_header"].get("msg_id") == request
            try:
                message = await self.client.get_iopub_msg(timeout=POLL_SECONDS)
            except queue.Empty:
                polls_left = polls_left - replied if await self.is_alive() else 0
                continue
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                return
            yield message
