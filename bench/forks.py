"""Forks and rebuilds, beside plain fork()."""

import subprocess
import sys
import time
from pathlib import Path

import workloads
from deltabox import Sandbox
from interfaces import Interface, interfaces
from measure import Run
from sheet import Sheet, timed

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


def answer(forks: list[Sandbox], pid: int) -> None:
    for fork in forks:
        fork.process(pid).write(b"0\n")
    for fork in forks:
        float(fork.process(pid).readline())


def fork_until_all_answer(interface: Interface, checkpoint: str, pid: int, count: int) -> float:
    took, names = interface.call("fork", checkpoint, str(count))
    took += timed(lambda: answer([Sandbox.connect(name) for name in names.split()], pid))
    for name in names.split():
        Sandbox.connect(name).tag("used")  # so it is not recycled; churn measures those that are
        interface.call("rm", name)
    time.sleep(count / 50)  # the kernel takes namespaces apart in the background
    return took


def memory_in_use() -> int:
    """All that cannot be given back without swap: processes, page tables and the kernel's own."""
    fields = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    kinds = ("AnonPages:", "PageTables:", "Slab:", "KernelStack:", "Percpu:", "Shmem:")
    return sum(int(fields[kind]) for kind in kinds) << 10


def memory_at_rest() -> int:
    """The same, once what an earlier workload used has been given back."""
    last = memory_in_use()
    while True:
        time.sleep(1)
        if (now := memory_in_use()) > last - (1 << 20):
            return now
        last = now


def fan_out(sheet: Sheet) -> None:
    command = [sys.executable, "-c", PROGRAM]
    with Sandbox.create(sheet.workspace) as sandbox, interfaces(sheet, sandbox) as through:
        pid = sandbox.spawn(command).pid
        answer([sandbox], pid)
        checkpoint = sandbox.checkpoint().id
        rows = [(through[0], "64 forks, cold"), *[(through[0], "64 forks")] * 2]
        rows += [(each, row) for each in through for row in ["64 forks"] * 3 + ["1 fork"] * 10]
        for interface, row in rows:
            count = row.split()[0]
            took = fork_until_all_answer(interface, checkpoint, pid, int(count))
            sheet.samples["fan-out", row, interface.name].append(took)
            if "cold" not in row:
                plain = subprocess.check_output(command, input=count.encode())
                sheet.samples["fan-out", row, "fork"].append(float(plain))
        before = memory_at_rest()
        answer(forks := sandbox.fork(200, checkpoint), pid)
        sheet.amounts["MB of memory for an idle fork"] = (memory_in_use() - before) / 200e6, 1.5
        for fork in forks:
            fork.destroy()


def rebuild(sheet: Sheet) -> None:
    with Sandbox.create(sheet.workspace) as sandbox, interfaces(sheet, sandbox) as through:
        run = Run(sheet, "rebuild", sandbox, work := workloads.start_process(sandbox, "small"))
        checkpoint = run.checkpoint(run.python, None)

        def after_kill(interface: Interface, row: str) -> None:
            work.step()
            work.worker.kill()
            run.note(row, interface, interface.call("discard", checkpoint)[0])
            run.check(work, checkpoint)

        after_kill(run.python, "template cold")
        for interface in through:
            for _ in sheet.rounds():
                after_kill(interface, "new process")
            for _ in sheet.rounds() if "rebuild" in interface.VERBS else ():
                run.rollback(interface, "new process and mounts", checkpoint, "rebuild")
