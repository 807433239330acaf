"""Checkpoints outlive a stop, a crash and a power cut, and damage is never restored."""

import json
import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import deltabox
from deltabox import Sandbox
from helpers import (
    IS_ROOT,
    PYTHON,
    SOURCE,
    Repl,
    children_of,
    cli,
    commands,
    eventually,
    in_and_out_of_home,
    is_gone,
    keeper_of,
    manifest,
    ok,
    sh,
    with_own_mounts,
)

MANY = "mkdir -p {0}; for i in $(seq 300); do echo {0} $i > {0}/$i; done"


@in_and_out_of_home
def test_a_stop_keeps_everything(sb, workspace, caplog):
    sh(sb, MANY.format("layer") + "; head -c 5M /dev/urandom > big; ln a twin")
    layered, layered_files = sb.checkpoint("in a layer", tag="first"), manifest(sb)
    repl = Repl(sb, "import socket; n = 1; ends = socket.socketpair(); ends[0].send(b'waits')")
    saved = sb.checkpoint()
    ok("commit", sb.name, "a", "twin")
    repl("n = 2; open('later', 'w').write('mine')")
    files, log, changes = manifest(sb), sb.log(), ok("diff", sb.name, "--name-status")
    keeper = keeper_of(sb)
    ok("daemon", "stop")
    eventually(lambda: is_gone(keeper))
    assert "stopped" in ok("ls")
    assert (manifest(sb), sb.ps()) == (files, [])
    *earlier, last = sb.log()
    assert earlier == [row | {"durable": True} for row in log]
    assert f"rollback {sb.name} {last['id']}" in caplog.text
    assert ok("diff", sb.name, "--name-status") == changes
    assert sb.rollback().checkpoint == saved
    assert repl("[n, ends[1].recv(9).decode()]") == [1, "waits"]
    assert repl.inside(sb.fork(1, last["id"])[0])("n") == 2
    assert sb.rollback("first").checkpoint == layered and manifest(sb) == layered_files


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_keeper_keeps_the_files_and_leaves_no_process(made, how):
    sb = made("echo 1 > x; ln x y; mkdir -p gone/deep")
    repl = Repl(sb, "n = 1")
    saved, before = sb.checkpoint(durable=True), manifest(sb)
    sh(sb, "echo 2 >> x; rm -r gone; mv dir moved; chmod 700 .; echo mine > /tmp/work")
    files, keeper = manifest(sb), keeper_of(sb)
    inside = [pid for child in children_of(keeper) for pid in (child, *children_of(child))]
    os.kill(keeper, how)
    eventually(lambda: all(map(is_gone, [keeper, *inside])))
    assert "Its files are kept" in cli("exec", sb.name, "true").stderr
    assert manifest(sb) == files and sb.read_file("/tmp/work") == b"mine\n"
    undo = sb.rollback(saved).undo
    assert (repl("n"), manifest(sb)) == (1, before)
    assert manifest(sb.fork(1, undo)[0]) == files


def test_checkpoints_become_durable_by_themselves(sb):
    sb.checkpoint()
    eventually(lambda: sb.log()[0]["durable"])


def test_a_stopped_fork_keeps_what_its_parent_drops(sb):
    start = sb.checkpoint()
    sh(sb, MANY.format("layer"))
    files, fork = manifest(sb), sb.fork()[0]
    ok("daemon", "stop")
    sb.rollback(start, discard=True)
    assert sb.gc([start]) == 1
    sb.destroy()
    assert manifest(fork) == files


