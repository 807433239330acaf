"""A shell and a kernel that keep their state, beside a new shell and Jupyter's own client."""

import subprocess
import sys
from functools import partial

from commands import SOURCE
from deltabox import Sandbox
from sheet import Sheet, timed

SETTING = "import pandas; frame = pandas.DataFrame({'x': range(1000)})"
JUPYTER = """
import sys, time
from jupyter_client.manager import run_kernel
with run_kernel() as kernel:
    for _ in range(100):
        start = time.perf_counter()
        kernel.execute_interactive("x = 1")
        print(time.perf_counter() - start)
"""


def repls(sheet: Sheet) -> None:
    def note(row: str, took: float, through: str = "Python") -> None:
        sheet.samples["repls", row, through].append(took)

    subprocess.run([SOURCE / "scripts/install-deps", "jupyter"], check=True)
    with Sandbox.create(sheet.workspace) as sandbox:
        shell = sandbox.shell()
        for _ in sheet.rounds():
            note("sh.run", timed(shell.run, "x=1"))
            note("sh.run", timed(subprocess.check_call, ["bash", "-c", "x=1"]), "subprocess")
        sandbox.kernel(program=sys.executable).run(SETTING)
        for _ in sheet.rounds():
            note("run_code", timed(sandbox.run_code, "x = 1"))
        saved = sandbox.checkpoint()
        for _ in sheet.rounds():
            sandbox.run_code("frame.loc[len(frame)] = 1")
            note("checkpoint after a cell", timed(sandbox.checkpoint))
            note("checkpoint, idle", timed(sandbox.checkpoint))
            note("rollback of a cell", timed(partial(sandbox.rollback, saved, discard=True)))
    for line in subprocess.check_output(
        [sys.executable, "-c", JUPYTER], stderr=subprocess.DEVNULL
    ).split():
        note("run_code", float(line), "jupyter_client")
