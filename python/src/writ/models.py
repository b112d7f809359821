"""What the server answers. Fields that a later server adds are passed over."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from .capabilities import Capability

T = TypeVar("T")


class Page(Struct, Generic[T], frozen=True):
    items: list[T]
    next: str = ""


class Problem(Struct, frozen=True):
    status: int
    code: str
    detail: str
    needs: list[Capability] = field(default_factory=list)


class Execution(Struct, frozen=True):
    """One incarnation of a sandbox."""

    generation: int
    worker: str
    substrate: str
    attempt: int


class SandboxInfo(Struct, frozen=True):
    id: str
    run: str
    state: str
    template: str
    execution: Execution
    limits: dict[str, float]
    created_at: datetime
    expires_at: datetime
    reason: str = ""
    snapshot: str = ""
    unenforced_limits: list[str] = field(default_factory=list)


class Snapshot(Struct, frozen=True):
    id: str
    run: str
    sandbox: str
    generation: int
    template: str
    size: int
    has_files: bool
    created_at: datetime
    labels: list[str] | None = None


class Amounts(Struct, frozen=True):
    steps: int = 0
    requests: int = 0
    bytes_out: int = 0
    escalations: int = 0
    sums: dict[str, Decimal] = field(default_factory=dict)


class RunInfo(Struct, frozen=True):
    id: str
    state: str
    policy: str
    policy_version: int
    budget: dict[str, Any]
    spent: Amounts
    labels: list[str]
    created_at: datetime
    scope: list[Capability] | None = None
    metadata: dict[str, str] = field(default_factory=dict)


class Escalation(Struct, frozen=True):
    """What a step asked for beyond its run's scope or budget. The reason is the asker's own text."""

    reason: str
    beyond: list[Capability]
    ttl_seconds: float
    requested_by: str
    more: Amounts = field(default_factory=Amounts, name="raise")
    rule: str = ""
    held: bool = False
    decided_by: str = ""
    note: str = ""


class StepInfo(Struct, frozen=True):
    id: str
    sandbox: str
    run: str
    state: str
    capabilities: list[Capability]
    created_at: datetime
    expires_at: datetime
    name: str = field(name="step")
    escalation: Escalation | None = None


class Denial(Struct, frozen=True):
    """Something that a command tried, and was refused. `needs` would have allowed it, if anything could."""

    protocol: str
    code: str
    reason: str
    method: str = ""
    host: str = ""
    port: int = 0
    path: str = ""
    tool: str = ""
    needs: Capability | None = None


class Exit(Struct, frozen=True):
    """How a command ended. A signal gives 128 plus its number."""

    exit_code: int
    timed_out: bool = False
    step_ended: bool = False
    denials: list[Denial] = field(default_factory=list)


class Result(Exit, frozen=True):
    """A command's end, with up to 8 MiB of each stream. Bytes that are not UTF-8 are replaced."""

    stdout: str = ""
    stderr: str = ""
    truncated: bool = False


class Output(Struct, frozen=True):
    """A piece of output. It may end inside a character. The offset counts both streams."""

    offset: int
    data: bytes
    stderr: bool = False


class CommandInfo(Struct, frozen=True):
    id: str
    pid: int


class CommandEvent(Struct, frozen=True):
    started: CommandInfo | None = None
    output: Output | None = None
    exit: Exit | None = None


class FileInfo(Struct, frozen=True):
    path: str
    type: str
    size: int
    mode: int
    uid: int
    modified_at: datetime
    link: str = ""


class Listing(Struct, frozen=True):
    items: list[FileInfo]
    truncated: bool = False


class FileEvent(Struct, frozen=True):
    type: str
    path: str


class BrowserEndpoint(Struct, frozen=True):
    url: str


class PortInfo(Struct, frozen=True):
    url: str
    public: bool


class PortToken(Struct, frozen=True):
    token: str
    url: str
    expires_at: datetime


class Policy(Struct, frozen=True):
    name: str
    version: int
    hash: str
    document: dict[str, Any] | None = None


class Secret(Struct, frozen=True):
    name: str
    updated_at: datetime


class Key(Struct, frozen=True):
    """An API key. `key` is shown once, when it is made."""

    id: str
    name: str
    tenant: str
    role: str
    policies: list[str] = field(default_factory=list)
    key: str = ""

    def __repr__(self) -> str:
        return f"Key(id={self.id!r}, name={self.name!r}, role={self.role!r})"


class Window(Struct, frozen=True):
    """One of an app's, with its frame. `title` is empty unless the step may see all of it."""

    app: str
    x: int
    y: int
    width: int
    height: int
    title: str = ""
    focused: bool = False


class DesktopResult(Struct, frozen=True):
    """The latest of each thing that a call's actions returned. `screenshot` is a PNG, and `text` the clipboard's."""

    screenshot: bytes | None = None
    coordinate: tuple[int, int] | None = None
    text: str | None = None
    windows: list[Window] | None = None
