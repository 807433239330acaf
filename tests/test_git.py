"""Git work comes home by git's own means, and no commit or undo harms a repository."""

import hashlib
import json
import os
import shutil
import subprocess

import pytest

from deltabox import Sandbox
from helpers import IS_ROOT, SOURCE, cli, in_and_out_of_home, ok, on_host, repository, sh
from programs.manifest import manifest as host_manifest


@pytest.fixture(autouse=True)
def identity(monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@localhost")


def out(directory, script):
    """The words that a script prints on the host."""
    return " ".join(
        subprocess.check_output(["bash", "-ec", script], cwd=directory, text=True).split()
    )


def log(directory, revision="HEAD"):
    return out(
        directory, f"git fsck --no-dangling >&2; git log --topo-order --format=%s {revision} --"
    )


def refs(report):
    rows = report["refs"] if isinstance(report, dict) else report.refs
    return {row["ref"].removeprefix("refs/heads/"): row["action"] for row in rows}


@pytest.fixture
def repo(workspace):
    repository(workspace)
    return workspace


@pytest.fixture
def box(repo):
    return Sandbox.create(repo, name="box")


@pytest.fixture(autouse=True)
def no_old_records(store):
    shutil.rmtree(store / "commits/box", ignore_errors=True)


@pytest.mark.parametrize(
    ("harm", "shown"),
    [
        ("rm -rf .git", [""]),
        ("rm -rf .git; echo 'gitdir: /elsewhere' > .git", [""]),
        (
            "git stash clear; git branch -D unpushed; git tag -d v1",
            ["unpushed", "refs/tags/v1", "refs/stash"],
        ),
        (
            "git branch -f unpushed HEAD~; git reflog expire --expire=now --all; git gc --prune=now",
            ["unpushed"],
        ),
    ],
)
def test_what_is_deleted_inside_is_shown_and_not_applied(repo, harm, shown):
    on_host(
        repo,
        "git commit --allow-empty -m 2; git branch unpushed; git tag v1; echo 3 > a; git stash",
    )
    sb = Sandbox.create(repo)
    sh(sb, f"{harm}; echo 2 > dir/b")
    before = host_manifest(repo / ".git")
    assert refs(sb.status()) == dict.fromkeys(shown, "kept")
    assert "in the sandbox)" in ok("status", sb.name)
    assert sb.commit().written == ["dir/b"] and host_manifest(repo / ".git") == before


def test_a_history_that_was_begun_anew_lands_aside(box, repo):
    sh(box, "rm -rf .git; git init -b main; git add .; git commit -m anew")
    box.commit()
    assert (log(repo), log(repo, "deltabox/box/main")) == ("start", "anew")


def test_commits_branches_tags_head_and_index_follow_and_go_back(box, repo):
    state = "git for-each-ref; git symbolic-ref HEAD; git ls-files --stage; git status --short"
    before = out(repo, state)
    sh(
        box,
        "echo 1 > a; git commit -am one; git tag -am v1 v1; git checkout -b topic; git mv dir/b c",
    )
    sh(box, "git commit -m two; echo staged > a; git add a; echo more >> a; git gc")
    assert refs(box.status()) == {
        "main": "advanced",
        "topic": "created",
        "refs/tags/v1": "created",
        "HEAD": "moved",
    }
    assert "topic: new, 2 commits\n      two\n      one" in ok("status", "box")
    for _ in range(2):
        box.commit()
        on_host(repo, "git diff-files --quiet c")
        assert out(repo, state) == " ".join(sh(box, state).split()) and log(repo) == "two one start"
        assert box.status()["refs"] == []
        objects = out(repo, "git cat-file --batch-all-objects --batch-check")
        box.commit(undo=True)
        assert out(repo, state) == before
        assert out(repo, "git cat-file --batch-all-objects --batch-check") == objects


def test_both_sides_use_git(repo):
    on_host(repo, "echo '*.pyc' > .gitignore; git add .; git commit --amend -m start")
    sb = Sandbox.create(repo)
    sh(sb, "git checkout -b agent; echo s | tee a x.pyc; git commit -am agent")
    on_host(
        repo, "echo h | tee dir/b x.pyc; git commit -am user; echo h > new; git add new; git gc"
    )
    assert sb.commit().written == ["a"]
    assert (log(repo), log(repo, "agent")) == ("user start", "agent start")
    assert (
        out(repo, "git branch --show-current; git status --short; cat x.pyc") == "main M a A new h"
    )


def test_both_sides_stage(box, repo):
    sh(box, "echo s | tee a both; git add .")
    on_host(repo, "echo h | tee dir/b both; git add .; echo s > both")
    box.commit()
    assert out(repo, "git show :a :dir/b :both") == "s h h"


def test_a_branch_that_both_moved_lands_aside(box, repo):
    sh(box, "echo s > a; git commit -am one")
    on_host(repo, "echo h > dir/b; git commit -am host")
    assert "main: lands as deltabox/box/main, 1 commit (both sides moved it)" in ok("commit", "box")
    sh(box, "git commit --allow-empty -m two")
    box.commit()
    sh(box, "git commit --allow-empty --amend -m three")
    box.commit()
    assert log(repo) == "host start" and log(repo, "deltabox/box/main") == "two one start"
    assert log(repo, "deltabox/box/main-2") == "three one start"


@pytest.mark.parametrize(
    ("host", "inside"), [("fix", "fix"), ("fix", "fix/it"), ("deltabox fix", "fix")]
)
def test_both_sides_make_a_name(tmp_path, host, inside):
    (top := tmp_path / "objects/project").mkdir(parents=True)
    repository(top, "touch a")
    sb = Sandbox.create(top, name="box")
    sh(sb, f"git branch {inside} $(git commit-tree -m sandbox HEAD:); git tag v {inside}")
    on_host(top, f"for b in {host}; do git branch $b; done; git tag v")
    landed = [row["to"] for row in sb.commit().refs]
    assert [log(top, name) for name in ("fix", "v", *landed)] == ["start"] * 2 + ["sandbox"] * 2


def test_stashes_and_detached_commits_get_branches(box, repo):
    sh(
        box,
        "echo 1 > a; git stash; echo 2 > a; git stash; git checkout --detach; git commit --allow-empty -m loose",
    )
    on_host(repo, "git commit --allow-empty -m host")
    landed = [row["to"] for row in box.commit().refs]
    assert sorted(out(repo, f"git show {name}:a") for name in landed) == ["1", "2", "first"]
    assert log(repo, "deltabox/box/detached") == "loose start"


@pytest.mark.parametrize(
    "use",
    [
        "git worktree add ../other side",
        "git checkout side; GIT_SEQUENCE_EDITOR='echo break >' git rebase -i HEAD",
    ],
)
def test_a_branch_that_the_host_is_using_does_not_move(repo, use):
    on_host(repo, "git branch side")
    sb = Sandbox.create(repo)
    sh(sb, "git branch -f side $(git commit-tree -p HEAD -m more HEAD:)")
    on_host(repo, use)
    assert refs(sb.commit()) == {"side": "set aside"} and log(repo, "side") == "start"


def test_an_undo_keeps_what_the_host_built(box, repo):
    sh(box, "echo s > a; git commit -am agent; git branch extra")
    box.commit()
    on_host(repo, "echo h > dir/b; git commit -am user")
    assert refs(box.commit(undo=True)) == {"main": "kept", "extra": "removed"}
    assert log(repo) == "user agent start"


def test_an_undo_keeps_a_branch_that_alone_has_the_hosts_commits(repo):
    on_host(repo, "git branch mine $(git commit-tree -p HEAD -m mine HEAD:)")
    sb = Sandbox.create(repo)
    sh(sb, "git branch agent $(git commit-tree -p mine -m agent HEAD:)")
    sb.commit()
    on_host(repo, "git branch -D mine")
    assert (
        refs(sb.commit(undo=True)) == {"agent": "kept"} and log(repo, "agent") == "agent mine start"
    )


@pytest.mark.parametrize("lock", ["index", "HEAD", "refs/heads/main"])
def test_gits_locks_are_honoured(box, repo, lock):
    sh(box, "echo s > a; git commit -am agent")
    for options, wanted in (([], "agent start"), (["--undo"], "start")):
        (repo / f".git/{lock}.lock").touch()
        before = host_manifest(repo)
        result = cli("commit", "box", *options)
        assert (
            result.returncode == 1
            and f"{lock}.lock" in result.stderr
            and host_manifest(repo) == before
        )
        (repo / f".git/{lock}.lock").unlink()
        ok("commit", "box", *options)
        assert log(repo) == wanted


@pytest.mark.parametrize("way_out", [[], ["--undo"]])
@pytest.mark.parametrize("point", ["recorded", "refs", "head", "applied"])
def test_killed_amid_git(box, repo, point, way_out):
    sh(box, "echo 1 > a; git commit -am one; git checkout -b topic; echo 2 > a; git commit -am two")
    assert (
        cli("commit", "box", env=os.environ | {"DELTABOX_FAULT": f"commit-{point}:1"}).returncode
        == -9
    )
    ok("commit", "box", *way_out)
    assert out(repo, "git status --short --branch") == ("## main" if way_out else "## topic")
    assert log(repo) == ("start" if way_out else "two one start")


def test_nothing_of_the_sandbox_runs_on_the_host(box, repo, tmp_path):
    run = f"touch {tmp_path}/ran"
    sh(box, "echo '* filter=x diff=x merge=x' > .gitattributes; git add .; git commit -m work")
    sh(
        box,
        f"for key in core.fsmonitor filter.x.clean diff.x.textconv uploadpack.packObjectsHook; "
        f"do git config $key '{run}'; done",
    )
    sh(
        box,
        f"cd .git/hooks; for h in reference-transaction post-index-change; do echo '{run}' > $h; chmod +x $h; done",
    )
    for arguments in (
        ["status"],
        ["diff"],
        ["commit", "--branch=b"],
        ["commit"],
        ["sync"],
        ["commit", "--undo"],
    ):
        ok(*arguments, "box")
    assert log(repo, "b") == "work start" and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "damage",
    [
        "git update-ref refs/heads/bad $(printf 'tree %s\\nauthor x\\n\\n' $(git rev-parse HEAD:) | "
        "git hash-object -t commit -w --literally --stdin)",
        "git branch bad $(git commit-tree -m x $(git mktree <<< \"040000 tree $(git rev-parse HEAD:)\"$'\\t.git'))",
        "printf '%040d\\n' 1 > .git/refs/heads/bad",
        "git branch bad $(git commit-tree -m x HEAD:); echo junk > .git/HEAD",
    ],
)
def test_a_damaged_repository_stays_behind_and_the_files_come(box, repo, damage):
    sh(box, f"echo 1 > a; {damage}")
    before = out(repo, "find .git -type f ! -name 'tmp_*' | sort")
    result = cli("commit", "box")
    assert result.returncode == 1 and "failed\t.git\t" in result.stderr
    assert out(repo, "cat a; find .git -type f ! -name 'tmp_*' | sort") == f"1 {before}"
    assert cli("commit", "box").returncode == 1 and ok("commit", "box", "--exclude", ".git") == ""


