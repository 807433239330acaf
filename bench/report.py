"""Turns samples into rows, compares them with the targets, and prints both."""

from dataclasses import dataclass

from baselines import Samples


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


# workload, our operation, baseline, its operation, how many times faster
SPEEDUPS = [
    ("files", "checkpoint", "git", "rollback", 100),
    ("files", "rollback", "git", "rollback", 100),
    ("small", "checkpoint", "CRIU", "checkpoint", 25),
    ("small", "rollback", "CRIU", "rollback", 25),
    ("stack", "checkpoint", "CRIU", "checkpoint", 20),
    ("stack", "rollback", "CRIU", "rollback", 20),
    ("big", "checkpoint", "fork", "checkpoint", 5),
    ("big", "rollback", "fork", "rollback", 5),
    ("big", "first checkpoint", "fork", "first checkpoint", 0.67),
    ("heavy", "cycle", "fork", "cycle", 1),
]

# one of our rows, another, and how many times slower the first may be
BOUNDS = [
    (("install", "checkpoint"), ("files", "checkpoint"), 10),
    (("install", "rollback"), ("files", "rollback"), 10),
    (("install", "checkpoint, then exec"), ("files", "checkpoint"), 10),
    (("install+stack", "checkpoint"), ("install+stack", "step"), 0.5),
    (("install+stack", "rollback"), ("install+stack", "step"), 0.5),
    *(
        ((large, operation), (little, operation), 1.5)
        for large, little in (("depth 5000", "depth 10"), ("100k files", "10k files"))
        for operation in ("checkpoint", "rollback")
    ),
    (("fan-out", "64 forks"), ("fan-out", "64 plain forks"), 2),
    (("commands", "exec"), ("commands", "subprocess.run"), 1.5),
    (("commands", "create, exec, destroy"), ("commands", "bwrap"), 0.5),
    (("build", "inside"), ("build", "outside"), 1.05),
    (("100k files", "diff"), ("10k files", "diff"), 1.5),
    (("100k files", "commit"), ("10k files", "commit"), 1.5),
]


def summarize(workload: str, through: str, samples: Samples) -> list[Row]:
    def at(times: list[float], share: float) -> float:
        return round(sorted(times)[int(len(times) * share)] * 1000, 3)

    return [
        Row(workload, operation, through, at(times, 0.5), at(times, 0.99), len(times))
        for operation, times in samples.items()
    ]


def targets(rows: list[Row]) -> list[Target]:
    found = {(row.workload, row.operation, row.through): row for row in rows}
    result = []
    for workload, operation, baseline, theirs, wanted in SPEEDUPS:
        ours = found.get((workload, operation, "Python"))
        other = found.get((workload, theirs, baseline))
        if ours and other:
            ratio = round(other.p50_ms / ours.p50_ms, 2)
            name = f"{workload} {operation}: times faster than {baseline}"
            result.append(Target(name, wanted, ratio, ratio >= wanted))
    for first, second, most in BOUNDS:
        ours, other = found.get((*first, "Python")), found.get((*second, "Python"))
        if ours and other:
            ratio = round(ours.p50_ms / other.p50_ms, 2)
            name = f"{' '.join(first)} over {' '.join(second)}, at most"
            result.append(Target(name, most, ratio, ratio <= most))
    ours, other = (
        found.get(("rebuild", "new process", "Python")),
        found.get(("small", "rollback", "CRIU")),
    )
    if ours and other:
        ratio = round(other.p50_ms / ours.p50_ms, 1)
        result.append(Target("rollback by rebuild: times faster than CRIU", 10, ratio, ratio >= 10))
    if small := found.get(("small", "rollback", "Python")):
        spread = round(small.p99_ms / small.p50_ms, 1)
        result.append(Target("small rollback: p99 over p50, at most", 3, spread, spread <= 3))
    return result


def show(rows: list[Row]) -> None:
    print(f"{'workload':15}{'operation':23}{'through':9}{'p50 ms':>10}{'p99 ms':>10}{'n':>6}")
    for row in rows:
        print(
            f"{row.workload:15}{row.operation:23}{row.through:9}"
            f"{row.p50_ms:10.3f}{row.p99_ms:10.3f}{row.samples:6}"
        )
    print(f"\n{'target, through Python':68}{'wanted':>8}{'measured':>10}")
    for target in targets(rows):
        verdict = "met" if target.met else "MISSED"
        print(f"{target.name:68}{target.wanted:8}{target.measured:10}  {verdict}")
