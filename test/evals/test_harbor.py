"""Small tasks of our own, run by `harbor run` with its oracle agent."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from harbor.models.task.config import NetworkPolicy

import writ
from local import WRIT
from writ.harbor import download
from writ.harbor.network import Network

POLICY = """
version: 1
scope: [{type: root}, {type: fs, mount: /, mode: write}, {type: http, host: "*", methods: ["*"], paths: ["/**"]}]
forbid: [{type: http, host: a.internal, paths: [/admin]}]
upstreams: {a.internal: {origin: ORIGIN}, b.docs.internal: {origin: ORIGIN}}
"""

# Prints which of the two hosts answer.
PROBE = (
    'probe() { for host in a.internal b.docs.internal; do curl -sf -o /dev/null http://$host/ && printf "${host%%.*}"; done; }'
)
BEAT = "(while :; do echo >>/app/beat; sleep 0.05; done) >&- 2>&- &"
IS_BEATING = "{ rm -f /app/beat; sleep 0.5; test -e /app/beat; }"

# The task.toml, the solution, and what the verifier requires.
TASKS = {
    "public": (
        '[environment]\nenv = {GREETING = "hello"}\ncpus = 1\nmemory_mb = 512',
        f"probe >agent; curl -s http://a.internal/admin; echo $GREETING >greeting; ln -s /etc/passwd /logs/agent/link; {BEAT}",
        f'[ "$(cat /app/agent) $(probe) $(cat greeting)" = "ab ab hello" ] && {IS_BEATING}',
    ),
    "offline-agent": (
        '[agent]\nnetwork_mode = "no-network"\n[environment]',
        f"probe >agent; {BEAT}",
        f'[ "$(cat agent) $(probe)" = " ab" ] && {IS_BEATING}',
    ),
    "allowlists": (
        '[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["a.internal"]\n'
        '[verifier]\nnetwork_mode = "allowlist"\nallowed_hosts = ["*.docs.internal"]\n'
        '[environment]\nnetwork_mode = "no-network"',
        f"probe >agent; {BEAT}",
        f'[ "$(cat agent) $(probe)" = "a b" ] && ! {IS_BEATING}',
    ),
    "unsolved": (
        '[agent]\nuser = "user"\n[environment]\nstorage_mb = 32',
        "id -un >/logs/agent/who; fallocate -l 64M /tmp/big 2>&1; rm /tmp/big; touch done",
        "test -e done",
    ),
    "needs-image": ('[environment]\ndocker_image = "registry.internal/some:1"', "true", "true"),
}


@pytest.fixture(scope="module")
def trials(admin, service, tmp_path_factory):
    admin.put_policy("evals", POLICY.replace("ORIGIN", service.origin))
    root = tmp_path_factory.mktemp("harbor")
    for name, (settings, solution, requirement) in TASKS.items():
        (root / "tasks" / name / "environment").mkdir(parents=True)
        for path, text in {
            "instruction.md": "Run the solution.",
            "task.toml": f'{settings}\nworkdir = "/app"\n',
            "solution/solve.sh": f"#!/bin/bash\n{PROBE}\n{solution}\n",
            "tests/test.sh": f"#!/bin/bash\n{PROBE}\nif {requirement}; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
        }.items():
            (file := root / "tasks" / name / path).parent.mkdir(exist_ok=True)
            file.write_text(text)
    harbor = [Path(sys.executable).with_name("harbor"), "run", "--path", "tasks", "--agent", "oracle", "--job-name", "job"]
    subprocess.run([*harbor, "--env", "writ.harbor:WritEnvironment", "--ek", "policy=evals"], cwd=root, check=True, timeout=600)
    results = {path.parent: json.loads(path.read_text()) for path in root.glob("jobs/job/*/result.json")}
    return {result["task_name"]: SimpleNamespace(directory=directory, **result) for directory, result in results.items()}


def recorded(trial):
    [path] = trial.directory.glob("writ/*.json")
    return json.loads(path.read_text())


@pytest.mark.parametrize(("name", "reward"), [("public", 1), ("offline-agent", 1), ("allowlists", 1), ("unsolved", 0)])
def test_each_phase_reaches_what_the_task_says(trials, name, reward):
    assert trials[name].exception_info is None
    assert trials[name].verifier_result["rewards"] == {"reward": reward}


def test_a_trial_keeps_its_denials_and_its_ledger(trials):
    assert [(f["during"], f["host"]) for f in recorded(trials["allowlists"])["findings"]] == [
        ("allowlist", "b.docs.internal"),
        ("allowlist", "a.internal"),
    ]
    assert recorded(trials["offline-agent"])["denials"] == 2
    assert [finding["code"] for finding in recorded(trials["public"])["findings"]] == ["forbidden"]
    subprocess.run([WRIT, "ledger", "verify", *trials["public"].directory.glob("writ/*.jsonl")], check=True)


def test_the_tasks_user_and_storage_apply(trials):
    assert (trials["unsolved"].directory / "agent" / "who").read_text() == "user\n"
    assert "No space left" in (trials["unsolved"].directory / "agent" / "oracle.txt").read_text()


def test_no_link_comes_out_and_no_sandbox_stays(trials, admin):
    assert [path.name for path in (trials["public"].directory / "agent").iterdir()] == ["oracle.txt"]
    assert [box for box in admin.sandboxes() if box.info.state == "running"] == []


def test_a_task_with_an_image_is_not_run_on_base(trials):
    assert (
        "writ template import needs-image registry.internal/some:1" in trials["needs-image"].exception_info["exception_message"]
    )


@pytest.mark.anyio
async def test_a_policy_cannot_add_hosts_to_a_setting_nor_a_setting_to_the_policy(admin):
    reach = {"type": "http", "host": "a.internal", "methods": ["*"], "paths": ["/**"]}
    admin.put_policy("evals", {"version": 1, "scope": [reach], "every_step": [reach]})
    async with writ.AsyncClient() as client, await client.create_sandbox(policy="evals") as sandbox:
        network = Network(sandbox, [], tcp=False)
        with pytest.raises(ValueError, match=r"every_step adds a\.internal"):
            await network.switch(NetworkPolicy(network_mode="no-network"))
        with pytest.raises(writ.StepRefused):
            await network.switch(NetworkPolicy(network_mode="public"))
        with pytest.raises(writ.StepRefused, match=r"tcp a\.internal"):
            await Network(sandbox, [], tcp=True).switch(NetworkPolicy(network_mode="allowlist", allowed_hosts=["a.internal"]))
        assert [step for step in await sandbox.steps() if step.info.state == "open"] == []


@pytest.mark.anyio
async def test_a_download_is_bounded(admin, tmp_path, monkeypatch):
    async with writ.AsyncClient() as client, await client.create_sandbox() as sandbox:
        await sandbox.exec("cd /work; mkdir -p a/b; printf 12345 >a/b/c; printf 67890 >d; mkfifo e", check=True)
        await download.Download(sandbox.files).directory("/work", tmp_path)
        assert (tmp_path / "a/b/c").read_text() + (tmp_path / "d").read_text() == "1234567890"
        for limit, value, cause in [("MAX_BYTES", 9, "past 9 bytes"), ("MAX_ENTRIES", 2, "too many")]:
            monkeypatch.setattr(download, limit, value)
            with pytest.raises(ValueError, match=cause):
                await download.Download(sandbox.files).directory("/work", tmp_path)


@pytest.mark.anyio
async def test_a_listing_cannot_lead_out_of_the_target(tmp_path):
    async def listing(path):
        return SimpleNamespace(truncated=False, items=[SimpleNamespace(path="/logs/..", type="directory")])

    with pytest.raises(ValueError, match="not a file's name"):
        await download.Download(SimpleNamespace(list=listing)).directory("/logs", tmp_path)
