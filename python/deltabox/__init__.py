"""Checkpoint, roll back and fork the files and processes of a sandbox."""

from . import _linux_only, aio  # noqa: F401
from ._async import AsyncKernel, AsyncProcess, AsyncSandbox, AsyncShell
from ._errors import Conflict, Ended, Error, NotFound, RolledBack, Timeout, Unsupported
from ._images import build_image, export_image, images, import_image, remove_image
from ._process import Process
from ._repl import Kernel, Shell
from ._results import (
    Checkpoint,
    CodeError,
    CodeResult,
    Commit,
    Entry,
    ExecResult,
    RichResult,
    Rollback,
)
from ._sandbox import Listed, Sandbox
from ._store import gc_bases, gc_undo, remove_template, templates, usage

__all__ = [
    "AsyncKernel",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncShell",
    "Checkpoint",
    "CodeError",
    "CodeResult",
    "Commit",
    "Conflict",
    "Ended",
    "Entry",
    "Error",
    "ExecResult",
    "Kernel",
    "Listed",
    "NotFound",
    "Process",
    "RichResult",
    "Rollback",
    "RolledBack",
    "Sandbox",
    "Shell",
    "Timeout",
    "Unsupported",
    "aio",
    "build_image",
    "export_image",
    "gc_bases",
    "gc_undo",
    "images",
    "import_image",
    "remove_image",
    "remove_template",
    "templates",
    "usage",
]
