"""Saved pages that are written can be evicted from a keeper, and then come from the packs."""

import os
import subprocess
from pathlib import Path

import pytest

import deltabox
from deltabox import Sandbox
from helpers import (
    BUILD,
    DELTABOX,
    IS_ROOT,
    PYTHON,
    SOURCE,
    Repl,
    eventually,
    keeper_of,
    ok,
    sh,
    with_own_mounts,
)

HEAP = 12 << 20
SETUP = f"""import ctypes, mmap, zlib
heap = bytearray(os.urandom({HEAP})); heap[1 << 20 : 2 << 20] = bytes(1 << 20)
shared = mmap.mmap(-1, 1 << 20); shared[:] = os.urandom(1 << 20)
guarded = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE)
def guard(byte):
    start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(guarded)))
    ctypes.CDLL(None).mprotect(start, 4096, 3); guarded[7] = byte
    ctypes.CDLL(None).mprotect(start, 4096, 1)
guard(1); open('file', 'wb').write(os.urandom(1 << 20))"""
CHANGE = """heap[::4096] = b'x' * (len(heap) >> 12); shared[:] = bytes(1 << 20); guard(2)
open('file', 'r+b').write(b'x' * 99999)"""
STATE = "[zlib.crc32(each) for each in (heap, shared, guarded, open('file', 'rb').read())]"


def arena_bytes(sandbox, field):
    """Of the keeper's mappings of about 64 MiB."""
    parts = Path(f"/proc/{keeper_of(sandbox)}/smaps").read_text().split("VmFlags")
    arena = [part for part in parts if "Size:              6" in part]
    return sum(int(part.split(f"{field}:")[1].split()[0]) for part in arena) << 10


def overwrite(path, at, data):
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), data, at)


class Evicted:
    """A changed sandbox, whose keeper has no copy of the pages of its checkpoint."""

    def __init__(self, workspace, use_store):
        self.store = use_store("own", DELTABOX_CACHE_MB="0")
        self.sb = Sandbox.create(workspace)
        self.first = self.sb.checkpoint()
        self.repl = Repl(self.sb, SETUP)
        self.state, self.saved = self.repl(STATE), self.sb.checkpoint(durable=True)
        self.repl(CHANGE)


@pytest.fixture
def evicted(workspace, use_store):
    return Evicted(workspace, use_store)


def test_pages_are_right_while_the_kernel_evicts_them(tmp_path):
    subprocess.run([BUILD / "eviction-check", tmp_path], check=True)


def test_written_pages_are_the_kernels_to_take(sb):
    def kept(sandbox):
        return arena_bytes(sandbox, "Anonymous") - arena_bytes(sandbox, "LazyFree")

    Repl(sb, "heap = os.urandom(1 << 20) * 48")
    fork = sb.fork()[0]
    eventually(lambda: max(kept(sb), kept(fork)) < 32 << 20)


def test_evicted_pages_come_back_and_stay_shared(evicted, restore):
    sb = restore(evicted.sb, evicted.saved)
    repl = evicted.repl.inside(sb)
    assert repl(STATE) == evicted.state
    repl("for at in range(0, len(heap), 4096): heap[at] += 0")
    sb.checkpoint()
    assert sb.log()[-1]["size"] < HEAP / 2


def test_an_export_outlasts_the_collection_of_its_pages(evicted, tmp_path):
    sb = evicted.sb
    command = [DELTABOX, "export", sb.name, evicted.saved.id, "-o", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL) as export:
        start = export.stdout.read(1)
        sb.rollback(evicted.first, discard=True)
        assert sb.gc([evicted.first]) == 1
        (tmp_path / "archive").write_bytes(start + export.stdout.read())
    assert export.returncode == 0
    assert evicted.repl.inside(Sandbox.import_archive(tmp_path / "archive"))(STATE) == evicted.state
    sb.gc()
    packs = evicted.store.glob(f"sandboxes/{sb.name}/pack-*")
    assert sum(pack.stat().st_blocks for pack in packs) * 512 < HEAP / 4


def test_a_damaged_record_of_an_evicted_page_is_named(evicted):
    sb, keeper, present = evicted.sb, keeper_of(evicted.sb), evicted.repl(STATE)
    pack = max(evicted.store.glob("sandboxes/*/pack-*"), key=lambda path: path.stat().st_size)
    whole = pack.read_bytes()
    at = whole.index(bytes.fromhex(evicted.repl(f"heap[{HEAP // 2 + 2048} :][:32].hex()")))
    os.truncate(pack, at)
    with pytest.raises(deltabox.Error, match="the store is damaged"):
        sb.fork(1, evicted.saved)
    overwrite(pack, at, bytes([whole[at] ^ 1]) + whole[at + 1 :])
    with pytest.raises(deltabox.Error, match="the store is damaged"):
        sb.rollback(evicted.saved)
    sb.rollback(sb.log()[-1]["id"], discard=True)
    assert (evicted.repl(STATE), keeper_of(sb)) == (present, keeper)
    overwrite(pack, at, whole[at : at + 1])
    sb.rollback(evicted.saved, discard=True)
    assert evicted.repl(STATE) == evicted.state


def test_checkpoints_are_added_to_an_evicted_store_of_format_1(use_store):
    (store := use_store("sample")).mkdir()
    sample = SOURCE / f"tests/samples/store-1-{'root' if IS_ROOT else 'rootless'}.tar.gz"
    subprocess.run(["tar", "-xpf", sample, "--no-same-owner", "-C", store], check=True)
    use_store("sample", DELTABOX_CACHE_MB="0")
    sb = Sandbox.connect("sample")
    old = sb.checkpoint(durable=True)
    sh(sb, "printf x | dd of=long conv=notrunc")
    new = sb.checkpoint(durable=True)
    for _ in range(2):
        for checkpoint, first in ((old, "1"), (new, "x")):
            sb.rollback(checkpoint, discard=True)
            assert sb.read_file("long").decode().split() == [first, *map(str, range(2, 9001))]
        ok("daemon", "stop")


@pytest.mark.plain
@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") < 1 << 20, reason="needs 4 GiB of memory")
def test_a_checkpoint_waits_for_the_disk_only_when_memory_is_short(workspace, tmp_path):
    """No dump succeeds, so a checkpoint that waits for one fails. The limits are ours."""
    (workspace / "hog.py").write_text(
        "heap = bytearray(24 << 20)\n"
        "while True: heap[::4096] = [int(open('ask').read())] * 6144; open('done', 'w').close()"
    )
    script = f"""mkdir whole; mount --rbind /proc whole; touch used; mount --bind used /proc/meminfo
        use() {{ printf 'AnonPages: %s kB\\nShmem: 0 kB\\n' $1 > used; }}
        mount -t tmpfs none /sys/fs/cgroup; export DELTABOX_ERRORS=$PWD/errors
        deltabox create box --workspace {workspace}; deltabox exec box mkfifo ask done
        deltabox exec box -d {PYTHON} hog.py; echo write-dump > errors; use 1024
        for n in $(seq 30); do deltabox exec box -- sh -c "echo $n > ask; cat done"; deltabox checkpoint box; done
        use 99999999999; deltabox checkpoint box 2>&1 | grep 'injected at write-dump'"""
    with_own_mounts(tmp_path, script)
