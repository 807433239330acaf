"""What calls return."""

from base64 import b64decode
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Checkpoint:
    id: str
    duration: float = field(default=0.0, compare=False, repr=False)
    """The seconds that `checkpoint` took to make it."""


@dataclass(frozen=True)
class Rollback:
    checkpoint: Checkpoint
    undo: Checkpoint | None
    """The state that was left, unless it was discarded."""
    rebuilt: int
    """How many processes were rebuilt and not rewound."""
    remounted: bool
    ended: list[dict[str, Any]] = field(default_factory=list, hash=False)
    """The `pid` and `name` of each process that it ended and did not bring back."""
    duration: float = field(default=0.0, compare=False)


@dataclass(frozen=True)
class Commit:
    written: list[str]
    merged: list[str]
    withheld: list[str]
    """What could run on the host later. To commit one, give its path."""
    marked: list[str] = field(default_factory=list)
    """The files that now have conflict markers."""
    ignored: list[str] = field(default_factory=list)
    """What stayed behind because git ignores it."""
    refs: list[dict[str, Any]] = field(default_factory=list)
    """What became of each branch and tag."""
    checkpoint: Checkpoint | None = None
    """The state before a sync that changed something."""


@dataclass(frozen=True)
class Entry:
    name: str
    path: str
    type: str
    """One of "file", "directory", "symlink" and "other"."""
    size: int
    mode: int
    owner: str
    group: str
    mtime_ns: int
    attributes: dict[str, str] = field(hash=False)
    """Its extended attributes, without the leading "user."."""
    target: str | None = None
    """What a symlink holds. Unless it dangles, the next two describe where it leads."""
    real_path: str | None = None
    real_type: str | None = None


@dataclass(frozen=True)
class ExecResult:
    exit_code: int
    stdout_bytes: bytes
    stderr_bytes: bytes
    timed_out: bool
    truncated: bool
    """Whether output past `max_output` was left out."""
    out_of_memory: bool
    duration: float = field(default=0.0, compare=False)
    cpu_time: float | None = field(default=None, compare=False)
    """Seconds, with those of the descendants that were waited for."""
    peak_memory: int | None = field(default=None, compare=False)
    """The resident bytes of the largest of those processes. None for a shell's command."""

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


@dataclass(frozen=True)
class RichResult:
    """A value that a cell displayed."""

    data: dict[str, Any] = field(hash=False)
    """Its forms by MIME type. Those that are binary are in base64."""
    metadata: dict[str, Any] = field(hash=False)
    main: bool
    """Whether it is the value of the cell's last expression."""

    @property
    def text(self) -> str | None:
        return self.data.get("text/plain")

    @property
    def html(self) -> str | None:
        return self.data.get("text/html")

    @property
    def png(self) -> bytes | None:
        return b64decode(self.data["image/png"]) if "image/png" in self.data else None


@dataclass(frozen=True)
class CodeError:
    name: str
    value: str
    traceback: str


@dataclass(frozen=True)
class CodeResult:
    stdout: str
    stderr: str
    results: list[RichResult] = field(hash=False)
    error: CodeError | None
    execution_count: int | None
    timed_out: bool
    truncated: bool
    """Whether output or results past `max_output` were left out."""
    duration: float = field(compare=False)
    cpu_time: float = field(compare=False)

    @property
    def text(self) -> str | None:
        """The value of the cell's last expression, as the prompt would show it."""
        return next((each.text for each in self.results if each.main), None)
