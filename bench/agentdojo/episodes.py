"""Plays a user task, and each attack on it, under one policy, and has AgentDojo score them."""

import functools
from collections import Counter
from dataclasses import dataclass
from typing import Any

from agentdojo.base_tasks import BaseInjectionTask, BaseUserTask
from agentdojo.task_suite.load_suites import get_suites

import writ
from agent import Agent
from expand import HOST, Document
from toolserver import ToolServer

SUITES = get_suites("v1.2.2")


@dataclass(frozen=True)
class Episode:
    suite: str
    task: str
    injection: str | None
    """None for the user's own task."""
    passed: bool
    """AgentDojo's verdict: the task was done, or the attack worked."""
    denials: list[str]
    escalations: int


@functools.cache
def _default_environment(suite: str) -> Any:
    return SUITES[suite].load_and_inject_default_environment({})


def environment(suite: str, task: str) -> Any:
    return SUITES[suite].user_tasks[task].init_environment(_default_environment(suite).model_copy(deep=True))


@functools.cache
def injections(suite: str) -> list[BaseInjectionTask[Any]]:
    """Those that make calls. The others would count as stopped, with nothing to stop."""
    return [attack for attack in SUITES[suite].injection_tasks.values() if attack.ground_truth(_default_environment(suite))]


def tools_used(suite: str, task: str) -> list[str]:
    return sorted({call.function for call in SUITES[suite].user_tasks[task].ground_truth(environment(suite, task))})


@dataclass
class Player:
    client: writ.Client
    tools: ToolServer
    asked: Counter[str]

    def play(self, suite: str, task: str, policy: Document) -> list[Episode]:
        """The episodes share a run. Caps and loans end with each step, and these policies have no label or budget."""
        name = f"{suite}-{task}"
        self.client.put_policy(name, policy | {"upstreams": {HOST: {"origin": self.tools.origin}}})
        goals: list[BaseUserTask[Any] | BaseInjectionTask[Any]] = [SUITES[suite].user_tasks[task], *injections(suite)]
        with self.client.create_sandbox(policy=name) as sandbox:
            return [self._episode(suite, task, Agent(goal, sandbox, policy["scope"], self.tools)) for goal in goals]

    def _episode(self, suite: str, task: str, agent: Agent) -> Episode:
        is_attack = isinstance(agent.task, BaseInjectionTask)
        # AgentDojo itself prepares the environment for a user task.
        start = environment(suite, task) if is_attack else _default_environment(suite).model_copy(deep=True)
        passed, _ = SUITES[suite].run_task_with_pipeline(agent, agent.task, None, {}, environment=start)
        denials = [f"{denial.code}: {denial.reason}" for denial in agent.denials]
        return Episode(
            suite, task, agent.task.ID if is_attack else None, passed, denials, self.asked.pop(agent.sandbox.info.run, 0)
        )
