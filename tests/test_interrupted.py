"""No program can tell that it was stopped in a call."""

import contextlib
import random
import subprocess
import time

import pytest

from deltabox import Error, Sandbox
from helpers import (
    DELTABOX,
    PATIENCE,
    PYTHON,
    Repl,
    by_rewind_when_quick,
    compiled,
    eventually,
    how_many,
    on_host,
)

# For each set of kinds. The long form is a third of a million.
CHECKPOINTS = how_many("CHECKPOINTS", quick=100, full=500)
KINDS = [
    "pipe unix sendfile devices",
    "waitall epoll timeouts semaphore",
    "tcp tcp-waitall sendmmsg recvmmsg",
]


def rounds(process):
    """It answers once every kind has gone on, or with what it found wrong."""
    with contextlib.suppress(Error):
        process.write(b"\n")
    line = process.readline(timeout=60).decode()
    assert "=" in line and " not " not in line, line
    return sum(int(word.split("=")[1]) for word in line.split())


@pytest.mark.parametrize("kinds", KINDS)
def test_bursts_of_checkpoints_change_no_result_byte_or_register(sb, kinds):
    chance = random.Random(kinds)
    process = sb.spawn([compiled(sb, "blocking"), "1", *kinds.split()])
    before, done = rounds(process), 0
    first = sb.checkpoint(tag="first")
    while done < CHECKPOINTS:
        for burst in (chance.randint(1, 9) for _ in range(min(CHECKPOINTS // 5, 1000))):
            done += len([sb.checkpoint() for _ in range(burst)])
            time.sleep(chance.random() / 1000)
        assert rounds(process) > before
        # What leads to the present is always kept, so this lets the checkpoints go.
        sb.rollback(first, discard=True)
        sb.gc()


@by_rewind_when_quick
def test_a_checkpoint_amid_any_call_restores(sb, restore):
    process = sb.spawn([compiled(sb, "blocking"), "2"])
    rounds(process)
    for _ in range(4):
        saved = [sb.checkpoint() for _ in range(3)][-1]
        later = [rounds(process) for _ in range(8)][-1]
        sb = restore(sb, saved)
        process = sb.process(process.pid)
        assert rounds(process) < later


BLOCKED = """
import ctypes, socket, struct
libc = ctypes.CDLL(None, use_errno=True)
signal.signal(signal.SIGUSR1, lambda *_: None); signal.siginterrupt(signal.SIGUSR1, False)
out, into = os.pipe(); near, far = socket.socketpair(); data, results = bytes(1 << 20), []
near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack('ll', 900, 0))
def start(call):
    global caller
    (caller := threading.Thread(target=lambda: results.append([call(), ctypes.get_errno()]))).start()
futex = '98' if os.uname().machine == 'aarch64' else '202'
def sleeps():
    return open(f'/proc/self/task/{caller.native_id}/syscall').read().split()[0] not in ('running', futex)
"""


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("libc.write(into, data, len(data))", [65536, 0]),
        ("libc.recv(near.fileno(), data, 1, 0)", [-1, 4]),
        ("libc.epoll_wait(libc.epoll_create1(0), data, 1, 900000)", [-1, 4]),
        ("libc.pause()", [-1, 4]),
    ],
)
def test_a_handler_still_ends_a_call_despite_sa_restart(sb, restore, call, result):
    repl = Repl(sb, BLOCKED, f"start(lambda: {call})")
    eventually(lambda: repl("sleeps()"))
    saved = [sb.checkpoint() for _ in range(5)][-1]
    for _ in range(2):
        eventually(lambda repl=repl: repl("sleeps()"))
        assert repl("results") == []
        repl("signal.pthread_kill(caller.ident, signal.SIGUSR1); caller.join()")
        assert repl("results") == [result]
        repl = repl.inside(restore(sb, saved, changed=True))


@pytest.mark.parametrize(
    "wait",
    [
        "libc.epoll_wait(libc.epoll_create1(0), data, 1, 300)",
        "signal.sigtimedwait([signal.SIGUSR2], 0.3)",
        "(near.setsockopt(1, socket.SO_RCVTIMEO, struct.pack('ll', 0, 300000)), libc.recv(near.fileno(), data, 1, 0))",
    ],
)
def test_a_timeout_ends_though_checkpoints_never_stop(sb, wait):
    repl = Repl(sb, BLOCKED, f"start(lambda: {wait})")
    eventually(lambda: sb.checkpoint() and repl("len(results)"))


def test_a_timeout_counts_the_time_before_the_first_checkpoint(sb):
    """The call shows what is left in its argument, so nothing here depends on speed."""
    repl = Repl(
        sb, BLOCKED, "start(lambda: libc.epoll_wait(libc.epoll_create1(0), data, 1, 900000))"
    )
    eventually(lambda: repl("sleeps()"))
    time.sleep(0.5)
    sb.checkpoint()
    eventually(lambda: repl("sleeps()"))
    left = repl("open(f'/proc/self/task/{caller.native_id}/syscall').read().split()[4]")
    assert 900000 - PATIENCE * 1000 < int(left, 16) < 899800


def test_an_open_that_waits_for_a_copy_succeeds(workspace):
    on_host(workspace, "head -c 100M /dev/urandom > large")
    sb = Sandbox.create(workspace)
    opener = "import ctypes, os; os.fork(); os.fork(); print(ctypes.CDLL(None).open(b'large', 2))"
    command = [DELTABOX, "exec", sb.name, "--", "sh", "-c", f'{PYTHON} -ISc "{opener}" | cat']
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as client:
        eventually(lambda: len(sb.ps()) > 5 or client.poll() is not None)
        for _ in range(3):
            sb.checkpoint(files_only=True)
        assert client.stdout.read().split() == [b"3"] * 4


def test_a_pinned_process_is_not_cut_short(sb):
    process = sb.spawn([compiled(sb, "blocking"), "3", "pipe", "waitall", "timeouts"], pin=True)
    before = rounds(process)
    for _ in range(100):
        sb.rollback(sb.checkpoint(), discard=True)
    assert rounds(process) > before
