"""State that only arm64 has. `make test-qemu ARCH=arm64` runs these."""

import contextlib
import errno
import re
from pathlib import Path

import pytest

from deltabox import Error
from helpers import IS_ARM64, Repl, compiled, how_many

pytestmark = pytest.mark.skipif(not IS_ARM64, reason="this is not arm64")
FEATURES = " ".join(re.findall(r"Features.*", Path("/proc/cpuinfo").read_text())).split()


def needs(feature):
    return pytest.mark.skipif(feature not in FEATURES, reason=f"this machine has no {feature}")


def ask(process, line=""):
    with contextlib.suppress(Error):
        process.write(f"{line}\n".encode())
    answer = process.readline(timeout=60).decode()
    assert "=" in answer, answer
    return dict(word.split("=") for word in answer.split())


@pytest.mark.parametrize(
    "kind", ["simd", *(pytest.param(kind, marks=needs(kind)) for kind in ("sve", "sme"))]
)
def test_vectors_tls_and_keys_come_back(sb, restore, kind):
    process = sb.spawn([compiled(sb, "arm64"), kind])
    before = ask(process)
    saved = sb.checkpoint()
    assert ask(process) == before
    after = ask(process, 2)
    changed = {"vectors", "tls", "rounding"} | (
        {"keys", "enabled"} if "paca" in FEATURES else set()
    )
    assert {key for key in before if before[key] != after[key]} == changed
    assert ask(restore(sb, saved).process(process.pid)) == before


@needs("sme")
def test_a_thread_enters_and_leaves_the_modes_of_sme_with_its_checkpoint(sb):
    process = sb.spawn([compiled(sb, "arm64"), "either"])
    states = [(ask(process, number), sb.checkpoint()) for number in (1, 2)]
    for before, saved in states * 2:
        sb.rollback(saved, discard=True)
        assert ask(sb.process(process.pid)) == before


def test_a_thread_that_is_back_from_a_handler_is_not_taken_to_be_in_its_call(sb):
    process = sb.spawn([compiled(sb, "arm64"), "signals"])
    before = ask(process)
    for _ in range(how_many("CHECKPOINTS", quick=100, full=500)):
        sb.checkpoint()
    assert int(ask(process)["ended"]) > int(before["ended"])


CODE = """
import ctypes, mmap, struct
libc = ctypes.CDLL(None, use_errno=True)
def failure(result): return ctypes.get_errno() if result < 0 else 0
code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)
at = ctypes.addressof(ctypes.c_char.from_buffer(code))
def protect(how): return failure(libc.mprotect(ctypes.c_void_p(at), 4096, how))
def compile(number):  # bti c; mov w0, number; ret
    code[:12] = struct.pack('III', 0xd503245f, 0x52800000 | number << 5, 0xd65f03c0)
    ctypes.CDLL('libgcc_s.so.1').__clear_cache(ctypes.c_void_p(at), ctypes.c_void_p(at + 12))
run = ctypes.CFUNCTYPE(ctypes.c_int)(at)
def flags(): return open('/proc/self/smaps').read().split('\\n%x-' % at)[1].split('VmFlags:')[1].split('\\n')[0].split()
"""


@needs("bti")
def test_generated_code_and_its_guard_come_back(sb, restore):
    repl = Repl(sb, CODE, "compile(1); assert protect(7 | 0x10) == 0")
    saved = sb.checkpoint()
    repl("compile(2); protect(7)")
    assert repl("[run(), 'bt' in flags()]") == [2, False]
    assert repl.inside(restore(sb, saved))("[run(), 'bt' in flags()]") == [1, True]


def test_tags_shadow_stacks_and_other_vector_lengths_are_absent(sb):
    repl = Repl(sb, CODE)
    controls = {
        "SVE_SET_VL": 50,
        "SET_TAGGED_ADDR_CTRL": 55,
        "SME_SET_VL": 63,
        "SET_SHADOW_STACK": 75,
    }
    for control, value in zip(controls.values(), (16, 1, 16, 1), strict=True):
        assert repl(f"failure(libc.prctl({control}, {value}, 0, 0, 0))") == errno.EINVAL
    assert repl("protect(3 | 0x20)") == errno.EINVAL
