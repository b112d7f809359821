"""The examples in the manual run as they are written."""

import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from conftest import Server

import writ

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def invoices(admin: writ.Client, tmp_path: Path) -> Iterator[None]:
    (tmp_path / "invoices").mkdir()
    (tmp_path / "invoices" / "42").write_text("total: 120\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        admin.put_policy("invoices", blocks("guide-tool-loop.md", "yaml")[0].replace("8081", str(service.server_port)))
        yield
        service.shutdown()


def run(server: Server, code: str) -> str:
    environment = server.environment() | {"PYTHONPATH": str(Path(writ.__file__).parents[1])}
    return subprocess.run([sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_guide_prints_what_it_shows(server: Server) -> None:
    assert run(server, blocks("guide-tool-loop.md", "python")[0]) == blocks("guide-tool-loop.md", "text")[0]


def test_the_reference(server: Server) -> None:
    blocking, asynchronous = blocks("python.md", "python")
    assert run(server, blocking) == "total: 120\n\n"
    assert run(server, asynchronous).startswith("b'1")
