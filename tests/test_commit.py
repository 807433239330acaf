"""commit takes work home and never loses any."""

import itertools
import json
import os
import subprocess

import pytest

from deltabox import Sandbox
from helpers import (
    DELTABOX,
    GIT,
    IS_ROOT,
    QUICK,
    cli,
    in_and_out_of_home,
    manifest,
    ok,
    on_host,
    repository,
    sh,
    with_own_mounts,
)
from programs.manifest import manifest as host_manifest

KINDS = {
    "file": "echo {1} > {0}",
    "dir": "mkdir -p {0}/{1}; echo x > {0}/{1}/f",
    "link": "ln -s {1} {0}",
}
PAIRS = list(itertools.product(KINDS, repeat=2))
BEFORE = "\n".join(KINDS[old].format(f"{old}-{new}", "old") for old, new in PAIRS)
AFTER = "\n".join(
    f"rm -r {old}-{new}; " + KINDS[new].format(f"{old}-{new}", "new") for old, new in PAIRS
)
AFTER += r"""
    rm -r dir; mkdir -m 700 dir; echo 1 > $'dir/new\nline'; echo 2 > ./-n; echo 3 > $'\xff\xfe'
    mkfifo pipe; truncate -s 9M holes; ln a twin; mkdir locked; echo 4 > locked/f; chmod 500 locked"""


def commit(sb, *arguments, code=0):
    result = cli("commit", sb.name, "--json", *arguments)
    assert result.returncode == code, result.stderr
    report = json.loads(result.stdout)
    return {key: sorted(paths) for key, paths in report.items() if paths and key != "refs"}


@pytest.fixture
def swapped(workspace):
    on_host(workspace, BEFORE)
    sb = Sandbox.create(workspace)
    sh(sb, AFTER)
    yield sb
    on_host(workspace, "chmod -R u+w .")


@in_and_out_of_home
def test_every_swap_and_odd_name_and_back(swapped, workspace):
    before = host_manifest(workspace)
    planned = commit(swapped, "--dry-run")
    assert host_manifest(workspace) == before
    assert commit(swapped) == planned
    assert host_manifest(workspace) == manifest(swapped)
    assert (workspace / "holes").stat().st_blocks < 100
    assert commit(swapped) == {} and ok("diff", swapped.name) == ""
    commit(swapped, "--undo")
    assert host_manifest(workspace) == before
    assert commit(swapped) == planned


@in_and_out_of_home
def test_both_sides_edit(workspace):
    on_host(workspace, "seq 20 > a")
    sb = Sandbox.create(workspace)
    on_host(workspace, "echo note > notes; echo host >> dir/b")
    sh(sb, "sed -i 1s/.*/one/ a; touch dir/b")
    assert commit(sb) == {"written": ["a"]}
    on_host(workspace, "grep one a; grep note notes; grep host dir/b; sed -i 20s/.*/twenty/ a")
    sh(sb, "sed -i 10s/.*/ten/ a; chmod +x a")
    assert commit(sb) == {"merged": ["a"]}
    on_host(workspace, "grep one a; grep ten a; grep twenty a; test -x a; sed -i 5s/.*/host/ a")
    sh(sb, "sed -i 5s/.*/sandbox/ a; echo new > new")
    before = host_manifest(workspace)
    assert commit(sb, code=1) == {"conflicts": ["a"]}
    assert host_manifest(workspace) == before
    assert commit(sb, "new") == {"written": ["new"]}


@pytest.mark.parametrize(
    ("host", "inside", "conflicts"),
    [
        ("echo h >> a", "rm a", ["a"]),
        ("rm a", "echo s >> a", ["a"]),
        ("echo h > new", "echo s > new", ["new"]),
        ("printf '\\0h' > a", "printf '\\0s' > a", ["a"]),
        ("chmod 600 a", "chmod 755 a", ["a"]),
        ("echo h > dir/mine", "rm -r dir; echo s > dir", ["dir"]),
        ("echo h >> dir/b", "rm -r dir", ["dir/b"]),
        ("rm -r dir", "echo s > dir/new", ["dir"]),
        ("mv dir ../outside; ln -s ../outside dir", "echo s > dir/new", ["dir"]),
    ],
)
def test_a_conflict_writes_nothing(sb, workspace, host, inside, conflicts):
    on_host(workspace, host)
    sh(sb, f"{inside}; echo harmless > other")
    before = host_manifest(workspace.parent)
    assert commit(sb, code=1) == {"conflicts": conflicts}
    assert host_manifest(workspace.parent) == before


