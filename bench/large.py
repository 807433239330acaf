"""Inputs far larger than those that deltabox was tuned on."""

import os
import shutil
import sys

import workloads
from deltabox import Error, Sandbox
from interfaces import interfaces
from measure import Run
from sheet import Sheet, timed


def all_rows(run: Run) -> None:
    sandbox = run.python.sandbox
    run.first_checkpoint()
    with interfaces(run.sheet, sandbox) as through:
        for interface in through:
            for _ in run.sheet.rounds(least=1):
                run.rollback(interface, "rollback", last := run.checkpoint(interface))
    try:
        took, name = run.python.call("fork", last, "1")
    except Error as error:
        if "the machine has" not in str(error):
            raise
        print(f"No fork of {run.label}: {error}", file=sys.stderr)
        return
    run.note("fork", run.python, took)
    with Sandbox.connect(name) as fork:
        run.check(run.work.inside(fork), last)


def process(sheet: Sheet, name: str) -> None:
    with Sandbox.create(sheet.workspace) as sandbox:
        all_rows(Run(sheet, name, sandbox, workloads.start(sandbox, name)))


def file(sheet: Sheet) -> None:
    workspace, block = sheet.workspace.with_name("file"), os.urandom(10**6)
    workspace.mkdir()
    with open(workspace / "large", "wb") as large:
        large.writelines([block] * 5000)
    made: list[Sandbox] = []
    took = timed(lambda: made.append(Sandbox.create(workspace)))
    shutil.rmtree(workspace)
    with made[0] as sandbox:
        run = Run(sheet, "5GB-file", sandbox, workloads.LargeFileWork(sandbox))
        run.note("create", run.python, took)
        run.note("first write", run.python, timed(run.work.step))
        all_rows(run)
