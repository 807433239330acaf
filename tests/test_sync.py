"""sync brings the host's later work in, and a rollback takes it out again."""

import pytest

from deltabox import Conflict, Sandbox
from helpers import GIT, Repl, cli, manifest, ok, on_host, repository, sh
from programs.manifest import manifest as host_manifest
from test_commit import AFTER, BEFORE


def contents(files):
    return {
        path: (entry["mode"], entry.get("content"), entry.get("target"))
        for path, entry in files.items()
    }


def test_every_swap_comes_in_and_a_rollback_undoes_it(workspace):
    on_host(workspace, BEFORE)
    sb = Sandbox.create(workspace)
    repl, before = Repl(sb, "n = 1"), manifest(sb)
    on_host(workspace, AFTER)
    planned = sb.sync(dry_run=True)
    assert manifest(sb) == before and planned.checkpoint is None
    assert sb.sync().written == planned.written
    assert contents(manifest(sb)) == contents(host_manifest(workspace)) and repl("n") == 1
    assert sb.diff() == b"" and sb.status()["outside"] == [] and sb.sync().checkpoint is None
    sb.rollback()
    assert manifest(sb) == before
    on_host(workspace, "chmod -R u+w .")


def test_going_back_past_a_sync_takes_nothing_from_the_host(workspace, restore):
    on_host(workspace, "seq 20 > a")
    sb = Sandbox.create(workspace)
    sh(sb, "sed -i 1s/.*/sandbox/ a")
    on_host(workspace, "sed -i 20s/.*/host/ a; echo host > new; rm dir/b")
    synced = sb.sync()
    assert (synced.merged, synced.written) == (["a"], ["dir/b", "new"])
    after = sb.checkpoint()
    assert b"host" not in sb.diff()
    back = restore(sb, synced.checkpoint)
    assert b"host" not in back.diff() and back.commit().merged == ["a"]
    on_host(
        workspace, "grep sandbox a; grep host a; grep host new; test ! -e dir/b; echo later > new"
    )
    sb = restore(sb, after)
    assert sb.sync().written == ["new"] and sb.diff() == b""


def test_a_syncs_base_outlives_a_stop_and_travels(sb, workspace, tmp_path):
    on_host(workspace, "echo host > a")
    before = sb.sync().checkpoint
    sb.export(tmp_path / "archive")
    ok("daemon", "stop")
    sb.gc()
    assert sb.diff() == Sandbox.import_archive(tmp_path / "archive").diff() == b""
    sb.rollback(before)
    assert sb.commit().written == [] and (workspace / "a").read_text() == "host\n"


def test_an_undone_commit_is_offered_again_after_a_sync(sb, workspace):
    sh(sb, "echo work > a")
    sb.commit()
    on_host(workspace, "echo host > dir/b")
    sb.sync()
    sb.commit(undo=True)
    assert sb.sync().written == [] and sb.commit().written == ["a"]


@pytest.mark.parametrize(
    ("conflicts", "text"),
    [("markers", "<<<<<<< sandbox s ======= h >>>>>>> host"), ("host", "h"), ("sandbox", "s")],
)
def test_a_conflict(sb, workspace, conflicts, text):
    sh(sb, "echo s > a")
    on_host(workspace, "echo h | tee a new")
    with pytest.raises(Conflict, match=r"deltabox sync .* --conflicts"):
        sb.sync()
    assert sh(sb, "ls | xargs") == "a dir" and sb.log() == []
    sb.sync(conflicts=conflicts)
    assert sh(sb, "cat a new | xargs") == f"{text} h"


def test_what_is_hidden_or_ignored_stays_out(workspace, use_store):
    on_host(
        workspace,
        "echo build > .gitignore; echo secret > .env; cp -p a twin; echo other > a; touch -r twin a",
    )
    use_store("project/store")
    sb = Sandbox.create(workspace, hide=[workspace / ".env"])
    on_host(workspace, "mkdir build; touch build/x; echo newer > .env; mv twin a")
    assert sb.sync().written == ["a", "twin"] and sh(sb, "ls -A | xargs") == ".gitignore a dir"
    assert sb.sync(ignored=True).written == ["build", "build/x"]
    assert "there is no" in cli("sync", sb.name, "missing").stderr


def test_a_watcher_hears_of_it(sb, workspace):
    watcher = sb.spawn(
        ["node", "-e", "fs.watch('.', (_, name) => console.log(name)); console.log('ready')"]
    )
    assert watcher.readline(timeout=60) == b"ready\n"
    on_host(workspace, "echo host > a")
    sb.sync()
    assert b"a\n" in iter(lambda: watcher.readline(timeout=60), b"")


@pytest.mark.parametrize("linked", [False, True])
def test_commits_come_in(workspace, tmp_path, linked):
    repository(workspace)
    if linked:
        on_host(workspace, "git checkout -qb other; git worktree add -q ../linked main")
        workspace = tmp_path / "linked"
    sb = Sandbox.create(workspace)
    sh(sb, "echo staged > dir/b; git add .")
    state = "git fsck --no-dangling; git status -suno --branch; git log --format=%s; git tag"
    on_host(
        workspace, f"echo 1 > a; {GIT} commit -qam one; git tag v1; git gc -q; git init -q nested"
    )
    sb.sync()
    assert " ".join(sh(sb, state).split()) == "## main M dir/b one start v1"
    on_host(workspace, f"git checkout -qb topic; echo 2 > a; {GIT} commit -qam two")
    sb.sync()
    on_host(workspace, f"{GIT} commit -q --amend -m amended")
    sb.sync()
    assert " ".join(sh(sb, state).split()) == "## topic M dir/b amended one start v1"
    assert sb.status()["refs"] == [] and sh(sb, "git -C nested rev-parse --git-dir") == ".git"

    sh(sb, f"{GIT} commit -qm agent")
    on_host(workspace, f"echo 3 > a; {GIT} commit -qam three")
    assert [row["to"] for row in sb.sync().refs] == ["refs/remotes/host/topic"]
    sh(sb, f"{GIT} rebase --autostash host/topic")
    sb.commit()
    on_host(
        workspace,
        'test "$(git status -suno; git log --format=%s | xargs)" = "agent three amended one start"',
    )


def test_gits_locks_inside_are_honoured(workspace):
    repository(workspace)
    sb = Sandbox.create(workspace)
    sh(sb, "touch .git/index.lock")
    on_host(workspace, f"echo 1 > a; {GIT} commit -qam one")
    assert "index.lock" in cli("sync", sb.name).stderr and sb.read_file("a") == b"first\n"


def test_a_keeper_that_is_killed_amid_a_sync_costs_neither_side_its_work(workspace, use_store):
    store = use_store("own", DELTABOX_FAULT="sync-applied:1")
    sb = Sandbox.create(workspace)
    sh(sb, "echo sandbox > mine")
    on_host(workspace, "echo host > a; echo host > new")
    assert cli("sync", sb.name).returncode != 0
    assert "killed at sync-applied" in (store / "daemon.log").read_text()
    ok("daemon", "stop")
    ok("sync", sb.name)
    ok("commit", sb.name)
    assert sh(sb, "cat a new mine").split() == ["host", "host", "sandbox"]
    assert contents(manifest(sb)) == contents(host_manifest(workspace))
