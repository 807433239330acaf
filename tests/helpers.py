import functools
import inspect
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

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
SUITE = os.environ.get("DELTABOX_TEST_SUITE", "all")
assert SUITE in ("quick", "all"), f"the suite is `quick` or `all`, not `{SUITE}`"
QUICK = SUITE == "quick"
FEW_ROUNDS = QUICK or "LD_PRELOAD" in FOR_LIBRARY
IS_ARM64 = os.uname().machine == "aarch64"
IS_ROOT = os.geteuid() == 0
# Runs a program of the host with no network but loopback.
OFFLINE = ["unshare", *([] if IS_ROOT else ["-c", "--keep-caps"]), "-n", "sh", "-c"]
OFFLINE += ['ip link set lo up && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"', "sh"]
GIT = "git -c user.name=test -c user.email=test@localhost"


in_and_out_of_home = pytest.mark.parametrize("workspace", ["in home", "out of home"], indirect=True)
# For a test that takes seconds: the quick suite has only the most common way back.
by_rewind_when_quick = pytest.mark.parametrize(
    "restore",
    ["rewind", *(pytest.param(way, marks=pytest.mark.long) for way in ("rebuild", "fork"))],
    indirect=True,
)


def secondary_group():
    groups = [100] if IS_ROOT else [group for group in os.getgroups() if group != os.getgid()]
    return groups[0] if groups else pytest.skip("this user has no secondary group")


def how_many(setting, *, quick, full):
    """The size of a random or repeated run, unless DELTABOX_TEST_`setting` gives another."""
    return int(os.environ.get(f"DELTABOX_TEST_{setting}", quick if FEW_ROUNDS else full))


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
    assert not result.timed_out, f"waited {timeout} s for: {script}\n{result.stdout}{result.stderr}"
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


def longest_wait():
    """20 seconds by default, and up to three times that while tasks queue for the processors."""
    queue = os.getloadavg()[0] / len(os.sched_getaffinity(0))
    return round(PATIENCE / 15 * min(max(queue / 2, 1), 3))


def source_of(function):
    try:
        return " ".join(inspect.getsource(function).split())
    except (OSError, TypeError):
        return repr(function)


def eventually(condition, what=None):
    """Returns the condition's first true value. `what` describes it, if its source does not."""
    __tracebackhide__ = True
    start = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - start) > longest_wait():
            what = what or (condition if inspect.ismethod(condition) else source_of(condition))
            raise AssertionError(f"waited {waited:.0f} s for: {what}\nIt last gave {value!r}.")
        time.sleep(0.005)
    return value


def until(sandbox, command):
    """Repeats a command inside until it succeeds."""
    sh(sandbox, f"until {command}; do sleep 0.01; done", timeout=longest_wait())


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
        until(sandbox, "[ -p ask ]")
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
    """Runs a script that may mount things, with a store of its own unless it sets one.

    In it, `eventually COMMAND...` repeats a command until it succeeds.
    """
    prelude = f"""trap 'deltabox rm box; deltabox daemon stop' EXIT
    eventually() {{
        local - start=$SECONDS; set +x
        until "$@"; do
            ((SECONDS - start < {longest_wait()})) || {{ echo "waited too long for: $*" >&2; return 1; }}
            sleep 0.02
        done
    }}"""
    result = subprocess.run(
        ["unshare", "-m" if IS_ROOT else "-rm", "bash", "-exc", f"{prelude}\n{script}"],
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


def named_children(pid, name):
    """Those that have not ended."""

    def has_name(child):
        try:
            return Path(f"/proc/{child}/comm").read_text().strip() == name
        except OSError:
            return False

    return [child for child in children_of(pid) if has_name(child) and not is_gone(child)]


def keeper_of(sandbox):
    return next(row for row in json.loads(ok("ls", "--json")) if row["name"] == sandbox.name)["pid"]


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] in "ZX"
    except OSError:
        return True


def kill(pid):
    """Waits for its threads too, which hold its descriptors."""
    handle = os.pidfd_open(pid)
    signal.pidfd_send_signal(handle, signal.SIGKILL)
    eventually(lambda: select.select([handle], [], [], 0)[0])
    os.close(handle)


@functools.cache
def binary(name):
    with tempfile.TemporaryDirectory() as top:
        source = SOURCE / "tests/programs" / f"{name}.c"
        on_host(top, f"cc -O1 -D_GNU_SOURCE -pthread -o program {source}")
        return Path(top, "program").read_bytes()


def compiled(sandbox, name):
    """Puts the program of tests/programs/NAME.c inside, and returns its path."""
    sandbox.write_file(f"/tmp/{name}", binary(name))
    sh(sandbox, f"chmod +x /tmp/{name}")
    return f"/tmp/{name}"
