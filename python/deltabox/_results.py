"""What calls return."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Checkpoint:
    id: str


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

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")
