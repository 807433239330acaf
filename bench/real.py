"""Real programs, and the paper's own profile, with the pauses that a model leaves."""

import subprocess
import time
from pathlib import Path

import baselines
import workloads
from deltabox import Sandbox
from forks import memory_at_rest, memory_in_use
from interfaces import interfaces
from measure import Keeper, Run
from sheet import Sheet

SOURCE = Path(__file__).parent.parent
THINKING_SECONDS = 1


def note_memory(run: Run, row: str, before: int, alone: int, target: float) -> None:
    """A fork's keeper shares the evictable pages of its parent's, so they are taken off once."""
    used, evictable = memory_in_use() - before, Keeper(run.python).evictable()
    run.sheet.amounts[f"heavy: {row}, times the process"] = (used - evictable) / alone, target
    run.sheet.amounts[f"heavy: {row}, and evictable copies"] = used / alone, None


def heavy_with_pauses(sheet: Sheet, name: str) -> None:
    label, before = f"{name}, pauses", memory_at_rest()
    with Sandbox.create(sheet.workspace) as sandbox:
        run = Run(sheet, label, sandbox, work := workloads.start(sandbox, name))
        alone = memory_in_use() - before
        for number in range(7):
            last = run.checkpoint(run.python, "checkpoint" if number else None)
            time.sleep(THINKING_SECONDS)
            run.rollback(run.python, "rollback" if number else None, last)
        if name == "heavy":
            note_memory(run, "memory", before, alone, 1.3)
            with sandbox.fork(1, last)[0] as fork:
                run.check(work.inside(fork), last)
                note_memory(run, "memory with a fork", before, alone, 2.3)
    for operation, times in baselines.fork(sheet.workspace, name, 10).items():
        if operation in ("checkpoint", "rollback"):
            sheet.samples[label, operation, "fork"] = times
    baselines.git_restore(sheet.workspace)


def when_nothing_ran(run: Run) -> None:
    for _ in run.sheet.rounds():
        took, checkpoint = run.python.call("checkpoint")
        run.note("checkpoint, idle", run.python, took)
        run.note("rollback, idle", run.python, run.python.call("discard", checkpoint)[0])


def workspace_for(sheet: Sheet, name: str) -> Path:
    if name != "web":
        return sheet.workspace
    (project := sheet.workspace.with_name("web")).mkdir()
    (project / "services.py").write_text((sheet.workspace / "services.py").read_text())
    install = ["npm", "install", "--silent", "--prefix", ".", "vite@7", "playwright-core@1"]
    subprocess.run(install, cwd=project, check=True)
    return project


def program(sheet: Sheet, name: str) -> None:
    if not name.startswith("crowd"):
        subprocess.run([SOURCE / "scripts/install-deps", name], check=True)
    with (
        Sandbox.create(workspace_for(sheet, name)) as sandbox,
        interfaces(sheet, sandbox) as through,
    ):
        run = Run(sheet, name, sandbox, workloads.start(sandbox, name))
        run.first_checkpoint()
        for interface in through:
            run.to_latest(interface)
        when_nothing_ran(run)
        run.cycles(run.python)
