"""Client of Writ: sandboxes for AI agents, with capabilities per step.

    with writ.Client() as client, client.create_sandbox(policy="invoices") as sandbox:
        with sandbox.step("fetch", allow=["GET billing.internal/invoices/*"]) as step:
            print(step.exec(["curl", "https://billing.internal/invoices/42"]).stdout)

AsyncClient has the same calls. What a policy does not allow raises Denied, which names the missing capability.
"""

from ._async.client import AsyncClient
from ._async.commands import AsyncCommand, AsyncStream
from ._async.desktop import AsyncDesktop
from ._async.files import AsyncFiles
from ._async.ports import AsyncPort
from ._async.runs import AsyncRun
from ._async.sandboxes import AsyncSandbox
from ._async.steps import AsyncStep
from ._sync.client import Client
from ._sync.commands import Command, Stream
from ._sync.desktop import Desktop
from ._sync.files import Files
from ._sync.ports import Port
from ._sync.runs import Run
from ._sync.sandboxes import Sandbox
from ._sync.steps import Step
from .capabilities import Allow, Capability, box, browser, desktop, format_allow, parse_allow, robot
from .errors import ApprovalPending, CommandDenied, CommandFailed, Denied, NotFound, StepRefused, WritError
from .models import Denial, DesktopResult, Exit, Output, Result, Window

__all__ = [
    "Allow",
    "ApprovalPending",
    "AsyncClient",
    "AsyncCommand",
    "AsyncDesktop",
    "AsyncFiles",
    "AsyncPort",
    "AsyncRun",
    "AsyncSandbox",
    "AsyncStep",
    "AsyncStream",
    "Capability",
    "Client",
    "Command",
    "CommandDenied",
    "CommandFailed",
    "Denial",
    "Denied",
    "Desktop",
    "DesktopResult",
    "Exit",
    "Files",
    "NotFound",
    "Output",
    "Port",
    "Result",
    "Run",
    "Sandbox",
    "Step",
    "StepRefused",
    "Stream",
    "Window",
    "WritError",
    "box",
    "browser",
    "desktop",
    "format_allow",
    "parse_allow",
    "robot",
]
