"""The timed loops of checkpoint and rollback. Every rollback is checked, outside the timing."""

import json
import random
import subprocess
import time
from pathlib import Path

import baselines
import workloads
from deltabox import Sandbox
from interfaces import Interface, Python, interfaces
from sheet import Sheet, timed

TREE_NODES = 200


class Run:
    def __init__(self, sheet: Sheet, label: str, sandbox: Sandbox, work: workloads.Work) -> None:
        self.sheet, self.label, self.work = sheet, label, work
        self.python = Python(sandbox, sheet.build)
        self.states: dict[str, str] = {}

    def note(self, row: str | None, interface: Interface, took: float) -> None:
        if row:
            self.sheet.samples[self.label, row, interface.name].append(took)

    def checkpoint(self, interface: Interface, row: str | None = "checkpoint") -> str:
        self.work.step()
        took, checkpoint = interface.call("checkpoint")
        self.note(row, interface, took)
        self.states[checkpoint] = self.work.state()
        return checkpoint

    def rollback(
        self, interface: Interface, row: str | None, to: str, verb: str = "discard"
    ) -> None:
        self.work.step()
        self.note(row, interface, interface.call(verb, to)[0])
        self.check(self.work, to)

    def check(self, work: workloads.Work, checkpoint: str) -> None:
        if work.state() != self.states[checkpoint]:
            raise RuntimeError(f"{self.label}: the state did not come back")

    def cycle(self, interface: Interface) -> None:
        self.work.step()
        checkpoint = interface.call("checkpoint")[1]
        self.work.step()
        interface.call("discard", checkpoint)
        self.work.step()

    def to_latest(self, interface: Interface, row: str = "rollback", verb: str = "discard") -> None:
        for _ in self.sheet.rounds():
            self.rollback(interface, row, self.checkpoint(interface), verb)

    def to_any(self, through: list[Interface]) -> None:
        choose = random.Random(1).choice
        tree = [self.checkpoint(self.python, None)]
        while len(tree) < TREE_NODES:
            self.rollback(self.python, None, choose(tree))
            tree.append(self.checkpoint(self.python, None))
        for interface in through:
            for _ in self.sheet.rounds():
                self.rollback(interface, "rollback, random node", choose(tree))

    def first_checkpoint(self) -> None:
        """A large one copies its memory afterwards, which the second has to wait for."""
        self.checkpoint(self.python, "first checkpoint")
        self.checkpoint(self.python, "second checkpoint")

    def cycles(self, interface: Interface) -> None:
        keeper = Keeper(self.python)
        before, start = keeper.cpu_seconds(), time.perf_counter()
        for _ in self.sheet.rounds(least=10):
            self.note("cycle", interface, timed(self.cycle, interface))
        if interface.name == "Python":
            share = (keeper.cpu_seconds() - before) / (time.perf_counter() - start)
            self.sheet.amounts[f"{self.label}: keeper's CPU in cycles, %"] = 100 * share, None
            self.sheet.amounts[f"{self.label}: keeper's memory, MB"] = keeper.megabytes(), None


class Keeper:
    """The process that does all of a sandbox's work."""

    def __init__(self, interface: Interface) -> None:
        rows = json.loads(subprocess.check_output([interface.program, "ls", "--json"]))
        pid = next(row["pid"] for row in rows if row["name"] == interface.sandbox.name)
        self.proc = Path(f"/proc/{pid}")

    def cpu_seconds(self) -> float:
        threads = self.proc.glob("task/*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def megabytes(self) -> float:
        return int((self.proc / "statm").read_text().split()[1]) * 4096 / 1e6

    def evictable(self) -> int:
        """The bytes of saved pages that the kernel can take back, as it does page cache."""
        return int((self.proc / "smaps_rollup").read_text().split("LazyFree:")[1].split()[0]) << 10


def workload(sheet: Sheet, name: str) -> None:
    for _ in range(2):
        with Sandbox.create(sheet.workspace) as sandbox:
            Run(sheet, name, sandbox, workloads.start(sandbox, name)).first_checkpoint()
    with Sandbox.create(sheet.workspace) as sandbox, interfaces(sheet, sandbox) as through:
        run = Run(sheet, name, sandbox, workloads.start(sandbox, name))
        run.first_checkpoint()
        for interface in through:
            run.to_latest(interface)
            run.to_latest(interface, "rollback, with undo", "rollback")
            run.cycles(interface)
        if name != "heavy":  # a tree of those would measure the disk
            run.to_any(through)
    baselines.beside(sheet, name)
