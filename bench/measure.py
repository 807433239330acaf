"""The timed loops. Every rollback is checked, outside the timing."""

import os
import random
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


def keeper_usage(name: str) -> dict[str, float]:
    """The CPU time and memory of the keeper, which does all of a sandbox's work."""
    directory = Path(os.environ["DELTABOX_HOME"], "sandboxes", name).stat()
    lock = f":{directory.st_ino} "
    pid = next(
        row.split()[4] for row in Path("/proc/locks").read_text().splitlines() if lock in row
    )
    resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    nanoseconds = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
    return {"cpu_seconds": nanoseconds / 1e9, "resident_megabytes": resident * 4096 / 2**20}


def sandboxed(
    workspace: Path, workload: str, kind: type[Python], build: Path, rounds: int
) -> tuple[Samples, dict[str, float]]:
    with Sandbox.create(workspace) as sandbox:
        run = Run(workloads.start(sandbox, workload), kind(sandbox, build))
        start = time.perf_counter()
        run.all_rows(rounds)
        usage = keeper_usage(sandbox.name) | {"wall_seconds": time.perf_counter() - start}
        run.interface.close()
    return run.samples, usage