def test_the_sandbox_cannot_borrow_objects_of_the_host(repo, tmp_path):
    (secret := tmp_path / "secret").mkdir()
    repository(secret, "echo secret > f")
    sb = Sandbox.create(repo, hide=[secret])
    sh(
        sb,
        f"echo {secret}/.git/objects > .git/objects/info/alternates; "
        f"ln -s {secret}/.git/objects/?? .git/objects || true",
    )
    sh(sb, f"echo {out(secret, 'git rev-parse HEAD')} > .git/refs/heads/loot")
    assert cli("commit", sb.name).returncode == 1 and out(repo, "git branch") == "* main"


def test_withholding_follows_the_configuration(repo):
    on_host(
        repo,
        """git config include.path ../shared.ini; git config core.hooksPath tools/hooks
        git config includeIf.onbranch:other.path ../later.ini; git config filter.x.clean 'sh dir/clean.sh %f'
        ln -s ../../dir/check .git/hooks/pre-push; git init -q nested; git -C nested config core.hooksPath h""",
    )
    sb = Sandbox.create(repo)
    guarded = [
        ".devcontainer/devcontainer.json",
        ".git/rebase-merge/git-rebase-todo",
        ".pre-commit-config.yaml",
    ]
    guarded += [
        "dir/check",
        "dir/clean.sh",
        "later.ini",
        "nested/h/pre-commit",
        "shared.ini",
        "tools/hooks/pre-commit",
    ]
    sh(
        sb,
        f"for f in {' '.join(guarded)} tools/plain; do mkdir -p $(dirname $f); echo '#x' > $f; done",
    )
    assert sorted(row["path"] for row in sb.status()["withheld"] if row["reason"]) == guarded
    assert sorted(sb.commit().withheld) == guarded
    assert out(repo, "grep -rlx '#x' .; ls .git | grep rebase || true") == "./tools/plain"
    assert sb.commit("tools/hooks").written == ["tools/hooks", "tools/hooks/pre-commit"]


