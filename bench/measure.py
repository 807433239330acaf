"""The timed loops. Every rollback is checked, outside the timing."""

import json
import random
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import workloads
from baselines import Samples, timed
from deltabox import Sandbox
from interfaces import Python

TREE_NODES = 200


class Run:
    def __init__(self, work: workloads.Work, interface: Python) -> None:
        self.work, self.interface = work, interface
        self.samples: Samples = defaultdict(list)
        self.states: dict[str, str] = {}

    def checkpoint(self, row: str) -> str:
        self.work.step()
        took, checkpoint = self.interface.checkpoint()
        self.samples[row].append(took)
        self.states[checkpoint] = self.work.state()
        return checkpoint

    def rollback(self, row: str, checkpoint: str, discard: bool = True) -> None:
        self.work.step()
        self.samples[row].append(self.interface.rollback(checkpoint, discard))
        if self.work.state() != self.states[checkpoint]:
            raise RuntimeError(f"{row} did not bring the state back")

    def cycle(self) -> None:
        self.work.step()
        checkpoint = self.interface.checkpoint()[1]
        self.work.step()
        self.interface.rollback(checkpoint, True)
        self.work.step()

    def cycles_only(self) -> None:
        """A tree of heavy checkpoints would measure the disk."""
        for _ in range(10):
            self.rollback("rollback", self.checkpoint("checkpoint"))
        self.samples["cycle"] = [timed(self.cycle) for _ in range(40)]

    def all_rows(self, rounds: int) -> None:
        self.checkpoint("first checkpoint")
        for _ in range(rounds):
            self.rollback("rollback", self.checkpoint("checkpoint"))
        for _ in range(rounds):
            self.rollback("rollback, with undo", self.checkpoint("checkpoint"), discard=False)
        self.samples["cycle"] = [timed(self.cycle) for _ in range(rounds)]
        choose = random.Random(1).choice
        tree = [self.checkpoint("checkpoint")]
        while len(tree) < TREE_NODES:
            self.rollback("growing the tree", choose(tree))
            tree.append(self.checkpoint("checkpoint"))
        del self.samples["growing the tree"]
        for _ in range(rounds):
            self.rollback("rollback, random node", choose(tree))


def keeper_usage(name: str, build: Path) -> dict[str, float]:
    """The CPU time and memory of the keeper, which does all of a sandbox's work."""
    listing = subprocess.check_output([build / "deltabox", "ls", "--json"])
    pid = next(row["pid"] for row in json.loads(listing) if row["name"] == name)
    resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    nanoseconds = sum(int(thread.read_text().split()[0]) for thread in threads)
    return {"cpu_seconds": nanoseconds / 1e9, "resident_megabytes": resident * 4096 / 2**20}


def sandboxed(
    workspace: Path, workload: str, kind: type[Python], build: Path, rounds: int
) -> tuple[Samples, dict[str, float]]:
    with Sandbox.create(workspace) as sandbox:
        run = Run(workloads.start(sandbox, workload), kind(sandbox, build))
        start = time.perf_counter()
        run.cycles_only() if workload == "heavy" else run.all_rows(rounds)
        usage = keeper_usage(sandbox.name, build) | {"wall_seconds": time.perf_counter() - start}
        run.interface.close()
    return run.samples, usage
