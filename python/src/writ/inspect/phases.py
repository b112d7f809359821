"""Follows a sample's transcript, and keeps a step for each span of it that uses the sandbox."""

from inspect_ai.event import Event, SpanBeginEvent, SpanEndEvent
from inspect_ai.log import transcript
from inspect_ai.util import current_span_id

from .. import AsyncSandbox
from .._harness.steps import HeldStep
from .config import Config, Grant

SETUP, SCORING = "setup", "scoring"
_MAX_NAME = 40


def is_agents(step_name: str) -> bool:
    return step_name.partition(" ")[0] not in (SETUP, SCORING)


class Phases:
    def __init__(self, sandbox: AsyncSandbox, config: Config) -> None:
        self._sandbox, self._config = sandbox, config
        self._spans: dict[str | None, SpanBeginEvent] = {}
        self._ended: set[str | None] = set()
        self._steps: dict[str | None, HeldStep] = {}
        self._closing: list[HeldStep] = []
        for event in transcript().events:
            self._notice(event)
        # Inspect's public hooks hear of a span's end only later, when the next one may have begun.
        self._unsubscribe = transcript()._subscribe(self._notice)

    def _notice(self, event: Event) -> None:
        if isinstance(event, SpanBeginEvent):
            self._spans[event.id] = event
        elif isinstance(event, SpanEndEvent):
            self._ended.add(event.id)
            if step := self._steps.pop(event.id, None):
                step.end()
                self._closing.append(step)

    async def step(self) -> HeldStep:
        """Returns the caller's step, once nothing is left of those whose spans have ended."""
        await self.settle()
        span, name, grant = self._innermost()
        if span not in self._steps:
            grant = self._config.or_workdir(grant)
            self._steps[span] = HeldStep(
                self._sandbox, name, grant.allow, grant.wait, ttl_seconds=grant.ttl_seconds, escalate=grant.escalate
            )
        return self._steps[span]

    def _innermost(self) -> tuple[str | None, str, Grant | None]:
        config, span = self._config, self._spans.get(current_span_id())
        while span:
            name = span.name[:_MAX_NAME]
            match span.type:
                case _ if span.id in self._ended:
                    pass  # a task that outlives its span keeps nothing of its grant
                case "init":
                    return span.id, SETUP, config.setup
                case "scorer":
                    return span.id, f"{SCORING} {name}", config.scoring
                case "tool":
                    return span.id, f"tool {name}", config.tools.get(span.name, config.default)
                case "solver":
                    return span.id, f"solver {name}", config.solvers.get(span.name, config.default)
            span = self._spans.get(span.parent_id)
        return None, "default", config.default

    async def settle(self) -> None:
        while self._closing:
            step = self._closing[0]
            await step.close()
            if step in self._closing:
                self._closing.remove(step)

    async def close(self) -> None:
        self._unsubscribe()
        self._closing += self._steps.values()
        self._steps.clear()
        for step in self._closing:
            step.end()
        await self.settle()
