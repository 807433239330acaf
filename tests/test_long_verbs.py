"""A long cp, diff or commit is done by a child of the keeper, from the state at its start."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from deltabox import Sandbox
from helpers import (
    DELTABOX,
    eventually,
    in_and_out_of_home,
    is_gone,
    keeper_of,
    kill,
    manifest,
    named_children,
    ok,
    on_host,
    sh,
)
from programs.manifest import manifest as host_manifest

CHILD = "deltabox-child"
MANY = "mkdir -p many; for n in $(seq 120); do echo $n > many/$n; done"
MIXED = f"""{MANY}; ln many/1 linked; ln -s a link; mkfifo pipe; chmod 750 many
head -c 20K /dev/urandom > pages; truncate -s 5M large; echo end >> large"""


class Gate:
    """While it is closed, each child that a keeper starts for a request waits before its work."""

    def __init__(self, path):
        self.path = path

    @contextmanager
    def holding(self, sandbox, call):
        """Gives the future of the call and the pid of its child."""
        keeper = keeper_of(sandbox)
        eventually(lambda: not named_children(keeper, CHILD))
        self.path.write_text("hold-child")
        with ThreadPoolExecutor(1) as pool:
            try:
                future = pool.submit(call)
                yield future, eventually(lambda: named_children(keeper, CHILD))[0]
            finally:
                self.path.unlink()


@pytest.fixture
def gate(use_store, tmp_path):
    use_store("own", DELTABOX_ERRORS=str(tmp_path / "errors"))
    return Gate(tmp_path / "errors")


def test_cp_is_of_one_moment(gate, made, tmp_path):
    sb = made(MIXED)
    start = sb.checkpoint()
    sh(sb, "echo unsaved >> many/1; rm -r dir many/2; mkdir new; echo x > new/x; echo y > /tmp/y")
    expected = manifest(sb)
    (tmp_path / "out").mkdir()
    with gate.holding(sb, lambda: sb.copy_out(".", tmp_path / "out")) as (copying, _):
        assert sh(sb.fork()[0], "cat /tmp/y new/x") == "y\nx"
        sh(sb, "rm -r many large")
        sb.rollback(start, discard=True, rebuild=True)
    copying.result()
    found = host_manifest(tmp_path / "out")
    assert found | {".": None} == expected | {".": None}


@in_and_out_of_home
def test_cp_merges_and_leaves_the_rest_to_the_next_checkpoint(gate, workspace, tmp_path):
    sb = Sandbox.create(workspace)
    sh(
        sb,
        f"echo edited > a; cd /tmp; mkdir top; cd top; {MIXED}; chmod 4755 pages; ln -s top ../l",
    )
    on_host(tmp_path, "mkdir -p out/many; echo mine > out/many/mine; echo old > out/many/3")
    for source in ("/tmp/l/many", "/tmp/top/large"):
        with gate.holding(sb, lambda: sb.copy_out(source, tmp_path / "out")) as (copying, _):  # noqa: B023
            assert sb.ps() == []
        copying.result()
    on_host(tmp_path / "out", "grep mine many/mine; grep -x 3 many/3; grep -a end large")
    expected = manifest(sb), manifest(sb, "/tmp/top")
    fork = sb.fork()[0]
    assert (manifest(fork), manifest(fork, "/tmp/top")) == expected


def test_cp_takes_what_no_checkpoint_has(workspace, tmp_path):
    on_host(workspace, f"{MANY}; mkdir shown")
    sb = Sandbox.create(workspace, ro=[str(workspace / "shown")])
    on_host(workspace, "echo live > shown/file")
    sh(sb, f"mkdir /tmp/huge; cd /tmp/huge; {MANY}; truncate -s 70M hole; cd /dev/shm; {MANY}")
    for name, source in {"ro": workspace, "huge": "/tmp/huge", "shm": "/dev/shm/many"}.items():
        sb.copy_out(str(source), tmp_path / name)
    on_host(tmp_path, "grep live ro/shown/file; grep 120 huge/many/120 shm/120; test -s huge/hole")


def test_diff_is_of_one_moment(gate, workspace):
    on_host(workspace, MANY)
    sb = Sandbox.create(workspace)
    start = sb.checkpoint()
    sh(sb, "touch many/*; echo edited > many/5")
    with gate.holding(sb, sb.diff) as (comparing, _):
        sh(sb, "echo later > a")
    assert b"+edited" in comparing.result() and comparing.result().count(b"diff --git") == 1
    gate.path.write_text("hold-child")
    assert sb.diff().count(b"diff --git") == 2, "touched files are compared once, so this is short"
    sb.rollback(start)
    gate.path.unlink()
    assert sb.diff() == b""


def test_commit_moves_the_base_by_what_it_took(gate, workspace):
    on_host(workspace, "echo ignored > .gitignore")
    sb = Sandbox.create(workspace)
    sh(sb, f"{MANY}; cp -r many more; cp -r many ignored; rm dir/b; echo edited > a")
    sb.checkpoint()
    with gate.holding(sb, lambda: sb.commit(exclude=["more/7", "a"])) as (committing, _):
        sh(sb, "echo later > many/9")
    committing.result()
    on_host(
        workspace, "grep -x 9 many/9; grep first a; test ! -e more/7 -a ! -e dir/b -a -e more/8"
    )
    changed = [
        line.split()[-1] for line in sb.diff().decode().splitlines() if line.startswith("diff")
    ]
    assert changed == ["b/a", "b/many/9", "b/more/7"]


def test_a_child_that_is_killed_is_reported(gate, workspace):
    sb = Sandbox.create(workspace)
    sh(sb, MANY)
    with gate.holding(sb, sb.diff) as (comparing, child):
        kill(child)
        assert "was killed" in str(comparing.exception())
    assert sb.diff().count(b"diff --git") == 120


def test_a_child_ends_with_its_client_or_its_sandbox(gate, workspace, tmp_path):
    on_host(workspace, MANY)
    sb = Sandbox.create(workspace)
    command = [DELTABOX, "cp", f"{sb.name}:many", tmp_path / "out"]
    with gate.holding(sb, lambda: subprocess.Popen(command)) as (started, child):
        sb.fork()
        with started.result() as client:
            client.kill()
        eventually(lambda: is_gone(child))
    with gate.holding(sb, lambda: sb.copy_out("many", tmp_path / "out")) as (copying, child):
        ok("rm", sb.name)
        assert "was removed" in str(copying.exception())
        eventually(lambda: is_gone(child))
    assert not (tmp_path / "out").exists()


def test_gc_replies_once_the_files_are_gone(gate, workspace):
    sb = Sandbox.create(workspace)
    start = sb.checkpoint()
    sh(sb, "mkdir many; cd many; touch $(seq 300)")
    sb.checkpoint()
    sb.rollback(start, discard=True)
    keeper = keeper_of(sb)
    eventually(lambda: not named_children(keeper, "deltabox-keeper"), "the rollback's own sweep")
    assert list(gate.path.parent.glob("own/families/*/stash-*/**/many/7"))
    with gate.holding(sb, sb.gc) as (collecting, _):
        sh(sb, "echo meanwhile > a")
        assert not collecting.done()
    assert collecting.result() == 1
    assert not list(gate.path.parent.glob("own/families/*/stash-*/**/many/7"))
