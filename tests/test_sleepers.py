"""The shortcuts that make a checkpoint pay only for what ran lose nothing."""

from helpers import Repl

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


def test_a_holder_of_the_written_ranges_leaves_no_trace(sb, restore):
    repl = Repl(sb, HEAP, "heap = mapped(80 * MB); own = mapped(16 * MB)")
    repl("own.madvise(mmap.MADV_DONTFORK); write(heap, 0, 80 * MB, 1); write(own, 0, 16 * MB, 1)")
    sb.checkpoint()
    repl("write(heap, 12 * MB + 4096, 48 * MB, 2); heap[64 * MB] = own[0] = 3")
    question = "[digest(heap, own), unforked(), mappings(heap)]"
    before = repl(question)
    checkpoint = sb.checkpoint()
    assert repl(question) == before and before[1:] == [1, 1]
    repl("write(heap, 0, 80 * MB, 4); own[0] = 4")
    assert repl.inside(restore(sb, checkpoint))(question) == before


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
