"""The desktop's actions."""

from collections.abc import Mapping

from .. import _wire
from ..models import DesktopResult, Window
from .connection import AsyncConnection


def _plain(action: object) -> object:
    if isinstance(action, Mapping):
        return dict(action)
    dump = getattr(action, "model_dump", None)  # as the objects of Anthropic's and OpenAI's SDKs have
    return action if dump is None else dump(mode="json", exclude_none=True)


class AsyncDesktop:
    """A sandbox's desktop, as the step that holds it may use it. An action outside its capabilities raises Denied."""

    def __init__(self, connection: AsyncConnection, sandbox: str, step: str) -> None:
        self._connection, self._step = connection, step
        self._route = _wire.route("sandboxes", sandbox, "desktop")

    async def act(self, actions: object) -> DesktopResult:
        """Performs an action, or a list of them up to the first that fails.

        Each is a dict or an SDK's object: Anthropic's `tool_use` block, or one of the actions of OpenAI's `computer_call`.
        """
        body = [_plain(action) for action in actions] if isinstance(actions, list | tuple) else _plain(actions)
        return await self._connection.call(DesktopResult, "POST", self._route, body=body, step=self._step)

    async def screenshot(self) -> bytes:
        """Gives a PNG, in which the apps that the step may not see are black."""
        return (await self.act({"action": "screenshot"})).screenshot or b""

    async def launch(self, app: str) -> list[Window]:
        """Starts a program of the template's, and gives its new windows."""
        return (await self.act({"action": "launch", "app": app})).windows or []

    async def windows(self) -> list[Window]:
        """Gives those that the step may see, from back to front."""
        return (await self.act({"action": "windows"})).windows or []
