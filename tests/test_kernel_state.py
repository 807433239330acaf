"""What a program sets in the kernel is saved, answered as by an older kernel, or refused by name."""

import errno
import re
import signal

import pytest

import deltabox
from deltabox import Sandbox
from helpers import CLIENTS, IS_ROOT, PYTHON, Repl, eventually, program, sh

LIBC = """
import ctypes, fcntl, mmap, select, socket, struct
libc = ctypes.CDLL(None, use_errno=True); libc.syscall.restype = ctypes.c_long
def call(*arguments):
    result = libc.syscall(*[ctypes.c_long(a) if isinstance(a, int) else a for a in arguments], *[ctypes.c_long(0)] * 4)
    return -ctypes.get_errno() if result == -1 else result
def text(path):
    with open(path) as file: return file.read()
def put(path, value):
    with open(path, 'w') as file: file.write(value)
def address(area): return ctypes.addressof(ctypes.c_char.from_buffer(area))
def advice(start):
    smaps = text('/proc/self/smaps').partition('\\n%x-' % start)[2]
    return sorted({'dc', 'dd', 'lo', 'lf', 'gd'} & set(smaps.partition('VmFlags:')[2].split('\\n')[0].split()))
"""
ABSENT = {
    "a call of a later kernel": ("call(1000)", errno.ENOSYS),
    "an x32 call": ("call(0x40000027)", errno.ENOSYS),
    "Landlock": ("call(444, 0, 0, 1)", errno.ENOSYS),
    "mseal": ("call(462, 0, 0, 0)", errno.ENOSYS),
    "mbind": ("call(237, 0, 0, 0)", errno.ENOSYS),
    "userfaultfd": ("call(323, 1)", errno.ENOSYS),
    "protection keys": ("call(330, 0, 0)", errno.ENOSPC),
    "guard pages": ("call(28, address(area := mmap.mmap(-1, 4096, 2)), 4096, 102)", errno.EINVAL),
    "AMX": ("call(158, 0x1023, 18)", errno.EINVAL),
    "a later prctl": ("call(157, 65, 1)", errno.EINVAL),
    "the same with high bits": ("call(157, 65 + (1 << 32), 1)", errno.EINVAL),
    "dnotify": ("call(72, os.open('.', 0), 1026, 1)", errno.EINVAL),
    "a socket option": (
        "call(54, (s := socket.socket()).fileno(), 1, 60, b'\\1\\0\\0\\0', 4)",
        errno.ENOPROTOOPT,
    ),
    "one out of range": ("call(54, s.fileno(), 0, 0x10002, b'\\1\\0\\0\\0', 4)", errno.ENOPROTOOPT),
    "a family": ("call(41, 38, 5, 0)", errno.EAFNOSUPPORT),
}


def test_what_the_table_lacks_is_answered_as_by_an_older_kernel(sb):
    repl = Repl(sb, LIBC)
    for each in (repl, repl.inside(sb.fork()[0])):
        answers = {name: -each(source) for name, (source, _) in ABSENT.items()}
        assert answers == {name: error for name, (_, error) in ABSENT.items()}


