"""The shortcuts that make a checkpoint pay only for what ran lose nothing."""

import random
from pathlib import Path

import pytest

from deltabox import Sandbox
from helpers import Repl, eventually, family_tree, sh

HEAP = """
import ctypes, mmap, zlib
MB = 1 << 20
def mapped(size, flags=mmap.MAP_PRIVATE): return mmap.mmap(-1, size, flags)
def write(area, start, end, value, step=4096):
    area[start:end:step] = bytes([value]) * len(range(start, end, step))
def address(area): return ctypes.addressof(ctypes.c_char.from_buffer(area))
def digest(*areas): return [zlib.crc32(area) for area in areas]
def unforked():
    return sum(1 for block in open('/proc/self/smaps').read().split('VmFlags:')[1:]
            if ' dc ' in block.partition('\\n')[0])
def mappings(area):
    ranges = [[int(n, 16) for n in line.split()[0].split('-')] for line in open('/proc/self/maps')]
    return sum(start < address(area) + len(area) and end > address(area) for start, end in ranges)
"""


def test_a_holder_of_the_written_ranges_leaves_no_trace(sb):
    repl = Repl(sb, HEAP, "heap = mapped(52 * MB); own = mapped(8 * MB)")
    repl("own.madvise(mmap.MADV_DONTFORK); write(heap, 0, 52 * MB, 1); write(own, 0, 8 * MB, 1)")
    sb.checkpoint(durable=True)
    repl("write(heap, 7 * MB + 4096, 40 * MB, 2); heap[48 * MB] = own[0] = 3")
    question = "[digest(heap, own), unforked(), mappings(heap)]"
    before = repl(question)
    checkpoint = sb.checkpoint()
    assert repl(question) == before and before[1:] == [1, 1]
    repl("write(heap, 0, 52 * MB, 4); own[0] = 4")
    assert sb.rollback(checkpoint, discard=True).rebuilt == 0 and repl(question) == before


def test_a_long_rewind_gets_past_protected_pages_in_both_halves(sb):
    repl = Repl(sb, HEAP, "heap = mapped(16 * MB); write(heap, 0, 16 * MB, 1)")
    repl("""def protect(how):
        for at in 3, 13: ctypes.CDLL(None).mprotect(ctypes.c_long(address(heap) + at * MB), 8192, how)""")
    repl("protect(1)")
    before, checkpoint = repl("digest(heap)"), sb.checkpoint()
    repl("protect(3); write(heap, 0, 16 * MB, 2); protect(0)")
    result = sb.rollback(checkpoint)
    assert result.rebuilt == 0 and repl("digest(heap)") == before
    sb.rollback(result.undo)
    assert repl("[protect(1), set(heap[::4096])]") == [None, "{2}"]


@pytest.mark.filterwarnings("ignore:.*has the files alone")
@pytest.mark.parametrize("is_lost", [False, True])
def test_checkpoints_beside_a_drain_wait_for_its_pages(use_store, tmp_path, workspace, is_lost):
    errors = tmp_path / "errors"
    use_store("own", DELTABOX_ERRORS=str(errors))
    sb = Sandbox.create(workspace)
    repl = Repl(sb, HEAP, "heap = mapped(36 * MB); write(heap, 0, 36 * MB, 1)")
    errors.write_text("drain-step")
    saved = []
    for step in ["0", "write(heap, 0, MB, 2)", "heap.madvise(mmap.MADV_DONTNEED, MB // 2, MB)"]:
        repl(step)
        saved.append((repl("digest(heap)"), sb.checkpoint()))
    repl("write(heap, 0, 2 * MB, 3)")
    assert sh(sb, "cat /proc/[0-9]*/comm | grep -c deltabox-holder") == "1"
    if is_lost:
        errors.write_text("drain-memory")
        sb.diff()
        assert [row["files_only"] for row in sb.log()] == [True] * 3
        saved.clear()
    errors.write_text("")
    saved.append((repl("digest(heap)"), sb.checkpoint(durable=True)))
    repl("write(heap, 0, 36 * MB, 4)")
    for digest, checkpoint in saved:
        assert sb.rollback(checkpoint, discard=True).rebuilt == 0
        assert repl("digest(heap)") == digest


