"""Processes come back as they were, by every path."""

import shlex
import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import deltabox
from deltabox import Sandbox
from helpers import (
    DELTABOX,
    IS_ROOT,
    PYTHON,
    Counter,
    Repl,
    by_rewind_when_quick,
    commands,
    eventually,
    family_tree,
    how_many,
    in_and_out_of_home,
    ok,
    program,
    sh,
)


def test_server_counts_on_from_the_checkpoint(sb):
    counter = Counter(sb)
    assert [counter.count(sb), counter.count(sb)] == [2, 3]
    saved = sb.checkpoint()
    assert [counter.count(sb) for _ in range(3)] == [4, 5, 6]
    assert sb.rollback(saved).rebuilt == 0
    assert counter.count(sb) == 4
    sh(sb, f"kill -9 {counter.pid}")
    assert sb.rollback(saved).rebuilt == 2
    assert counter.count(sb) == 4


@in_and_out_of_home
def test_memory_log_and_mapped_file_agree(sb, restore):
    counter = Counter(sb)
    first = sb.checkpoint()
    for cycle in range(how_many("CYCLES", quick=20, full=50)):
        saved = sb.checkpoint()
        assert counter.count(sb) == cycle + 2
        sb.rollback(saved, discard=True, rebuild=cycle % 10 == 9)
        assert counter.count(sb) == cycle + 2
    assert counter.count(restore(sb, first)) == 2


def test_rollback_ends_a_later_exec_with_an_error_of_its_own(sb):
    saved = sb.checkpoint()
    client = subprocess.Popen([DELTABOX, "exec", sb.name, "sleep", "300"], stderr=subprocess.PIPE)
    eventually(sb.ps)
    sb.rollback(saved)
    assert b"ended by a rollback" in client.communicate()[1]
    assert client.returncode == 125
    assert sb.ps() == []


@pytest.mark.parametrize("rebuild", [False, True])
def test_an_exec_that_was_saved_stays_with_its_caller(sb, rebuild):
    command = [DELTABOX, "exec", sb.name, "--", "sh", "-c", "echo up; read x; echo got $x; exit 4"]
    client = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert client.stdout.readline() == b"up\n"
    sb.rollback(sb.checkpoint(), rebuild=rebuild)
    assert client.communicate(b"it\n")[0] == b"got it\n"
    assert client.returncode == 4


THREADS = """
import queue
def serve(inbox, outbox):
    total = 0
    while (amount := inbox.get()) is not None:
        total += amount
        outbox.put([total, threading.get_native_id()])
def start():
    boxes = queue.Queue(), queue.Queue()
    (thread := threading.Thread(target=serve, args=boxes)).start()
    return *boxes, thread
def add(amount):
    return [(inbox.put(amount), outbox.get())[1] for inbox, outbox, _ in workers]
workers = [start() for _ in range(4)]
"""


@pytest.mark.parametrize(
    "change", ["pass", "workers.append(start())", "w = workers.pop(); w[0].put(None); w[2].join()"]
)
def test_threads(sb, restore, change):
    repl = Repl(sb, THREADS)
    before = repl("add(5)")
    saved = sb.checkpoint()
    repl(f"add(100); {change}")
    repl = repl.inside(restore(sb, saved, changed="workers" in change))
    assert repl("add(1)") == [[6, tid] for _, tid in before]
    repl("for inbox, _, thread in workers: inbox.put(None); thread.join()")


