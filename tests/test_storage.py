"""Large changes, deep stacks, what is stored, and what is given back."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import deltabox
from deltabox import Sandbox
from helpers import (
    DELTABOX,
    QUICK,
    Repl,
    cli,
    disk_used,
    eventually,
    in_and_out_of_home,
    manifest,
    ok,
    on_host,
    sh,
    with_own_mounts,
)
from programs.manifest import manifest as host_manifest

MANY = "mkdir -p {0}; for i in $(seq 300); do echo {0} $i > {0}/$i; done"
POKE = "head -c 4096 /dev/urandom | dd of=big bs=4096 seek={} conv=notrunc status=none"


@in_and_out_of_home
def test_a_large_change_becomes_a_layer(sb, store):
    start, before = sb.checkpoint(), manifest(sb)
    sh(sb, MANY.format("many") + "; rm a; ln many/1 twin")
    inode, after = sh(sb, "stat -c %i many/7"), manifest(sb)
    installed = sb.checkpoint()
    assert manifest(sb) == after
    assert [path.stat().st_ino for path in store.glob("families/*/stash-*/**/many/7")] == [
        int(inode)
    ]
    assert sb.rollback(start, discard=True).remounted
    assert manifest(sb) == before
    assert sb.rollback(installed, discard=True).remounted
    assert manifest(sb) == after
    assert sh(sb, "echo more >> twin; tail -1 many/1") == "more"


@pytest.mark.parametrize("twist", ["true", "ln new/x/1 new/y/twin", "ln a new/y/a", "mv dir new/y"])
def test_a_new_directory_in_a_layer_is_whole(sb, workspace, twist):
    """Its entries are read only when they are needed, unless one has a tie to the outside."""
    start = sb.checkpoint()
    sh(sb, f"{MANY.format('new/x')}; {MANY.format('new/y')}; ln -s 1 new/x/link; {twist}")
    files, sealed = manifest(sb), sb.checkpoint()
    sh(
        sb,
        "echo more | tee -a a >> new/x/1; rm new/y/2; cmp new/x/1 new/y/twin || [ ! -e new/y/twin ]",
    )
    edited, later = manifest(sb), sb.checkpoint()
    assert not sb.rollback(sealed, discard=True).remounted and manifest(sb) == files
    assert manifest(sb.fork(1, later)[0]) == edited
    assert ok("diff", sb.name, start.id, "--name-status").count("A\tnew/x/") == 301
    ok("commit", sb.name)
    assert host_manifest(workspace) == files
    assert sb.log()[1]["size"] > 600 * 4096


def test_a_rollback_over_a_long_command_uses_what_was_made_ready(sb, store):
    start, before = sb.checkpoint(), manifest(sb)
    waiting = subprocess.Popen(
        [DELTABOX, "exec", sb.name, "--", "bash", "-c", MANY.format("x") + "; read"],
        stdin=subprocess.PIPE,
    )
    eventually(lambda: len(list(store.glob("sandboxes/*/live-*"))) == 2)
    waiting.communicate(b"\n")
    assert sb.rollback(start).remounted and manifest(sb) == before
    assert max(path.name for path in store.glob("sandboxes/*/live-*")) == "live-2"


@pytest.mark.parametrize("with_process", [False, True])
@in_and_out_of_home
def test_a_large_change_can_be_undone_and_redone(sb, with_process):
    repl = Repl(sb, "n = 1") if with_process else None
    start, before = sb.checkpoint(), manifest(sb)
    sh(sb, MANY.format("x") + ";" + MANY.format("y"))
    after = manifest(sb)
    back = sb.rollback(start)
    assert back.remounted != with_process and manifest(sb) == before
    sb.rollback(back.undo)
    assert manifest(sb) == after
    assert not repl or repl("n") == 1


def test_a_checkpoint_keeps_the_mount_under_a_process(sb):
    repl = Repl(sb)
    sh(sb, MANY.format("many"))
    identity = repl("os.stat('many/1')[1:3]")
    saved, files = sb.checkpoint(), manifest(sb)
    assert repl("os.stat('many/1')[1:3]") == identity
    assert manifest(sb.fork(1, saved)[0]) == files


@in_and_out_of_home
def test_deleting_much_of_the_base_is_undone_by_a_new_mount(workspace):
    on_host(workspace, MANY.format("many"))
    sb = Sandbox.create(workspace)
    saved, before = sb.checkpoint(), manifest(sb)
    sh(sb, "rm -r many")
    assert sb.rollback(saved).remounted
    assert manifest(sb) == before


@pytest.mark.parametrize(
    "count", [20, pytest.param(80, marks=[pytest.mark.long, pytest.mark.plain])]
)
def test_deep_stacks_are_merged(sb, workspace, count):
    saved, depths = [], []
    for number in range(count):
        sh(sb, f"rm -rf old; [ ! -d new ] || mv new old; {MANY.format('new')}; echo {number} >> a")
        saved.append((sb.checkpoint(), manifest(sb) if number % 13 == 0 else None))
        depths.append(sh(sb, 'grep " $(stat -c %m .) " /proc/mounts').count("lowerdir+"))
    assert 12 <= max(depths) < 40
    for checkpoint, files in saved[::13]:
        assert manifest(sb.fork(1, checkpoint)[0]) == files


@pytest.mark.plain
def test_large_and_sparse_files_cost_what_changed(made, store):
    size = 500 if made.place == "inside" and not QUICK else 60
    sb = made(f"seq 99999999 | head -c {size}M > big; truncate -s 10G sparse; echo end >> sparse")
    repl = Repl(sb, "held = open('big', 'r+b'), open('sparse', 'r+b')")
    sums = {sb.checkpoint(): sh(sb, "cksum big")}
    for block in (5, 9000):
        sh(sb, POKE.format(block))
        sums[sb.checkpoint()] = sh(sb, "cksum big")
    repl("[file.close() for file in held]")
    eventually(lambda: sb.ps()[0]["state"] == "S")
    sb.checkpoint()
    used, count = disk_used(store), len(sb.log())
    for _ in range(100):
        sb.checkpoint()
    assert disk_used(store) - (32 << 10) <= used < (2 * size + 10) << 20
    assert max(row["size"] for row in sb.log()[count:]) < 40 << 10
    assert max(row["size"] for row in sb.log()[count - 3 :]) < 2 << 20
    for checkpoint, expected in reversed(sums.items()):
        assert sh(sb.fork(1, checkpoint)[0], "cksum big") == expected
        sb.rollback(checkpoint, discard=True)
        assert sh(sb, "cksum big") == expected
        assert int(sh(sb, "stat -c %b sparse")) < 100


def test_reflinks(monkeypatch):
    if "DELTABOX_TEST_XFS" not in os.environ:
        pytest.skip("only root can set up the XFS filesystem")
    top = Path(os.environ["DELTABOX_TEST_XFS"])

    def used():
        subprocess.run(["sync", "-f", top], check=True)
        status = os.statvfs(top)
        return (status.f_blocks - status.f_bfree) * status.f_frsize

    on_host(top, "mkdir project; head -c 60M /dev/urandom > project/big")
    before = used()
    with monkeypatch.context() as patch:
        patch.setenv("DELTABOX_HOME", str(top / "store"))
        with Sandbox.create(top / "project") as sb:
            sums = {}
            for block in range(0, 10000, 1000):
                sh(sb, POKE.format(block))
                sums[sb.checkpoint()] = sh(sb, "cksum big")
            for checkpoint in list(sums)[::4]:
                with sb.fork(1, checkpoint)[0] as fork:
                    sb.rollback(checkpoint)
                    assert sh(fork, "cksum big") == sh(sb, "cksum big") == sums[checkpoint]
            assert used() - before < 4 << 20
        ok("daemon", "stop")


def test_gc_keeps_what_is_reachable(sb, store):
    root, leaves = sb.checkpoint(), []
    for number in range(5):
        sh(sb, f"head -c 20M /dev/urandom > big; echo {number} > a")
        leaves.append(sb.checkpoint())
        sb.rollback(root, discard=True)
    undo = sb.rollback(root).undo
    ok("tag", sb.name, "best", leaves[0].id)
    fork = sb.fork(1, leaves[4])[0]
    with pytest.raises(deltabox.NotFound):
        sb.gc([leaves[1], "missing"])
    assert sb.gc([leaves[1], undo]) == 3
    assert [row["id"] for row in sb.log()] == [root.id, leaves[0].id, leaves[1].id, undo.id]
    fork.rollback(leaves[3])
    assert fork.read_file("a") == b"3\n"
    fork.destroy()
    assert json.loads(ok("gc", "--json")) == {"dropped": 1}
    eventually(lambda: disk_used(store) < 22 << 20)
    assert 20 << 20 <= json.loads(ok("ls", "--json"))[0]["size"] < 21 << 20
    sb.rollback("best")
    assert sh(sb, "cat a; stat -c %s big") == f"0\n{20 << 20}"
    ok("tag", sb.name, "best", "--delete")
    sb.rollback(root, discard=True)
    ok("gc", sb.name, "--keep", root.id)
    eventually(lambda: disk_used(store) < 1 << 20)


def test_the_bound_on_stored_bytes(workspace):
    sb = Sandbox.connect(ok("create", "--store-limit", "1M", cwd=workspace))
    root = sb.checkpoint()
    sh(sb, "head -c 2M /dev/urandom > big")
    sb.checkpoint()
    assert "past its limit of 1.0 MiB" in cli("checkpoint", sb.name).stderr
    sb.rollback(root, discard=True)
    sb.gc()
    sb.checkpoint()


@pytest.mark.parametrize("background", ["true", "deltabox exec box -d -- sleep 300"])
def test_a_full_disk(tmp_path, workspace, background):
    with_own_mounts(
        tmp_path,
        f"""mkdir store; mount -t tmpfs -o size=40M,nr_inodes=2000 none store; cd project
        copies() {{ du -cs ../store/host-files | tail -1 | cut -f1; }}
        used() {{ echo $(($(df --output=used ../store | tail -1) - $(copies))); }}
        has_room() {{ [ $(used) -lt 3600 -a -d ../store/reserve ]; }}
        deltabox create box; {background}
        deltabox exec box -- sh -c 'echo saved > a'; deltabox checkpoint box --tag good
        for fill in 'cat /dev/urandom > big' 'mkdir d; while true > d/$((n += 1)); do :; done'; do
            deltabox exec box -- bash -c "echo unsaved > a; $fill" || true
            deltabox checkpoint box 2> ../error || grep 'No space left' ../error
            deltabox exec box -- grep unsaved a || deltabox exec box -- grep unsaved a || true
            deltabox rollback box good --discard || {{ deltabox gc box; deltabox rollback box good --discard; }}
            deltabox gc box
            test "$(deltabox exec box -- sh -c 'cat a; ls' | xargs)" = 'saved a dir'
            eventually has_room || du -k --threshold=1M ../store >&2
            test $(used) -lt 3600
            test -d ../store/reserve
        done""",
    )