def test_the_hosts_file_keeps_a_deleted_directory(sb, workspace):
    on_host(workspace, "echo h > dir/mine")
    sh(sb, "rm -r dir")
    assert commit(sb) == {"written": ["dir/b"]}
    assert os.listdir(workspace / "dir") == ["mine"]


@in_and_out_of_home
def test_chosen_paths(sb, workspace):
    sh(sb, "echo 1 > a; mkdir -p new/x new/y; echo 2 > new/x/f; echo 3 > new/y/f; rm dir/b")
    assert commit(sb, "new/x/", workspace / "dir") == {
        "written": ["dir/b", "new", "new/x", "new/x/f"]
    }
    assert ok("diff", sb.name, "--name-status").splitlines() == ["M\ta", "A\tnew/y/f"]
    assert "there is no" in cli("commit", sb.name, "missing").stderr
    assert ok("commit", sb.name, "../a", cwd=workspace / "dir").splitlines() == [
        "Committed: 0 added, 1 changed, 0 deleted",
        "changed\ta",
        f"To undo: deltabox commit {sb.name} --undo",
    ]
    commit(sb)
    assert host_manifest(workspace) == manifest(sb)


def test_a_refreshed_index_is_no_change(workspace):
    repository(workspace)
    sb = Sandbox.create(workspace)
    sh(sb, "touch -d yesterday a; git status")
    on_host(workspace, f"echo h > dir/b; {GIT} commit -qam host")
    assert commit(sb) == {}
    sb = Sandbox.create(workspace)
    on_host(workspace, "touch -d '2 days ago' dir/b; git status")
    sh(sb, f"echo s > a; {GIT} commit -qam sandbox")
    commit(sb)
    on_host(
        workspace, 'test "$(git status -s; git log --format=%s | xargs)" = "sandbox host start"'
    )


@pytest.mark.parametrize(
    "point",
    ["recorded:1", "synced:1", "applied:1"]
    + [f"{kind}:{n}" for kind in ("drafted", "renamed") for n in range(1, 20, 6 if QUICK else 2)],
)
def test_killed_half_way(swapped, workspace, point):
    before, after = host_manifest(workspace), manifest(swapped)
    assert (
        cli(
            "commit", swapped.name, env=os.environ | {"DELTABOX_FAULT": f"commit-{point}"}
        ).returncode
        == -9
    )
    for path, entry in host_manifest(workspace).items():
        if "content" in entry and ".deltabox" not in path:
            assert entry["content"] in (
                before.get(path, {}).get("content"),
                after.get(path, {}).get("content"),
            )
    commit(swapped)
    assert host_manifest(workspace) == after


@pytest.mark.parametrize("point", ["recorded:1", "drafted:9", "synced:1", "renamed:6", "applied:1"])
@in_and_out_of_home
def test_killed_and_undone(swapped, workspace, point):
    before = host_manifest(workspace)
    killing = os.environ | {"DELTABOX_FAULT": f"commit-{point}"}
    assert cli("commit", swapped.name, env=killing).returncode == -9
    commit(swapped, "--undo")
    assert host_manifest(workspace) == before


def test_an_edit_that_a_killed_commit_never_reached_does_not_block_the_undo(sb, workspace):
    sh(sb, "echo sandbox | tee a dir/b")
    killing = os.environ | {"DELTABOX_FAULT": "commit-renamed:1"}
    assert cli("commit", sb.name, env=killing).returncode == -9
    on_host(workspace, "grep sandbox a; echo host >> dir/b")
    assert commit(sb, "--undo") == {"written": ["a"]}
    on_host(workspace, 'test "$(cat a dir/b | xargs) $(ls -A dir)" = "first second host b"')


