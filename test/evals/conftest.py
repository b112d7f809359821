"""A real writ serve, and a service on loopback that stands for every host that the tests name."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import writ
from local import writ_server


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(line := f"{self.command} {self.headers['Host']}{self.path}")
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(line.encode())

    do_POST = do_DELETE = do_GET


@pytest.fixture(scope="session")
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.seen, server.origin = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def admin():
    """The frameworks get an agent's key, through the environment."""
    with writ_server() as (url, key), writ.Client(url, key) as client, pytest.MonkeyPatch.context() as patch:
        patch.setenv("WRIT_URL", url)
        patch.setenv("WRIT_KEY", client.create_key("evals", "agent", policies=["default", "evals"]).key)
        yield client


@pytest.fixture(scope="session")
def person(admin):
    with writ.Client(key=admin.create_key("person", "approver").key) as client:
        yield client


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
