"""`deltabox view`: a directory of the host that follows a sandbox's workspace."""

import contextlib
import json
import os
from pathlib import Path

import pytest

from deltabox import Sandbox
from helpers import cli, eventually, ok, on_host, repository, sh


def view_of(sandbox):
    return Path(ok("view", sandbox.name))


def listing(top):
    """Each file's text and each symlink's target. A name may go while this reads."""
    found = {}
    for directory, dirs, files in os.walk(top):
        for path in (Path(directory, name) for name in dirs + files):
            with contextlib.suppress(OSError):
                text = f"-> {os.readlink(path)}" if path.is_symlink() else path.read_text()
                found[str(path.relative_to(top))] = text.strip()
    return found


def shows(view, expected):
    eventually(lambda: listing(view) == expected, f"a view of {expected}")


START = {"a": "first", "dir/b": "second"}


def test_it_follows_edits_rollbacks_and_a_stop(sb):
    view, saved = view_of(sb), sb.checkpoint()
    assert listing(view) == START and view_of(sb) == view
    for rebuild in (False, True):
        sh(sb, "mv dir moved; rm a; mkdir -p a/deep; echo 1 > a/deep/c; echo 2 > dir")
        shows(view, {"moved/b": "second", "a/deep/c": "1", "dir": "2"})
        sh(sb, "echo 3 > moved/b")
        shows(view, {"moved/b": "3", "a/deep/c": "1", "dir": "2"})
        sb.rollback(saved, rebuild=rebuild)
        shows(view, START)
    ok("daemon", "stop")
    sh(sb, "rm a")
    shows(view, {"dir/b": "second"})
    sb.destroy()
    assert list(view.parent.iterdir()) == []


@pytest.mark.parametrize("keeps_mount", [False, True])
def test_it_follows_a_large_change(sb, keeps_mount):
    if keeps_mount:
        sb.spawn("sleep 1000")
    view, saved = view_of(sb), sb.checkpoint()
    sh(sb, "mkdir many; cd many; touch $(seq 300)")
    many = {f"many/{n + 1}": "" for n in range(300)}
    sealed = sb.checkpoint()
    shows(view, START | many)
    sb.rollback(saved)
    shows(view, START)
    sb.rollback(sealed)
    shows(view, START | many)


def test_it_has_nothing_that_runs_or_leads_out(workspace):
    repository(workspace, "git config core.hooksPath hooks; echo out > .gitignore")
    sb = Sandbox.create(workspace)
    view = view_of(sb)
    sh(
        sb,
        """mkdir .vscode hooks out bare; touch .vscode/tasks.json hooks/pre-commit out/x dir/.envrc
        echo ref: refs/heads/main > bare/HEAD; echo [core] > bare/config; mkfifo fifo
        install -m 4755 a setuid; install -m 755 a script; truncate -s 65M large
        ln -s /etc absolute; ln -s ../.. dir/up; ln -s .. dir/top; ln -s top/.. dir/through
        ln -s ../a dir/link; echo end > z""",
    )
    links = {"dir/top": "-> ..", "dir/link": "-> ../a"}
    shows(view, START | links | {".gitignore": "out", "script": "first", "z": "end"})
    names = {".gitignore", "a", "bare", "dir", "script", "z"}
    eventually(lambda: set(os.listdir(view)) == names)
    assert not (view / "script").stat().st_mode & 0o7111


def test_edits_are_kept_and_named(sb, tmp_path):
    view, saved = view_of(sb), sb.checkpoint()
    (outside := tmp_path / "outside").mkdir()
    on_host(view, f"echo mine > a; echo notes > dir/notes; ln -s '{outside}' new")
    sh(sb, "echo theirs > a; rm -r dir; mkdir new; echo 1 > new/c")
    kept = {"a.edited-1": "mine", "dir/notes": "notes", "new.edited-1": f"-> {outside}"}
    shows(view, kept | {"a": "theirs", "new/c": "1"})
    sb.rollback(saved, rebuild=True)
    shows(view, kept | START)
    assert json.loads(ok("view", sb.name, "--json")) == {"path": str(view), "edits": list(kept)}
    # An edit that keeps the size and the time.
    on_host(view, "touch -r a ../time; echo FIRST > a; touch -r ../time a; rm ../time")
    result = cli("rm", sb.name)
    assert str(view) in result.stderr and "dir/notes" in result.stderr
    assert listing(view) == kept | {"a": "FIRST"} and list(outside.iterdir()) == []
    on_host(view.parent, f"rm -r {sb.name}")