def test_a_symlink_cannot_lead_git_to_hooks(repo):
    on_host(repo, "git config core.hooksPath tools/hooks")
    sb = Sandbox.create(repo)
    sh(sb, "mkdir dir/hooks; touch dir/hooks/pre-commit; ln -s dir tools")
    assert sb.commit().withheld == ["tools"]


def test_starting_below_the_top(repo):
    on_host(repo, """touch secret; echo '{"hide": ["../secret"]}' > dir/.deltabox.json""")
    ok("create", "box", cwd=repo / "dir")
    sb = Sandbox.connect("box")
    assert sh(sb, "ls ..").split() == ["a", "dir"]
    assert sh(sb, "pwd; echo 1 > ../a; git commit -qam sibling") == str(repo / "dir")
    ok("cp", "box:b", "../copy", cwd=repo)
    assert sb.read_file("b") == (repo / "../copy").read_bytes() == b"second\n"
    assert sb.commit().written == ["a"] and log(repo) == "sibling start"
    sh(sb, "rm -r ../dir")
    assert sh(sb.fork()[0], "pwd") == str(repo)
    named = ok("create", "-w", ".", cwd=repo / "dir")
    assert Sandbox.connect(named).status()["workspace"] == str(repo / "dir")
    home = ok("create", cwd=repo / "dir", env=os.environ | {"HOME": str(repo)})
    assert Sandbox.connect(home).status()["workspace"] == str(repo / "dir")


