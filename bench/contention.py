"""Many forks that come and go, and clients that compete for one sandbox."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import workloads
from deltabox import Sandbox
from forks import PROGRAM, answer
from interfaces import succeed
from sheet import Sheet, timed

FORKS, CLIENTS = 64, 32


def busy_seconds() -> float:
    """Of the whole machine, so that background work and the kernel's own count too."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:8]]
    return (sum(ticks) - ticks[3] - ticks[4]) / os.sysconf("SC_CLK_TCK")


def back_to_back(sheet: Sheet, through: str, one_round: Callable[[], object]) -> None:
    one_round()
    start, times = busy_seconds(), sheet.samples["churn", "fork, ask, destroy", through]
    times += [timed(one_round) for _ in sheet.rounds(least=8)]
    sheet.samples["churn", "CPU time", through].append((busy_seconds() - start) / len(times))


def churn(sheet: Sheet) -> None:
    command = [sys.executable, "-c", PROGRAM]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as plain:

        def plain_round() -> None:
            assert plain.stdin and plain.stdout
            plain.stdin.write(b"%d\n" % FORKS)
            plain.stdout.readline()

        back_to_back(sheet, "fork", plain_round)
    with Sandbox.create(sheet.workspace) as sandbox:
        answer([sandbox], pid := sandbox.spawn(command).pid)
        checkpoint = sandbox.checkpoint()

        def own_round() -> None:
            answer(forks := sandbox.fork(FORKS, checkpoint), pid)
            for fork in forks:
                fork.destroy()

        back_to_back(sheet, "Python", own_round)


def fairness(sheet: Sheet) -> None:
    with Sandbox.create(sheet.workspace) as sandbox:
        workloads.start(sandbox, "small")
        checkpoint, end = sandbox.checkpoint(), time.monotonic() + 5

        def count_turns(_: int) -> int:
            own, turns = Sandbox.connect(sandbox.name), 0
            while time.monotonic() < end:
                own.fork(1, checkpoint)[0].destroy()
                turns += 1
            return turns

        with ThreadPoolExecutor(CLIENTS) as pool:
            turns = list(pool.map(count_turns, range(CLIENTS)))
    sheet.amounts["32 clients: the most turns, times the fewest"] = (
        max(turns) / max(1, min(turns)),
        2,
    )


def beside_long_verbs(sheet: Sheet) -> None:
    """The longest that a small request waits while another client runs the verb."""
    with Sandbox.create(sheet.workspace) as sandbox, ThreadPoolExecutor(1) as pool:
        succeed(sandbox, "sh", "-c", "for f in d?/f* d[1-7]?/f*; do echo more >> $f; done")
        sandbox.checkpoint()
        verbs: dict[str, Callable[[], object]] = {
            "cp": lambda: sandbox.copy_out(".", sheet.workspace.with_name("copied out")),
            "diff": sandbox.diff,
            "gc": sandbox.gc,
        }
        for name, verb in verbs.items():
            sandbox.ps()
            running = pool.submit(verb)
            waits = [timed(sandbox.ps)]
            while not running.done():
                waits.append(timed(sandbox.ps))
            running.result()
            sheet.samples["contention", f"ps beside {name}", "Python"].append(max(waits))


def second_create(sheet: Sheet) -> None:
    status = ["git", "-C", sheet.workspace, "status", "--short"]
    Sandbox.create(sheet.workspace).destroy()
    for _ in range(5):
        start, sandbox = time.perf_counter(), Sandbox.create(sheet.workspace)
        sheet.samples["create", "second", "Python"].append(time.perf_counter() - start)
        sandbox.destroy()
        time.sleep(0.5)
        sheet.samples["create", "second", "git status"].append(
            timed(subprocess.check_output, status)
        )