SHARED = """
libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_long
def anonymous(): return mapped(4 * MB, mmap.MAP_SHARED)
def segment():
    global id
    id = libc.shmget(0, 4 * MB, 0o600)
    return memoryview((ctypes.c_char * (4 * MB)).from_address(libc.shmat(id, None, 0))).cast('B')
def start_reader(area):
    ask, answer = os.pipe(), os.pipe()
    if not os.fork():
        while os.read(ask[0], 1): os.write(answer[1], b'%d' % zlib.crc32(area[:MB]))
    return lambda: os.write(ask[1], b'?') and int(os.read(answer[0], 20))
def write_and_exit(area, *arguments):
    if not (pid := os.fork()): write(area, *arguments); os._exit(0)
    os.waitpid(pid, 0)
def pages_used(area):
    libc.mincore(ctypes.c_long(address(area)), len(area), found := (ctypes.c_char * 1024)())
    return sum(found.raw)
def inode(area):
    return next(line.split()[4] for line in open('/proc/self/maps') if line.startswith('%x-' % address(area)))
"""


@pytest.mark.parametrize("kind", ["anonymous", "segment"])
def test_shared_memory_comes_back_whoever_wrote_it(sb, restore, kind):
    repl = Repl(sb, HEAP, SHARED, f"area = {kind}(); reader = start_reader(area)")
    repl("write_and_exit(area, 0, MB // 2, 1)")
    sb.checkpoint()
    repl("punch = lambda at: libc.madvise(ctypes.c_long(address(area) + at), 8192, 9); punch(0)")
    before, checkpoint = repl("zlib.crc32(area[:MB])"), sb.checkpoint()
    repl("write_and_exit(area, MB // 4, MB, 2); punch(8192); area[0] = 2")
    repl = repl.inside(restore(sb, checkpoint))
    assert repl("[zlib.crc32(area[:MB]), reader()]") == [before, before]
    assert repl("area.__setitem__(9, 9) or zlib.crc32(area[:MB]) == reader()")


def test_shared_memory_is_rewound_in_place_and_its_holes_stay(sb):
    repl = Repl(sb, HEAP, SHARED, "area = anonymous(); area[0] = 1")
    before, checkpoint = repl("inode(area)"), sb.checkpoint()
    repl("area[0] = 2")
    sb.rollback(checkpoint)
    assert repl("[area[0], inode(area)]") == [1, before]
    assert repl("pages_used(area) < 1024") or len(Path("/proc/swaps").read_text().splitlines()) > 1


def test_memory_that_is_shared_otherwise_than_it_was_is_not_kept(sb):
    repl = Repl(sb, HEAP, SHARED, "area = anonymous(); reader = start_reader(area); area[0] = 1")
    together = sb.checkpoint()
    repl("libc.mmap(ctypes.c_long(address(area)), 4 * MB, 3, 0x31, -1, 0); area[0] = 2")
    apart = sb.checkpoint()
    for checkpoint, value in (together, 1), (apart, 2), (apart, 2), (together, 1):
        assert sb.rollback(checkpoint, discard=True).rebuilt == 0
        assert repl("area[0]") == value
        assert repl("area.__setitem__(0, 3) or zlib.crc32(area[:MB]) == reader()") == (value == 1)


def test_a_segment_that_was_removed_is_made_anew(sb):
    repl = Repl(sb, HEAP, SHARED, "area = segment(); area[0] = 1")
    checkpoint = sb.checkpoint()
    repl("area[0] = 2; libc.shmctl(id, 0, None)")
    assert sb.rollback(checkpoint, discard=True).rebuilt == 1
    assert repl("area[0]") == 1 and "dest" not in sh(sb, "ipcs -m")


def test_posix_timers_are_rewound_in_place(sb):
    repl = Repl(sb, "import ctypes; libc = ctypes.CDLL(None); spec = ctypes.c_long * 4")
    repl("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])")
    repl("def create(): libc.syscall(222, time.CLOCK_MONOTONIC, None, spec())")
    repl("def start(id, *times): libc.syscall(223, id, 0, spec(*times), None)")
    repl("def read(id): return libc.syscall(224, id, left := spec()) or [left[0], left[2] // 5000]")
    repl("create(); create(); start(0, 7, 0, 9000, 0)")
    checkpoint, question = sb.checkpoint(), "[read(0), read(1), read(2), len(signal.sigpending())]"
    for change, rebuilt in ("start(0, 0, 1000, 0, 1); start(1, 1, 0, 1, 0)", 0), ("create()", 1):
        repl(change)
        eventually(lambda: rebuilt or repl("len(signal.sigpending())"))  # noqa: B023
        assert sb.rollback(checkpoint, discard=True).rebuilt == rebuilt
        assert repl(question) == [[7, 1], [0, 0], -1, 0]