@pytest.mark.parametrize("way_out", ["--undo", "--conflicts=host"])
def test_an_edit_during_a_commit(workspace, tmp_path, way_out):
    """The commit runs git when its plan is made and before it writes, and this git edits."""
    repository(workspace)
    sb = Sandbox.create(workspace)
    sh(sb, f"echo sandbox | tee a dir/b; {GIT} commit -qm work a")
    (tmp_path / "git").write_text(
        f'#!/bin/sh\ncase "$*" in *index-pack*) echo host >> {workspace}/dir/b; esac\n'
        'exec /usr/bin/git "$@"'
    )
    (tmp_path / "git").chmod(0o755)
    result = cli("commit", sb.name, env=os.environ | {"PATH": f"{tmp_path}:/usr/bin"})
    assert result.returncode == 1 and "failed\tdir/b" in result.stderr
    assert commit(sb, code=1) == {"conflicts": ["dir/b"]}
    commit(sb, way_out)
    assert (workspace / "dir/b").read_text() == "second\nhost\n"
    assert (workspace / "a").read_text() == ("first\n" if way_out == "--undo" else "sandbox\n")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("option", "middle"),
    [
        ("--conflicts=markers", "<<<<<<< host|h|=======|s|>>>>>>> sandbox"),
        ("--conflicts=host", "h"),
        ("--conflicts=sandbox", "s"),
        ("--exclude=a", None),
    ],
)
def test_each_way_out_of_a_conflict(workspace, option, middle, ending):
    def text(first, middle, last):
        return f"{first}|2|3|4|{middle}|6|7|8|{last}|".replace("|", ending).encode()

    (workspace / "a").write_bytes(text(1, 5, 9))
    sb = Sandbox.create(workspace)
    (workspace / "a").write_bytes(text("h", "h", 9))
    sb.write_file("a", text(1, "s", "s"))
    sb.write_file("new", "new")
    result = cli("commit", sb.name)
    assert result.stdout == "conflict\ta\tchanged on both sides\n"
    assert "--conflicts markers" in result.stderr and "--exclude PATH" in result.stderr
    commit(sb, option)
    assert (workspace / "a").read_bytes() == (
        text("h", middle, "s") if middle else text("h", "h", 9)
    )
    assert (workspace / "new").exists()
    assert commit(sb, code=0 if middle else 1) == ({} if middle else {"conflicts": ["a"]})


@pytest.mark.parametrize("side", ["host", "sandbox"])
def test_a_side_is_kept_where_there_are_no_lines(workspace, side):
    on_host(workspace, "echo 1 > gone; echo 1 > edited")
    sb = Sandbox.create(workspace)
    on_host(workspace, r"printf '\0h' > a; rm -r dir gone; echo h > edited; echo h > both")
    sh(sb, r"printf '\0s' > a; echo s | tee dir/new gone both; rm edited dir/b")
    wanted = host_manifest(workspace) if side == "host" else manifest(sb)
    assert commit(sb, "--conflicts=markers", code=1) == {
        "conflicts": ["a", "dir", "edited", "gone"]
    }
    commit(sb, "--conflicts", side)
    contents = [
        {k: v.get("content") for k, v in m.items()} for m in (host_manifest(workspace), wanted)
    ]
    assert contents[0] == contents[1] and commit(sb) == {}
    assert "takes markers" in cli("commit", sb.name, "--conflicts=both").stderr


def test_a_path_that_is_too_long_stays_behind_alone(sb, workspace):
    sh(
        sb,
        "echo 2 > a; d=$(printf %0200d 0); for i in $(seq 25); do mkdir $d; cd $d; done; echo > f",
    )
    assert "+2" in cli("diff", sb.name).stdout and ok("diff", sb.name, "--", "a")
    report = commit(sb, code=1)
    assert report["written"] == ["a"] and len(report["failed"]) == 1
    assert sorted(os.listdir(workspace)) == ["a", "dir"] and commit(sb, "a") == {}


def test_a_file_that_filled_the_store_does_not_hold_back_another(tmp_path, workspace):
    with_own_mounts(
        tmp_path,
        """mkdir disk; mount -t tmpfs -o size=40M none disk; export DELTABOX_HOME=$PWD/disk/store
        cd project; deltabox create box
        deltabox exec box -- sh -c 'echo new > a; cat /dev/urandom > filler; true'
        deltabox commit box a; grep new a; deltabox commit box --undo; grep first a
        deltabox status box | grep 'A  filler'; deltabox diff box | grep +new
        if deltabox commit box 2> ../error; then false; fi; grep 'failed.filler.*no room' ../error
        grep new a; deltabox exec box -- truncate -s 5M filler; deltabox commit box; test -s filler""",
    )


@pytest.mark.skipif(not IS_ROOT, reason="it needs a loop device")
def test_a_power_cut_loses_neither_version(tmp_path):
    """Syncing another file commits the journal, and with it the renames but no unsynced data."""
    with_own_mounts(
        tmp_path,
        """mkdir disk; truncate -s 100M image; mkfs.ext4 -q image; mount -o loop image disk
        export DELTABOX_HOME=$PWD/disk/store; top=$PWD; mkdir disk/project; cd disk/project
        seq 5000 > a; echo old > b; sync -f .; deltabox create box
        deltabox exec box -- sh -c 'seq 6000 > a; echo new > b'
        DELTABOX_FAULT=commit-renamed:2 deltabox commit box || true
        touch ../other; sync ../other; cp --sparse=always $top/image $top/cut
        cd $top; deltabox rm box; deltabox daemon stop; umount -l disk; mount -o loop cut disk
        cd disk/project; seq 6000 | cmp - a; grep new b
        deltabox commit box --undo; seq 5000 | cmp - a; grep old b; test "$(ls -A | xargs)" = 'a b'
        trap 'deltabox daemon stop' EXIT; deltabox rm box || true""",
    )


