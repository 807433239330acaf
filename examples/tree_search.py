"""Repairs two seeded bugs in Python's difflib by tree search, with a warm test process.

Each node is a checkpoint. The policy is scripted, or a model at an OpenAI-compatible endpoint.
With --git, the same search goes back by `git reset` and starts the test process anew.
"""

import argparse
import difflib
import json
import os
import re
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from deltabox import Sandbox

BUGS = {
    "return 2.0 * matches / length": "return 2.0 * matches * length",
    "matches, len(self.a) + len(self.b))": "matches, len(self.a) * len(self.b))",
}
TESTER = """
import doctest, io, sys, types, contextlib
for _ in sys.stdin:
    module = sys.modules["subject"] = types.ModuleType("subject")
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            exec(open("subject.py").read(), vars(module))
            failed = doctest.testmod(module).failed
    except Exception:
        failed = 999
    print(failed, flush=True)
"""
Edit = tuple[str, str]


@dataclass
class Node:
    state: str
    source: str
    failures: int
    label: str
    edits: Iterator[Edit]
    children: list["Node"] = field(default_factory=list)


class Checkpoints:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.tester = sandbox.spawn([sys.executable, "-c", TESTER])

    def save(self) -> str:
        return self.sandbox.checkpoint().id

    def restore(self, state: str) -> None:
        self.sandbox.rollback(state, discard=True)

    def test(self) -> int:
        self.tester.write(b"\n")
        return int(self.tester.readline(timeout=10))


class Git(Checkpoints):
    def save(self) -> str:
        commit = "git -c user.name=- -c user.email=- commit -qm - --allow-empty"
        return self.sandbox.exec(f"git add .; {commit}; git rev-parse HEAD").stdout.strip()

    def restore(self, state: str) -> None:
        self.tester.kill()
        self.sandbox.exec(["git", "reset", "-q", "--hard", state])
        self.tester = self.sandbox.spawn([sys.executable, "-c", TESTER])


def scripted(source: str) -> Iterator[Edit]:
    """Swaps one operator in a line that returns something."""
    for line in dict.fromkeys(re.findall(r"^ +(return .* [-+*/] .*)$", source, re.MULTILINE)):
        for found in re.finditer(r" [-+*/] ", line):
            for operator in "+-*/".replace(found[0][1], ""):
                yield line, f"{line[: found.start()]} {operator} {line[found.end() :]}"


def from_model(source: str, endpoint: str, model: str) -> Iterator[Edit]:
    task = 'Its doctests fail. Reply only with JSON, {"old": LINE, "new": LINE}, to fix one bug.'
    body = {"model": model, "messages": [{"role": "user", "content": f"{source}\n\n{task}"}]}
    headers = {
        "content-type": "application/json",
        "authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', '')}",
    }
    for _ in range(4):
        request = urllib.request.Request(
            f"{endpoint}/chat/completions", json.dumps(body).encode(), headers
        )
        with urllib.request.urlopen(request, timeout=300) as response:
            reply = json.load(response)["choices"][0]["message"]["content"]
        edit = json.loads(reply[reply.find("{") : reply.rfind("}") + 1])
        yield edit["old"], edit["new"]


def draw(node: Node, depth: int = 0) -> int:
    print(f"{'  ' * depth}{node.failures:3} failing  {node.label}")
    return 1 + sum(draw(child, depth + 1) for child in node.children)


def search(world: Checkpoints, source: str, options: argparse.Namespace) -> None:
    def expand(state: str, source: str, failures: int, label: str) -> Node:
        edits = (
            from_model(source, options.endpoint, options.model)
            if options.endpoint
            else scripted(source)
        )
        return Node(state, source, failures, label, edits)

    failures = world.test()
    frontier = [root := expand(world.save(), source, failures, "start")]
    start, on_state = time.perf_counter(), 0.0
    while frontier and (best := min(frontier, key=lambda node: node.failures)).failures:
        if not (edit := next(best.edits, None)):
            frontier.remove(best)
            continue
        time.sleep(options.think)
        began = time.perf_counter()
        world.restore(best.state)
        on_state += time.perf_counter() - began
        world.sandbox.write_file("subject.py", source := best.source.replace(*edit, 1))
        failures, began = world.test(), time.perf_counter()
        best.children.append(expand(world.save(), source, failures, edit[1]))
        on_state += time.perf_counter() - began
        if failures < best.failures:
            frontier.append(best.children[-1])
    took, count = time.perf_counter() - start, draw(root)
    print("Repaired." if frontier else "Not repaired.", end=" ")
    print(f"{count} nodes, {count / took:.1f} a second; {on_state / took:.1%} of the time on state")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--git", action="store_true")
    parser.add_argument("--think", type=float, default=0, help="seconds to add to each step")
    parser.add_argument("--endpoint", help="such as http://localhost:8000/v1")
    parser.add_argument("--model", default="default")
    options = parser.parse_args()
    source = Path(difflib.__file__).read_text()
    for right, wrong in BUGS.items():
        source = source.replace(right, wrong, 1)
    with tempfile.TemporaryDirectory() as empty, Sandbox.create(empty) as sandbox:
        sandbox.write_file("subject.py", source)
        sandbox.exec(["git", "init"])
        search((Git if options.git else Checkpoints)(sandbox), source, options)


if __name__ == "__main__":
    main()