@pytest.mark.long
def test_random_writes_between_checkpoints_that_wait_for_nothing(sb):
    """Whether or not a drain is under way at each step, every checkpoint has its own memory."""
    choose = random.Random(1)
    repl = Repl(sb, HEAP, SHARED, "heap = mapped(48 * MB); area = anonymous()")
    steps = [
        "write(heap, {0} * 4096, {0} * 4096 + 33 * MB, {1})",
        "write(heap, {0} * 4096, 48 * MB, {1}, 37 * 4096)",
        "heap.madvise(mmap.MADV_DONTNEED, {0} * 4096, 5 * MB)",
        "write_and_exit(area, {0} * 1024, 4 * MB, {1}, 7 * 4096)",
    ]
    question, saved = "[zlib.crc32(heap[::4096]), zlib.crc32(area[::1024])]", []
    for step in [*steps, *choose.choices(steps, k=12)]:
        repl(step.format(choose.randrange(3072), len(saved) + 1))
        saved.append((repl(question), sb.checkpoint()))
        if len(saved) % 5 == 0:
            sb.rollback(choose.choice(saved)[1], discard=True)
    for digest, checkpoint in choose.sample(saved, len(saved)):
        assert sb.rollback(checkpoint, discard=True).rebuilt == 0 and repl(question) == digest


def test_a_timerfd_is_rewound_and_the_descriptors_beside_it_stay(sb):
    repl = Repl(sb, "import ctypes, select; libc = ctypes.CDLL(None); spec = ctypes.c_long * 4")
    repl("timers = [libc.timerfd_create(time.CLOCK_MONOTONIC, 0) for _ in 'ab']; pipe = os.pipe()")
    repl("def start(i, seconds): libc.timerfd_settime(timers[i], 0, spec(0, 0, seconds, 1), None)")
    repl("def left(fd): return libc.timerfd_gettime(fd, now := spec()) or now[2] // 5000")
    repl("start(0, 9000); start(1, 0); select.select(timers[1:], [], [])")
    question = "[*map(left, timers), select.select(timers, [], [], 0)[0], os.fstat(pipe[0]).st_ino]"
    before, checkpoint = repl(question), sb.checkpoint()
    repl("start(0, 0); start(1, 9000); select.select(timers[:1], [], [])")
    assert repl(question) != before
    sb.rollback(checkpoint, discard=True)
    assert repl(question) == before


def test_a_parent_is_rewound_over_the_children_that_it_has_had_since(sb):
    repl = Repl(sb, "import ctypes, subprocess; told = []; ctypes.CDLL(None).prctl(36, 1)")
    repl("own = subprocess.Popen(['sleep', 'infinity'])")
    repl("signal.signal(signal.SIGCHLD, lambda *_: told.append(1))")

    def has_settled(sleeps):
        rows = sb.ps()
        started = sum(row["command"] == "sleep 300" for row in rows)
        return started == sleeps and all(row["state"] in "SZ" for row in rows)

    eventually(lambda: has_settled(0))  # a program that is saved while it loads is rebuilt
    checkpoint, before = sb.checkpoint(), family_tree(sb)
    for script in "true", "exec sleep 300", "sleep 300 & (sleep 300 & exec sleep 300) & wait":
        repl(f"subprocess.Popen(['sh', '-c', {script!r}])")
        eventually(lambda script=script: has_settled(script.count("sleep")))
        assert sb.rollback(checkpoint).rebuilt == 0 and family_tree(sb) == before
        children = (
            "open(f'/proc/self/task/{os.getpid()}/children').read().split() == [str(own.pid)]"
        )
        assert repl(f"[told, os.waitpid(-1, os.WNOHANG), {children}]") == [[], [0, 0], True]