@pytest.mark.parametrize(
    "swap",
    [
        "mv y x",
        "cp -p y x",
        "rm x; ln y x",
        "mv x t; mv y x; mv t y",
        "echo 2 > x; touch -r y x",
        "ln -s . here; mv y here/x",
        "cd ..; mv one t; mv two one; cd one",
    ],
)
def test_git_inside_sees_a_file_that_takes_the_place_of_its_like(repo, swap):
    on_host(
        repo,
        "mkdir one two; echo 1 > one/x; echo 2 | tee one/y two/x; touch -d '1 hour ago' one/* two/*",
    )
    on_host(repo, "git add .; git commit -m twins")
    sb = Sandbox.create(repo)
    assert sh(sb, f"cd one; {swap}; git status -s x; git status -s x").split() == ["M", "x"] * 2
    assert sh(sb.fork()[0], "git diff-index --name-only HEAD a dir one/x") == "one/x"


def test_git_inside_still_doubts_after_a_copy_and_a_sync(repo, tmp_path):
    on_host(
        repo, "echo 1 > x; echo 2 > ../y; touch -d '1 hour ago' x ../y; git add .; git commit -m x"
    )
    sb = Sandbox.create(repo)
    sb.copy_in(tmp_path / "y", "x")
    on_host(repo, "echo host > a; git commit -am host")
    sb.sync()
    assert sh(sb, "git status --short") == "M x"


