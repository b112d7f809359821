"""A writ serve of the replay's own, and the approver who stands in for a person."""

import os
import re
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import writ

WRIT = Path(os.environ.get("WRIT_TEST_BIN", Path(__file__).parents[2] / "bin"), "writ")


@contextmanager
def writ_server() -> Iterator[tuple[str, str]]:
    """Gives the URL, and an administrator's key."""
    with (
        tempfile.TemporaryDirectory(prefix="writ-evals-") as data,
        # In a session of its own, so that after Ctrl-C it is still there to delete the sandboxes.
        subprocess.Popen(
            [WRIT, "serve", "--listen", "127.0.0.1:0", "--data", data], stdout=subprocess.PIPE, text=True, start_new_session=True
        ) as serve,
    ):
        try:
            assert serve.stdout is not None
            url, key = re.findall(r"http://\S+", serve.stdout.readline())[0], Path(data, "admin.key").read_text().strip()
            with writ.Client(url, key) as admin:
                try:
                    yield url, key
                finally:
                    # Sandboxes outlive their server.
                    for sandbox in admin.sandboxes():
                        if sandbox.info.state == "running":
                            sandbox.delete()
        finally:
            serve.terminate()


@contextmanager
def approver(client: writ.Client, *, approves: bool) -> Iterator[Counter[str]]:
    """Gives every escalation the same answer, and counts them by run."""
    asked: Counter[str] = Counter()
    done = threading.Event()

    def answer() -> None:
        while not done.is_set():
            for step in client.escalations(wait=0.5):
                asked[step.info.run] += 1
                step.approve() if approves else step.deny()

    with ThreadPoolExecutor(1) as thread:
        answering = thread.submit(answer)
        try:
            yield asked
        finally:
            done.set()
            answering.result()
