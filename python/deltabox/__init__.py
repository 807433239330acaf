"""Checkpoint, roll back and fork the files and processes of a sandbox."""

from ._errors import Error, NotFound, RolledBack, Timeout, Unsupported
from ._process import Process
from ._results import Checkpoint, ExecResult, Rollback
from ._sandbox import Sandbox

__all__ = [
    "Checkpoint",
    "Error",
    "ExecResult",
    "NotFound",
    "Process",
    "Rollback",
    "RolledBack",
    "Sandbox",
    "Timeout",
    "Unsupported",
]
