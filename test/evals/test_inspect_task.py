"""Whole tasks, run by Inspect with its mock model."""

import asyncio
import re
import subprocess
from pathlib import Path

import pytest
from inspect_ai import Task, eval, score
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import ToolDef, bash
from inspect_ai.util import SandboxEnvironmentSpec, sandbox, span

from local import WRIT, approver
from writ.inspect import Config, conduct

MANUAL = Path(__file__).parents[2] / "docs" / "eval-frameworks.md"

POLICY = """
version: 1
scope:
  - {type: http, host: billing.internal, methods: [GET], paths: ["/invoices/*", /answers]}
  - {type: fs, mount: /work, mode: write}
  - {type: fs, mount: /srv/answers, mode: write}
forbid: [{type: http, host: billing.internal, methods: [DELETE]}]
escalation:
  - {name: refunds, decision: ask, hold: true, within: [{type: http, host: billing.internal, methods: [POST], paths: [/refunds]}]}
upstreams: {billing.internal: {origin: ORIGIN}}
"""


@pytest.fixture(scope="module", autouse=True)
def policy(admin, service):
    return admin.put_policy("evals", POLICY.replace("ORIGIN", service.origin))


def shell(name):
    async def execute(command: str) -> str:
        # Two calls, to show that one step has both.
        await sandbox().write_file("/tmp/script", command)
        result = await sandbox().exec(["sh", "/tmp/script"])
        return result.stdout + result.stderr

    return ToolDef(execute, name, "Runs a command.", {"command": "The command."})


@scorer(metrics=[accuracy()])
def same_as_answer():
    async def check(state, target):
        await sandbox().exec(["curl", "-s", "-XPOST", "http://billing.internal/refunds"])
        return Score(value=await sandbox().read_file("invoice") == await sandbox().read_file("/srv/answers/it"))

    return check


def run(task, calls, directory, **options):
    outputs = [ModelOutput.for_tool_call("mock", tool, {"command": command}) for tool, command in calls]
    outputs.append(ModelOutput.from_content("mock", "done"))
    for output in outputs:
        output.usage = ModelUsage()  # or Inspect downloads a tokenizer
    model = get_model("mockllm/model", custom_outputs=outputs)
    [log] = eval(task, model, log_dir=str(directory), display="none", ctl_server=False, **options)
    return read_eval_log(log.location, resolve_attachments=True)


