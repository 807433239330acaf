"""commit takes work home and never loses any."""

import itertools
import json
import os
import subprocess

import pytest

from deltabox import Sandbox
from helpers import DELTABOX, GIT, cli, manifest, ok, on_host, repository, sh, with_own_mounts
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
    return {key: sorted(paths) for key, paths in json.loads(result.stdout).items() if paths}


@pytest.fixture
def swapped(workspace):
    on_host(workspace, BEFORE)
    sb = Sandbox.create(workspace)
    sh(sb, AFTER)
    yield sb
    on_host(workspace, "chmod -R u+w .")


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


def test_chosen_paths(sb, workspace):
    sh(sb, "echo 1 > a; mkdir -p new/x new/y; echo 2 > new/x/f; echo 3 > new/y/f; rm dir/b")
    assert commit(sb, "new/x/", workspace / "dir") == {
        "written": ["dir/b", "new", "new/x", "new/x/f"]
    }
    assert ok("diff", sb.name, "--name-status").splitlines() == ["M\ta", "A\tnew/y/f"]
    assert "there is no" in cli("commit", sb.name, "missing").stderr
    assert ok("commit", sb.name, "../a", cwd=workspace / "dir") == "written\ta"
    commit(sb)
    assert host_manifest(workspace) == manifest(sb)


def test_both_sides_make_a_git_commit(workspace):
    repository(workspace)
    sb = Sandbox.create(workspace)
    sh(sb, f"echo s > a; {GIT} commit -qam sandbox")
    on_host(workspace, f"echo h > dir/b; {GIT} commit -qam host")
    assert ".git/refs/heads/main" in commit(sb, code=1)["conflicts"]
    on_host(workspace, 'test "$(git log -1 --format=%s main)" = host; git fsck')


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
    ["recorded:1", *(f"{kind}:{n}" for kind in ("drafted", "renamed") for n in range(1, 20, 2))],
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


def test_onto_a_full_disk(tmp_path):
    with_own_mounts(
        tmp_path,
        """mkdir project; mount -t tmpfs -o size=3M none project; cd project; seq 1000 > a; seq 9 > z
        head -c 2M /dev/zero > filler
        deltabox create box; deltabox exec box -- sh -c 'seq 400000 > a; echo new > z'
        if deltabox commit box 2> ../error; then false; fi
        grep 'No space left' ../error; seq 1000 | cmp - a; test "$(ls -A | xargs)" = 'a filler z'
        rm filler; deltabox commit box; seq 400000 | cmp - a; grep new z""",
    )


def test_into_a_read_only_directory(tmp_path, workspace):
    with_own_mounts(
        tmp_path,
        """cd project; deltabox create box; deltabox exec box -- sh -c 'echo new | tee a dir/b'
        mount --bind -r dir dir; if deltabox commit box; then false; fi
        grep first a; umount dir; deltabox commit box; grep new a; grep new dir/b""",
    )


def test_commit_after_going_back(sb, workspace):
    early = sb.checkpoint()
    sh(sb, "echo 1 > a; echo 1 > abandoned")
    commit(sb)
    sb.rollback(early)
    assert sb.read_file("a") == b"first\n"
    sh(sb, "echo 2 > dir/b")
    assert commit(sb) == {"written": ["a", "abandoned", "dir/b"]}
    assert host_manifest(workspace) == manifest(sb)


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
