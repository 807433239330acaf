"""A removed sandbox may serve as the next fork or create, and nothing of its past may show."""

import json
import mmap
import os
import signal
import socket
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import deltabox
from deltabox import Sandbox
from helpers import Repl, eventually, is_gone, kill, ok, on_host, sh, with_own_mounts
from test_limits import limited

VIEW = r"""
echo $$ /proc/[0-9]*; ls -A . /tmp /dev/shm /dev/pts; cat a; stat -c %a /dev/pts/ptmx /proc/net/dev
cat /proc/{1,self}/{limits,oom_score_adj} /proc/sysvipc/* /proc/net/{tcp,dev,snmp}; ipcmk -Q
grep -E 'Pnd|Cpus_allowed:' /proc/1/status; cut -d' ' -f11,13,16-19,41 /proc/1/stat; nice; ionice
"""

# All of this ends with the processes and their namespaces.
DIRT = """
import ctypes, resource, socket
libc = ctypes.CDLL(None); secret = 'the last user'
os.system('for n in 1 2 3; do setsid sleep 1000 & done; echo 777 > /proc/1/oom_score_adj')
os.system('chmod 600 /dev/pts/ptmx /proc/net/dev')
held = socket.create_server(('127.0.0.1', 8000)); socket.create_connection(('127.0.0.1', 8000))
terminal = os.openpty(); os.write(2, b'unread'); os.chdir('/'); os.nice(5)
assert libc.shmget(7, 4096, 0o1600) >= 0 and libc.msgctl(libc.msgget(0, 0o600), 0, 0) == 0
assert libc.mq_open(b'/queue', os.O_CREAT, 0o600, None) > 0
resource.prlimit(1, resource.RLIMIT_NOFILE, (99, 99)); os.kill(1, signal.SIGUSR1)
os.sched_setscheduler(1, os.SCHED_BATCH, os.sched_param(0))
assert libc.unshare(0x10000000) < 0
"""

MARKS = {
    "files": "echo changed > a; touch /tmp/new",
    "deleted file": "touch /tmp/gone; rm /tmp/gone",
    "access time": "touch -a -d 2001-01-01 /tmp",
    "flag": "chattr +d /tmp || true",
    "lock in flight": """python3 -IS -c "import fcntl, os, socket; a, b = socket.socketpair(); tmp = os.open('/tmp', 0)
fcntl.flock(tmp, fcntl.LOCK_EX); socket.send_fds(a, [b'.'], [tmp, a.fileno(), b.fileno()])" """,
}
MARKED = "flock -n /tmp stat -c %y /tmp; find /tmp -maxdepth 0 -atime +9; lsattr -d /tmp || true; ls /tmp; cat a"


@pytest.fixture(scope="module")
def patient_store(tmp_path_factory):
    """A store in which nothing that is parked expires."""
    store = tmp_path_factory.mktemp("recycling") / "store"
    variables = os.environ | {"DELTABOX_HOME": str(store), "DELTABOX_RECYCLE_MS": "3600000"}
    ok("ls", env=variables)
    yield store, variables
    ok("daemon", "stop", env=variables)


@pytest.fixture
def home(patient_store, monkeypatch):
    store = patient_store[0]
    with monkeypatch.context() as patch:
        patch.setenv("DELTABOX_HOME", str(store))
        yield store
        for name in names(store):
            Sandbox.connect(name).destroy()
        eventually(lambda: deltabox.usage() and not list(store.glob("[fs]*/*")))
    assert (store / "daemon.log").read_text() == ""


@pytest.fixture(params=["fork", "create"])
def make(request, home, workspace):
    """Gives one sandbox after another that are all alike."""
    return forker(workspace) if request.param == "fork" else lambda: Sandbox.create(workspace)


def names(store):
    return sorted(path.name for path in store.glob("sandboxes/[!.]*"))


def forker(workspace, **policy):
    parent = Sandbox.create(workspace, name="parent", **policy)
    parent.checkpoint(tag="start")
    return lambda: parent.fork(1, "start")[0]