# Each is how to set it, how to ask for it, and how to change it again.
SETTINGS = {
    "membarrier": ("call(324, 16)", "[call(324, 8), call(324, 32)]", "call(324, 64)"),
    "scheduling": (
        "os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))",
        "os.sched_getscheduler(0)",
        "os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))",
    ),
    "affinity": (
        "all = sorted(os.sched_getaffinity(0)); os.sched_setaffinity(0, all[-1:])",
        "sorted(os.sched_getaffinity(0))",
        "os.sched_setaffinity(0, all)",
    ),
    "I/O priority": ("call(251, 1, 0, 3 << 13)", "call(252, 1, 0)", "call(251, 1, 0, 2 << 13 | 5)"),
    "oom_score_adj": (
        "put('/proc/self/oom_score_adj', '400')",
        "text('/proc/self/oom_score_adj')",
        "put('/proc/self/oom_score_adj', '900')",
    ),
    "coredump_filter": (
        "put('/proc/self/coredump_filter', '0x17')",
        "text('/proc/self/coredump_filter')",
        "put('/proc/self/coredump_filter', '1')",
    ),
    "timer slack": ("call(157, 29, 777)", "call(157, 30)", "call(157, 29, 999)"),
    "huge pages": ("call(157, 41, 1)", "call(157, 42)", "call(157, 41, 0)"),
    "keeping capabilities": ("call(157, 8, 1)", "call(157, 7)", "call(157, 8, 0)"),
    "mlockall": ("call(151, 6)", "advice(address(fresh := mmap.mmap(-1, 4096)))", "call(152)"),
    "advice": (
        "area = mmap.mmap(-1, 1 << 20, 2); area.madvise(10)",
        "advice(address(area))",
        "area.madvise(11); area.madvise(16)",
    ),
    "mlock": (
        "area = mmap.mmap(-1, 8192); call(149, address(area), 8192)",
        "advice(address(area))",
        "call(150, address(area), 8192)",
    ),
    "growing down": (
        "low = call(9, 1 << 40, 8192, 3, 0x122, -1)",
        "advice(low)",
        "call(11, low, 8192)",
    ),
    "SEM_UNDO": (
        "sems = call(64, 0, 2, 0o600); call(65, sems, struct.pack('Hhh', 1, 300, 0x1000), 1);"
        " call(65, sems, struct.pack('Hhh', 1, 5, 0), 1)",
        "[call(66, sems, 1, 12), call(65, sems, struct.pack('Hhh' * 4, 1, -305, 0x800, 1, 32468, 0x1000, 1,"
        " -32468, 0, 1, -1, 0x800), 4),"
        " call(65, sems, struct.pack('Hhh' * 4, 1, -305, 0x800, 1, 32469, 0x1000, 1, -32469, 0, 1, -1, 0x800), 4)]",
        "call(65, sems, struct.pack('Hhh', 1, -7, 0x1000), 1)",
    ),
    "a thread's ids": (
        "import concurrent.futures as f; pool = f.ThreadPoolExecutor(1); pool.submit(call, 117, -1, 7, -1).result()",
        "[pool.submit(call, 107).result(), call(107)]",
        "pool.submit(call, 117, -1, 0, -1).result()",
    ),
}
NOT_REWOUND = [
    "membarrier",
    "scheduling",
    "huge pages",
    "keeping capabilities",
    "mlockall",
    "SEM_UNDO",
    "a thread's ids",
]
if not IS_ROOT:
    del SETTINGS["a thread's ids"]  # there is only one


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_comes_back(sb, restore, name):
    give, ask, change = SETTINGS[name]
    repl = Repl(sb, LIBC)
    sb.checkpoint()
    repl(give)
    expected, saved = repl(ask), sb.checkpoint()
    repl(change)
    assert repl(ask) != expected
    assert repl.inside(restore(sb, saved, changed=name in NOT_REWOUND))(ask) == expected


def test_the_login_id(sb, restore):
    """Only real root can set it, and only if the suite was not started from a login."""
    repl, ask = Repl(sb, LIBC), "text('/proc/self/loginuid')"
    states = [(repl(ask), sb.checkpoint())]
    repl("with __import__('contextlib').suppress(OSError): put('/proc/self/loginuid', '7')")
    states.append((repl(ask), sb.checkpoint()))
    for expected, saved in states:
        assert repl.inside(restore(sb, saved, changed=True))(ask) == expected


def test_advice_on_a_whole_mapping_of_a_large_process(sb):
    repl = Repl(sb, LIBC, "heap = b'.' * (160 << 20); area = mmap.mmap(-1, 1 << 20)")
    sb.checkpoint()
    repl("area.madvise(mmap.MADV_DONTDUMP)")
    assert repl.inside(sb.fork()[0])("advice(address(area))") == ["dd"]


