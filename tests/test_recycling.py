"""A removed fork may serve as the next one, and nothing of its past may show."""

import json
import os
import signal
import tempfile
from pathlib import Path

import pytest

from deltabox import Sandbox
from helpers import Repl, cli, eventually, is_gone, keeper_of, kill, ok, sh

VIEW = r"""
echo $$ /proc/[0-9]*; ls -A . /tmp /dev/shm /dev/pts; cat a; stat -c %a /dev/pts/ptmx
cat /proc/self/limits /proc/self/oom_score_adj /proc/sysvipc/* /proc/net/tcp /proc/net/dev
grep -E 'Pnd|Cpus_allowed:' /proc/1/status; nice; ionice
"""
LIBC = "import ctypes; libc = ctypes.CDLL(None); "
UNREPORTED = 0x64626F78

# What these leave ends with the processes.
UNDONE = [
    "secret = 'the last user'; os.chdir('/'); os.nice(5)",
    "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (50, 50))",
    "os.system('for n in 1 2 3; do setsid sleep 1000 & done')",
    "import socket; held = socket.create_server(('127.0.0.1', 8000)); terminal = os.openpty()",
    "os.write(2, b'unread')",
    LIBC + f"assert libc.syscall(29, 7, 4096, 0o1600, 0, 0, {UNREPORTED}) >= 0",
]

MARKS = {
    "file": "open('a', 'w').write('changed')",
    "deleted file": "open('/tmp/gone', 'w').close(); os.unlink('/tmp/gone')",
    "limit": "import resource; resource.prlimit(1, resource.RLIMIT_NOFILE, (99, 99))",
    "priority": "os.sched_setscheduler(1, os.SCHED_BATCH, os.sched_param(0))",
    "signal": "os.kill(1, signal.SIGUSR1)",
    "packet": "import socket; socket.socket().connect_ex(('127.0.0.1', 9))",
    "id": LIBC + "assert libc.shmctl(libc.shmget(0, 4096, 0o600), 0, 0) == 0",
    "queue": LIBC + f"assert libc.syscall(240, b'q', os.O_CREAT, 0o600, None, 0, {UNREPORTED}) > 0",
    "score": "os.system('echo 777 > /proc/1/oom_score_adj || touch /tmp/refused')",
    "terminals": "os.system('chmod 600 /dev/pts/ptmx || touch /tmp/refused')",
    "refusal": LIBC + "libc.unshare(0x10000000)",
}


@pytest.fixture
def home(use_store):
    """A store in which no parked fork expires."""
    return use_store("recycling", DELTABOX_RECYCLE_MS="3600000")


@pytest.fixture
def parent(home, workspace):
    sandbox = Sandbox.create(workspace, name="parent")
    sandbox.repl = Repl(sandbox, "secret = None", "import fcntl, termios")
    sandbox.checkpoint(tag="start")
    return sandbox


def fork_of(parent):
    return parent.fork(1, "start")[0]


def view(fork, parent):
    unread = "fcntl.ioctl(2, termios.FIONREAD, bytes(4)).hex()"
    state = parent.repl.inside(fork)(f"[secret, os.getcwd(), os.nice(0), {unread}]")
    log = [(row["id"], row["tags"], row["current"]) for row in fork.log()]
    return state, log, ok("refusals", fork.name), sh(fork, VIEW)


def park(parent):
    fork = fork_of(parent)
    keeper = keeper_of(fork)
    fork.destroy()
    assert not is_gone(keeper)
    return keeper


def test_a_recycled_fork_is_like_a_new_one(parent, workspace):
    used, new = parent.fork(2, "start")
    keeper, repl = keeper_of(used), parent.repl.inside(used)
    for source in UNDONE:
        repl(source)
    sh(used, "true")
    used.destroy()
    assert {row["name"] for row in json.loads(ok("ls", "--json"))} == {"parent", new.name}

    again = fork_of(parent)
    assert keeper_of(again) == keeper
    assert again.name != used.name and again.name.startswith("parent-")
    assert "no sandbox named" in cli("exec", used.name, "--", "true").stderr
    assert view(again, parent) == view(new, parent)
    assert sh(again, "cat /proc/sys/kernel/domainname") == again.name
    for _ in range(3):
        again.destroy()
        again = fork_of(parent)
        assert keeper_of(again) == keeper


