"""Many clients work at once for a long time. Each result is checked, and nothing may pile up.

It exits with an error at a wrong result. After each stage, the clients go back to their start, and
it prints what the store's processes then hold, as a line of JSON.
"""

import argparse
import json
import multiprocessing
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import workloads
from deltabox import Sandbox
from interfaces import succeed
from sheet import timed

WORKER = """
import os, socket, sys, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
heap, (near, far) = bytearray(1 << 20), socket.socketpair()
for line in sys.stdin:
    if line.strip():
        heap[::4096] = bytes([int(line) % 256]) * 256
        value = int(line)
        with open("value", "w") as file:
            file.write(line)
    far.send(b".")
    print(value, {*heap[::4096]} == {value % 256} and near.recv(9) == b".", flush=True)
"""


def make_sandbox(workspace: Path) -> Sandbox:
    workspace.mkdir()
    sandbox = Sandbox.create(workspace, name=workspace.name)
    worker = sandbox.spawn([sys.executable, "-IS", "-c", WORKER])
    worker.write(b"0\n")
    worker.readline()
    sandbox.checkpoint(tag="start")
    return sandbox


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise RuntimeError(f"found {found!r}, and not {wanted!r}")


def check(sandbox: Sandbox, value: int) -> None:
    sandbox.process(2).write(b"\n")
    expect(sandbox.process(2).readline(timeout=120), b"%d True\n" % value)
    expect(succeed(sandbox, "cat", "value"), f"{value}\n")


class Client:
    """Each public method is one operation, on a sandbox of its own or on the one that all share."""

    WEIGHTS = (
        *[("step", 25), ("checkpoint", 25), ("rollback", 20), ("command", 12), ("kill", 3)],
        *[("rebuild", 2), ("fork", 2), ("shared", 2), ("undo", 3), ("gc", 2), ("durable", 1)],
        *[("review", 1), ("layer", 0.3), ("archive", 0.3), ("create", 0.4)],
    )

    def __init__(self, top: Path, number: int) -> None:
        self.workspace, self.random = top / f"client{number}", random.Random(number)
        self.sandbox = make_sandbox(self.workspace)
        self.value, self.values = 0, {"start": 0}
        self.times: dict[str, list[float]] = defaultdict(list)

    def step(self) -> None:
        self.value = self.random.randrange(1, 10**9)
        self.sandbox.process(2).write(b"%d\n" % self.value)
        expect(self.sandbox.process(2).readline(timeout=120), b"%d True\n" % self.value)

    def checkpoint(self) -> None:
        start = time.perf_counter()
        self.values[self.sandbox.checkpoint().id] = self.value
        self.times["checkpoint"].append(time.perf_counter() - start)

    def durable(self) -> None:
        self.values[self.sandbox.checkpoint(durable=True).id] = self.value
        expect(self.sandbox.log()[-1]["durable"], True)

    def go(self, checkpoint: str, rebuild: bool = False) -> float:
        took = timed(lambda: self.sandbox.rollback(checkpoint, discard=True, rebuild=rebuild))
        self.value = self.values[checkpoint]
        check(self.sandbox, self.value)
        return took

    def any_checkpoint(self) -> str:
        return self.random.choice(list(self.values))

    def rollback(self) -> None:
        self.times["rollback"].append(self.go(self.any_checkpoint()))

    def undo(self) -> None:
        self.sandbox.rollback(self.sandbox.rollback(self.any_checkpoint()).undo)
        check(self.sandbox, self.value)

    def command(self) -> None:
        script = (
            f"mkdir -p d; echo {self.random.random()} > d/{self.random.randrange(20)}; cat value"
        )
        expect(succeed(self.sandbox, "sh", "-c", script), f"{self.value}\n")

    def kill(self) -> None:
        self.sandbox.process(2).kill()
        self.go(self.any_checkpoint())

    def rebuild(self) -> None:
        self.go(self.any_checkpoint(), rebuild=True)

    def fork(self) -> None:
        with self.sandbox.fork(1, checkpoint := self.any_checkpoint())[0] as fork:
            check(fork, self.values[checkpoint])

    def shared(self) -> None:
        shared = Sandbox.connect("shared")
        expect(shared.read_file("value"), b"0\n")
        with shared.fork(1, "start")[0] as fork:
            check(fork, 0)

    def gc(self) -> None:
        kept = ["start", *self.random.sample(list(self.values), min(len(self.values), 8))]
        self.values = {checkpoint: self.values[checkpoint] for checkpoint in kept}
        self.sandbox.gc(kept)
        expect(set(kept) - {row["id"] for row in self.sandbox.log()}, {"start"})

    def review(self) -> None:
        self.step()
        expect(b"\n+%d\n" % self.value in self.sandbox.diff(), True)
        self.sandbox.commit()
        expect((self.workspace / "value").read_text(), f"{self.value}\n")

    def layer(self) -> None:
        self.sandbox.process(2).kill()
        succeed(self.sandbox, "sh", "-c", "mkdir /tmp/many; cd /tmp/many; touch $(seq 300)")
        self.sandbox.checkpoint()
        expect(succeed(self.sandbox, "sh", "-c", "ls /tmp/many | wc -l"), "300\n")
        self.go(self.any_checkpoint())

    def archive(self) -> None:
        path, checkpoint = self.workspace.with_suffix(".zst"), self.any_checkpoint()
        self.sandbox.export(path, checkpoint)
        with Sandbox.import_archive(path) as copy:
            check(copy, self.values[checkpoint])

    def create(self) -> None:
        with Sandbox.create(self.workspace) as other:
            expect(succeed(other, "ls").split(), sorted(os.listdir(self.workspace)))

    def stage(self, count: int) -> dict[str, list[float]]:
        self.times.clear()
        names, weights = zip(*self.WEIGHTS, strict=True)
        for name in self.random.choices(names, weights, k=count):
            getattr(self, name)()
        self.go("start", rebuild=True)
        self.values = {"start": 0}
        self.sandbox.gc(["start"])
        return self.times


