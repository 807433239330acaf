import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

# A Python that loads a sanitized library needs these, and nothing else may have them.
FOR_LIBRARY = {
    key: os.environ.pop(key) for key in ("LD_PRELOAD", "LSAN_OPTIONS") if key in os.environ
}
SOURCE = Path(__file__).parent.parent
BUILD = Path(os.environ["DELTABOX_LIBRARY"]).parent
DELTABOX = str(BUILD / "deltabox")
CLIENTS = (BUILD.parent / "clients").resolve()
PYTHON = sys.executable
PATIENCE = int(os.environ.get("DELTABOX_TEST_PATIENCE", "300"))  # seconds for one test
IS_ROOT = os.geteuid() == 0
# Runs a program of the host with no network but loopback.
OFFLINE = ["unshare", *([] if IS_ROOT else ["-c", "--keep-caps"]), "-n", "sh", "-c"]
OFFLINE += ['ip link set lo up && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"', "sh"]
GIT = "git -c user.name=test -c user.email=test@localhost"


def python_client(*arguments, python=PYTHON, **options):
    """Starts a Python that may import deltabox."""
    start = f"import os, runpy, sys; [os.environ.pop(key) for key in {[*FOR_LIBRARY]}]; del sys.argv[0]; "
    start += "sys.path.insert(0, os.path.dirname(sys.argv[0])); runpy.run_path(sys.argv[0], run_name='__main__')"
    environment = os.environ | FOR_LIBRARY | options.pop("env", {})
    return subprocess.Popen(
        [python, "-c", start, *arguments],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        **options,
    )


def program(name):
    return (SOURCE / "tests/programs" / f"{name}.py").read_text()


def cli(*arguments, under=(), **options):
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    options.setdefault("text", True)
    return subprocess.run(
        [*under, DELTABOX, *arguments], capture_output=True, timeout=120, **options
    )


def ok(*arguments, **options):
    result = cli(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def sh(sandbox, script, timeout=60):
    result = sandbox.exec(["bash", "-ec", script], timeout=timeout)
    assert result.exit_code == 0, result.stdout + result.stderr
    return result.stdout.strip()


def on_host(directory, script):
    subprocess.run(["bash", "-ec", script], cwd=directory, check=True)


def manifest(sandbox, top="."):
    result = sandbox.exec([PYTHON, "-IS", "-c", program("manifest"), top], timeout=60)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def family_tree(sandbox):
    return [(row["pid"], row["parent"], row["threads"], row["command"]) for row in sandbox.ps()]


def commands(sandbox):
    return sorted(row["command"] for row in sandbox.ps())


def eventually(condition):
    deadline = time.monotonic() + PATIENCE / 3
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


class Repl:
    """A Python process inside that evaluates what it is sent."""

    def __init__(self, sandbox, *setup, pid=None):
        self.pid = pid or sandbox.spawn([PYTHON, "-I", "-c", program("repl")]).pid
        self.process = sandbox.process(self.pid)
        for source in setup if pid else ("import os, signal, sys, threading, time", *setup):
            self(source)

    def inside(self, sandbox):
        return Repl(sandbox, pid=self.pid)

    def __call__(self, source):
        self.process.write(json.dumps(source).encode() + b"\n")
        line = self.process.readline(timeout=60)
        assert line, self.process.read(stderr=True)
        reply = json.loads(line)
        assert "error" not in reply, reply["error"]
        return reply["value"]


class Counter:
    """programs/counter.py, as the child of a bash."""

    def __init__(self, sandbox):
        sandbox.write_file("counter.py", program("counter"))
        ok("exec", sandbox.name, "--detach", "--", "bash", "-c", f"{PYTHON} counter.py; true")
        sh(sandbox, "until [ -p ask ]; do sleep 0.01; done")
        self.pid, self.parent = self.ask(sandbox)[1:]

    @staticmethod
    def ask(sandbox):
        return [int(word) for word in sh(sandbox, "echo > ask; head -1 answer").split()]

    def count(self, sandbox):
        """Counts once, and checks that the same process did, and that its three records agree."""
        count, pid, parent = self.ask(sandbox)
        assert (pid, parent) == (self.pid, self.parent)
        assert sandbox.read_file("count.log").split() == [b"%d" % n for n in range(1, count + 1)]
        assert int(sandbox.read_file("count.map")[:8]) == count
        return count


def with_own_mounts(directory, script):
    """Runs a script that may mount things, with a store of its own unless it sets one."""
    cleanup = """trap 'deltabox rm box; deltabox daemon stop' EXIT"""
    result = subprocess.run(
        ["unshare", "-m" if IS_ROOT else "-rm", "bash", "-exc", f"{cleanup}\n{script}"],
        cwd=directory,
        env=os.environ
        | ({"HOME": str(directory)} if Path(directory).is_relative_to(Path.home()) else {})
        | {"DELTABOX_HOME": f"{directory}/store", "PATH": f"{BUILD}:{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


def disk_used(path):
    """In bytes, without the sandboxes' own upper directories."""
    return int(
        subprocess.run(["du", "-sB1", path / "families"], capture_output=True).stdout.split()[0]
    )


def repository(directory, setup="true"):
    on_host(directory, f"git init -qb main; {setup}; git add .; {GIT} commit -qm start")


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def keeper_of(sandbox):
    return next(row for row in json.loads(ok("ls", "--json")) if row["name"] == sandbox.name)["pid"]


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] in "ZX"
    except OSError:
        return True


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: is_gone(pid))


def compiled(sandbox, name, *flags):
    """Builds tests/programs/NAME.c inside, and returns the program's path."""
    sandbox.write_file(f"/tmp/{name}.c", (SOURCE / "tests/programs" / f"{name}.c").read_bytes())
    sh(sandbox, f"cc -O1 -D_GNU_SOURCE -pthread -o /tmp/{name} /tmp/{name}.c {' '.join(flags)}")
    return f"/tmp/{name}"
