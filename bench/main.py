"""Runs the benchmarks beside their baselines, as the calling user. See docs/benchmarks.md."""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import commands
import contention
import forks
import large
import measure
import real
import remote
import repls
import report
import scaling
import workloads
from interfaces import KINDS
from sheet import Sheet

BENCHMARKS: dict[str, Callable[[Sheet], None]] = {
    **{name: partial(measure.workload, name=name) for name in workloads.TUNED},
    "heavy-pauses": partial(real.heavy_with_pauses, name="heavy"),
    "scattered-pauses": partial(real.heavy_with_pauses, name="scattered"),
    **{name: partial(real.program, name=name) for name in workloads.REAL if name != "scattered"},
    "churn": contention.churn,
    "fairness": contention.fairness,
    "long-verbs": contention.beside_long_verbs,
    "second-create": contention.second_create,
    "rebuild": forks.rebuild,
    "fan-out": forks.fan_out,
    "commands": commands.commands,
    "repls": repls.repls,
    "verbs": commands.verbs,
    "serve": remote.serve,
    "download": commands.download,
    "build": commands.build,
    "search": commands.search,
    "install": scaling.install,
    "depth": scaling.depth,
    "tree-size": scaling.tree_size,
    **{name: partial(large.process, name=name) for name in workloads.UNTUNED},
    "5GB-file": large.file,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--workloads", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--through", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--seconds", type=float, default=1, help="about how long to sample a row")
    parser.add_argument("--json", type=Path, help="default: bench.json in the build directory")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    with workloads.scratch_store(build) as top:
        sheet = Sheet(top / "workspace", build, arguments.through, arguments.seconds)
        workloads.make_workspace(sheet.workspace)
        try:
            for name in arguments.workloads:
                print(f"Measuring {name}...", file=sys.stderr)
                os.sync()
                BENCHMARKS[name](sheet)
        finally:
            report.publish(sheet, arguments.json or build / "bench.json")


if __name__ == "__main__":
    main()
