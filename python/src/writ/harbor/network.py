"""Keeps a step for the network settings in force, and none that holds more than they allow."""

from harbor.models.task.config import NetworkMode, NetworkPolicy

from .. import AsyncSandbox, Capability
from .._harness.steps import HeldStep

EVERYWHERE = frozenset({"*"})
_LOCAL = ("fs", "root", "port")


def hosts_of(settings: NetworkPolicy) -> frozenset[str]:
    return EVERYWHERE if settings.network_mode == NetworkMode.PUBLIC else frozenset(settings.allowed_hosts)


def capabilities(hosts: frozenset[str], *, tcp: bool) -> list[Capability]:
    reach: list[Capability] = [{"type": "http", "host": host, "methods": ["*"], "paths": ["/**"]} for host in sorted(hosts)]
    return reach + [{"type": "tcp", "host": host, "ports": ["*"]} for host in sorted(hosts) if tcp]


class Network:
    def __init__(self, sandbox: AsyncSandbox, local: list[Capability], *, tcp: bool) -> None:
        self._sandbox, self._local, self._tcp = sandbox, local, tcp
        self._steps: dict[frozenset[str], HeldStep] = {}
        self._hosts: frozenset[str] = frozenset()

    @property
    def step(self) -> HeldStep:
        return self._steps[self._hosts]

    async def switch(self, settings: NetworkPolicy) -> None:
        """A narrower step stays open, so that a server which the agent started is there for the verifier."""
        hosts = hosts_of(settings)
        for earlier in [earlier for earlier in self._steps if hosts != EVERYWHERE and not earlier <= hosts]:
            await self._steps[earlier].close()
            del self._steps[earlier]
        if hosts not in self._steps:
            self._steps[hosts] = await self._open(settings.network_mode.value, hosts)
        self._hosts = hosts

    async def _open(self, name: str, hosts: frozenset[str]) -> HeldStep:
        held = HeldStep(self._sandbox, name, self._local + capabilities(hosts, tcp=self._tcp))
        try:
            granted = (await held.get()).info.capabilities
            beyond = {str(c.get("host", c["type"])) for c in granted if c["type"] not in _LOCAL} - hosts
            if beyond and hosts != EVERYWHERE:
                raise ValueError(f"the policy's every_step adds {', '.join(sorted(beyond))} to the task's {name} setting")
        except BaseException:
            await held.close()
            raise
        return held

    async def close(self) -> None:
        for held in self._steps.values():
            held.end()
        while self._steps:
            await self._steps.popitem()[1].close()