SUBMODULE = "git -c protocol.file.allow=always submodule add"


def test_submodules_nested_repositories_and_worktrees(repo, tmp_path):
    (tmp_path / "library").mkdir()
    repository(tmp_path / "library", "touch f")
    on_host(repo, f"{SUBMODULE} ../library old; git commit -m module; git clone ../library nested")
    on_host(
        repo,
        "git worktree add tree; git clone --bare ../library bare.git; printf '/tree\\n/nested\\n' > .git/info/exclude",
    )
    sb = Sandbox.create(repo)
    sh(
        sb,
        f"{SUBMODULE} ./nested new || {SUBMODULE} $PWD/nested new; git clone --depth 1 file://$PWD cloned",
    )
    places = ["old", "new", "nested", "tree", "cloned"]
    sh(
        sb,
        f"for d in {' '.join(places)}; do (cd $d; echo $d > f; git add f; git commit -m $d); done",
    )
    sh(
        sb,
        "git -C nested push ../bare.git main; git add old new; git commit -m modules; "
        "git worktree add /tmp/w; git -C /tmp/w commit --allow-empty -m w",
    )
    sb.commit(ignored=True)
    for place in places:
        assert log(repo / place).startswith(place) and out(repo / place, "git status --short") == ""
    assert log(repo / "bare.git") == "nested start" and log(repo, "w").startswith("w modules")
    assert out(repo, "git status --short") == "?? bare.git/ ?? cloned/"
    sh(sb, "rm -rf nested bare.git cloned")
    sb.commit(ignored=True)
    assert log(repo / "nested") == log(repo / "bare.git") == "nested start"


def test_a_worktree_whose_files_stay_behind_does_not_follow(repo):
    on_host(repo, "git worktree add trees/side; echo trees > .git/info/exclude")
    sb = Sandbox.create(repo)
    sh(sb, "cd trees/side; echo 1 > a; git commit -am inside")
    assert refs(sb.commit()) == {"side": "set aside"}
    assert out(repo / "trees/side", "git status --short; cat a") == "first"


def test_naming_all_of_a_linked_worktree_brings_its_commits(repo, tmp_path):
    on_host(repo, "git worktree add ../linked")
    sb = Sandbox.create(tmp_path / "linked")
    sh(sb, "echo 1 | tee a dir/b; git commit -am inside")
    assert sb.commit("a").refs == [] and refs(sb.commit(tmp_path / "linked")) == {
        "linked": "advanced"
    }


@pytest.mark.parametrize("options", ["", "--object-format=sha256"])
def test_a_repository_that_was_made_inside(sb, workspace, options):
    sh(sb, f"git init -b trunk {options}; git add .; git commit -m one")
    assert refs(sb.status()) == {"": "created", "trunk": "created"}
    assert sb.commit().withheld == [".git/config"]
    sh(sb, "echo 2 > a; git commit -am two")
    sb.commit()
    assert (
        log(workspace) == "two one" and out(workspace, "git status --short --branch") == "## trunk"
    )


def test_lfs_objects_come_home_checked(box, repo):
    def store(content, name):
        box.write_file(path := f".git/lfs/objects/{name[:2]}/{name[2:4]}/{name}", content)
        sh(box, "git commit --allow-empty -m pointer")
        return repo / path

    path = store(b"large", hashlib.sha256(b"large").hexdigest())
    box.commit()
    box.commit(undo=True)
    assert path.read_bytes() == b"large"
    forged = store(b"forged", hashlib.sha256(b"true").hexdigest())
    assert "is damaged" in cli("commit", "box").stderr and not forged.exists()


