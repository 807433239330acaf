"""A review shows what matters: status, and what git ignores."""

import json
import os
import random
import subprocess

import pytest

from deltabox import Sandbox
from helpers import cli, disk_used, how_many, manifest, ok, on_host, repository, sh


def listed(sb, *arguments):
    return sorted(row["path"] for row in json.loads(ok("diff", sb.name, "--json", *arguments)))


@pytest.fixture
def built(workspace):
    repository(workspace, r"printf 'node_modules\n*.pyc\n' > .gitignore")
    sb = Sandbox.create(workspace)
    sh(
        sb,
        "mkdir -p node_modules/x dir/cache /tmp/t; touch node_modules/x/{1..300} dir/cache/b.pyc .envrc",
    )
    sh(sb, r"printf '1\n2\n' > a; rm dir/b; printf '\0' > $'odd\e[0m'")
    return sb


def test_status_fits_a_screen(built):
    assert ok("status", built.name).splitlines() == [
        "3 files changed",
        "  M  a        +2 -1",
        "  D  dir/b    +0 -1",
        r"  A  odd\x1b[0m",
        "Withheld, since they could run on the host; commit one by its path:",
        "  .envrc  a shell or a debugger runs it",
        "Ignored, and left behind unless named or with --ignored:",
        "  dir/cache/b.pyc",
        "  node_modules/",
        "Changed outside the workspace, which stays behind:",
        "  /tmp/t/",
    ]
    assert built.status() == json.loads(ok("status", built.name, "--json"))
    assert built.status()["files"][0] == {"status": "M", "path": "a", "added": 2, "deleted": 1}
    assert "  and 284 more" in ok("status", built.name, "--ignored")


def test_run_ends_with_the_same_summary(workspace):
    result = cli(
        "run",
        "--name",
        "box",
        "--json",
        "--",
        "sh",
        "-c",
        "echo 1 >> a; touch .envrc",
        cwd=workspace,
    )
    assert ok("status", "box") in result.stderr
    assert json.loads(result.stdout)["status"] == Sandbox.connect("box").status()


def test_ignored_files_come_only_when_asked_for(built, workspace):
    assert listed(built) == [".envrc", "a", "dir/b", "odd\x1b[0m"]
    assert listed(built, "--", "dir") == ["dir/b"] and len(listed(built, "--ignored")) == 305
    assert listed(built, "base", "now", "--", "node_modules/x/7", "a") == ["a", "node_modules/x/7"]
    assert built.diff(paths="a") == built.diff(exclude=["dir", ".envrc", "odd\x1b[0m"])
    assert built.commit().ignored == ["dir/cache/b.pyc", "node_modules"]
    assert os.listdir(workspace / "dir") == [] and not (workspace / "node_modules").exists()
    assert len(built.commit("node_modules/x").written) == 302
    assert built.commit(ignored=True).written == ["dir/cache", "dir/cache/b.pyc"]
    assert built.status()["ignored"] == []


def test_what_a_review_leaves_unread_is_still_saved(built, restore):
    sh(
        built,
        "rm node_modules/x/???*; rm node_modules/x/??; ln a node_modules/twin; "
        "echo 1 > /tmp/t/f; head -c 5M /dev/urandom > big.pyc",
    )
    for change in (
        "true",
        "echo 2 | tee -a a /tmp/t/f >> big.pyc; rm -r node_modules/x; mkdir node_modules/y",
    ):
        built.status(), sh(built, change), built.diff(paths="dir"), built.status()
        files, saved = [manifest(built), manifest(built, "/tmp/t")], built.checkpoint()
        sh(
            built,
            "rm -r node_modules /tmp/t; mkdir node_modules; touch node_modules/z; echo > big.pyc",
        )
        built.status()
        built = restore(built, saved)
        assert [manifest(built), manifest(built, "/tmp/t")] == files


@pytest.mark.parametrize(
    "form",
    [
        "true",
        "git update-index --index-version 4",
        "git update-index --split-index",
        "git add -Nf dir/new",
    ],
)
def test_a_tracked_file_is_never_ignored(workspace, form):
    repository(
        workspace,
        "mkdir dir/deep; touch dir/deep/gone dir/new; git add dir/b dir/deep; echo dir > .gitignore",
    )
    on_host(workspace, f"{form}; touch dir/mine")
    sb = Sandbox.create(workspace)
    sh(
        sb,
        "echo 1 | tee dir/b dir/forced dir/other; git add -f dir/forced; git rm dir/deep/gone; rm dir/mine",
    )
    assert listed(sb) == ["dir/b", "dir/deep/gone", "dir/forced"]