def test_memory_stays_bounded_and_disk_comes_back(workspace, use_store):
    store = use_store("own", DELTABOX_CACHE_MB="8")
    sb = Sandbox.create(workspace)
    repl = Repl(sb, "heap = bytearray(4 << 20)")
    saved = [(repl(f"heap[::4096] = [{n}] * 1024"), sb.checkpoint())[1] for n in range(60)]
    status = Path(f"/proc/{keeper_of(sb)}/smaps").read_text()
    arena = [part for part in status.split("VmFlags") if "Size:              6" in part]
    assert sum(int(part.split("Rss:")[1].split()[0]) for part in arena) < 130 << 10
    for n in random.Random(1).sample(range(60), 20):
        assert sb.rollback(saved[n], discard=True).rebuilt == 0
        assert repl("sum(heap[::4096])") == n * 1024
    sb.rollback(saved[1], discard=True)
    sb.gc()
    assert sum(pack.stat().st_blocks for pack in store.glob("sandboxes/*/pack-*")) * 512 < 30 << 20
    ok("daemon", "stop")
    sb.rollback(saved[1])
    assert repl("sum(heap[::4096])") == 1024


@pytest.mark.long
def test_an_unchanged_sandbox_stores_next_to_nothing(sb, store):
    def stored():
        sb.checkpoint(durable=True)
        return sum(pack.stat().st_size for pack in store.glob("sandboxes/*/pack-*"))

    sb.spawn(["taskset", "-c", str(min(os.sched_getaffinity(0))), "cat"])
    eventually(lambda: commands(sb) == ["cat"] and [row["state"] for row in sb.ps()] == ["S"])
    before = stored()
    for _ in range(100):
        sb.checkpoint()
    assert stored() - before < 100 * 200 + (32 << 10)


def test_much_written_memory_is_saved_while_the_process_runs(sb, restore):
    repl = Repl(sb, "import mmap, zlib; heap = bytearray(os.urandom(1 << 20)) * 80; heard = []")
    repl(
        "apart = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE); apart[0] = 7; apart.madvise(mmap.MADV_DONTFORK)"
    )
    repl("signal.signal(signal.SIGCHLD, lambda *_: heard.append(1))")
    expected = repl(question := "[zlib.crc32(heap), apart[0], heard]")
    saved = sb.checkpoint()
    repl("heap[::-4096] = bytes(80 << 8); apart[0] = 8; os.kill(0, 0)")
    assert [row["pid"] for row in sb.ps()] == [repl.pid] and repl("heard") == []
    assert repl.inside(restore(sb, saved))(question) == expected


def test_a_changed_host_file_too_large_to_copy_is_named(tmp_path, monkeypatch, workspace):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copy("/bin/sleep", tmp_path / "sleep")
    os.truncate(tmp_path / "sleep", 2 << 30)
    sb = Sandbox.create(workspace)
    sb.spawn([tmp_path / "sleep", "300"])
    sb.write_file("a", "saved")
    saved = sb.checkpoint()
    os.utime(tmp_path / "sleep", (1, 1))
    with pytest.raises(deltabox.Error, match="sleep, which has changed on the host"):
        sb.fork(1, saved)
    sb.write_file("a", "later")
    sb.rollback(saved, files_only=True)
    assert (sb.read_file("a"), sb.ps()) == (b"saved", [])


def test_a_flipped_byte_is_never_restored(workspace, use_store):
    store, rng = use_store("own"), random.Random(1)
    sb = Sandbox.create(workspace, name="box")
    sh(sb, MANY.format("layer"))
    sb.checkpoint()
    repl = Repl(sb, "import zlib; heap = os.urandom(1 << 20); open('big', 'wb').write(heap * 5)")
    saved, expected = sb.checkpoint(), [repl("zlib.crc32(heap)"), manifest(sb)]
    ok("daemon", "stop")
    subprocess.run(["cp", "-a", store, f"{store}.whole"], check=True)
    caught = 0
    patterns = ["sandboxes/*/pack-*"] * 8 + ["sandboxes/*/manifest.durable", "sandboxes/*/*.hold"]
    for pattern in [
        *patterns,
        "families/*/base-*/**/a",
        "families/*/stash-*/**/layer/7",
        "families/*/stash-*/[0-9]",
    ]:
        paths = [path for path in sorted(store.glob(pattern)) if path.is_file()]
        (path,) = rng.choices(paths, [path.stat().st_size for path in paths])
        data = bytearray(path.read_bytes())
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        path.write_bytes(data)
        result = cli("rollback", "box", saved.id, "--discard")
        if result.returncode == 0:
            assert "pack" in pattern and [repl("zlib.crc32(heap)"), manifest(sb)] == expected
        else:
            assert "the store is damaged" in result.stderr
            caught += 1
        ok("rm", "box")
        eventually(lambda: not list(store.glob("[fs]*/*")))
        subprocess.run(f"cp -a '{store}.whole'/[fs]* '{store}'", shell=True, check=True)
    assert caught >= 10


