import json
import os
import subprocess
from pathlib import Path

import pytest

BIN = Path(os.environ["WRIT_TEST_BIN"])


class Server:
    def __init__(self, directory, *flags):
        self.directory = directory
        command = [BIN / "writ", "serve", "--json", "--listen", "127.0.0.1:0", "--data", directory, *flags]
        self.log = directory.with_suffix(".log")
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self.log.open("w"), text=True)
        self.url = json.loads("".join(iter(self.process.stdout.readline, "}\n")) + "}")["url"]
        self.key = (directory / "admin.key").read_text().strip()
        self.environment = {**os.environ, "WRIT_URL": self.url, "WRIT_KEY": self.key, "PATH": f"{BIN}:{os.environ['PATH']}"}

    def writ(self, *arguments, check=True):
        done = subprocess.run([BIN / "writ", *arguments], env=self.environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.strip()

    def stop(self):
        try:
            for sandbox in json.loads(self.writ("sandbox", "list", "--json"))["items"]:
                self.writ("sandbox", "delete", sandbox["id"])
        finally:
            self.process.terminate()
            self.process.wait(60)


@pytest.fixture
def serve(tmp_path):
    started = []

    def start(*flags):
        started.append(Server(tmp_path / f"server{len(started)}", *flags))
        return started[-1]

    yield start
    for server in started:
        server.stop()
