from pathlib import Path

import pytest
from conftest import Server

import writ


def test_pause_resume_move_fork_and_snapshot(agent: writ.Client) -> None:
    with agent.create_sandbox(policy="default", limits={"memory_mb": 512}) as sandbox:
        sandbox.files.write("/work/kept", "kept")
        command = sandbox.start(["cat"], keep_stdin=True)
        sandbox.pause()
        assert agent.get_sandbox(sandbox.id).info.state == "paused"
        sandbox.resume()
        sandbox.move()
        assert (sandbox.info.execution.generation, sandbox.info.limits["memory_mb"]) == (3, 512)
        command.write("alive")
        command.close_stdin()
        assert command.wait().stdout == "alive"
        with sandbox.fork() as copy:
            assert copy.files.read_text("/work/kept") == "kept"
            assert {found.id for found in agent.sandboxes(sandbox.info.run)} == {sandbox.id, copy.id}
        snapshot = sandbox.snapshot()
    with pytest.raises(writ.NotFound):
        sandbox.refresh()
    with agent.create_sandbox(snapshot=snapshot.id) as restored:
        assert restored.files.read_text("/work/kept") == "kept"
    assert snapshot in agent.snapshots(snapshot.run)
    agent.delete_snapshot(snapshot.id)
    assert snapshot not in agent.snapshots(snapshot.run)


def test_a_run_with_its_key_budget_and_ledger(server: Server, admin: writ.Client, agent: writ.Client, tmp_path: Path) -> None:
    run = agent.create_run("billing", scope=["read /work"], budget={"steps": 1}, metadata={"task": "t"})
    name = "a line\x85that does not end"
    with writ.Client(server.url, run.key) as loop, loop.create_sandbox() as sandbox:
        with pytest.raises(writ.StepRefused, match="write /work"):
            sandbox.open_step("wide", allow=["write /work"])
        with run.follow_ledger(after=1) as entries, sandbox.step(name):
            assert next(entry for entry in entries if entry["kind"] == "step.granted")["name"] == name
        with pytest.raises(writ.StepRefused, match="budget_exhausted"):
            sandbox.open_step("second")
        with sandbox.open_step("second", escalate="one more", more={"steps": 1}) as step:
            admin.get_step(step.id).approve()
            step.wait(30)
            assert step.info.escalation.more.steps == 1
            run.revoke()  # leaving both blocks must not fail for that
    assert (run.info.state, agent.get_run(run.id).info.spent.steps) == ("revoked", 2)
    assert run.ledger()[-1]["kind"] == "head"
    (tmp_path / "ledger").write_bytes(run.export_ledger())
    assert server.cli("ledger", "verify", tmp_path / "ledger").returncode == 0


def test_lists_have_every_page_and_an_empty_scope_stays_empty(agent: writ.Client) -> None:
    made = [agent.create_run("billing", scope=[]) for _ in range(120)]
    assert made[0].info.scope == []
    assert {run.id for run in made} <= {run.id for run in agent.runs()}
