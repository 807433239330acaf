"""What deltabox is compared with. Each function returns times in seconds, by operation."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from sheet import Sheet, timed
from workloads import worker_command

Samples = dict[str, list[float]]


def git_restore(workspace: Path) -> None:
    subprocess.run("git checkout -q . && git clean -qfd", shell=True, cwd=workspace, check=True)


def git(workspace: Path, rounds: int) -> Samples:
    samples = []
    for number in range(rounds):
        for i in range(3):
            (workspace / f"d{number % 100}/f{i}").write_text(f"edited in step {number}\n")
        samples.append(timed(git_restore, workspace))
    return {"rollback": samples}


class Worker:
    """The measured program, outside any sandbox, on FIFOs that CRIU can open again by name."""

    def __init__(self, workspace: Path, workload: str, scratch: Path) -> None:
        for name in ("in", "out"):
            os.mkfifo(scratch / name)
        self.input = os.open(scratch / "in", os.O_RDWR)
        self.output = os.open(scratch / "out", os.O_RDWR)
        with open(scratch / "in") as stdin, open(scratch / "out", "w") as stdout:
            self.process = subprocess.Popen(
                worker_command(workload),
                cwd=workspace,
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self.ask(b"state\n")

    def ask(self, line: bytes) -> bytes:
        os.write(self.input, line)
        return os.read(self.output, 256)

    def close(self) -> None:
        os.close(self.input)
        os.close(self.output)
        self.process.wait()


def fork(workspace: Path, workload: str, rounds: int) -> Samples:
    """The process forks a template; to roll back, the worker dies and the template forks again."""
    samples: Samples = defaultdict(list)
    # Templates nest, and the kernel slows with the depth, so each chain is kept short.
    for done in range(0, rounds, 5):
        with tempfile.TemporaryDirectory() as scratch:
            worker = Worker(workspace, workload, Path(scratch))
            samples["first checkpoint"].append(timed(worker.ask, b"fork\n"))
            for _ in range(min(5, rounds - done)):
                start = time.perf_counter()
                worker.ask(b"step\n")
                samples["checkpoint"].append(timed(worker.ask, b"fork\n"))
                worker.ask(b"step\n")
                samples["rollback"].append(timed(worker.ask, b"die\n"))
                worker.ask(b"step\n")
                samples["cycle"].append(time.perf_counter() - start)
            os.write(worker.input, b"leave\n")
            worker.close()
    return samples


def criu_works() -> bool:
    check = ["criu", "check"]
    return bool(shutil.which("criu")) and not subprocess.run(check, capture_output=True).returncode


def criu_round(worker: Worker, images: str, samples: Samples) -> None:
    def run(*arguments: str) -> None:
        subprocess.run(["criu", *arguments, "-D", images], check=True, capture_output=True)

    pid = worker.process.pid
    worker.ask(b"step\n")
    samples["checkpoint"].append(timed(run, "dump", "-t", str(pid), "--leave-running"))
    worker.ask(b"step\n")
    pids = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    os.killpg(pid, signal.SIGKILL)
    worker.process.wait()
    while any(Path(f"/proc/{each}").exists() for each in pids):
        time.sleep(0.005)
    samples["rollback"].append(timed(run, "restore", "--restore-detached"))


def criu(workspace: Path, workload: str, rounds: int) -> Samples:
    """A dump that leaves the process running, and a restore, with images on tmpfs and no files."""
    samples: Samples = defaultdict(list)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        worker = Worker(workspace, workload, Path(scratch))
        try:
            for _ in range(rounds):
                with tempfile.TemporaryDirectory(dir=scratch) as images:
                    criu_round(worker, images, samples)
        finally:
            worker.close()
    return samples


def beside(sheet: Sheet, workload: str) -> None:
    found, workspace = {}, sheet.workspace
    if workload == "files":
        found["git"] = git(workspace, 30)
    elif workload != "stack":
        found["fork"] = fork(workspace, workload, 30)
    if rounds := {"small": 30, "stack": 10, "big": 3}.get(workload):
        if criu_works():
            found["CRIU"] = criu(workspace, workload, rounds)
        else:
            print("No CRIU baseline: `criu check` does not pass for this user.", file=sys.stderr)
    git_restore(workspace)
    for baseline, samples in found.items():
        for operation, times in samples.items():
            sheet.samples[workload, operation, baseline] = times
