"""What goes wrong. Every error can be pickled, and so has only its message as a positional argument."""

from collections.abc import Sequence

from .capabilities import Capability, format_allow
from .models import Exit, Problem, Result, StepInfo


class WritError(Exception):
    """A call failed. `code` is the API's stable name for the problem, or `unreachable`."""

    def __init__(self, message: str, *, code: str = "", status: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


class NotFound(WritError):
    """It does not exist, or this key may not see it."""


class Denied(WritError):
    """The policy or the step does not allow it. `needs` has the capabilities that are missing."""

    needs: Sequence[Capability] = ()

    @property
    def allow(self) -> list[str]:
        """The missing capabilities, as `allow` takes them."""
        return list(dict.fromkeys(map(format_allow, self.needs)))

    def __str__(self) -> str:
        return super().__str__() + (f"; it needs allow={self.allow!r}" if self.needs else "")


class StepRefused(Denied):
    """A step was not granted, so nothing ran."""


class CommandDenied(Denied):
    """A command ran, and the gateway refused something that it tried. For a stream, `result` has no output."""

    result: Result


class CommandFailed(WritError):
    """A command that was run with `check=True` did not exit with 0."""

    result: Result


class ApprovalPending(WritError):
    """Nobody decided on the step in the time given."""

    step: StepInfo


_CLASSES: dict[str, type[WritError]] = {
    "not_found": NotFound,
    "file_denied": Denied,
    "port_denied": Denied,
    "not_granted": Denied,
    "escalation_required": StepRefused,
    "escalation_denied": StepRefused,
    "forbidden": StepRefused,
    "budget_exhausted": StepRefused,
    "run_revoked": StepRefused,
}


def _from_problem(problem: Problem) -> WritError:
    error = _CLASSES.get(problem.code, WritError)(f"{problem.detail} ({problem.code})", code=problem.code, status=problem.status)
    if isinstance(error, Denied):
        error.needs = problem.needs
    return error


def _require_open(step: StepInfo) -> None:
    if step.state == "pending":
        pending = ApprovalPending(f"step {step.id} was not approved in time", code="approval_pending")
        pending.step = step
        raise pending
    if step.state == "denied" and (escalation := step.escalation):
        refused = StepRefused(f"step {step.id} was denied: {escalation.note or 'no reason was given'}", code="escalation_denied")
        refused.needs = escalation.beyond
        raise refused
    if step.state != "open":
        raise WritError(f"step {step.id} is {step.state}", code="step_ended")


def _with_output(end: Exit, stdout: str = "", stderr: str = "", truncated: bool = False) -> Result:
    return Result(end.exit_code, end.timed_out, end.step_ended, end.denials, stdout, stderr, truncated)


def _judge(result: Result, *, check: bool, raise_denials: bool) -> Result:
    if raise_denials and result.denials:
        first, more = result.denials[0], len(result.denials) - 1
        tried = f"{first.method} {first.host}{first.path} {first.tool}".strip()
        denied = CommandDenied(f"denied {tried}: {first.reason}" + (f" (and {more} more)" if more else ""), code=first.code)
        denied.needs, denied.result = [denial.needs for denial in result.denials if denial.needs], result
        raise denied
    if check and result.exit_code != 0:
        why = "timed out" if result.timed_out else "outlived its step" if result.step_ended else f"exited with {result.exit_code}"
        failed = CommandFailed(f"the command {why}: {result.stderr[-500:]!r}", code="command_failed")
        failed.result = result
        raise failed
    return result
