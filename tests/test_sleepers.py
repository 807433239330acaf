"""The shortcuts that make a checkpoint pay only for what ran lose nothing."""

import pytest

from deltabox import Sandbox
from helpers import Repl, sh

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