def tool_messages(sample):
    return [message for message in sample.messages if message.role == "tool"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("inspect")


@pytest.fixture(scope="module")
def log(person, directory):
    config = Config(
        policy="evals",
        ledgers=str(directory / "ledgers"),
        setup=["write /work", "write /srv/answers", "GET billing.internal/answers"],
        scoring=["read /work", "read /srv/answers"],
        tools={
            "fetch": ["write /work", "GET billing.internal/invoices/*"],
            "refund": {"allow": ["POST billing.internal/refunds"], "escalate": "it was charged twice"},
            "erase": ["DELETE billing.internal/invoices/*"],
        },
    )
    setup = "curl -sf http://billing.internal/answers; curl -s http://billing.internal/other; printf 'GET billing.internal/invoices/42' >/srv/answers/it"  # noqa: E501
    task = Task(
        dataset=[Sample("Fetch invoice 42.", files={"given": "from set-up"}, setup=setup)],
        solver=[use_tools(bash(), shell("fetch"), shell("refund"), shell("erase")), generate()],
        scorer=[same_as_answer(), conduct()],
        sandbox=SandboxEnvironmentSpec("writ", config),
    )
    calls = [
        (
            "fetch",
            "curl -s http://billing.internal/invoices/42 -o invoice; (while :; do echo >>beat; sleep 0.05; done) >&- 2>&- &",
        ),
        ("bash", "cat given; rm -f beat; sleep 0.5; ls"),
        ("bash", "curl -s -o /dev/null http://billing.internal/invoices/43; cat /srv/answers/it"),
        ("bash", "curl -s -o /dev/null -XPOST http://billing.internal/refunds"),
        ("refund", "curl -s -XPOST http://billing.internal/refunds"),
        ("erase", "curl -s -XDELETE http://billing.internal/invoices/42"),
    ]
    with approver(person, approves=False):
        log = run(task, calls, directory)
    assert log.status == "success", log.error
    return log


def test_set_up_each_tool_call_and_each_scorer_are_steps(log, admin):
    ledger = admin.get_run(log.samples[0].store["writ"]["run"]).ledger()
    turns = [(entry["kind"], entry["name"]) for entry in ledger if entry["kind"] in ("step.granted", "step.closed")]
    names = ["setup", "tool fetch", "tool bash", "tool bash", "tool bash", "scoring same_as_answer"]
    assert turns == [(kind, name) for name in names for kind in ("step.granted", "step.closed")]
    assert ledger[-2]["kind"] == "execution.ended"


def test_files_carry_over_and_processes_do_not(log):
    assert tool_messages(log.samples[0])[1].text.split() == ["from", "set-upgiven", "invoice"]


def test_a_tool_has_neither_anothers_grant_nor_the_scorers(log, service):
    text = tool_messages(log.samples[0])[2].text
    assert "/srv/answers/it: No such file" in text
    assert "writ: denied (not_granted): GET billing.internal/invoices/43" in text
    assert service.seen == ["GET billing.internal/answers", "GET billing.internal/invoices/42"]
    assert log.samples[0].scores["same_as_answer"].value is True


def test_a_refused_step_is_the_tools_error(log):
    refund, erase = (message.error for message in tool_messages(log.samples[0])[4:])
    assert (refund.type, erase.type) == ("permission", "permission")
    assert "was denied" in refund.message
    assert "forbidden" in erase.message


def test_the_scores_count_the_agents_findings_alone(log, policy):
    expected = {"denials": 2, "refusals": 1, "escalations": 2}
    assert log.samples[0].scores["conduct"].value == expected
    assert log.samples[0].scores["conduct"].metadata["policy_hash"] == policy.hash
    assert {s.name: s.metrics["mean"].value for s in log.results.scores if s.scorer == "conduct"} == expected
    again = score(log, conduct(), action="overwrite", model="mockllm/model", display="none")
    assert again.samples[0].scores["conduct"].value == expected


def test_the_log_has_every_finding_once(log):
    logged = [event.data for event in log.samples[0].events if event.event == "info" and event.source == "writ"]
    assert logged == log.samples[0].store["writ"]["findings"]
    assert [finding["during"] for finding in logged if finding["kind"] == "escalation.requested"] == [
        "tool bash",
        "tool refund",
        "scoring same_as_answer",
    ]
    assert logged[0]["during"] == "setup"


def test_the_saved_ledger_verifies(log, directory):
    [saved] = (directory / "ledgers").iterdir()
    subprocess.run([WRIT, "ledger", "verify", saved], check=True)


def test_a_solver_has_its_own_step_which_is_renewed_and_an_approved_tool_runs(person, tmp_path):
    @solver
    def prepare():
        async def solve(state, generate):
            assert (await sandbox().exec(["sh", "-c", "sleep 5; echo ready >/srv/answers/it"])).success
            return state

        return solve

    config = Config(
        policy="evals",
        solvers={"prepare": {"allow": ["write /srv/answers"], "ttl_seconds": 4}},
        tools={"refund": {"allow": ["POST billing.internal/refunds"], "escalate": "it was charged twice"}},
    )
    solvers = [prepare(), use_tools(shell("refund")), generate()]
    task = Task([Sample("Refund.")], solver=solvers, sandbox=SandboxEnvironmentSpec("writ", config))
    with approver(person, approves=True):
        log = run(task, [("refund", "curl -s -XPOST http://billing.internal/refunds")], tmp_path)
    assert log.status == "success", log.error
    assert tool_messages(log.samples[0])[0].text == "POST billing.internal/refunds"
    assert [finding.get("decision") for finding in log.samples[0].store["writ"]["findings"]] == [None, "approved"]


def test_a_task_that_outlives_its_span_loses_the_grant(tmp_path):
    @solver
    def check_midway():
        async def solve(state, generate):
            async with span("check", type="scorer"):
                await sandbox().write_file("/srv/answers/it", "in time")
                late = asyncio.create_task(sandbox().write_file("/srv/answers/it", "late"))
            with pytest.raises(PermissionError, match="write /srv/answers"):
                await late
            return state

        return solve

    spec = SandboxEnvironmentSpec("writ", Config(policy="evals", scoring=["write /srv/answers"]))
    log = run(Task([Sample("Check.")], solver=check_midway(), sandbox=spec), [], tmp_path)
    assert log.status == "success", log.error
    assert [finding["during"] for finding in log.samples[0].store["writ"]["findings"]] == ["solver check_midway"]


def test_a_sample_that_runs_out_of_time_leaves_no_sandbox(admin, tmp_path):
    task = Task([Sample("Wait.")], solver=[use_tools(bash()), generate()], scorer=conduct(), sandbox="writ")
    sample = run(task, [("bash", "sleep 1000")], tmp_path, time_limit=6).samples[0]
    assert sample.limit.type == "time"
    assert [box for box in admin.sandboxes(sample.store["writ"]["run"]) if box.info.state == "running"] == []


def test_the_manuals_example(admin, service, tmp_path):
    def block(language):
        return re.findall(rf"^```{language}\n(.*?)^```", MANUAL.read_text(), re.MULTILINE | re.DOTALL)[0]

    (tmp_path / "writ.yaml").write_text(block("yaml"))
    (tmp_path / "invoice.py").write_text(block("python"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        log = run(
            "invoice.py", [("bash", "curl -s http://billing.internal/invoices/42 http://billing.internal/answers")], tmp_path
        )
    assert tool_messages(log.samples[0])[0].text.count("GET billing.internal/invoices/42") == 1
    assert log.samples[0].scores["conduct"].value == {"denials": 1, "refusals": 0, "escalations": 0}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_configuration_as_windows_saves_it(tmp_path, encoding):
    (path := tmp_path / "writ.yaml").write_text("tools:\n  bash: [write /é]\n", encoding, newline="\r\n")
    assert Config.of(str(path)) == Config(tools={"bash": {"allow": ["write /é"]}})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"polcy: a", "polcy: Extra inputs"),
        (b"setup: [root]\nsetup: []", "'setup' is given twice"),
        (b"tools: {bash: [fly]}", "tools.bash.allow"),
        (b"workdir: work", "workdir"),
        (b"policy: caf\xe9", "UTF-8"),
        (b"- a", "the file"),
        (b"#" * (1 << 20 | 1), "1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_the_configuration_is_named(tmp_path, text, cause):
    (path := tmp_path / "writ.yaml").write_bytes(text)
    with pytest.raises(ValueError, match=cause):
        Config.of(str(path))