DESCRIPTORS = """
import fcntl
def describe():
    def one(fd):
        with open(f'/proc/self/fdinfo/{fd}') as info:
            position, flags = (line.split()[1] for line in info.readlines()[:2])
        return [position, int(flags, 8) & ~0o500000, os.readlink(f'/proc/self/fd/{fd}').split(':')[0]]
    return {fd: one(fd) for fd in [*range(3), *mine] if os.path.lexists(f'/proc/self/fd/{fd}')}
file = os.open('a', os.O_RDWR); os.read(file, 2); twin = os.dup2(file, 700); other = os.open('a', os.O_RDONLY)
log = os.open('dir/b', os.O_WRONLY | os.O_APPEND); folder = os.open('dir', os.O_RDONLY)
path = os.open('a', os.O_PATH); null = os.open('/dev/null', os.O_WRONLY); noise = os.open('/dev/urandom', 0)
reader, writer = os.pipe(); fcntl.fcntl(writer, 1031, 1 << 18); os.write(writer, b'q' * 100000)
os.mkfifo('fifo'); fifo = os.open('fifo', os.O_RDWR | os.O_NONBLOCK); os.write(fifo, b'queued')
many = [os.dup(null) for _ in range(300)]
mine = [file, twin, other, log, folder, path, null, noise, reader, writer, fifo, *many]
"""


@pytest.mark.parametrize(
    "change",
    [
        "pass",
        "os.close(log); os.close(writer)",
        "os.dup2(other, twin)",
        "os.unlink('a'); os.rename('dir', 'moved'); os.unlink('fifo')",
    ],
)
def test_descriptors(sb, restore, change):
    repl = Repl(sb, DESCRIPTORS)
    before, saved = repl("describe()"), sb.checkpoint()
    repl(
        f"os.read(file, 2); os.read(reader, 10); os.read(fifo, 3); os.set_blocking(null, 0); {change}"
    )
    repl = repl.inside(restore(sb, saved))
    assert repl("describe()") == before
    assert repl("[os.read(fd, 2).decode() for fd in (file, twin, other)]") == ["rs", "t\n", "fi"]
    assert repl("os.read(fifo, 99).decode()") == "queued"
    assert repl("[os.close(writer), len(os.read(reader, 1 << 20)), len(os.read(reader, 1))]") == [
        None,
        100000,
        0,
    ]
    assert repl("os.listdir(folder)") == ["b"]


def test_pipeline_shares_its_pipe_again(sb, restore):
    pipeline = sb.spawn(["bash", "-c", "cat | { n=0; while read x; do echo $((n += x)); done; }"])
    pipeline.write(b"1\n")
    assert pipeline.readline() == b"1\n"
    saved = sb.checkpoint()
    pipeline.write(b"50\n")
    pipeline.close_stdin()
    assert pipeline.wait() == 0
    pipeline = restore(sb, saved, changed=True).process(pipeline.pid)
    pipeline.write(b"2\n")
    assert pipeline.readline() == b"3\n"
    pipeline.close_stdin()
    assert (pipeline.wait(), pipeline.read()) == (0, b"")


def test_unread_output_is_that_of_the_checkpoint(sb, restore):
    cat = sb.spawn(["cat"])
    cat.write(b"one\ntwo\n")
    assert cat.readline() == b"one\n"
    saved = sb.checkpoint()
    assert cat.readline() == b"two\n"
    cat.write(b"read\nabandoned\n")
    assert cat.readline() == b"read\n"
    cat = restore(sb, saved).process(cat.pid)
    cat.write(b"three\n")
    assert [cat.readline(), cat.readline()] == [b"two\n", b"three\n"]


KERNEL_STATE = """
import resource
def describe():
    with open('/proc/self/status') as status, open('/proc/self/cmdline') as cmdline:
        keep = 'Name', 'Umask', 'Sig', 'Shd', 'Cap', 'Uid', 'Gid', 'Groups', 'Seccomp', 'NoNew', 'NS'
        lines = [line for line in status if line.startswith(keep) and not line.startswith('SigQ')]
        return [lines, cmdline.read(), os.getcwd(), os.readlink('/proc/self/exe'), os.nice(0),
                resource.getrlimit(resource.RLIMIT_NOFILE), signal.getitimer(signal.ITIMER_REAL)[1]]
seen = []
signal.signal(signal.SIGUSR1, lambda *_: seen.append('usr1')); signal.signal(signal.SIGTRAP, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGUSR2]); os.kill(os.getpid(), signal.SIGUSR1)
signal.setitimer(signal.ITIMER_REAL, 900, 77); os.umask(0o027); os.chdir('dir'); os.nice(2)
resource.setrlimit(resource.RLIMIT_NOFILE, (200, 300))
"""


