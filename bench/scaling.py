"""How cost follows the size of a change, the depth of history and the size of the tree."""

import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import workloads
from baselines import Samples, timed
from deltabox import Sandbox
from interfaces import Python
from measure import Run

Growth = dict[str, tuple[int, int]]  # bytes, and their bound
Results = tuple[dict[str, Samples], Growth]

INSTALL = """
import os
for package in range(1000):
    os.makedirs(f"modules/p{package}")
    for file in range(30):
        with open(f"modules/p{package}/f{file}", "w") as out:
            out.write(f"{package} {file:04}\\n" * 150)
"""


def bounded(changed: int, stored: int) -> tuple[int, int]:
    return stored, int(1.2 * changed) + 32768


def bytes_stored() -> int:
    store = Path(os.environ["DELTABOX_HOME"])
    files = [*store.glob("sandboxes/*/pack-*"), *store.glob("families/*/stash-*/*")]
    return sum(file.stat().st_size for file in files if file.is_file())


def growth_by(sandbox: Sandbox, changed: int, step: Callable[[], object]) -> tuple[int, int]:
    sandbox.checkpoint(durable=True)
    before = bytes_stored()
    step()
    sandbox.checkpoint(durable=True)
    return bounded(changed, bytes_stored() - before)


def last_size(sandbox: Sandbox) -> int:
    return int(sandbox.log()[-1]["size"])


def install_rounds(sandbox: Sandbox, samples: Samples) -> int:
    def count() -> int:
        return int(sandbox.exec("find modules -type f | wc -l").stdout)

    def step() -> None:
        time.sleep(1)  # for the deletion of the last round's files
        samples["step"].append(timed(sandbox.exec, [sys.executable, "-c", INSTALL]))

    def measure(row: str, action: Callable[[], object], files: int) -> None:
        took = timed(action)
        samples[row].append(took)
        samples[f"{row}, then exec"].append(took + timed(sandbox.exec, ["true"]))
        if count() != files:
            raise RuntimeError(f"{row} left the wrong files")

    start = sandbox.checkpoint()
    for _ in range(5):
        step()
        measure("rollback", partial(sandbox.rollback, start, discard=True), 0)
        step()
        measure("checkpoint", sandbox.checkpoint, 30000)
        size = last_size(sandbox)
        sandbox.rollback(start, discard=True)
        sandbox.gc()
    return size


def install(workspace: Path, build: Path) -> Results:
    changed = sum(len(f"{package} 0000\n") * 150 * 30 for package in range(1000))
    results: dict[str, Samples] = {}
    growth = {}
    for label in ("install", "install+stack"):
        with Sandbox.create(workspace) as sandbox:
            if label != "install":
                workloads.start(sandbox, "stack")
            results[label] = defaultdict(list)
            growth[f"stored for {label}"] = bounded(
                changed, install_rounds(sandbox, results[label])
            )
    return results, growth


def side_by_side(runs: dict[str, Run]) -> dict[str, Samples]:
    """Rounds alternate, so that the machine's moods fall on both alike."""
    for _ in range(100):
        for run in runs.values():
            start = next(reversed(run.states))
            run.rollback("rollback", run.checkpoint("checkpoint"))
            run.interface.rollback(start, True)
            run.states[start] = run.states.pop(start)
    return {label: run.samples for label, run in runs.items()}


def files_run(sandbox: Sandbox, build: Path, depth: int) -> Run:
    run = Run(workloads.FileWork(sandbox), Python(sandbox, build))
    for _ in range(depth - 1):
        run.work.step()
        sandbox.checkpoint()
    run.checkpoint("setting up")
    run.samples.clear()
    return run


def depth(workspace: Path, build: Path) -> Results:
    with Sandbox.create(workspace) as shallow, Sandbox.create(workspace) as deep:
        runs = {
            "depth 10": files_run(shallow, build, 10),
            "depth 5000": files_run(deep, build, 5000),
        }
        results = side_by_side(runs)
        shallow.destroy()
        step = runs["depth 5000"].work.step
        growth = {"stored for three small files": growth_by(deep, 3 * 20, step)}
        deep.exec("head -c 200M /dev/urandom > big")
        poke = partial(deep.exec, "dd if=/dev/urandom of=big bs=4096 count=1 seek=999 conv=notrunc")
        return results, growth | {"stored for 4 KiB of a 200 MiB file": growth_by(deep, 4096, poke)}


def tree_size(workspace: Path, build: Path) -> Results:
    little, large = workspace.with_name("little"), workspace.with_name("large")
    workloads.make_workspace(little)
    workloads.make_workspace(large, directories=1000)
    runs = {}
    for label, path in (("10k files", little), ("100k files", large)):
        start = time.perf_counter()
        sandbox = Sandbox.create(path)
        took = time.perf_counter() - start
        runs[label] = files_run(sandbox, build, 10)
        runs[label].samples["create"] = [took]
    results = side_by_side(runs)
    for _ in range(20):
        for run in runs.values():
            run.work.step()
            for verb in ("diff", "commit"):
                command = [build / "deltabox", verb, run.interface.sandbox.name]
                run.samples[verb].append(timed(subprocess.check_output, command))
    for run in runs.values():
        run.interface.sandbox.destroy()
    shutil.rmtree(large)
    return results, {}


WORKLOADS = {"install": install, "depth": depth, "tree-size": tree_size}