def test_a_newer_format_is_refused(sb, store):
    ok("daemon", "stop")
    path = store / "sandboxes" / sb.name / "manifest.durable"
    data = path.read_bytes()
    path.write_bytes(data[:8] + b"\x03" + data[9:])
    assert "format 3, and this deltabox reads up to 2" in cli("log", sb.name).stderr
    path.write_bytes(data)
    assert sb.read_file("a") == b"first\n"


@pytest.mark.parametrize("version", [1, 2])
def test_the_stored_sample_opens(use_store, version):
    """tests/samples/make says what is in it."""
    store = use_store("sample")
    store.mkdir()
    sample = SOURCE / f"tests/samples/store-{version}-{'root' if IS_ROOT else 'rootless'}.tar.gz"
    subprocess.run(["tar", "-xpf", sample, "--no-same-owner", "-C", store], check=True)
    sb = Sandbox.connect("sample")
    assert [row["tags"] for row in sb.log()] == [["first"], ["running"], []]
    assert (
        sh(sb, "cat a; readlink link; stat -c '%h %a' dir/b; cksum < long")
        == "third\ndir/b\n2 640\n" + LONG
    )
    sb.rollback("first")
    assert sb.read_file("a") == b"first\n"
    assert ok("diff", "sample", "first", "running", "--name-status").split()[:2] == ["M", "a"]
    assert json.loads(ok("log", "sample", "--json"))[1]["processes"] == 1


LONG = subprocess.getoutput("seq 9000 | cksum")


def test_a_power_cut(tmp_path, workspace):
    """A copy of a mounted loop device's file is the disk as a power cut would leave it."""
    script = f"""
    export DELTABOX_HOME=$PWD/disk/store; cd project
    deltabox create box; deltabox exec box -- bash -c '{MANY.format("layer")}'; deltabox checkpoint box
    pid=$(deltabox exec box --detach -- {PYTHON} -c 'import time; time.sleep(300)')
    deltabox exec box -- sh -c 'echo durable > a'; saved=$(deltabox checkpoint box --durable)
    deltabox exec box -- sh -c 'echo later > a; echo later > new'
    cut_power
    deltabox exec box -- true 2> ../notice; grep "resumes from checkpoint $saved.*machine went down" ../notice
    test "$(deltabox exec box -- sh -c 'cat a layer/7; ls' | xargs)" = 'durable layer 7 a dir layer'
    deltabox rollback box; deltabox exec box -- kill -0 $pid
    """
    by_loop = """mkdir disk; truncate -s 200M image; mkfs.ext4 -q image; mount -o loop image disk
    cut_power() { cp --sparse=always ../image ../cut; deltabox rm box; deltabox daemon stop
        umount -l ../disk; mount -o loop ../cut ../disk; }"""
    # Without the right to a loop device: the store moves to another filesystem, unsynced files emptied.
    by_copy = """mkdir disk; mount -t tmpfs none disk
    cut_power() { cp -a ../disk ../cut; find ../cut -path '*/upper/*' -type f -exec truncate -s0 {} +
        deltabox rm box; deltabox daemon stop; mount -t tmpfs none ../disk; cp -a ../cut/store ../disk; }"""
    with_own_mounts(tmp_path, (by_loop if IS_ROOT else by_copy) + script)
