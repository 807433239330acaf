"""Checkpoint, roll back and fork the files and processes of a sandbox."""

from . import _linux_only, aio  # noqa: F401
from ._async import AsyncProcess, AsyncSandbox
from ._errors import Conflict, Error, NotFound, RolledBack, Timeout, Unsupported
from ._process import Process
from ._results import Checkpoint, Commit, Entry, ExecResult, Rollback
from ._sandbox import Listed, Sandbox
from ._store import gc_bases, gc_undo, remove_template, templates, usage

__all__ = [
    "AsyncProcess",
    "AsyncSandbox",
    "Checkpoint",
    "Commit",
    "Conflict",
    "Entry",
    "Error",
    "ExecResult",
    "Listed",
    "NotFound",
    "Process",
    "Rollback",
    "RolledBack",
    "Sandbox",
    "Timeout",
    "Unsupported",
    "aio",
    "gc_bases",
    "gc_undo",
    "remove_template",
    "templates",
    "usage",
]