def test_a_fork_that_is_marked_is_not_recycled(parent):
    fork = fork_of(parent)
    expected = view(fork, parent)
    for name, source in MARKS.items():
        keeper = keeper_of(fork)
        parent.repl.inside(fork)(source)
        fork.destroy()
        fork = fork_of(parent)
        assert keeper_of(fork) != keeper, name
    assert view(fork, parent) == expected


def test_a_fork_with_a_proxy_is_not_recycled(home, workspace):
    parent = Sandbox.create(workspace, allow=["localhost:9"])
    parent.checkpoint(tag="start")
    with fork_of(parent) as fork:
        keeper = keeper_of(fork)
    assert keeper_of(fork_of(parent)) != keeper


def test_a_fork_has_its_parents_history_and_no_other(parent):
    for change in (lambda fork: fork.checkpoint(), lambda fork: ok("tag", fork.name, "own")):
        with fork_of(parent) as fork:
            change(fork)
        with fork_of(parent) as fork:
            assert [row["tags"] for row in fork.log()] == [["start"]]
    ok("tag", "parent", "later")
    assert fork_of(parent).log()[0]["tags"] == ["start", "later"]


def test_a_recycled_fork_sees_the_host_as_it_is(home, workspace):
    with tempfile.TemporaryDirectory(dir=Path.home(), prefix="shown") as shown:
        parent = Sandbox.create(workspace)
        parent.checkpoint(tag="start")
        with fork_of(parent) as fork:
            keeper = keeper_of(fork)
            sh(fork, f"test -d {shown} && test ! -e {shown}/new")
        Path(shown, "new").write_text("new")
        fork = fork_of(parent)
        assert (keeper_of(fork), sh(fork, f"cat {shown}/new")) == (keeper, "new")


def test_a_fork_has_the_hosts_new_file_of_a_shown_name(home, workspace, tmp_path):
    shown = tmp_path / "shown"
    shown.write_text("old")
    parent = Sandbox.create(workspace, ro=[str(shown)])
    parent.checkpoint(tag="start")
    park(parent)
    shown.unlink()
    shown.write_text("new")
    assert sh(fork_of(parent), f"cat {shown}") == "new"


def test_a_recycled_fork_outlives_its_keeper_and_its_parent(parent):
    keeper = park(parent)
    fork = fork_of(parent)
    sh(fork, "echo mine > a")
    parent.destroy()
    kill(keeper)
    assert Sandbox.connect(fork.name).read_file("a") == b"mine\n"
    fork.rollback("start")
    assert parent.repl.inside(fork)("secret") is None


def test_a_parked_fork_that_is_killed_is_replaced_and_swept(parent, home):
    kill(park(parent))
    fork = fork_of(parent)
    assert {row["name"] for row in json.loads(ok("ls", "--json"))} == {"parent", fork.name}
    eventually(lambda: ok("ls") and not list(home.glob("sandboxes/.*")))


def test_a_parked_fork_ends_when_asked_and_with_its_parent(parent, home):
    os.kill(keeper := park(parent), signal.SIGTERM)
    eventually(lambda: is_gone(keeper))
    park(parent)
    ok("daemon", "stop")
    assert os.listdir(home / "sandboxes") == ["parent"]
    park(Sandbox.connect("parent"))
    ok("rm", "parent")
    eventually(lambda: not list(home.glob("[fs]*/*")))


def test_a_parked_fork_expires(use_store, workspace):
    home = use_store("brief", DELTABOX_RECYCLE_MS="200")
    parent = Sandbox.create(workspace, name="parent")
    parent.fork()[0].destroy()
    eventually(lambda: os.listdir(home / "sandboxes") == ["parent"])
