"""The workspace, and the work done between checkpoints."""

import shutil
import subprocess
import sys
from pathlib import Path

from deltabox import Sandbox

# What each runs, after the interpreter. A worker's arguments are its megabytes and its dirty pages.
PROGRAMS = {
    "files": [],
    "small": ["worker.py", "7", "170"],
    "big": ["worker.py", "1024", "170"],
    "heavy": ["worker.py", "558", "17664"],
    "stack": ["stack.py"],
}


def make_workspace(path: Path, directories: int = 100) -> None:
    """A git repository with 100 files in each directory."""
    for directory in range(directories):
        (path / f"d{directory}").mkdir(parents=True)
        for file in range(100):
            (path / f"d{directory}/f{file}").write_text(f"line of {directory}/{file}\n" * 60)
    for program in ("worker.py", "stack.py"):
        shutil.copy(Path(__file__).with_name(program), path)
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"], ["gc", "-q"]):
        subprocess.run([*git, *arguments], cwd=path, check=True)


def worker_command(workload: str) -> list[str]:
    return [sys.executable, *PROGRAMS[workload]]


class FileWork:
    """No process stays. Each step is a command that edits three files."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.steps = 0

    def step(self) -> None:
        self.steps += 1
        paths = " ".join(f"d{self.steps % 10}/f{(self.steps + i) % 30}" for i in range(3))
        self.run(f"for f in {paths}; do echo edited in step {self.steps} > $f; done")

    def state(self) -> str:
        return self.run("cat d?/f? d?/f[12]? | cksum")

    def run(self, script: str) -> str:
        result = self.sandbox.exec(script)
        if result.exit_code:
            raise RuntimeError(result.stderr)
        return result.stdout


class ProcessWork:
    """A Python process takes the steps."""

    def __init__(self, sandbox: Sandbox, workload: str) -> None:
        self.worker = sandbox.spawn(worker_command(workload))
        self.state()

    def step(self) -> None:
        self.ask(b"step\n")

    def state(self) -> str:
        return self.ask(b"state\n")

    def ask(self, line: bytes) -> str:
        self.worker.write(line)
        if not (reply := self.worker.readline()):
            raise RuntimeError(f"the worker ended: {self.worker.read(stderr=True)!r}")
        return reply.decode()


Work = FileWork | ProcessWork


def start(sandbox: Sandbox, workload: str) -> Work:
    return FileWork(sandbox) if workload == "files" else ProcessWork(sandbox, workload)