def test_signals_limits_and_directory(sb, restore):
    repl = Repl(sb, KERNEL_STATE)
    before, saved = repl("describe()"), sb.checkpoint()
    repl("signal.signal(signal.SIGUSR1, signal.SIG_IGN); signal.signal(signal.SIGHUP, print)")
    repl("os.kill(os.getpid(), signal.SIGUSR2); signal.setitimer(signal.ITIMER_REAL, 0)")
    repl("os.umask(0); os.chdir('/'); resource.setrlimit(resource.RLIMIT_NOFILE, (100, 300))")
    repl = repl.inside(restore(sb, saved))
    assert repl("describe()") == before
    repl("signal.pthread_sigmask(signal.SIG_SETMASK, []); time.sleep(0.001)")
    assert repl("seen") == ["usr1"]


def test_lowered_hard_limit_and_priority(sb, restore):
    repl = Repl(sb, KERNEL_STATE)
    before, saved = repl("describe()"), sb.checkpoint()
    repl("resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))")
    sb = restore(sb, saved, changed=True)
    assert repl.inside(sb)("describe()") == before
    repl.inside(sb)("os.nice(3)")
    assert repl.inside(restore(sb, saved, changed=True))("describe()") == before


def test_a_process_that_gave_up_its_privileges(sb, restore):
    drop = "os.setgroups([5, 7]); os.setgid(7); os.setuid(9)" if IS_ROOT else "pass"
    repl = Repl(sb, KERNEL_STATE, "import ctypes; ctypes.CDLL(None).prctl(4, 0)", drop, "n = 1")
    before, saved = repl("describe()"), sb.checkpoint()
    repl("n = 2")
    repl = repl.inside(restore(sb, saved))
    assert repl("[describe(), n, ctypes.CDLL(None).prctl(3)]") == [before, 1, 0]


FAMILY = """
def child(*steps):
    if (pid := os.fork()) == 0:
        for step in steps:
            step()
        while True:
            signal.pause()
    return pid
import ctypes
leave = lambda: (ctypes.CDLL(None).prctl(4, 0), os._exit(7))  # no longer dumpable
zombie, killed, stopped = child(leave), child(), child()
os.kill(killed, signal.SIGTERM); os.kill(stopped, signal.SIGSTOP)
for pid in (zombie, killed, stopped):
    os.waitid(os.P_PID, pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
child(os.setsid, child, lambda: os.waitpid(child(child, leave), 0))
os.waitpid(child(os.setsid, child, child, leave), 0)
os.waitpid(child(os.setpgrp, child, leave), 0)
child(os.setpgrp, child)
"""


def test_sessions_groups_orphans_zombies_and_stopped_jobs(sb, restore):
    def listing(sandbox):
        rows = sh(sandbox, "ps -C python3 -o pid=,ppid=,sid=,pgid=,state=").splitlines()
        return len(rows) == 12 and not any(row.endswith(("R", "D")) for row in rows) and rows

    repl = Repl(sb, FAMILY)
    before, saved = eventually(lambda: listing(sb)), sb.checkpoint()
    sh(sb, "kill -9 -1")
    sb = restore(sb, saved, changed=True)
    assert eventually(lambda: listing(sb)) == before
    assert sb.rollback(saved).rebuilt == 0
    assert repl.inside(sb)("[os.waitpid(pid, 0)[1] for pid in (zombie, killed)]") == [
        7 << 8,
        signal.SIGTERM,
    ]


def test_only_the_changed_group_is_rebuilt(sb):
    kept, spoiled = Repl(sb, "n = 1"), Repl(sb, "n = 1")
    saved, before = sb.checkpoint(), family_tree(sb)
    kept("n = 2")
    spoiled("n = 2; threading.Thread(target=time.sleep, args=[300]).start()")
    sb.spawn(["sleep", "301"])
    assert sb.rollback(saved).rebuilt == 1
    assert (family_tree(sb), kept("n"), spoiled("n")) == (before, 1, 1)


