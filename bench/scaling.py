"""How cost follows the size of a change, the depth of history and the size of the tree."""

import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import workloads
from deltabox import Sandbox
from interfaces import Interface, interfaces, succeed
from measure import Run
from sheet import Sheet, timed

INSTALL = """
import os
for package in range(1000):
    os.makedirs(f"modules/p{package}")
    for file in range(30):
        with open(f"modules/p{package}/f{file}", "w") as out:
            out.write(f"{package} {file:04}\\n" * 150)
"""
INSTALLED = sum(len(f"{package} 0000\n") * 150 * 30 for package in range(1000))


def note_growth(sheet: Sheet, what: str, changed: int, stored: int) -> None:
    sheet.amounts[f"KB stored for {what}"] = stored / 1000, (1.2 * changed + 32768) / 1000


def bytes_stored() -> int:
    store = Path(os.environ["DELTABOX_HOME"])
    files = [*store.glob("sandboxes/*/pack-*"), *store.glob("families/*/stash-*/*")]
    return sum(file.stat().st_size for file in files if file.is_file())


def growth_by(sandbox: Sandbox, step: Callable[[], object]) -> int:
    sandbox.checkpoint(durable=True)
    before = bytes_stored()
    step()
    sandbox.checkpoint(durable=True)
    return bytes_stored() - before


def after_install(sheet: Sheet, label: str, interface: Interface, row: str, *call: str) -> None:
    sandbox = interface.sandbox
    step = timed(succeed, sandbox, sys.executable, "-c", INSTALL)
    took = interface.call(*call)[0]
    with_next = took + interface.call("exec", "true")[0]
    sheet.samples[label, "step", "Python"].append(step)
    sheet.samples[label, row, interface.name].append(took)
    sheet.samples[label, f"{row}, then exec", interface.name].append(with_next)
    if int(sandbox.exec("find modules -type f | wc -l").stdout) != 30000 * (row == "checkpoint"):
        raise RuntimeError(f"{row} left the wrong files")


def install(sheet: Sheet) -> None:
    for label in ("install", "install+stack"):
        with Sandbox.create(sheet.workspace) as sandbox, interfaces(sheet, sandbox) as through:
            if label != "install":
                workloads.start(sandbox, "stack")
            start = sandbox.checkpoint().id
            for interface in [*through, *through[:1] * 2]:
                after_install(sheet, label, interface, "rollback", "discard", start)
                after_install(sheet, label, interface, "checkpoint", "checkpoint")
                note_growth(sheet, label, INSTALLED, int(sandbox.log()[-1]["size"]))
                sandbox.rollback(start, discard=True)
                sandbox.gc([start])


def side_by_side(sheet: Sheet, runs: list[Run], verbs: tuple[str, ...] = ()) -> None:
    """Rounds alternate, so that the machine's moods fall on all alike."""
    with ExitStack() as stack:
        each = [stack.enter_context(interfaces(sheet, run.python.sandbox)) for run in runs]
        for through in zip(*each, strict=True):
            for _ in sheet.rounds(least=20):
                for run, interface in zip(runs, through, strict=True):
                    start = next(iter(run.states))
                    run.rollback(interface, "rollback", run.checkpoint(interface))
                    run.python.call("discard", start)
        for through in zip(*each, strict=True):
            for _ in range(10):
                for run, interface in zip(runs, through, strict=True):
                    run.work.step()
                    for verb in (verb for verb in verbs if verb in interface.VERBS):
                        run.note(verb, interface, interface.call(verb)[0])


def files_run(sheet: Sheet, label: str, sandbox: Sandbox, depth: int) -> Run:
    run = Run(sheet, label, sandbox, workloads.FileWork(sandbox))
    for _ in range(depth - 1):
        run.work.step()
        sandbox.checkpoint()
    run.checkpoint(run.python, None)
    return run


def depth(sheet: Sheet) -> None:
    with Sandbox.create(sheet.workspace) as deep:
        run = files_run(sheet, "depth 5000", deep, 5000)
        with Sandbox.create(sheet.workspace) as shallow:
            side_by_side(sheet, [files_run(sheet, "depth 10", shallow, 10), run])
        note_growth(sheet, "three small files", 3 * 20, growth_by(deep, run.work.step))
        deep.exec("head -c 200M /dev/urandom > big")
        poke = partial(deep.exec, "dd if=/dev/urandom of=big bs=4096 count=1 seek=999 conv=notrunc")
        note_growth(sheet, "4 KiB of a 200 MiB file", 4096, growth_by(deep, poke))


def tree_size(sheet: Sheet) -> None:
    with ExitStack() as stack:
        runs = []
        for thousands in (10, 100, 200):
            label = f"{thousands}k files"
            workloads.make_workspace(path := sheet.workspace.with_name(label), 10 * thousands)
            stack.callback(shutil.rmtree, path)
            start = time.perf_counter()
            sandbox = stack.enter_context(Sandbox.create(path))
            sheet.samples[label, "create", "Python"].append(time.perf_counter() - start)
            runs.append(files_run(sheet, label, sandbox, 10))
        for run in runs:
            run.python.call("durable")
        side_by_side(sheet, runs, ("diff", "commit"))