@pytest.mark.parametrize("waited", [False, True])
def test_a_stopped_job_keeps_its_signal_and_whether_it_was_heard_of(sb, restore, waited):
    repl = Repl(sb, "child = os.fork() or (os.setpgrp(), os.kill(0, signal.SIGTSTP), os._exit(3))")
    repl(f"os.waitid(os.P_PID, child, os.WSTOPPED | {0 if waited else 'os.WNOWAIT'}).si_status")
    saved = sb.checkpoint()
    repl("os.kill(child, signal.SIGCONT); os.waitpid(child, 0)")
    repl = repl.inside(restore(sb, saved, changed=True))
    status = repl("os.waitpid(child, os.WUNTRACED | os.WNOHANG)[1]")
    assert status == (0 if waited else signal.SIGTSTP << 8 | 0x7F)
    assert repl("os.kill(child, signal.SIGCONT) or os.waitpid(child, 0)[1]") == 3 << 8


SESSIONS = """
def child(*steps):
    if os.fork() == 0:
        for step in steps: step()
        while True: signal.pause()
leave = lambda: os._exit(0)
libc.prctl(36, 1)
child(child, os.setsid, child)
child(lambda: child(child, os.setsid), os.setsid)
child(os.setsid, child, leave); os.wait()
"""


def test_a_parent_that_changed_its_session_and_one_that_adopted(sb, restore):
    def listing(sandbox):
        rows = sh(sandbox, "ps -C python3 -o pid=,ppid=,sid=,pgid=,state=").splitlines()
        return len(rows) == 8 and not any(row.endswith(("R", "D")) for row in rows) and rows

    Repl(sb, LIBC, SESSIONS)
    before, saved = eventually(lambda: listing(sb)), sb.checkpoint()
    sh(sb, "kill -9 -1")
    sb = restore(sb, saved, changed=True)
    assert eventually(lambda: listing(sb)) == before


AIO = """
context, data = ctypes.c_ulong(), ctypes.create_string_buffer(5); file = os.open('a', os.O_RDONLY)
assert call(206, 8, ctypes.byref(context)) == 0
def submit(tag, operation=0, fd=file, argument=ctypes.addressof(data), size=5):
    request = ctypes.create_string_buffer(struct.pack('Q8xH2xIQQ24x', tag, operation, fd, argument, size))
    return call(209, context.value, 1, ctypes.byref(ctypes.c_void_p(ctypes.addressof(request))))
def take():
    event = ctypes.create_string_buffer(32)
    return call(208, context.value, 0, 1, event, bytes(16)) and struct.unpack('QQqq', event)[::2]
"""


def test_linux_aio(sb, restore):
    repl = Repl(sb, LIBC, AIO, "submit(1); take(); submit(2); submit(3)")
    saved = sb.checkpoint()
    assert repl("take()") == [2, 5]
    repl = repl.inside(restore(sb, saved, changed=True))
    assert repl("[submit(4), take(), take(), take(), take()]") == [1, [2, 5], [3, 5], [4, 5], 0]


def test_message_queues_and_a_segment_marked_for_removal(sb, restore):
    repl = Repl(
        sb,
        LIBC,
        "old = call(68, 77, 0o1600); [call(69, old, struct.pack('l', n) + b'v%d' % n, 2, 0) for n in (2, 1)]",
        "new, gone, closed = (call(240, n, os.O_RDWR | os.O_CREAT | os.O_NONBLOCK, 0o600,"
        " 0) for n in (b'new', b'gone', b'closed'))",
        "call(241, b'gone'); [call(242, q, b'p%d' % n, 2, n, 0) for q in (new, gone, closed) for n in (1,"
        " 2)]; os.close(closed)",
        "segment = call(29, 0, 8192, 0o600); at = call(30, segment, 0, 0); call(31, segment, 0, 0);"
        " ctypes.memset(at, 7, 1)",
        "call(10, at + 4096, 4096, 1); into = ctypes.create_string_buffer(8192)",
        "posix = lambda q: call(243, q, into, 8192, 0, 0) > 0 and into.raw[:2].decode()",
        "system_v = lambda: call(70, call(68, 77, 0), into, 99, 0, 0o4000) > 0 and into.raw[8:10].decode()",
    )
    take = "[system_v(), posix(new), posix(gone), posix(call(240, b'closed', os.O_NONBLOCK))]"
    saved = sb.checkpoint()
    assert repl(take) == ["v2", "p2", "p2", "p2"]
    repl("ctypes.memset(at, 8, 1)")
    repl = repl.inside(restore(sb, saved, changed=True))
    assert [repl(take) for _ in range(3)] == [["v2", *["p2"] * 3], ["v1", *["p1"] * 3], [False] * 4]
    assert repl("ctypes.string_at(at, 1)[0]") == 7
    assert repl("[call(67, at), call(30, segment, 0, 0)]") == [0, -errno.EINVAL]


