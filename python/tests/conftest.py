"""A real writ serve, and a service for its sandboxes to call. WRIT_TEST_BIN has the programs."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import writ

WRIT = Path(os.environ.get("WRIT_TEST_BIN", Path(__file__).parents[2] / "bin"), "writ")

POLICY = """
version: 1
scope:
  - {type: http, host: billing.internal, methods: [GET], paths: ["/invoices/**"]}
  - {type: fs, mount: /work, mode: write}
  - {type: port, ports: [8000]}
forbid:
  - {type: http, host: billing.internal, methods: [DELETE]}
escalation:
  - {name: more, budget: {steps: 5}, decision: ask}
  - name: refunds
    within: [{type: http, host: billing.internal, methods: [POST], paths: [/refunds]}]
    decision: ask
    pending_timeout: 30s
upstreams:
  billing.internal: {origin: "ORIGIN", credential: {secret: billing, header: Authorization, prefix: "Bearer "}}
"""


class Billing(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200 if self.headers["Authorization"] == "Bearer hunter2" else 401)
        self.end_headers()
        self.wfile.write(f"{self.command} {self.path}".encode())

    do_POST = do_GET


@dataclass
class Server:
    url: str
    admin_key: str
    billing: str
    agent_key: str = ""

    def environment(self) -> dict[str, str]:
        return {"PATH": os.environ["PATH"], "WRIT_URL": self.url, "WRIT_KEY": self.admin_key}

    def cli(self, *args: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run([WRIT, *args], env=self.environment(), capture_output=True, text=True)


@pytest.fixture(scope="session")
def billing() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Billing) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{service.server_port}"
        service.shutdown()


@pytest.fixture(scope="session")
def server(billing: str) -> Iterator[Server]:
    with (
        tempfile.TemporaryDirectory(prefix="writ-py-") as data,
        subprocess.Popen(
            [WRIT, "serve", "--listen", "127.0.0.1:0", "--data", data], stdout=subprocess.PIPE, text=True
        ) as process,
    ):
        try:
            url = re.findall(r"http://\S+", process.stdout.readline())[0]
            server = Server(url, Path(data, "admin.key").read_text().strip(), billing)
            with writ.Client(url, server.admin_key) as admin:
                admin.put_secret("billing", "hunter2")
                admin.put_policy("billing", POLICY.replace("ORIGIN", billing))
                server.agent_key = admin.create_key("agent", "agent", policies=["billing", "default"]).key
                yield server
                for left in admin.sandboxes():
                    left.delete()
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def admin(server: Server) -> Iterator[writ.Client]:
    with writ.Client(server.url, server.admin_key) as client:
        yield client


@pytest.fixture(scope="session")
def agent(server: Server) -> Iterator[writ.Client]:
    with writ.Client(server.url, server.agent_key) as client:
        yield client


@pytest.fixture(scope="session")
def sandbox(agent: writ.Client) -> Iterator[writ.Sandbox]:
    """Holds nothing outside a step."""
    with agent.create_sandbox(policy="billing") as made:
        yield made


@pytest.fixture(scope="session")
def plain(agent: writ.Client) -> Iterator[writ.Sandbox]:
    """Holds all files and ports as standing."""
    with agent.create_sandbox(policy="default", template="base") as made:
        yield made
