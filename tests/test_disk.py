"""A sandbox's files behave like an ordinary disk, wherever they were made."""

import os
import subprocess

import pytest

from deltabox import Sandbox
from helpers import (
    GIT,
    PYTHON,
    Repl,
    in_and_out_of_home,
    manifest,
    ok,
    on_host,
    repository,
    secondary_group,
    sh,
    with_own_mounts,
)


@pytest.mark.parametrize(
    "rename",
    [
        f"""{PYTHON} -c 'import os; os.rename("tree", "moved")'""",
        """node -e 'fs.renameSync("tree", "moved")'""",
        "git mv tree moved",
    ],
    ids=["python", "node", "git"],
)
def test_a_directory_can_be_renamed(made, rename):
    sb = made("mkdir -p tree/x/y; echo 1 > tree/x/y/f; chmod 750 tree/x; git init -q; git add .")
    saved, before, inside = sb.checkpoint(), manifest(sb), manifest(sb, "tree")
    sh(sb, rename)
    assert manifest(sb, "moved") == inside
    assert manifest(sb.fork()[0], "moved") == inside
    sb.rollback(saved)
    assert manifest(sb) == before


@in_and_out_of_home
def test_a_rename_strands_nobody(made, restore):
    sb = made("mkdir -p tree/x other; echo 1 > tree/x/f; echo 2 > other/g")
    repl = Repl(sb, "import ctypes; top = os.getcwd()")
    sb = restore(sb, sb.checkpoint())
    repl = repl.inside(sb)
    repl("os.chdir('tree/x'); held = os.open('..', os.O_RDONLY); f = open('f', 'a', buffering=1)")
    repl("os.rename('../../tree', '../../moved'); f.write('more\\n')")
    assert repl("[os.getcwd()[len(top):], os.listdir(held), open('f').read()]") == [
        "/moved/x",
        ["x"],
        "1\nmore\n",
    ]
    exchange = "ctypes.CDLL(None).renameat2(-100, b'../../other', -100, b'../../dir', 2)"
    assert repl(exchange) == 0
    assert sh(sb, "cat dir/g other/b") == "2\nsecond"


@in_and_out_of_home
def test_hard_links_stay_one_file(made, workspace):
    sb = made("echo 1 > x; ln x dir/y")
    sb.checkpoint()
    check = 'test "$(stat -c "%h %a %s" dir/y)" = "2 600 4"; test x -ef dir/y'
    sh(sb, f"echo 2 >> x; chmod 600 x; {check}")
    ok("commit", sb.name)
    on_host(workspace, check)


def test_a_new_link_is_the_same_file(made):
    sb = made("echo 1 > x")
    sh(sb, f"""ln x y; test x -ef y; {PYTHON} -c 'import os; os.rename("x", "y")'; test x -ef y""")


def test_a_file_keeps_its_identity(made):
    sb = made(f"mkdir repo; cd repo; echo 1 > f; git init -q; git add .; {GIT} commit -qm 1")
    identity = sh(sb, "stat -c '%d %i' repo/f")
    sb.checkpoint()
    assert sh(sb, "stat -c '%d %i' repo/f") == identity
    assert sh(sb, "echo 2 >> repo/f; stat -c '%d %i' repo/f") == identity
    assert sh(sb, "git clone -q ./repo copy; cat copy/f") == "1"


def test_a_shared_mapping_sees_later_writes(made, restore):
    sb = made("echo old > f")
    repl = Repl(sb, "import mmap; m = mmap.mmap(os.open('f', os.O_RDONLY), 3, prot=mmap.PROT_READ)")
    saved = sb.checkpoint()
    write = "printf new | dd of=f conv=notrunc status=none"
    sh(sb, write)
    assert repl("m[:].decode()") == "new"
    sb = restore(sb, saved)
    assert repl.inside(sb)("m[:].decode()") == "old"
    sh(sb, write)
    assert repl.inside(sb)("m[:].decode()") == "new"


@pytest.mark.long
def test_twelve_hundred_checkpoints(sb):
    repl, saved = Repl(sb, "log = open('log', 'a', buffering=1)"), [None]
    for number in range(1, 1201):
        repl(f"log.write('{number:020}\\n')")
        saved.append(sb.checkpoint())
    for number in (1, 40, 501, 1200):
        expected = b"".join(b"%020d\n" % n for n in range(1, number + 1))
        sb.rollback(saved[number], discard=True)
        assert sb.read_file("log") == sb.fork(1, saved[number])[0].read_file("log") == expected