def test_onto_a_full_disk(tmp_path):
    with_own_mounts(
        tmp_path,
        """mkdir project; mount -t tmpfs -o size=3M none project; cd project; seq 1000 > a; seq 9 > z
        head -c 2M /dev/zero > filler
        deltabox create box; deltabox exec box -- sh -c 'seq 400000 > a; echo new > z'
        if deltabox commit box 2> ../error; then false; fi
        grep 'No space left' ../error; seq 1000 | cmp - a; test "$(ls -A | xargs)" = 'a filler z'
        grep new z
        rm filler; deltabox commit box; seq 400000 | cmp - a; grep new z""",
    )


def test_into_a_read_only_directory(tmp_path, workspace):
    with_own_mounts(
        tmp_path,
        """cd project; deltabox create box; deltabox exec box -- sh -c 'echo new | tee a dir/b'
        mount --bind -r dir dir; if deltabox commit box; then false; fi
        grep first a; umount dir; deltabox commit box; grep new a; grep new dir/b""",
    )


@in_and_out_of_home
def test_commit_after_going_back(sb, workspace):
    early = sb.checkpoint()
    sh(sb, "echo 1 > a; echo 1 > abandoned")
    commit(sb)
    sb.rollback(early)
    assert sb.read_file("a") == b"first\n"
    sh(sb, "echo 2 > dir/b")
    assert commit(sb) == {"written": ["a", "abandoned", "dir/b"]}
    assert host_manifest(workspace) == manifest(sb)


@in_and_out_of_home
def test_undo_outlives_the_sandbox_and_keeps_later_work(sb, workspace):
    on_host(workspace, "echo unrelated > notes")
    sh(sb, "echo 1 > a; rm -r dir")
    commit(sb)
    sb.destroy()
    on_host(workspace, "echo later > a")
    assert commit(sb, "--undo", code=1) == {"conflicts": ["a"]}
    on_host(workspace, "echo 1 > a")
    commit(sb, "--undo")
    on_host(workspace, "grep first a; grep second dir/b; grep unrelated notes")
    assert "no commit to undo" in cli("commit", sb.name, "--undo").stderr


GUARDED = [".claude/settings.json", ".codex/config.toml", ".git/config", ".git/hooks/pre-commit"]
GUARDED += [".git/modules/refs/config", ".mcp.json", "dir/.git", "setuid"]


def test_what_would_run_on_the_host_needs_naming(workspace):
    repository(workspace)
    sb = Sandbox.create(workspace)
    sh(
        sb,
        f"git branch config; for f in {' '.join(GUARDED)}; do mkdir -p $(dirname $f); echo '#x' >> $f; done",
    )
    sh(sb, "chmod 4755 setuid; echo 1 > a")
    for arguments in ([], ["."], [".git", "dir"]):
        result = cli("commit", sb.name, *arguments)
        assert result.returncode == 0 and "withheld\t.git/config" in result.stderr
    assert commit(sb) == {"withheld": GUARDED}
    on_host(workspace, "grep 1 a; git rev-parse config; test -z \"$(grep -rlx '#x' .)\"")
    assert commit(sb, "setuid", ".git/hooks") == {"written": [".git/hooks/pre-commit", "setuid"]}
    commit(sb, *GUARDED)
    assert host_manifest(workspace)["setuid"] == manifest(sb)["setuid"]


def test_a_long_copy_shows_progress_on_a_terminal_only(workspace):
    """Long enough is a matter of speed, so this asks only that a bar is well formed and erased."""
    on_host(workspace, "for d in $(seq 10); do mkdir $d; (cd $d; touch $(seq 2000)); done")
    command = ["script", "-qec", f"{DELTABOX} create shown", "/dev/null"]
    shown = subprocess.check_output(command, cwd=workspace, stdin=subprocess.DEVNULL)
    assert shown == b"shown\r\n" or shown.endswith(b"/20013\r\x1b[Kshown\r\n")
    assert cli("create", cwd=workspace).stderr == ""
