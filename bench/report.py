"""Turns samples into rows, compares them with the targets, and prints both."""

import json
import os
import platform
from dataclasses import asdict, dataclass
from pathlib import Path

from interfaces import KINDS
from sheet import Key, Sheet


@dataclass(frozen=True)
class Row:
    workload: str
    operation: str
    through: str
    p50_ms: float
    p99_ms: float
    samples: int


@dataclass(frozen=True)
class Target:
    name: str
    wanted: float
    measured: float
    met: bool


def ours(workload: str, operation: str) -> Key:
    return workload, operation, "Python"


BOTH = ("checkpoint", "rollback")
PROGRAMS = ("jupyter", "postgres", "web")
# One of our rows, another row, and how many times faster ours should be.
SPEEDUPS = [
    *((ours("files", each), ("files", "rollback", "git"), 100) for each in BOTH),
    *((ours("small", each), ("small", each, "CRIU"), 50) for each in BOTH),
    *((ours("big", each), ("big", each, "fork"), 5) for each in BOTH),
    *((ours("stack", each), ("stack", each, "CRIU"), 20) for each in BOTH),
    (ours("heavy", "cycle"), ("heavy", "cycle", "fork"), 1),
    *((ours("heavy, pauses", each), ("heavy, pauses", each, "fork"), 2) for each in BOTH),
    *((ours("scattered, pauses", each), ("scattered, pauses", each, "fork"), 1) for each in BOTH),
    *(
        (ours("churn", each), ("churn", each, "fork"), 1)
        for each in ("fork, ask, destroy", "CPU time")
    ),
    (ours("rebuild", "new process"), ("small", "rollback", "CRIU"), 10),
    (ours("commands", "create, exec, destroy"), ("commands", "create, exec, destroy", "bwrap"), 2),
    (ours("search", "a node"), ("search", "a node", "git"), 5),
]
# The same for how many times slower it may be.
BOUNDS = [
    (ours("big", "first checkpoint"), ("big", "first checkpoint", "fork"), 1.5),
    (ours("big", "second checkpoint"), ("big", "checkpoint", "fork"), 1.5),
    *((ours("crowd", each), ours("small", each), 2) for each in BOTH),
    *((ours(name, each), ours("small", each), 6) for name in PROGRAMS for each in BOTH),
    *((ours(name, f"{each}, idle"), ours("small", each), 2) for name in PROGRAMS for each in BOTH),
    *(
        (ours("contention", f"ps beside {each}"), ours("small", "checkpoint"), 1)
        for each in ("cp", "diff", "gc", "commit")
    ),
    (ours("create", "second"), ("create", "second", "git status"), 1.5),
    (ours("create", "beside another"), ("create", "second", "git status"), 1.5),
    *((ours("install", each), ours("files", each), 10) for each in BOTH),
    *((ours("install", f"{each}, then exec"), ours("files", each), 10) for each in BOTH),
    *((ours("install+stack", each), ours("install+stack", "step"), 0.5) for each in BOTH),
    *((ours("depth 5000", each), ours("depth 10", each), 1.5) for each in BOTH),
    *(
        (ours("100k files", each), ours("10k files", each), 1.5)
        for each in (*BOTH, "diff", "commit")
    ),
    (ours("fan-out", "64 forks"), ("fan-out", "64 forks", "fork"), 2),
    (ours("commands", "exec"), ("commands", "exec", "subprocess"), 1.5),
    (ours("download", "1 GiB"), ("download", "1 GiB", "direct"), 1.2),
    (
        ours("download", "1 GiB, HTTPS with a secret"),
        ("download", "1 GiB, HTTPS with a secret", "direct"),
        1.2,
    ),
    (ours("build", "build and test"), ("build", "build and test", "outside"), 1.05),
]


def summarize(key: Key, times: list[float]) -> Row:
    p50, p99 = (round(sorted(times)[int(len(times) * share)] * 1000, 3) for share in (0.5, 0.99))
    return Row(*key, p50, p99, len(times))


def targets(rows: dict[Key, Row], sheet: Sheet) -> list[Target]:
    found = []
    for table, words in ((SPEEDUPS, "times faster than"), (BOUNDS, "at most times")):
        for own, other, wanted in table:
            if own not in rows or other not in rows:
                continue
            ratio = rows[own].p50_ms / rows[other].p50_ms
            ratio, met = (
                (ratio, ratio <= wanted) if table is BOUNDS else (1 / ratio, 1 / ratio >= wanted)
            )
            against = " ".join(other[:2]) if other[2] == "Python" else other[2]
            found.append(
                Target(f"{own[0]} {own[1]}: {words} {against}", wanted, round(ratio, 2), met)
            )
    if small := rows.get(ours("small", "rollback")):
        spread = round(small.p99_ms / small.p50_ms, 1)
        found.append(Target("small rollback: p99 at most times p50", 3, spread, spread <= 3))
    for name, (amount, most) in sheet.amounts.items():
        if most is not None:
            found.append(
                Target(f"{name}, at most", round(most, 2), round(amount, 2), amount <= most)
            )
    return found


def figure(milliseconds: float) -> str:
    return f"{milliseconds:,.0f}" if milliseconds >= 10 else f"{milliseconds:.2g}"


def cell(row: Row | None) -> str:
    return f"{figure(row.p50_ms)} ({figure(row.p99_ms)})" if row else ""


def show(rows: dict[Key, Row]) -> None:
    print(f"{'ms: p50 (p99)':44}{''.join(f'{kind:>17}' for kind in KINDS)}  baselines")
    for pair in dict.fromkeys(key[:2] for key in rows):
        own = "".join(f"{cell(rows.get((*pair, kind))):>17}" for kind in KINDS)
        others = [row for key, row in rows.items() if key[:2] == pair and key[2] not in KINDS]
        print(
            f"{pair[0]:18}{pair[1]:26}{own}  {', '.join(f'{o.through} {cell(o)}' for o in others)}"
        )


def publish(sheet: Sheet, path: Path) -> None:
    rows = {key: summarize(key, times) for key, times in sheet.samples.items() if times}
    verdicts = targets(rows, sheet)
    amounts = {name: round(amount, 2) for name, (amount, _) in sheet.amounts.items()}
    show(rows)
    print()
    for name, (amount, most) in sheet.amounts.items():
        if most is None:
            print(f"{name:44}{amount:17.1f}")
    print(f"\n{'target, through Python':76}{'wanted':>10}{'measured':>10}")
    for each in verdicts:
        print(
            f"{each.name:76}{each.wanted:10}{each.measured:10}  {'met' if each.met else 'MISSED'}"
        )
    everything = {
        "kernel": platform.release(),
        "cpus": os.cpu_count(),
        "rootless": os.geteuid() != 0,
        "rows": [asdict(row) for row in rows.values()],
        "targets": [asdict(each) for each in verdicts],
        "amounts": amounts,
    }
    path.write_text(json.dumps(everything, indent=1) + "\n")
    print(f"\nThe same as JSON: {path}")
