"""Runs the benchmarks beside their baselines, as the calling user. See docs/benchmarks.md."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import baselines
import fanout
import interfaces
import measure
import report
import scaling
import workloads

OTHERS = scaling.WORKLOADS | fanout.WORKLOADS
INTERFACES = {"Python": interfaces.Python, "C": interfaces.C, "CLI": interfaces.CLI}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*workloads.PROGRAMS, *OTHERS]
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--workloads", nargs="+", choices=names, default=names)
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--json", type=Path, help="default: bench.json in the build directory")
    return parser.parse_args()


def baseline_rows(workspace: Path, workload: str) -> list[report.Row]:
    if workload == "files":
        return report.summarize(workload, "git", baselines.git(workspace, 30))
    rows = []
    if workload != "stack":
        rows = report.summarize(workload, "fork", baselines.fork(workspace, workload, 30))
    if workload == "heavy":
        pass
    elif baselines.criu_works():
        rounds = {"small": 30, "stack": 10}.get(workload, 3)
        rows += report.summarize(workload, "CRIU", baselines.criu(workspace, workload, rounds))
    else:
        print("No CRIU baseline: `criu check` does not pass for this user.", file=sys.stderr)
    baselines.git_restore(workspace)
    return rows


def run(arguments: argparse.Namespace, workspace: Path) -> None:
    rows: list[report.Row] = []
    usage, growth = {}, {}
    for workload in arguments.workloads:
        print(f"Measuring {workload}...", file=sys.stderr)
        if workload in OTHERS:
            results, stored = OTHERS[workload](workspace, arguments.build.resolve())
            growth.update(stored)
            for label, times in results.items():
                rows += report.summarize(label, "Python", times)
            continue
        for name in arguments.through if workload != "heavy" else ["Python"]:
            samples, usage[f"{workload}, {name}"] = measure.sandboxed(
                workspace, workload, INTERFACES[name], arguments.build.resolve(), arguments.rounds
            )
            rows += report.summarize(workload, name, samples)
        rows += baseline_rows(workspace, workload)
    report.show(rows)
    print(f"\n{'keeper, over a whole run':27}{'CPU s':>8}{'wall s':>8}{'MB':>8}")
    for name, used in usage.items():
        cpu, memory, wall = used.values()
        print(f"{name:27}{cpu:8.2f}{wall:8.2f}{memory:8.0f}")
    print(f"\n{'bytes':48}{'measured':>12}{'at most':>12}")
    for name, (measured, bound) in growth.items():
        print(f"{name:48}{measured:12}{bound:12}  {'met' if measured <= bound else 'MISSED'}")
    everything = {
        "kernel": platform.release(),
        "cpus": os.cpu_count(),
        "rootless": os.geteuid() != 0,
        "rows": [asdict(row) for row in rows],
        "targets": [asdict(target) for target in report.targets(rows)],
        "keeper": usage,
        "bytes_and_bounds": growth,
    }
    path = arguments.json or arguments.build / "bench.json"
    path.write_text(json.dumps(everything, indent=1) + "\n")
    print(f"\nThe same as JSON: {path}")


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="deltabox-bench-", ignore_cleanup_errors=True) as top:
        os.environ["DELTABOX_HOME"] = f"{top}/store"
        workloads.make_workspace(Path(top, "workspace"))
        try:
            run(arguments, Path(top, "workspace"))
        finally:
            subprocess.run([arguments.build / "deltabox", "daemon", "stop"], check=True)


if __name__ == "__main__":
    main()