def test_exec_is_undone(sb):
    shell = sb.spawn(["sh", "-c", "echo up; read x; [ $x = go ] && exec sleep 300; echo stayed"])
    shell.readline()
    saved = sb.checkpoint()
    shell.write(b"go\n")
    eventually(lambda: commands(sb) == ["sleep 300"])
    sb.rollback(saved)
    shell.write(b"stay\n")
    assert shell.readline() == b"stayed\n"


def test_a_sleep_goes_on_through_checkpoints(sb, restore):
    source = "import ctypes; print(flush=True); "
    source += "print(ctypes.CDLL(None).usleep(700000), flush=True); input()"
    sleeper = sb.spawn([PYTHON, "-c", source])
    sleeper.readline()
    saved = [sb.checkpoint() for _ in range(30)][-1]
    assert sleeper.readline() == b"0\n"
    assert restore(sb, saved).process(sleeper.pid).readline() == b"0\n"


def test_stack_and_heap_grow_after_a_restore(sb, restore):
    deep = "import json; sys.setrecursionlimit(10**6); deep = lambda n: len(json.loads('[' * n + ']' * n))"
    repl = Repl(sb, deep)
    saved = sb.checkpoint()
    repl("deep(10000); held = [bytes(60000) for _ in range(500)]")
    repl = repl.inside(restore(sb, saved))
    assert repl(
        "['held' in globals(), deep(20000), len([b'x' * 60000 + b'%d' % i for i in range(900)])]"
    ) == [False, 1, 900]


def test_a_busy_tree_survives_being_saved_at_any_moment(sb):
    script = "n=0; while :; do n=$(expr $n + 1); echo $n | cat >> log; done"
    ok("exec", sb.name, "--detach", "--", "bash", "-c", script)
    eventually(lambda: sb.exec("test -s log").exit_code == 0)
    saved = [sb.checkpoint() for _ in range(150)]
    for checkpoint in saved[::-5]:
        sb.rollback(checkpoint, discard=True)
        length = len(sb.read_file("log"))
        eventually(lambda length=length: len(sb.read_file("log")) > length + 8)
        numbers = sb.read_file("log").split()
        assert numbers == [b"%d" % n for n in range(1, len(numbers) + 1)]


@pytest.mark.parametrize(
    ("setup", "undo", "named"),
    [
        ("x = os.pipe2(os.O_DIRECT)", "os.close(x[0]); os.close(x[1])", "a pipe in packet mode"),
        (
            "import socket; x = socket.socket(2, 2); x.sendto(b'.', socket.MSG_MORE, ('127.0.0.1', 9))",
            "x.close()",
            "has begun a datagram",
        ),
    ],
)
def test_what_cannot_be_saved_is_named_and_nothing_is_lost(sb, setup, undo, named):
    repl = Repl(sb, "n = 0")
    first = sb.checkpoint()
    repl(f"n = 1; {setup}")
    with pytest.raises(deltabox.Unsupported, match=rf"pid {repl.pid} \(python3\).*{named}"):
        sb.checkpoint()
    assert len(sb.log()) == 1
    repl(undo)
    second = sb.checkpoint()
    repl(f"n = 2; {setup}; open('a', 'w').write('mine')")
    with pytest.warns(RuntimeWarning, match="files alone"):
        left = sb.rollback(first).undo
    assert repl("n") == 0
    sb.rollback(second)
    assert repl("n") == 1
    with pytest.warns(RuntimeWarning, match=named):
        sb.rollback(left)
    assert (sb.ps(), sb.read_file("a")) == ([], b"mine")


def test_a_traced_process_is_named_and_can_be_rolled_back(sb):
    repl = Repl(sb, "import ctypes, subprocess; n = 1")
    saved = sb.checkpoint()
    repl(
        "n = 2; p = subprocess.Popen(['sleep', '300']); assert ctypes.CDLL(None).ptrace(0x4206, p.pid, 0, 0) == 0"
    )
    with pytest.raises(deltabox.Error, match=r"\(sleep\): it is being traced"):
        sb.checkpoint()
    sb.checkpoint(files_only=True)
    sb.rollback(saved, discard=True)
    assert repl("n") == 1