def test_onto_a_branch(box, repo):
    sh(
        box,
        "echo 1 > a; touch brief; git add .; git commit -m agent; rm brief dir/b; echo 2 > dir/new",
    )
    sh(box, "echo '*.o' > .gitignore; touch x.o .envrc; chmod +x a; ln -s a link")
    on_host(repo, "echo host > a; git add a")
    state = "git status --short --branch; cksum .git/index a"
    before = out(repo, state)
    report = box.commit(branch="review")
    assert (report.withheld, report.ignored, refs(report)) == (
        [".envrc"],
        ["x.o"],
        {"review": "created"},
    )
    listing = "git ls-tree -r --format='%(objectmode) %(path)' review"
    assert out(repo, listing) == "100644 .gitignore 100755 a 100644 dir/new 120000 link"
    assert log(repo, "review") == "Uncommitted work of the sandbox box agent start"
    assert refs(box.commit(branch="review")) == {"review": "kept"}
    sh(box, "echo 3 > a; git commit -m more a")
    assert refs(box.commit(branch="review")) == {"review": "advanced"}
    assert out(repo, "git show review:a") == "3" and out(repo, state) == before
    on_host(repo, "git branch mine $(git commit-tree -m mine HEAD:)")
    for name, why in (("main", "checked out"), ("mine", "sandbox lacks"), ("a..b", "not a name")):
        assert why in cli("commit", "box", "--branch", name).stderr
    box.commit(undo=True), box.commit(undo=True)
    assert out(repo, "git branch") == "* main mine"


def test_root_leaves_a_users_repository_the_users(repo):
    owner = 65534 if IS_ROOT else os.getuid()
    on_host(repo, f"chown -R {owner} .")
    sb = Sandbox.create(repo)
    sh(
        sb,
        "echo 1 > a; git -c safe.directory='*' --git-dir=.git commit -am one; git --git-dir=.git branch x/y",
    )
    assert refs(sb.commit()) == {"main": "advanced", "x/y": "created"}
    assert out(repo, f"find .git ! -uid {owner}") == ""


@pytest.mark.parametrize("host_builds", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_the_undo_record_of_each_version(tmp_path, use_store, version, host_builds):
    """tests/samples/make-undo says what is in it."""
    subprocess.run(
        [
            "tar",
            "-xpf",
            SOURCE / f"tests/samples/undo-{version}.tar.gz",
            "--no-same-owner",
            "-C",
            tmp_path,
        ],
        check=True,
    )
    repo = tmp_path / "project"
    for file in (
        *use_store("store").glob("commits/*/*/changes-*"),
        *tmp_path.glob("store/commits/*/*/repositories"),
    ):
        file.write_bytes(file.read_bytes().replace(b"/tmp/deltabox-undo-sample", bytes(tmp_path)))
    on_host(repo, "git status" + "; git commit --allow-empty -m user" * host_builds)
    agents = out(repo, "git rev-parse main")
    assert json.loads(ok("commit", "sample", "--undo", "--json"))["conflicts"] == []
    assert out(repo, "cat a; ls; wc -l < long") == "first a long 9000"
    assert log(repo) == ("user agent start" if host_builds else "start") and log(repo, agents)
    assert host_builds or out(repo, "git status --short") == ""


@in_and_out_of_home
def test_work_on_commits_that_the_host_has_since_pruned(repo):
    on_host(
        repo, "git checkout -qb side; git commit -qm pruned --allow-empty; git checkout -q main"
    )
    box = Sandbox.create(repo, name="box")
    sh(box, "git branch work $(git commit-tree -p side -m later side^{tree})")
    on_host(
        repo, "git branch -qD side; git reflog expire --expire=now --all; git gc -q --prune=now"
    )
    ok("commit", "box")
    assert log(repo, "work") == "later pruned start"
