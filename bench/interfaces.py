"""Checkpoint and rollback through each interface. Times are in seconds."""

import subprocess
from pathlib import Path
from time import perf_counter

from deltabox import Sandbox


class Python:
    def __init__(self, sandbox: Sandbox, build: Path) -> None:
        self.sandbox, self.build = sandbox, build

    def checkpoint(self) -> tuple[float, str]:
        start = perf_counter()
        checkpoint = self.sandbox.checkpoint()
        return perf_counter() - start, checkpoint.id

    def rollback(self, checkpoint: str, discard: bool) -> float:
        start = perf_counter()
        self.sandbox.rollback(checkpoint, discard=discard)
        return perf_counter() - start

    def close(self) -> None:
        pass


class C(Python):
    def __init__(self, sandbox: Sandbox, build: Path) -> None:
        self.driver = subprocess.Popen(
            [build / "bench/bench-c", sandbox.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, line: str) -> tuple[float, str]:
        assert self.driver.stdin and self.driver.stdout
        print(line, file=self.driver.stdin, flush=True)
        nanoseconds, checkpoint = self.driver.stdout.readline().split()
        return int(nanoseconds) / 1e9, checkpoint

    def checkpoint(self) -> tuple[float, str]:
        return self.ask("checkpoint")

    def rollback(self, checkpoint: str, discard: bool) -> float:
        return self.ask(f"{'discard' if discard else 'rollback'} {checkpoint}")[0]

    def close(self) -> None:
        self.driver.communicate()


class CLI(Python):
    def run(self, verb: str, *arguments: str) -> tuple[float, str]:
        command = [str(self.build / "deltabox"), verb, self.sandbox.name, *arguments]
        start = perf_counter()
        output = subprocess.check_output(command)
        return perf_counter() - start, output.decode().strip()

    def checkpoint(self) -> tuple[float, str]:
        return self.run("checkpoint")

    def rollback(self, checkpoint: str, discard: bool) -> float:
        return self.run("rollback", checkpoint, *["--discard"] * discard)[0]