@pytest.mark.parametrize("version", [2, 4])
def test_a_damaged_index_harms_nothing(workspace, version):
    repository(workspace, "echo dir > .gitignore; git add -f dir")
    on_host(workspace, f"git update-index --index-version {version}")
    sb, rng, whole = (
        Sandbox.create(workspace),
        random.Random(1),
        (workspace / ".git/index").read_bytes(),
    )
    sh(sb, "echo 1 | tee a dir/new")
    for _ in range(30):
        damaged = bytearray(whole[: rng.choice([len(whole), rng.randrange(1, len(whole))])])
        damaged[rng.randrange(len(damaged))] = rng.choice([0, 128, 255])
        sb.write_file(".git/index", bytes(damaged))
        assert listed(sb) == ["a"]


def test_deleting_the_rules_does_not_delete_what_they_ignore(workspace):
    on_host(workspace, "echo .env > .gitignore; echo key > .env")
    sb = Sandbox.create(workspace)
    sh(sb, "rm .gitignore .env")
    assert sb.commit().written == [".gitignore"] and (workspace / ".env").exists()


NAMES = ["a", "b.o", "ab", "x y", "#", "!", "[c]", "é"]
PIECES = [
    *NAMES,
    "*",
    "**",
    "*.o",
    "?b",
    "[ab]",
    "[!a]*",
    "a*",
    "\\#",
    "\\!",
    "\\[c]",
    "a ",
    "[[:alpha:]]",
]


@pytest.mark.parametrize("seed", range(how_many("EXAMPLES", quick=2, full=5)))
def test_it_ignores_what_git_does(tmp_path, seed):
    rng, top = random.Random(seed), tmp_path / "random"

    def path(names, most):
        return "/".join(rng.choices(names, k=rng.randint(1, most)))

    def rules():
        lines = (
            rng.choice(["", "", "!", "/"])
            + path(PIECES, rng.choice([1, 3]))
            + rng.choice(["", "", "/"])
            for _ in range(4)
        )
        return (rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(lines)).encode()

    subprocess.run(["git", "init", "-q", top], check=True)
    (tmp_path / "global").write_bytes(rules())
    (top / ".git/info/exclude").write_bytes(rules())
    on_host(top, f"git config core.excludesFile {tmp_path}/global")
    sb = Sandbox.create(top)
    sb.exec(
        [
            "sh",
            "-c",
            'for f; do mkdir -p "./$(dirname "$f")" && touch "./$f"; done',
            "sh",
            *(path(NAMES, 4) for _ in range(120)),
        ]
    )
    for _ in range(6):
        sb.exec(
            ["sh", "-c", 'cat > "$0/.gitignore"', rng.choice([".", path(NAMES, 2)])], input=rules()
        )
        by_git = sh(sb, "git ls-files -z --others --exclude-standard").split("\0")[:-1]
        assert listed(sb) == sorted(by_git)


def test_lines_are_counted_as_git_counts_them(workspace):
    rng = random.Random(1)

    def text():
        lines = (
            rng.sample(range(12), rng.randrange(8))
            if rng.random() < 0.5
            else sorted(rng.sample(range(12), 8))
        )
        return "\n".join(map(str, lines)) + rng.choice(["\n", "\n", "\r\n", ""])

    for name in range(60):
        (workspace / str(name)).write_text(text())
    repository(workspace)
    sb = Sandbox.create(workspace)
    for name in range(65):
        sb.write_file(str(name), text())
    by_git = sh(sb, "git add .; git diff --cached --numstat --no-renames").splitlines()
    assert [
        f"{row['added']}\t{row['deleted']}\t{row['path']}" for row in sb.status()["files"]
    ] == by_git


def test_a_touch_is_no_change_and_hides_none(workspace):
    on_host(workspace, "seq 9000 > long; head -c 5M /dev/zero > large")
    sb = Sandbox.create(workspace)
    touched = (sh(sb, "touch a long large"), sb.checkpoint())[1]
    assert sb.status()["files"] == [] and sb.diff() == b""
    sh(sb, "touch -r a /tmp/time; echo First > a; touch -r /tmp/time a")
    assert listed(sb) == ["a"]
    sb.commit()
    sb.rollback(touched)
    assert b"-First\n+first" in sb.diff()


def test_a_huge_file_is_listed_and_not_copied(sb, store):
    sh(sb, "head -c 5M /dev/urandom > huge; truncate -s 1G huge")
    before = disk_used(store)
    assert sb.status()["files"] == [{"status": "A", "path": "huge", "added": None, "deleted": None}]
    assert disk_used(store) - before < 1 << 20


def test_a_host_without_git(sb, workspace):
    sh(sb, "echo more >> a")
    assert "M  a  +1 -0" in ok("status", sb.name, env=os.environ | {"PATH": "/nowhere"})
    assert "1 changed" in ok("commit", sb.name, env=os.environ | {"PATH": "/nowhere"})


def test_work_is_not_removed_in_silence(built, workspace):
    clean = Sandbox.create(workspace)
    sh(built, "git branch topic")
    ok("daemon", "stop")
    said = cli("rm", clean.name, built.name).stderr
    work = "4 changed files, 1 branch or tag, 2 ignored paths"
    assert said == f'deltabox: removing "{built.name}" with work that was not committed: {work}\n'
