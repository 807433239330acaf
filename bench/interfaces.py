"""The same verbs through each interface. A call gives its seconds, and the ids or names it made."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar

from deltabox import Error, Sandbox
from sheet import Sheet


class Interface:
    VERBS: ClassVar[dict[str, Any]]

    def __init__(self, sandbox: Sandbox, build: Path) -> None:
        self.sandbox, self.program = sandbox, str(build / "deltabox")
        self.name = type(self).__name__

    def call(self, verb: str, *words: str) -> tuple[float, str]:
        start = time.perf_counter()
        made = self.run(verb, *words)
        return time.perf_counter() - start, made

    def run(self, verb: str, *words: str) -> str:
        raise NotImplementedError

    def close(self) -> None:
        pass


def succeed(sandbox: Sandbox, *command: str) -> str:
    result = sandbox.exec(command)
    if result.exit_code:
        raise Error(f"{command} failed: {result.stderr}")
    return result.stdout


class Python(Interface):
    VERBS: ClassVar[dict[str, Callable[..., object]]] = {
        "checkpoint": lambda sandbox: sandbox.checkpoint().id,
        "durable": lambda sandbox: sandbox.checkpoint(durable=True).id,
        "rollback": Sandbox.rollback,
        "discard": lambda sandbox, to: sandbox.rollback(to, discard=True),
        "rebuild": lambda sandbox, to: sandbox.rollback(to, discard=True, rebuild=True),
        "fork": lambda sandbox, at, count: " ".join(f.name for f in sandbox.fork(int(count), at)),
        "create": lambda _, workspace: Sandbox.create(workspace).name,
        "exec": succeed,
        "exec-in": lambda _, name, *command: succeed(Sandbox.connect(name), *command),
        "rm": lambda _, name: Sandbox.connect(name).destroy(),
        "read": Sandbox.read_file,
        "write": Sandbox.write_file,
        "cp-in": Sandbox.copy_in,
        "cp-out": Sandbox.copy_out,
        "diff": Sandbox.diff,
        "commit": Sandbox.commit,
        "log": Sandbox.log,
        "ps": Sandbox.ps,
        "tag": Sandbox.tag,
        "gc": Sandbox.gc,
        "export": Sandbox.export,
        "import": lambda _, path: Sandbox.import_archive(path).name,
    }

    def run(self, verb: str, *words: str) -> str:
        made = self.VERBS[verb](self.sandbox, *words)
        return made if isinstance(made, str) else ""


class CLI(Interface):
    # {name} is the sandbox, and {0} and {1} are the words. Words that are left over come last.
    VERBS: ClassVar[dict[str, str]] = {
        **{verb: f"{verb} {{name}}" for verb in ("checkpoint", "rollback", "diff", "commit")},
        **{verb: f"{verb} {{name}}" for verb in ("log", "ps", "tag", "gc", "exec")},
        **{verb: verb for verb in ("rm", "ls", "import", "doctor")},
        "durable": "checkpoint {name} --durable",
        "discard": "rollback {name} --discard",
        "rebuild": "rollback {name} --discard --rebuild",
        "fork": "fork {name} {0} -n {1}",
        "create": "create --workspace",
        "exec-in": "exec",
        "cp-in": "cp {0} {name}:{1}",
        "cp-out": "cp {name}:{0} {1}",
        "export": "export {name} -o",
    }

    def run(self, verb: str, *words: str) -> str:
        form = self.VERBS[verb]
        arguments = [part.format(*words, name=self.sandbox.name) for part in form.split()]
        command = [self.program, *arguments, *([] if "{0}" in form else words)]
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True).strip()


class Served(Interface):
    """One that a program serves, a line at a time."""

    def start(self, *command: str | Path) -> None:
        pipe = subprocess.PIPE
        self.server = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    def ask(self, line: str) -> str:
        assert self.server.stdin and self.server.stdout
        print(line, file=self.server.stdin, flush=True)
        if not (reply := self.server.stdout.readline()):
            raise Error(self.server.communicate()[1])
        return str(reply)

    def close(self) -> None:
        self.server.communicate()


class C(Served):
    """driver.c, which takes the time itself."""

    VERBS: ClassVar[dict[str, None]] = dict.fromkeys([*Python.VERBS, "ls"])

    def __init__(self, sandbox: Sandbox, build: Path) -> None:
        super().__init__(sandbox, build)
        self.start(build / "bench/bench-c", sandbox.name)

    def call(self, verb: str, *words: str) -> tuple[float, str]:
        nanoseconds, _, made = self.ask("\t".join([verb, *words])).partition(" ")
        return int(nanoseconds) / 1e9, made.strip()


class MCP(Served):
    """It cannot discard, so each of its rollbacks keeps an undo."""

    VERBS: ClassVar[dict[str, Callable[..., tuple[str, Mapping[str, object]]]]] = {
        "checkpoint": lambda: ("checkpoint", {}),
        "rollback": lambda to: ("rollback", {"checkpoint": to}),
        "discard": lambda to: ("rollback", {"checkpoint": to}),
        "fork": lambda at, count: ("fork", {"checkpoint": at, "count": int(count)}),
        "exec": lambda *command: ("exec", {"command": " ".join(command)}),
        "rm": lambda name: ("destroy", {"sandbox": name}),
        "read": lambda path: ("read_file", {"path": path}),
        "write": lambda path, text: ("write_file", {"path": path, "content": text}),
        "diff": lambda: ("diff", {}),
        "commit": lambda: ("commit", {}),
        "log": lambda: ("log", {}),
    }

    def __init__(self, sandbox: Sandbox, build: Path) -> None:
        super().__init__(sandbox, build)
        self.start(self.program, "mcp", "--allow-commit", "--sandbox", sandbox.name)
        self.run("log")

    def run(self, verb: str, *words: str) -> str:
        tool, arguments = self.VERBS[verb](*words)
        call = {"name": tool, "arguments": arguments}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        result = json.loads(self.ask(json.dumps(request)))["result"]
        if result["isError"] or (made := result["structuredContent"]).get("exit_code"):
            raise Error(result["content"])
        return str(made.get("id") or " ".join(made.get("names", [])))


KINDS = {kind.__name__: kind for kind in (Python, C, CLI, MCP)}


@contextmanager
def interfaces(sheet: Sheet, sandbox: Sandbox) -> Iterator[list[Interface]]:
    with ExitStack() as stack:
        yield [stack.enter_context(closing(KINDS[n](sandbox, sheet.build))) for n in sheet.through]
