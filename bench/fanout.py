"""Forks, rebuilds, commands and new sandboxes, each beside the plain way to do it."""

import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import workloads
from baselines import Samples, timed
from deltabox import Checkpoint, Sandbox
from scaling import Results

PROGRAM = """
import os, sys, time
heap = bytearray(b'.') * (56 << 20)
for line in iter(lambda: os.read(0, 64), b''):
    start, (answers, answer), (wait, release) = time.perf_counter(), os.pipe(), os.pipe()
    for _ in range(count := int(line)):
        if not os.fork():
            os.close(release); os.write(answer, b'.'); os.read(wait, 1); os._exit(0)
    for _ in range(count):
        os.read(answers, 1)
    took = time.perf_counter() - start
    for fd in (answers, answer, wait, release):
        os.close(fd)
    for _ in range(count):
        os.wait()
    os.write(1, b'%f\\n' % took)
"""


def fan_out(sandbox: Sandbox, checkpoint: Checkpoint, pid: int, count: int) -> list[Sandbox]:
    forks = sandbox.fork(count, checkpoint)
    for fork in forks:
        fork.process(pid).write(b"0\n")
    for fork in forks:
        float(fork.process(pid).readline())
    return forks


def destroy(forks: list[Sandbox]) -> None:
    for fork in forks:
        fork.destroy()
    time.sleep(1 + len(forks) / 100)  # the kernel takes namespaces apart in the background


def memory_in_use() -> int:
    """All that cannot be given back without swap: processes, page tables and the kernel's own."""
    fields = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    kinds = ("AnonPages:", "PageTables:", "Slab:", "KernelStack:", "Percpu:", "Shmem:")
    return sum(int(fields[kind]) for kind in kinds) << 10


def fork(workspace: Path, build: Path) -> Results:
    samples: Samples = defaultdict(list)
    command = [sys.executable, "-c", PROGRAM]
    with Sandbox.create(workspace) as sandbox:
        process = sandbox.spawn(command)
        process.write(b"0\n")
        process.readline()
        checkpoint = sandbox.checkpoint()
        for row in ["64 forks, cold", *["64 forks"] * 7, *["1 fork"] * 10]:
            start = time.perf_counter()
            forks = fan_out(sandbox, checkpoint, process.pid, int(row.split()[0]))
            samples[row].append(time.perf_counter() - start)
            destroy(forks) if len(forks) > 1 else forks[0].destroy()
            plain = subprocess.run(command, input=b"64\n", stdout=subprocess.PIPE, check=True)
            samples["64 plain forks"].append(float(plain.stdout))
        before = memory_in_use()
        forks = fan_out(sandbox, checkpoint, process.pid, 200)
        each = (memory_in_use() - before) // len(forks)
        destroy(forks)
    return {"fan-out": samples}, {"memory of an idle fork": (each, 1_500_000)}


def rebuild(workspace: Path, build: Path) -> Results:
    samples: Samples = defaultdict(list)
    with Sandbox.create(workspace) as sandbox:
        work = workloads.ProcessWork(sandbox, "small")
        checkpoint, state = sandbox.checkpoint(), work.state()
        for row in ["template cold", *["new process", "new process and mounts"] * 100]:
            work.step()
            if row != "new process and mounts":
                work.worker.kill()
            rollback = partial(sandbox.rollback, checkpoint, discard=True, rebuild="mounts" in row)
            samples[row].append(timed(rollback))
            if work.state() != state:
                raise RuntimeError("a rebuild did not bring the state back")
    return {"rebuild": samples}, {}


def create_and_destroy(directory: str) -> None:
    with Sandbox.create(directory) as sandbox:
        sandbox.exec(["true"])


def commands(workspace: Path, build: Path) -> Results:
    samples: Samples = defaultdict(list)
    bubblewrap = [
        "bwrap",
        "--unshare-all",
        "--ro-bind",
        "/",
        "/",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
        "true",
    ]
    with Sandbox.create(workspace) as sandbox:
        for _ in range(300):
            samples["exec"].append(timed(sandbox.exec, ["true"]))
            samples["subprocess.run"].append(timed(subprocess.run, ["true"]))
            samples["exec, CLI"].append(
                timed(subprocess.run, [build / "deltabox", "exec", sandbox.name, "true"])
            )
    with tempfile.TemporaryDirectory() as empty:
        for _ in range(100):
            samples["create, exec, destroy"].append(timed(create_and_destroy, empty))
        for _ in range(100 if shutil.which("bwrap") else 0):
            samples["bwrap"].append(timed(subprocess.check_call, bubblewrap))
    return {"commands": samples}, {}


def build_inside(workspace: Path, build: Path) -> Results:
    """Builds this project and runs a test of it."""
    samples: Samples = defaultdict(list)
    script = "rm -rf out; meson setup out --optimization 0 && ninja -C out && out/tests/pages-check"
    with tempfile.TemporaryDirectory() as top:
        source = Path(top, "source")
        shutil.copytree(
            Path(__file__).parent.parent, source, ignore=shutil.ignore_patterns("build*", ".*")
        )
        with Sandbox.create(source) as sandbox:
            for _ in range(3):
                start = time.perf_counter()
                if sandbox.exec(script).exit_code:
                    raise RuntimeError("the build failed inside")
                samples["inside"].append(time.perf_counter() - start)
                outside = partial(
                    subprocess.run, script, shell=True, cwd=source, check=True, capture_output=True
                )
                samples["outside"].append(timed(outside))
    return {"build": samples}, {}


def download(workspace: Path, build: Path) -> Results:
    """A gigabyte from a server on the host's loopback."""
    samples: Samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as top:
        with open(f"{top}/large", "wb") as file:
            file.truncate(1 << 30)
        server = HTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=top))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        command = ["curl", "-sfo", "/dev/null", f"http://{host}/large"]
        with Sandbox.create(workspace, allow=[host]) as sandbox:
            for _ in range(7):
                samples["direct"].append(timed(subprocess.check_call, command))
                start = time.perf_counter()
                if sandbox.exec([*command, "--noproxy", ""]).exit_code:
                    raise RuntimeError("the download failed inside")
                samples["through the proxy"].append(time.perf_counter() - start)
        server.shutdown()
    return {"download": samples}, {}


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *_: object) -> None:
        pass


WORKLOADS = {
    "download": download,
    "fan-out": fork,
    "rebuild": rebuild,
    "commands": commands,
    "build": build_inside,
}
