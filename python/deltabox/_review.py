"""Diff and commit, which the command does."""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ._errors import Conflict, Error
from ._native import LIBRARY, StrPath
from ._results import Commit


def _run(*arguments: StrPath) -> "subprocess.CompletedProcess[bytes]":
    places = f"{Path(LIBRARY).parent}:{os.environ.get('PATH', '')}"
    program = shutil.which("deltabox", path=places) or "deltabox"
    return subprocess.run([program, *arguments], stdin=subprocess.DEVNULL, capture_output=True)


def _complaint(result: "subprocess.CompletedProcess[bytes]") -> str:
    return result.stderr.decode(errors="replace").strip().rpartition("deltabox: ")[2]


def diff(*arguments: StrPath) -> bytes:
    result = _run("diff", *arguments)
    if result.returncode:
        raise Error(_complaint(result))
    return result.stdout


def commit(name: str, paths: Sequence[StrPath], dry_run: bool) -> Commit:
    result = _run("commit", "--json", *(["--dry-run"] if dry_run else []), "--", name, *paths)
    report = json.loads(result.stdout or b"{}")
    if report.get("conflicts"):
        raise Conflict(_complaint(result), tuple(report["conflicts"]))
    if result.returncode:
        raise Error(_complaint(result))
    return Commit(report["written"], report["merged"], report["withheld"])