def run_client(top: Path, number: int, parent: Connection) -> None:
    client = Client(top, number)
    while count := parent.recv():
        parent.send(client.stage(count))


def family_of(pid: int) -> Iterator[Path]:
    yield (proc := Path(f"/proc/{pid}"))
    for child in (proc / f"task/{pid}/children").read_text().split():
        yield from family_of(int(child))


def holdings(build: Path) -> dict[str, float]:
    """Of the daemon and all below it. A rootless user cannot count the descriptors of an init."""
    status = subprocess.check_output([build / "deltabox", "daemon", "status", "--json"])
    processes = list(family_of(json.loads(status)["pid"]))
    kilobytes = descriptors = 0
    for proc in processes:
        kilobytes += int((proc / "status").read_text().split("RssAnon:")[1].split()[0])
        with suppress(PermissionError):
            descriptors += len(os.listdir(proc / "fd"))
    disk = subprocess.run(["du", "-sk", os.environ["DELTABOX_HOME"]], capture_output=True).stdout
    return {
        "processes": len(processes),
        "descriptors": descriptors,
        "mounts": sum((proc / "mounts").read_text().count("\n") for proc in processes),
        "memory_mb": round(kilobytes / 1000, 1),
        "disk_mb": round(int(disk.split()[0]) / 1000, 1),
    }


def holdings_at_rest(build: Path) -> dict[str, float]:
    """Deleting and syncing go on for a while after the last request, and removed forks wait."""
    last = None
    while True:
        time.sleep(0.6)
        if any(Path(os.environ["DELTABOX_HOME"]).glob("sandboxes/.removed-*")):
            continue
        with suppress(OSError, IndexError):
            if (now := holdings(build)) == last:
                return now
            last = now


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--operations", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--stages", type=int, default=10)
    options = parser.parse_args()
    with workloads.scratch_store(options.build) as top:
        make_sandbox(top / "shared")
        pipes = []
        for number in range(options.clients):
            ours, theirs = multiprocessing.Pipe()
            multiprocessing.Process(
                target=run_client, args=(top, number, theirs), daemon=True
            ).start()
            theirs.close()
            pipes.append(ours)
        for _ in range(options.stages):
            for pipe in pipes:
                pipe.send(options.operations // options.stages // options.clients)
            times = [pipe.recv() for pipe in pipes]
            row = holdings_at_rest(options.build)
            for name in ("checkpoint", "rollback"):
                together = sorted(each for client in times for each in client[name])
                row[f"{name}_p99_ms"] = round(together[int(len(together) * 0.99)] * 1000, 1)
            print(json.dumps(row), flush=True)
        expect((top / "store/daemon.log").read_text(), "")


if __name__ == "__main__":
    main()
