"""What E2B's Python SDKs do otherwise than the JavaScript ones, and the charts, whose shapes they check."""

import asyncio
import base64
import json
import os
import time

import e2b
import httpx
import pytest
from e2b_code_interpreter import Sandbox

assert os.environ.get("E2B_API_URL", "").startswith("http://127.0.0.1:"), "use test/e2b/run"

STEP = json.dumps({"step": "fetch", "capabilities": [{"type": "http", "host": "api.test", "methods": ["GET"], "paths": ["/**"]}]})


@pytest.fixture(scope="module")
def notebook():
    options = {"volume_mounts": {"/mnt/kernels": "kernels"}, "envs": {"PYTHONPATH": "/mnt/kernels"}}
    with Sandbox.create(api_key=os.environ["WRIT_TEST_AGENT_KEY"], **options) as sandbox:
        yield sandbox


def test_lifecycle():
    with e2b.Sandbox.create(metadata={"k 1": "a&b"}) as sandbox:
        sandbox.files.write("kept", "é")
        sandbox.set_timeout(100)
        assert sandbox.get_metrics()[0].mem_used > 0
        assert sandbox.pause()
        assert sandbox.get_info().state == e2b.SandboxState.PAUSED
        (listed,) = e2b.Sandbox.list(query=e2b.SandboxQuery(metadata={"k 1": "a&b"})).next_items()
        assert (listed.sandbox_id, listed.state) == (sandbox.sandbox_id, e2b.SandboxState.PAUSED)
        assert e2b.Sandbox.connect(sandbox.sandbox_id).files.read("kept") == "é"
        assert httpx.get(sandbox.download_url("kept")).text == "é"
        with pytest.raises(e2b.SandboxNotFoundException):
            e2b.Sandbox.connect(sandbox.sandbox_id, api_key=os.environ["WRIT_TEST_STRANGER_KEY"])
    assert not sandbox.is_running()
    with pytest.raises(e2b.SandboxException, match="does not support"):
        e2b.Sandbox.create(lifecycle={"on_timeout": "pause", "paused_retention": 3600})


def test_a_polled_watcher(notebook):
    notebook.files.make_dir("watched")
    watcher = notebook.files.watch_dir("watched")
    notebook.files.write("watched/a", "x")
    deadline = time.monotonic() + 10
    while not (events := watcher.get_new_events()):
        assert time.monotonic() < deadline
    assert (events[0].name, events[0].type) == ("a", e2b.FilesystemEventType.CREATE)
    watcher.stop()


def test_commands_without_blocking():
    async def use():
        async with await e2b.AsyncSandbox.create(api_key=os.environ["WRIT_TEST_AGENT_KEY"]) as sandbox:
            cat = await sandbox.commands.run("cat", background=True, stdin=True)
            await sandbox.commands.send_stdin(cat.pid, "in")
            await sandbox.commands.close_stdin(cat.pid)
            assert (await cat.wait()).stdout == "in"
            assert "kept-outside" in (await sandbox.commands.run("curl -sf api.test", envs={"WRIT_STEP": STEP})).stdout
            with pytest.raises(e2b.CommandExitException):
                await sandbox.commands.run("curl -sf api.test")

    asyncio.run(use())


def test_cells(notebook):
    assert notebook.run_code("import os; os._exit(1)").error.name == "DeadKernelError"
    assert "kept-outside" in "".join(notebook.run_code("!curl -s api.test", envs={"WRIT_STEP": STEP}).logs.stdout)
    with pytest.raises(e2b.TimeoutException):
        notebook.run_code("x = 1\nwhile True: pass", timeout=0.5)
    assert notebook.run_code("x").text == "1"
    assert [context.language for context in notebook.list_code_contexts()] == ["python"]


def test_a_table(notebook):
    cell = notebook.run_code("import pandas as pd; pd.DataFrame({'a': [1.5, None], 2: pd.to_datetime(['2020-01-02', None])})")
    assert cell.results[0].data == {"a": [1.5, None], "2": ["2020-01-02T00:00:00", None]}
    assert "<table" in cell.results[0].html


def test_charts(notebook):
    cell = notebook.run_code("""
import datetime, matplotlib.pyplot as plt
figure, (line, dots, bars, lying, pie, boxes, image) = plt.subplots(1, 7, dpi=30)
figure.suptitle("all")
line.plot([datetime.date(2020, 1, 1), datetime.date(2020, 1, 9)], [1, 10], label="growth")
line.set(title="line", ylabel="Mass (kg)", yscale="log")
dots.scatter(["a", "b"], [3, 4])
bars.bar(["a", "b"], [1, 2], label="first")
lying.barh(["c"], [5])
pie.pie([1, 3], labels=["few", "most"])
boxes.boxplot([[1, 2, 3, 4, 100]], tick_labels=["spread"])
image.imshow([[1]])
plt.show()""")
    (result,) = cell.results
    assert base64.b64decode(result.png).startswith(b"\x89PNG")
    assert result.chart.title == "all"
    assert [chart.type for chart in result.chart.elements] == ["line", "scatter", "bar", "bar", "pie", "box_and_whisker", "unknown"]
    line, dots, bars, lying, pie, boxes, _ = result.chart.elements
    assert (line.title, line.x_scale, line.y_scale, line.y_unit, line.elements[0].label) == ("line", "datetime", "log", "kg", "growth")
    assert line.elements[0].points == [("2020-01-01T00:00:00", 1), ("2020-01-09T00:00:00", 10)]
    assert dots.elements[0].points == [("a", 3), ("b", 4)]
    assert [(bar.group, bar.label, bar.value) for bar in bars.elements] == [("first", "a", 1), ("first", "b", 2)]
    assert [(bar.label, bar.value) for bar in lying.elements] == [("c", 5)]
    assert [(part.label, round(part.angle)) for part in pie.elements] == [("few", 90), ("most", 270)]
    assert list(vars(boxes.elements[0]).values()) == ["spread", 1, 2, 3, 4, 4, [100]]
