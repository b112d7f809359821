import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import writ

GET_INVOICE = ["curl", "-sSf", "https://billing.internal/invoices/42"]
REFUNDS = "POST billing.internal/refunds"


@pytest.mark.parametrize(
    "allow",
    [
        ["GET billing.internal/invoices/*"],
        "GET billing.internal/invoices/*",
        [{"type": "http", "host": "billing.internal", "methods": ["GET"], "paths": ["/invoices/*"]}, "read /work"],
    ],
)
def test_a_step_holds_what_it_declares_until_its_block_ends(sandbox: writ.Sandbox, allow: writ.Allow) -> None:
    with sandbox.step("fetch", allow=allow) as step:
        assert step.exec(GET_INVOICE).stdout == "GET /invoices/42"
    assert step.info.state == "closed"
    with pytest.raises(writ.WritError, match="step_ended"):
        step.exec(GET_INVOICE)


def test_an_exception_closes_the_step(sandbox: writ.Sandbox) -> None:
    with pytest.raises(KeyError), sandbox.step("fail") as step:
        raise KeyError
    assert [found.info.state for found in sandbox.steps() if found.id == step.id] == ["closed"]


def test_a_denial_at_the_gateway_names_what_would_allow_it(sandbox: writ.Sandbox) -> None:
    with sandbox.step("bare") as step:
        with pytest.raises(writ.CommandDenied, match=r"allow=\['GET billing.internal/invoices/42'\]") as caught:
            step.exec("echo before; curl -s https://billing.internal/invoices/42; true")
        assert step.exec(GET_INVOICE, raise_denials=False).denials[0].path == "/invoices/42"
        with pytest.raises(writ.CommandDenied, match="invoices/42"), step.stream(GET_INVOICE) as stream:
            list(stream)
        with pytest.raises(writ.CommandDenied, match="invoices/42"):
            step.start(GET_INVOICE).wait()
    denied = pickle.loads(pickle.dumps(caught.value))
    assert denied.result.stdout.startswith("before\n")
    with sandbox.step("again", allow=denied.allow) as step:
        assert step.exec(GET_INVOICE).exit_code == 0


def test_a_refusal_names_what_is_beyond_the_scope(sandbox: writ.Sandbox) -> None:
    with pytest.raises(writ.StepRefused, match=REFUNDS) as caught, sandbox.step("refund", allow=["read /work", REFUNDS]):
        pytest.fail("the block ran")
    assert (caught.value.code, caught.value.allow) == ("escalation_required", [REFUNDS])
    with pytest.raises(writ.StepRefused, match=r"forbids DELETE billing\.internal"):
        sandbox.open_step("delete", allow=["DELETE billing.internal/invoices/1"])


def test_a_denied_file_names_what_would_allow_it(sandbox: writ.Sandbox) -> None:
    with sandbox.step("bare") as step, pytest.raises(writ.Denied, match="write /work") as caught:
        step.files.write("/work/out/a.txt", "a")
    with sandbox.step("again", allow=caught.value.needs) as step:
        assert step.files.write("/work/out/a.txt", "a").size == 1


def test_a_block_waits_for_approval(sandbox: writ.Sandbox, admin: writ.Client) -> None:
    def approve() -> str:
        (pending,) = admin.escalations(wait=30)
        pending.approve(ttl_seconds=20)
        return pending.info.escalation.reason

    with ThreadPoolExecutor() as pool:
        reason = pool.submit(approve)
        with sandbox.step("refund", allow=[REFUNDS], escalate="charged twice") as step:
            assert step.exec("curl -sSf -X POST https://billing.internal/refunds").stdout == "POST /refunds"
    assert reason.result() == "charged twice"


def test_a_block_that_stops_waiting_withdraws_its_request(sandbox: writ.Sandbox, admin: writ.Client) -> None:
    with pytest.raises(writ.ApprovalPending), sandbox.step("refund", allow=[REFUNDS], escalate="why", wait=0.1):
        pytest.fail("the block ran")
    assert admin.escalations() == []


def test_a_pending_step_can_be_waited_for_again_and_denied(sandbox: writ.Sandbox, admin: writ.Client) -> None:
    step = sandbox.open_step("refund", allow=[REFUNDS], escalate="why")
    with pytest.raises(writ.ApprovalPending) as pending:
        step.wait(0)
    admin.get_step(pending.value.step.id).deny("not today")
    with pytest.raises(writ.StepRefused, match="not today") as caught:
        step.wait()
    assert caught.value.allow == [REFUNDS]


def test_a_step_is_renewed_and_revoked(sandbox: writ.Sandbox, admin: writ.Client) -> None:
    with sandbox.step("long", ttl_seconds=20) as step:
        first = step.info.expires_at
        step.renew(50)
        assert step.info.expires_at > first
        with step.stream(["sleep", "60"]) as stream:
            admin.get_step(step.id).revoke()
            assert list(stream) == []
        assert stream.exit.step_ended
        step.refresh()
        assert step.info.state == "revoked"