def test_make_rebuilds_nothing(made, workspace):
    sb = made(
        r"""echo 'int main(void) { return 0; }' > m.c; touch -d '1 minute ago' m.c
        printf 'm: m.o\n\tcc -o m m.o\nm.o: m.c\n\tcc -c m.c\n' > Makefile; make -s"""
    )
    sb.checkpoint()
    sh(sb, "make -q; ./m")
    fork = sb.fork()[0]
    sh(fork, "make -q")
    ok("commit", fork.name)
    on_host(workspace, "make -q; ./m")


def test_a_secondary_group_is_kept(workspace):
    group = secondary_group()
    os.chown(workspace / "a", -1, group)
    sb = Sandbox.create(workspace)
    sh(sb, "echo more >> a")
    ok("commit", sb.name)
    assert ((workspace / "a").read_text(), (workspace / "a").stat().st_gid) == (
        "first\nmore\n",
        group,
    )


def test_gits_index_is_fresh(made, restore):
    sb = made(f"touch -d '1 minute ago' a dir/b; git init -q; git add .; {GIT} commit -qm 1")
    patch = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-first\n+patched\n"
    work = f"git diff-index --quiet HEAD; git apply --index <<'E'\n{patch}E\n! git diff-index --quiet HEAD"
    saved = sb.checkpoint()
    sh(sb, work)
    sh(sb, "sed -i s/second/other/ dir/b")
    sh(restore(sb, saved), work)


def test_a_clean_repository_stays_clean(workspace):
    repository(workspace)
    sb = Sandbox.create(workspace)
    sb.rollback(sb.checkpoint(), rebuild=True)
    assert (
        sh(sb, "git status --porcelain --ignored; git add .; git diff --cached; ls -A")
        == ".git\na\ndir"
    )
    assert ok("commit", sb.name) == ""


def test_mounts_below_the_workspace_and_home(tmp_path):
    with_own_mounts(
        tmp_path,
        """mkdir -p project/below home/below; export HOME=$PWD/home
        for place in project home; do mount -t tmpfs none $place/below; echo host > $place/below/f; done
        cd project; export DELTABOX_HOME=$PWD/store; deltabox create box
        test "$(deltabox exec box -- sh -c 'ls; cat below/f ~/below/f' | xargs)" = 'below host host'
        deltabox exec box -- sh -c 'echo inside > below/f; echo inside > ~/below/f; true'
        test "$(cat below/f ~/below/f | xargs)" = 'host host'
        deltabox commit box; grep inside below/f""",
    )


def test_a_mount_that_is_newer_than_the_daemon(tmp_path):
    with_own_mounts(
        tmp_path,
        """deltabox ls; mkdir project; mount -t tmpfs none project; cd project; echo late > f
        deltabox create box; deltabox cp box:f g; grep late g""",
    )


def test_a_linked_worktree(workspace, tmp_path):
    repository(workspace)
    on_host(workspace, "git worktree add -q ../linked -b work")
    sb = Sandbox.create(tmp_path / "linked")
    saved = sb.checkpoint()
    sh(sb, f"echo 1 > a; {GIT} commit -qam abandoned")
    sb.rollback(saved)
    assert sh(sb, f"echo 2 > a; {GIT} commit -qam kept; git log --format=%s") == "kept\nstart"
    on_host(workspace, 'test "$(git log --format=%s work)" = start')
    ok("commit", sb.name)
    on_host(workspace, 'test "$(git log --format=%s work | xargs)" = "kept start"; git fsck')
    on_host(tmp_path / "linked", 'test -z "$(git status --porcelain)"; grep -q 2 a')


def test_symlinked_home_workspace_and_dotfiles(workspace, tmp_path, monkeypatch):
    on_host(
        tmp_path,
        """mkdir real-home; ln -s real-home home; ln -s project link; cd home; mkdir dotfiles
        git config -f dotfiles/git user.name linked; ln -s dotfiles/git .gitconfig; ln -s gone .profile""",
    )
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    sb = Sandbox.create(tmp_path / "link")
    links = f"~ ~/.gitconfig ~/.profile {tmp_path}/link"
    assert sh(sb, f"readlink {links}").split() == ["real-home", "dotfiles/git", "gone", "project"]
    assert sh(sb, f"git config user.name; cat {tmp_path}/link/a") == "linked\nfirst"
    resolver = "stat -c %F /etc/resolv.conf || true"
    assert sh(sb, resolver) == subprocess.getoutput(resolver)
