"""Wrecks a project and kills its running program, brings both back, and forks them."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deltabox import Sandbox

SERVER = """\
import sys
total = 0
for line in sys.stdin:
    total += int(line)
    print(total, flush=True)
"""


@contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{what:<58}{(time.perf_counter() - start) * 1000:8.2f} ms")


def add(sandbox: Sandbox, pid: int, amount: int) -> int:
    server = sandbox.process(pid)
    server.write(b"%d\n" % amount)
    return int(server.readline())


def describe(sandbox: Sandbox, pid: int) -> None:
    files = sandbox.exec("find . -type f | wc -l").stdout.strip()
    alive = any(row["pid"] == pid for row in sandbox.ps())
    server = f"pid {pid} holds {add(sandbox, pid, 0)} in memory" if alive else "no server"
    print(f"    {files} files, {server}")


def show(sandbox: Sandbox) -> None:
    server = sandbox.spawn([sys.executable, "server.py"])
    add(sandbox, server.pid, 40)
    with timed("First checkpoint"):
        sandbox.checkpoint()
    add(sandbox, server.pid, 2)
    with timed("Next checkpoint"):
        good = sandbox.checkpoint()
    describe(sandbox, server.pid)

    print("A bad step: delete a file, and add 1000 to the total")
    sandbox.exec("rm src/module0.py")
    add(sandbox, server.pid, 1000)
    describe(sandbox, server.pid)
    with timed("Roll back"):
        sandbox.rollback(good)
    describe(sandbox, server.pid)

    print("A worse one: rm -rf *, and kill -9 the server")
    sandbox.exec(f"rm -rf *; kill -9 {server.pid}")
    server.wait()
    describe(sandbox, server.pid)
    with timed("Roll back"):
        sandbox.rollback(good)
    describe(sandbox, server.pid)

    with timed("Fork 4 running copies, and add a different number in each"):
        forks = sandbox.fork(4, good)
        totals = [add(fork, server.pid, number) for number, fork in enumerate(forks, 1)]
    print(f"    the forks hold {totals}, and the original {add(sandbox, server.pid, 0)}")
    for fork in forks:
        fork.destroy()


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="deltabox-demo-", ignore_cleanup_errors=True) as top:
        os.environ["DELTABOX_HOME"] = f"{top}/store"
        project = Path(top, "project")
        (project / "src").mkdir(parents=True)
        (project / "server.py").write_text(SERVER)
        for number in range(99):
            (project / f"src/module{number}.py").write_text(f"VALUE = {number}\n")
        with timed("Start the daemon and create a sandbox"):
            sandbox = Sandbox.create(project)
        with sandbox:
            show(sandbox)
        subprocess.run(["deltabox", "daemon", "stop"], check=True)


if __name__ == "__main__":
    main()