def keeper_of(sandbox):
    """Asks no daemon, since that would empty its pool."""
    directory = os.open(f"{os.environ['DELTABOX_HOME']}/sandboxes/{sandbox.name}", os.O_PATH)
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(f"/proc/self/fd/{directory}/sock")
        os.close(directory)
        return struct.unpack("i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))[0]


def is_parked(keeper):
    try:
        return Path(f"/proc/{keeper}/comm").read_text() == "deltabox-parked\n"
    except OSError:
        return False


def remove(sandbox):
    """Returns its keeper if that is parked."""
    keeper = keeper_of(sandbox)
    sandbox.destroy()
    eventually(lambda: is_parked(keeper) or is_gone(keeper))
    return None if is_gone(keeper) else keeper


def park(make, use=lambda sandbox: None):
    """A create is recycled only if it repeats the last, on a host that has the same sockets."""

    def attempt():
        use(sandbox := make())
        return remove(sandbox)

    return eventually(attempt)


def recycled(make, use=lambda sandbox: None):
    """A sandbox with the keeper of one that was used so."""

    def attempt():
        keeper = park(make, use)
        if keeper_of(sandbox := make()) == keeper:
            return sandbox
        sandbox.destroy()

    return eventually(attempt)


def view(sandbox):
    log = [(row["id"], row["tags"], row["current"]) for row in sandbox.log()]
    queue = "import ctypes; print(ctypes.CDLL(None).mq_open(b'/queue', 0))"
    return sh(sandbox, VIEW), sandbox.refusals(), log, sh(sandbox, f'python3 -IS -c "{queue}"')


def test_a_recycled_sandbox_is_like_a_new_one(make, home):
    new, used = make(), []

    def dirty(sandbox):
        repl = Repl(sandbox, DIRT)
        assert sandbox.refusals()
        used.append((sandbox, repl("open('/proc/1/stat').read().split()[21]")))
        eventually(
            lambda: repl(f"time.clock_gettime(time.CLOCK_BOOTTIME) * 100 > {used[-1][1]} + 1")
        )

    again = recycled(make, dirty)
    assert view(again) == view(new)
    last, its_start = used[-1]
    assert int(sh(again, "cut -d' ' -f22 /proc/1/stat")) > int(its_start)
    assert sh(again, "cat /proc/sys/kernel/domainname") == again.name != last.name
    assert again.name.split("-")[0] == new.name.split("-")[0]
    with pytest.raises(deltabox.Error, match="no sandbox named"):
        last.exec("true")
    assert set(names(home)) - {"parent"} == {new.name, again.name}


def test_a_recycled_fork_has_the_checkpoints_processes(home, workspace):
    parent = Sandbox.create(workspace)
    repl = Repl(parent, "secret = None", "import fcntl, termios")
    start = parent.checkpoint()
    again = recycled(lambda: parent.fork(1, start)[0], lambda fork: repl.inside(fork)(DIRT))
    state = "[secret, os.getcwd(), os.nice(0), fcntl.ioctl(2, termios.FIONREAD, bytes(4)).hex()]"
    assert repl.inside(again)(state) == repl(state)
    assert again.ps()[0]["pid"] == repl.pid and len(again.ps()) == 1


def test_overlays_without_a_mark_are_kept(make, home):
    def instances(sandbox):
        return [path.name for path in home.glob(f"sandboxes/{sandbox.name}/live-*")]

    def are_kept():
        used = []
        with recycled(make, lambda sandbox: used.append(instances(sandbox))) as again:
            return instances(again) == used[-1]

    eventually(are_kept)  # listing a directory in the tick that made it moves its time once more


def test_no_mark_on_the_files_stays(home, workspace):
    make = forker(workspace)
    expected = sh(make(), MARKED)
    for name, script in MARKS.items():
        with recycled(make, lambda fork, script=script: sh(fork, script)) as again:
            assert sh(again, MARKED) == expected, name


def test_nothing_stays_of_files_that_were_compared(make, home):
    def use(sandbox):
        sh(sandbox, "echo changed > a; yes secret | head -c 5M > large")
        assert b"+changed" in sandbox.diff()

    park(make)
    park(make, use)
    on_host(home, 'test -z "$(find families sandboxes -size +1M)"')
    again = make()
    assert (sh(again, "cat a; ls"), again.diff()) == ("first\na\ndir", b"")


def test_a_recycled_sandbox_checkpoints_and_outlives_its_keeper(make, home):
    def refused(sandbox):
        manifest = home / "sandboxes" / sandbox.name / "manifest"
        before = manifest.read_bytes()
        sandbox.exec(["unshare", "-U", "true"])
        eventually(lambda: manifest.read_bytes() != before)

    park(make)
    sandbox = recycled(make, refused)
    sh(sandbox, "echo mine > a")
    kill(keeper_of(sandbox))
    sandbox = Sandbox.connect(sandbox.name)
    assert (sandbox.read_file("a"), sandbox.refusals()) == (b"mine\n", [])

    sandbox = recycled(make)
    sh(sandbox, "echo saved > a")
    saved = sandbox.checkpoint(durable=True)
    sh(sandbox, "echo later > a")
    sandbox.rollback(saved)
    assert sandbox.fork()[0].read_file("a") == b"saved\n"
    kill(keeper_of(sandbox))
    (home / "sandboxes" / sandbox.name / "manifest").unlink()  # as a power cut may
    assert Sandbox.connect(sandbox.name).read_file("a") == b"saved\n"


def test_a_recycled_sandbox_has_no_history_of_its_last_user(make):
    expected = [row["id"] for row in make().log()]
    (sandbox := recycled(make)).checkpoint()
    assert not remove(sandbox)
    assert [row["id"] for row in make().log()] == expected


def test_a_fork_has_its_parents_newest_history(home, workspace):
    park(make := forker(workspace))
    Sandbox.connect("parent").tag("later")
    assert make().log()[0]["tags"] == ["start", "later"]


def test_a_recycled_sandbox_sees_the_host_as_it_is(home, workspace, tmp_path):
    (named := tmp_path / "named").write_text("old")
    with tempfile.TemporaryDirectory(dir=Path.home(), prefix="shown") as shown:
        make = forker(workspace, ro=[str(named)])
        keeper = park(make, lambda fork: sh(fork, f"test -d {shown} && test ! -e {shown}/new"))
        Path(shown, "new").write_text("new")
        named.unlink()
        named.write_text("er")
        fork = make()
        assert (keeper_of(fork), sh(fork, f"cat {shown}/new {named}")) == (keeper, "newer")


def test_a_recycled_sandbox_has_the_hosts_new_mounts(tmp_path):
    with_own_mounts(
        tmp_path,
        """mkdir work shown; mount -t tmpfs none shown; mount --make-shared shown; mkdir shown/point
        export DELTABOX_RECYCLE_MS=3600000
        create() { deltabox create $1 --workspace work --ro shown; }
        create box; start=$(deltabox checkpoint box); deltabox rm $(deltabox fork box $start)
        daemon=$(deltabox daemon status | cut -d' ' -f4)
        keepers() { for pid in $(< /proc/$daemon/task/$daemon/children); do cat /proc/$pid/comm; done; }
        parks() { [[ $(keepers) = *parked* ]] || { deltabox rm $(create); false; }; }; eventually parks
        mount -t tmpfs none shown/point; echo new > shown/point/file
        for name in $(deltabox fork box $start) $(create); do
            test $(deltabox exec $name -- cat $PWD/shown/point/file) = new; deltabox rm $name
        done""",
    )


def test_a_create_sees_every_change_of_the_host(home, workspace):
    def make(**options):
        return Sandbox.create(workspace, **options)

    with open(workspace / "a", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0] = ord("F")
        park(make)
        mapped[1] = ord("I")  # changes no time
        assert sh(make(), "cat a") == "FIrst"
    for change, question, answer in [
        ("echo > dir/new", "ls dir", "b\nnew"),
        ("chmod 700 ..", "stat -c %a ..", "700"),
    ]:
        park(make)
        on_host(workspace, change)
        assert sh(make(), question) == answer
    park(make)
    assert sh(make(env=["NEW=policy"]), "echo $NEW") == "policy"


def test_a_create_hides_a_socket_that_is_new(home, workspace):
    with tempfile.TemporaryDirectory() as shown, socket.socket(socket.AF_UNIX) as server:
        park(make := lambda: Sandbox.create(workspace, ro=[shown]))
        server.bind(f"{shown}/socket")
        assert make().exec(["test", "-S", f"{shown}/socket"]).exit_code == 1


def test_a_recycled_create_takes_a_name_that_is_free(home, workspace):
    first = recycled(lambda: Sandbox.create(workspace, name="box"))
    assert first.name == "box"
    park(lambda: Sandbox.create(workspace))
    with pytest.raises(deltabox.Error, match="exists already"):
        Sandbox.create(workspace, name="box")
    assert names(home) == ["box"] and sh(first, "cat a") == "first"


def test_limits_start_anew(home, workspace):
    def use(sandbox):
        assert sandbox.refusals() == []
        assert sandbox.exec(["sh", "-c", "/bin/true; exit"]).exit_code != 0
        assert [row["kind"] for row in sandbox.refusals()] == ["pids"]

    use(recycled(lambda: limited(workspace, pids=1), use))


def test_a_create_has_the_newest_image_of_its_name(home, tmp_path):
    def import_version(version):
        script = f"cp /bin/busybox .; echo {version} > version; tar -cf image.tar busybox version"
        on_host(tmp_path, script)
        ok("image", "import", tmp_path / "image.tar", "base")

    def version(sandbox):
        return sandbox.exec(["/busybox", "cat", "/version"]).stdout

    def make():
        return Sandbox.create(image="base")

    import_version(1)
    assert version(recycled(make)) == "1\n"
    park(make)
    import_version(2)
    assert version(make()) == "2\n"


def test_a_sandbox_with_a_proxy_is_not_recycled(home, workspace):
    assert not remove(forker(workspace, allow=["localhost:9"])())


def test_many_clients_at_once_each_get_their_own(make):
    def use(number):
        with make() as sandbox:
            script = f"ls /dev/shm; ipcmk -Q; {'touch /dev/shm/mark' if number % 4 == 0 else ''}"
            return sandbox.name, sh(sandbox, script)

    with ThreadPoolExecutor(3) as pool:
        answers = dict(pool.map(use, range(12)))
    assert list(answers.values()) == ["Message queue id: 0"] * 12


def test_a_parked_sandbox_can_be_ended(make, home):
    os.kill(keeper := park(make), signal.SIGTERM)
    eventually(lambda: is_gone(keeper))
    kill(park(make))
    sandbox = make()
    assert {row["name"] for row in json.loads(ok("ls", "--json"))} - {"parent"} == {sandbox.name}
    eventually(lambda: ok("ls") and not list(home.glob("sandboxes/.*")))


def test_gc_and_a_stop_leave_nothing_parked(home, workspace, patient_store):
    keeper = park(make := forker(workspace))
    Sandbox.connect("parent").gc()
    eventually(lambda: is_gone(keeper))
    park(make)
    park(lambda: Sandbox.create(workspace))
    ok("daemon", "stop")
    assert (os.listdir(home / "sandboxes"), len(os.listdir(home / "families"))) == (["parent"], 1)
    ok("ls", env=patient_store[1])


def test_what_is_parked_expires(use_store, workspace):
    home = use_store("brief", DELTABOX_RECYCLE_MS="100")
    forker(workspace)().destroy()
    for _ in range(2):
        Sandbox.create(workspace).destroy()
    eventually(lambda: os.listdir(home / "sandboxes") == ["parent"])


@pytest.mark.parametrize("way", ["fork", "create"])
def test_a_recycled_sandbox_has_only_its_own_lease(home, workspace, way):
    parent = Sandbox.create(workspace, allow=["mock.test"])
    saved = parent.checkpoint()

    def make(**lease):
        if way == "create":
            return Sandbox.create(workspace, **lease)
        return parent.fork(1, saved, allow=[], **lease)[0]

    def attempt(before, after):
        keeper = park(lambda: make(**before), lambda sandbox: sandbox.renew())
        if keeper_of(sandbox := make(**after)) == keeper:
            return sandbox
        sandbox.destroy()

    def terms(sandbox):
        row = sandbox.info()
        return row["name"] == "named", row["ttl"], row["owner"], row["labels"]

    leased = {"name": "named", "ttl": 1000, "owned": True, "labels": {"a": "b"}}
    assert terms(eventually(lambda: attempt(leased, {}))) == (False, None, None, {})
    assert terms(eventually(lambda: attempt({}, leased))) == (True, 1000, os.getpid(), {"a": "b"})
    park(make)
    assert parent.fork(1, saved)[0].policy()["allow"] == ["mock.test"]