def test_a_process_that_reserves_the_low_addresses(sb, restore):
    repl = Repl(sb, LIBC, "n = 1; assert call(9, 0x10000, 0x200000, 0, 0x100022, -1) == 0x10000")
    saved = sb.checkpoint()
    repl("n = 2")
    assert repl.inside(restore(sb, saved, changed=True))("n") == 1


REFUSED = {
    "its descriptor \\d+ is a pipe in packet mode": "ends = os.pipe2(os.O_DIRECT)",
    "a netlink socket: an answer waits": "s = socket.socket(16, 3);"
    " s.send(struct.pack('IHHII', 32, 18, 0x301, 1, 0) + bytes(16))",
    "a seccomp filter of its own": "code = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000));"
    " (t := threading.Thread(target=lambda: (call(157, 22, 2, struct.pack('HP', 1, ctypes.addressof(code))),"
    " done.set(), time.sleep(300)))).start(); done.wait()",
    "descriptors or a directory of its own": "threading.Thread(target=lambda: (call(272, 0x400), done.set(),"
    " time.sleep(300))).start(); done.wait()",
    "by Linux AIO": AIO + "assert submit(1, 5, os.pipe()[0], select.POLLIN, 0) == 1",
    "which deltabox needs": "call(9, 0x100000, 8192, 3, 0x32, -1)",
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_refusal_names_the_kind_in_words(sb, words):
    repl = Repl(sb, LIBC, "done = threading.Event()", REFUSED[words])
    with pytest.raises(deltabox.Unsupported, match=rf"pid {repl.pid} \(python3\): .*{words}"):
        sb.checkpoint()
    assert repl("1 + 1") == 2


def test_a_pinned_process_keeps_its_mark_whatever_its_limits(sb):
    saved = sb.checkpoint()
    script = "ulimit -x unlimited && ulimit -x 5 && (setsid sleep 301 &); echo up; exec sleep 300"
    assert sb.spawn(["bash", "-c", script], pin=True).readline() == b"up\n"
    sb.rollback(saved)
    assert sh(sb, "pgrep -c sleep") == "2"


def test_threads_under_the_newest_c_library(workspace, restore):
    """From glibc 2.42 on, the stack of a thread has guard pages if the kernel offers them."""
    newest = CLIENTS / "sid/usr"
    libraries = newest / "lib/x86_64-linux-gnu"
    sb = Sandbox.create(workspace, ro=[newest])
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    worker = sb.spawn([*loader, PYTHON, "-I", "-c", program("repl")])
    repl = Repl(
        sb,
        "import os, concurrent.futures as f; pool, n = f.ThreadPoolExecutor(3), [1]",
        pid=worker.pid,
    )
    version = re.findall(r"\d+", repl("os.confstr('CS_GNU_LIBC_VERSION')"))
    assert tuple(map(int, version)) >= (2, 42)
    step = "pool.submit(lambda: n.append(0) or len(n)).result()"
    assert repl(step) == 2
    saved = sb.checkpoint()
    assert repl(step) == 3
    worker.kill()
    assert repl.inside(restore(sb, saved, changed=True))(step) == 3
