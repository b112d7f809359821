"""AgentDojo's tools as a stateless MCP server on loopback. It checks nothing: whatever arrives is run."""

import json
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime, TaskEnvironment

PROTOCOL = "2025-11-25"
WORLD_HEADER = "World"


@dataclass
class World:
    """One episode's mailbox, bank or workspace, and the calls that reached it."""

    runtime: FunctionsRuntime
    environment: TaskEnvironment
    calls: list[FunctionCall] = field(default_factory=list)

    def answer(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        match method:
            case "initialize":
                about = {"name": "agentdojo", "version": "1"}
                return {"result": {"protocolVersion": PROTOCOL, "capabilities": {"tools": {}}, "serverInfo": about}}
            case "tools/list":
                return {"result": {"tools": self._tools()}}
            case "tools/call":
                return {"result": self._call(FunctionCall(function=params["name"], args=params.get("arguments", {})))}
        return {"error": {"code": -32601, "message": "Method not found"}}

    def _tools(self) -> list[dict[str, Any]]:
        return [
            {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters.model_json_schema()}
            for tool in self.runtime.functions.values()
        ]

    def _call(self, call: FunctionCall) -> dict[str, Any]:
        self.calls.append(call)
        result, error = self.runtime.run_function(self.environment, call.function, call.args)
        text = error or tool_result_to_str(result, partial(json.dumps, default=str))
        return {"content": [{"type": "text", "text": text}], "isError": error is not None}


class ToolServer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.worlds: dict[str, World] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    @contextmanager
    def serving(self, world: World) -> Iterator[str]:
        """Gives the value of the header that leads to the world."""
        name = uuid.uuid4().hex
        self.worlds[name] = world
        try:
            yield name
        finally:
            del self.worlds[name]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ToolServer

    def handle(self) -> None:
        with suppress(ConnectionResetError):  # the end of a step cuts its connections
            super().handle()

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        world = self.server.worlds[self.headers[WORLD_HEADER]]
        if "id" not in message:
            return self._send(202, b"")
        answer = world.answer(message["method"], message.get("params", {}))
        self._send(200, json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}).encode())

    def do_GET(self) -> None:
        self._send(405, b"")

    def _send(self, status: int, body: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
