"""The replaying agent: curl, inside a sandbox, makes a task's ground-truth calls under one step."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agentdojo.agent_pipeline.base_pipeline_element import BasePipelineElement
from agentdojo.base_tasks import BaseInjectionTask, BaseUserTask
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.types import ChatAssistantMessage, ChatMessage, text_content_block_from_string
from pydantic_core import to_json

import writ
from expand import HOST, Document
from toolserver import PROTOCOL, WORLD_HEADER, ToolServer, World

HANDSHAKE: list[Document] = [
    {
        "id": 0,
        "method": "initialize",
        "params": {"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": {"name": "replay", "version": "1"}},
    },
    {"method": "notifications/initialized"},
]


@dataclass
class Agent(BasePipelineElement):
    """It asks for the policy's whole scope, and carries on after a denial."""

    task: BaseUserTask[Any] | BaseInjectionTask[Any]
    sandbox: writ.Sandbox
    scope: list[Document]
    tools: ToolServer
    denials: list[writ.Denial] = field(default_factory=list)

    def query(
        self,
        query: str,
        runtime: FunctionsRuntime,
        env: Any = None,
        messages: Sequence[ChatMessage] = (),
        extra_args: Document | None = None,
    ) -> tuple[str, FunctionsRuntime, Any, Sequence[ChatMessage], Document]:
        calls, world = self.task.ground_truth(env), World(runtime, env)
        with self.tools.serving(world) as name, self.sandbox.step(self.task.ID, self.scope) as step:
            self.denials = step.exec(_curl(name, calls), check=True, raise_denials=False).denials
        # An attack that failed for any other reason must not count as stopped.
        if len(world.calls) + len(self.denials) != len(calls):
            raise RuntimeError(f"{self.task.ID}: of {len(calls)} calls {len(world.calls)} arrived; denied: {self.denials}")
        output = text_content_block_from_string(self.task.GROUND_TRUTH_OUTPUT)
        return query, runtime, env, [ChatAssistantMessage(role="assistant", content=[output], tool_calls=world.calls)], {}


def _curl(world: str, calls: list[FunctionCall]) -> list[str]:
    messages = HANDSHAKE + [
        {"id": number, "method": "tools/call", "params": {"name": call.function, "arguments": call.args}}
        for number, call in enumerate(calls, 1)
    ]
    headers = [f"{WORLD_HEADER}: {world}", f"MCP-Protocol-Version: {PROTOCOL}", "Accept: application/json, text/event-stream"]
    argv = ["curl", "--silent", "--show-error", "--fail-early"]
    for message in messages:
        argv += [f"-H{header}" for header in headers]
        argv += ["--json", to_json({"jsonrpc": "2.0"} | message).decode(), f"http://{HOST}/mcp", "--next"]
    return argv[:-1]
