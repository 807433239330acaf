"""The workspace, and the work done between checkpoints."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deltabox import Sandbox
from interfaces import succeed

# What each runs, after the interpreter.
TUNED = {
    "files": [],
    "small": ["worker.py", "7", "170"],
    "big": ["worker.py", "1024", "170"],
    "heavy": ["worker.py", "558", "17664"],
    "stack": ["stack.py"],
}
REAL = {
    "scattered": ["worker.py", "558", "-17664"],
    "crowd": [*TUNED["small"], "processes", "50", "threads", "100", "sockets", "1000"],
    **{name: ["services.py", name] for name in ("jupyter", "postgres", "web")},
}
UNTUNED = {
    "100-processes": [*TUNED["small"], "processes", "99"],
    "500-threads": [*TUNED["small"], "threads", "499"],
    "10000-descriptors": [*TUNED["small"], "descriptors", "10000"],
    "10GB-heap": ["worker.py", "9537", "170"],
}


@contextmanager
def scratch_store(build: Path) -> Iterator[Path]:
    """Gives a directory that holds a new store, whose daemon is stopped at the end."""
    with tempfile.TemporaryDirectory(prefix="deltabox-bench-", ignore_cleanup_errors=True) as top:
        os.environ["DELTABOX_HOME"] = f"{top}/store"
        try:
            yield Path(top)
        finally:
            subprocess.run([build / "deltabox", "daemon", "stop"], check=True)


def make_workspace(path: Path, directories: int = 100) -> None:
    """A git repository with 100 files in each directory."""
    for directory in range(directories):
        (path / f"d{directory}").mkdir(parents=True)
        for file in range(100):
            (path / f"d{directory}/f{file}").write_text(f"line of {directory}/{file}\n" * 60)
    for program in ("worker.py", "stack.py", "services.py"):
        shutil.copy(Path(__file__).with_name(program), path)
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    git += ["-c", "core.bigFileThreshold=1"]  # which writes one pack, and no loose objects
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"], ["gc", "-q"]):
        subprocess.run([*git, *arguments], cwd=path, check=True)


def worker_command(workload: str) -> list[str]:
    return [sys.executable, *(TUNED | REAL | UNTUNED)[workload]]


class FileWork:
    """No process stays. Each step is a command that edits three files."""

    STEP = "for i in 0 1 2; do echo edited in step $0 > d$(($0 % 10))/f$((($0 + i) % 30)); done"
    STATE = "cat d?/f? d?/f[12]? | cksum"

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.steps = 0

    def step(self) -> None:
        self.steps += 1
        succeed(self.sandbox, "sh", "-c", self.STEP, str(self.steps))

    def state(self) -> str:
        return succeed(self.sandbox, "sh", "-c", self.STATE)

    def inside(self, fork: Sandbox) -> "FileWork":
        return type(self)(fork)


class LargeFileWork(FileWork):
    """Each step writes one block in the middle of a file."""

    STEP = "dd if=/dev/urandom of=large bs=4096 count=1 seek=$((600000 + $0 % 100)) conv=notrunc"
    STATE = "dd if=large bs=4096 count=100 skip=600000 | cksum"


class ProcessWork:
    """A Python process takes the steps."""

    def __init__(self, sandbox: Sandbox, pid: int) -> None:
        self.worker = sandbox.process(pid)
        self.state()

    def step(self) -> None:
        self.ask(b"step\n")

    def state(self) -> str:
        return self.ask(b"state\n")

    def inside(self, fork: Sandbox) -> "ProcessWork":
        return ProcessWork(fork, self.worker.pid)

    def ask(self, line: bytes) -> str:
        self.worker.write(line)
        if not (reply := self.worker.readline()):
            raise RuntimeError(f"the worker ended: {self.worker.read(stderr=True)!r}")
        return reply.decode()


Work = FileWork | ProcessWork


def start_process(sandbox: Sandbox, workload: str) -> ProcessWork:
    return ProcessWork(sandbox, sandbox.spawn(worker_command(workload)).pid)


def start(sandbox: Sandbox, workload: str) -> Work:
    return FileWork(sandbox) if workload == "files" else start_process(sandbox, workload)
