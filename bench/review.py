"""Times status, diff, commit and sync beside git's own, and prints milliseconds.

    PATH=build:$PATH PYTHONPATH=python DELTABOX_LIBRARY=build/libdeltabox.so python3 bench/review.py

"first" is the first call after the change, and the rest are medians of later ones. Git runs in a
copy of the repository that has had the same change. Python's calls are those of the C library."""

import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import workloads
from deltabox import Sandbox
from sheet import timed

GIT = "git -c user.name=bench -c user.email=bench@localhost"
EDIT = "echo edit >> d0/f0"
FILL = """for d in $(seq 0 {dirs}); do mkdir -p {top}/d$d
    for f in $(seq 0 99); do echo $d $f > {top}/d$d/f$f; done; done"""
# The directories of 100 files that the project has, and the change.
CASES = {
    "100 files, one edit": (1, EDIT),
    "100 files, one edit, 20,000 ignored": (1, f"{EDIT}; {FILL.format(dirs=199, top='ignored')}"),
    "10,000 files, one edit": (100, EDIT),
    "100,000 files, one edit": (1000, EDIT),
    "100,000 files, all touched": (1000, f"{EDIT}; find d* -type f -exec touch {{}} +"),
}
ROUNDS = 9
Verb = Callable[[str], object]


def run(directory: Path, *command: str) -> None:
    subprocess.run(command, cwd=directory, check=True, capture_output=True)


def shell(directory: Path, script: str) -> None:
    run(directory, "sh", "-ec", script)


@contextmanager
def interfaces(sandbox: Sandbox, directory: Path) -> Iterator[dict[str, Verb]]:
    command = ["deltabox", "mcp", "--allow-commit", "--sandbox", sandbox.name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def tool(verb: str) -> None:
            assert server.stdin and server.stdout
            call = {"id": 1, "method": "tools/call", "params": {"name": verb, "arguments": {}}}
            server.stdin.write(json.dumps(call).encode() + b"\n")
            server.stdin.flush()
            assert not json.loads(server.stdout.readline())["result"]["isError"]

        yield {
            "CLI": lambda verb: run(directory, "deltabox", verb, sandbox.name),
            "Python": lambda verb: getattr(sandbox, verb)(),
            "MCP": tool,
        }


def median(action: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    samples = []
    for _ in range(ROUNDS):
        before()
        samples.append(timed(action))
    return statistics.median(samples)


def show(label: str, seconds: dict[str, float]) -> None:
    print(f"  {label:14}", *(f"{key} {1000 * value:<8.1f}" for key, value in seconds.items()))


def measure(top: Path, dirs: int, change: str) -> None:
    project, copy = top / "project", top / "copy"
    project.mkdir()
    shell(project, f"{FILL.format(dirs=dirs - 1, top='.')}; echo ignored > .gitignore; sleep 1")
    shell(project, f"git init -q; git add .; {GIT} -c gc.auto=0 commit -qm start; git gc -q")
    shell(top, "cp -a project copy; git -C copy status")
    with Sandbox.create(project) as sandbox, interfaces(sandbox, project) as through:
        shell(copy, change)
        assert sandbox.exec(f"{change}; sleep 1").exit_code == 0
        gits = {"status": ["status"], "diff": ["diff"], "commit": ["status"], "sync": ["status"]}
        first = {"git": timed(run, copy, "git", "status"), "CLI": timed(through["CLI"], "status")}
        show("first status", first)
        befores: dict[str, Callable[[], object]] = {
            "commit": partial(sandbox.exec, EDIT),
            "sync": partial(shell, project, "echo edit >> d0/f1"),
        }
        for verb, arguments in gits.items():
            before = befores.get(verb, lambda: None)
            row = {f"git {arguments[0]}": median(partial(run, copy, "git", *arguments))}
            show(
                verb,
                row | {key: median(partial(call, verb), before) for key, call in through.items()},
            )


def main() -> None:
    for name, (dirs, change) in CASES.items():
        if all(word in name for word in sys.argv[1:]):
            print(name)
            with workloads.scratch_store(Path("build").resolve()) as top:
                measure(top, dirs, change)


if __name__ == "__main__":
    main()