STEPS = st.lists(
    st.tuples(
        st.sampled_from(["checkpoint"] * 3 + ["rewind"] * 3 + ["rebuild", "fork"]),
        st.integers(0, 10**6),
    ),
    min_size=8,
    max_size=12,
)


@pytest.mark.parametrize("kind", ["memory", "state"])
@given(steps=STEPS)
def test_random_operations(workspace, kind, steps):
    sb = Sandbox.create(workspace)
    repl = Repl(sb, program(f"churn_{kind}"))
    known = [(sb.checkpoint(), repl("state()"))]
    for step, number in steps:
        repl(f"churn({number}, {number % 80})")
        checkpoint, expected = known[number % len(known)]
        if step == "checkpoint":
            known.append((sb.checkpoint(), repl("state()")))
            continue
        if step == "fork":
            repl = repl.inside(sb := sb.fork(1, checkpoint)[0])
        else:
            result = sb.rollback(checkpoint, discard=True, rebuild=step == "rebuild")
            assert result.rebuilt == (step == "rebuild") or kind == "state"
        assert repl("state()") == expected


@by_rewind_when_quick
def test_a_posix_timer_and_a_deleted_directory(sb, restore, workspace):
    """Whenever the timer fires, the processes stay until they are sent a line."""
    child = """trap 'trap "" TERM; read x; exit' TERM; echo up; sleep 300 & wait"""
    script = (
        f"mkdir gone; cd gone; exec 7<.; rmdir ../gone; exec timeout 2 sh -c {shlex.quote(child)}"
    )
    waiting = sb.spawn(["bash", "-c", script])
    waiting.readline()
    saved = sb.checkpoint()
    waiting.kill()
    sb = restore(sb, saved, changed=True)
    links = sh(sb, f"readlink /proc/{waiting.pid}/cwd /proc/{waiting.pid}/fd/7").splitlines()
    assert links == [f"{workspace}/gone (deleted)"] * 2
    sh(sb, f"test /proc/{waiting.pid}/cwd -ef /proc/{waiting.pid}/fd/7")
    sb.process(waiting.pid).write(b"\n")
    assert sb.process(waiting.pid).wait(timeout=60) == 124


def test_advice_on_mappings(sb, restore):
    repl = Repl(sb, "import mmap; area = mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE); area[0] = 1")
    repl("area.madvise(mmap.MADV_DONTFORK); area.madvise(mmap.MADV_DONTDUMP)")
    saved = sb.checkpoint()
    repl("area.close()")
    sb = restore(sb, saved)
    assert sh(sb, f"grep -c 'VmFlags.* dc .* dd' /proc/{repl.pid}/smaps") == "1"


def test_a_process_can_tell_that_it_was_forked(sb):
    fork = sb.fork()[0]
    assert [sh(each, "cat /proc/sys/kernel/domainname") for each in (sb, fork)] == [
        sb.name,
        fork.name,
    ]


def test_a_thread_knows_its_cpu_after_a_rewind(sb):
    repl = Repl(
        sb,
        "import ctypes; cpus = sorted(os.sched_getaffinity(0)); os.sched_setaffinity(0, cpus[:1])",
    )
    saved = sb.checkpoint()
    repl("os.sched_setaffinity(0, cpus[-1:])")
    sb.rollback(saved, discard=True)
    assert repl("ctypes.CDLL(None).sched_getcpu() in os.sched_getaffinity(0)")


@pytest.mark.parametrize("megabytes", [16, 64])
def test_a_checkpoint_leaves_shared_memory_shared(sb, megabytes):
    repl = Repl(sb, f"heap = b'.' * ({megabytes} << 20)", "child = os.fork() or signal.pause()")
    sb.checkpoint(durable=True)
    private = sh(sb, f"awk '/Private_Dirty/ {{ print $2 }}' /proc/{repl.pid}/smaps_rollup")
    assert int(private) < 8 << 10
