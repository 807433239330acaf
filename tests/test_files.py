"""Files come back exactly, by every path."""

import os

from deltabox import Sandbox
from helpers import (
    GIT,
    IS_ROOT,
    Repl,
    by_rewind_when_quick,
    in_and_out_of_home,
    manifest,
    on_host,
    sh,
)
from programs.manifest import manifest as host_manifest


@in_and_out_of_home
def test_a_workspace_has_a_mount_of_its_own_only_out_of_home(sb, workspace):
    own = sh(sb, "stat -c %m .") == str(workspace)
    assert own != workspace.is_relative_to(os.environ["HOME"])


@in_and_out_of_home
def test_snapshot_is_exact_and_private(workspace):
    on_host(workspace, "ln a twin; ln -s ../x link; mkfifo pipe; truncate -s 1M holes; chmod 750 .")
    os.setxattr(workspace / "a", "user.note", b"kept")
    before = host_manifest(workspace)
    sb = Sandbox.create(workspace)
    on_host(workspace, "echo later > dir/b; touch new")
    assert manifest(sb) == before


@in_and_out_of_home
def test_git_work_is_undone(workspace, restore):
    on_host(
        workspace,
        f"git init -q; seq 30 > a; echo '*.o' > .gitignore; git add .; {GIT} commit -qm 1",
    )
    sb = Sandbox.create(workspace)
    sh(sb, "echo x > untracked; echo y > ignored.o")
    saved, before = sb.checkpoint(), manifest(sb)
    sh(
        sb,
        f"""sed -i 's/^1$/one/; s/^30$/thirty/' a; rm untracked; chmod 600 dir/b; echo z > ignored.o
        printf 'y\\nn\\n' | git add -p a; {GIT} commit -qm 2""",
    )
    assert manifest(sb) != before
    assert manifest(restore(sb, saved)) == before


@in_and_out_of_home
def test_replaced_link_library_and_program(sb, restore):
    sb.write_file("lib.c", "int answer(void) { return ANSWER; }")
    sh(sb, "cc -shared -fPIC -DANSWER=1 lib.c -o lib.so; cp /bin/cat cat; echo A > A; echo B > B")
    repl = Repl(sb, "import ctypes; lib = ctypes.CDLL('./lib.so')")
    cat = sb.spawn(["./cat"])
    cat.write(b"up\n")
    assert cat.readline() == b"up\n"
    saved, before = sb.checkpoint(), manifest(sb)
    sh(sb, "ln -f B A; cc -shared -fPIC -DANSWER=2 lib.c -o n; mv n lib.so; cp /bin/ls n; mv n cat")
    sb = restore(sb, saved, changed=True)
    assert manifest(sb) == before
    assert repl.inside(sb)("lib.answer()") == 1
    sb.process(cat.pid).write(b"still\n")
    assert sb.process(cat.pid).readline() == b"still\n"
    sb.checkpoint()


@in_and_out_of_home
def test_running_program_is_replaced_by_the_rewind(sb):
    sh(sb, "cp /bin/sleep sleep")
    sleeper = sb.spawn(["./sleep", "300"])
    saved, before = sb.checkpoint(), manifest(sb)
    sh(sb, "chmod 700 sleep")
    sb.rollback(saved)
    assert manifest(sb) == before
    assert sh(sb, f"readlink /proc/{sleeper.pid}/exe").endswith("/sleep")


@in_and_out_of_home
def test_writes_that_raise_no_event_on_a_name(sb, restore):
    repl = Repl(
        sb, "import mmap; os.mkdir('far'); open('x', 'w').write('0' * 9); os.link('x', 'far/y')"
    )
    repl("f = os.open('mapped', os.O_RDWR | os.O_CREAT); os.ftruncate(f, 9); m = mmap.mmap(f, 9)")
    repl("m[:3] = b'old'; t = os.open('.', os.O_TMPFILE | os.O_RDWR); os.write(t, b'one ')")
    repl("os.link(f'/proc/self/fd/{t}', 'linked', src_dir_fd=t, follow_symlinks=True)")
    sb.checkpoint(files_only=True)
    repl("os.write(t, b'two'); os.close(t); m[:3] = b'new'; open('far/y', 'r+').write('y')")
    saved = sb.checkpoint()
    repl("m[:3] = b'bad'; open('x', 'w').write('bad'); os.unlink('linked')")
    sb = restore(sb, saved)
    assert sb.read_file("linked") == b"one two"
    assert sb.read_file("mapped")[:3] == b"new"
    assert sb.read_file("x") == sb.read_file("far/y") == b"y00000000"
    assert sh(sb, "echo more >> x; stat -c '%h %s' far/y") == "2 14"


@by_rewind_when_quick
def test_more_events_than_the_queue_holds(sb, restore):
    saved, before = sb.checkpoint(), manifest(sb)
    repl = Repl(sb, "for i in range(20000): os.mkdir(f'dir/{i}'); os.rmdir(f'dir/{i}')")
    repl("open('a', 'w').write('late'); os.unlink('dir/b')")
    later, after = sb.checkpoint(), manifest(sb)
    assert manifest(restore(sb, saved, changed=True)) == before
    assert manifest(restore(sb, later, changed=True)) == after


@in_and_out_of_home
def test_holes_stay(sb, restore):
    sh(sb, "truncate -s 10G sparse; echo end >> sparse")
    saved = sb.checkpoint()
    sh(sb, "dd if=/dev/urandom of=sparse bs=1M count=2 seek=9 conv=notrunc status=none")
    sb = restore(sb, saved)
    assert int(sh(sb, "stat -c %b sparse")) < 100
    assert sh(sb, "cmp -n 20M sparse /dev/zero; tail -c 4 sparse") == "end"


@in_and_out_of_home
def test_scratch_space_and_home_roll_back(sb, restore):
    places = "/tmp/x /dev/shm/x /run/x ~/x"
    sh(sb, f"for p in {places}; do echo 1 > $p; done")
    saved = sb.checkpoint()
    sh(sb, f"for p in {places}; do echo 2 > $p; done")
    assert sh(restore(sb, saved), f"cat {places}").split() == ["1"] * 4


def test_a_package_installs_and_rolls_back_as_root_only(sb, restore):
    sb.write_file("p/DEBIAN/control", "Package: probe\nVersion: 1\nArchitecture: all\n")
    sb.write_file("p/usr/bin/deltabox-probe", "#!/bin/sh\necho installed\n")
    sh(sb, "chmod -R 755 p; dpkg-deb -b p p.deb")
    before = sb.checkpoint()
    assert (sb.exec("dpkg -i p.deb").exit_code == 0) == IS_ROOT
    after = sb.checkpoint()
    probe = "dpkg -s probe && deltabox-probe"
    assert restore(sb, before).exec(probe).exit_code != 0
    assert (restore(sb, after).exec(probe).exit_code == 0) == IS_ROOT
    assert not os.path.exists("/usr/bin/deltabox-probe")


@in_and_out_of_home
def test_a_moved_mount_point_comes_back(sb, workspace, store):
    saved, before = sb.checkpoint(), manifest(sb)
    sb.exec(["mv", workspace.parent, f"{workspace.parent}-moved"])
    assert sb.exec(["test", "-f", workspace / "a"], cwd="/").exit_code == 1
    sb.rollback(saved, discard=True)
    assert manifest(sb) == before
    (store / "daemon.log").write_text("")


def test_store_inside_the_workspace_is_left_out(store):
    (store.parent / "file").write_text("x")
    assert sh(Sandbox.create(store.parent), "ls") == "file"


def test_a_large_workspace_is_copied_exactly(workspace):
    """Several processes copy it, and hard links cross from the share of one to another's."""
    script = """for d in $(seq 60); do mkdir -p d$d/e; (cd d$d; touch $(seq 9) e/x; echo $d > own; ln -s own link)
        ln a d$d/a; ln d$d/own dir/own$d; chmod 555 d$d/e; done"""
    on_host(workspace, script)
    expected = host_manifest(workspace)
    sb = Sandbox.create(workspace)
    assert manifest(sb) == expected
    sb.export(workspace / "../archive")
    assert manifest(Sandbox.import_archive(workspace / "../archive")) == expected
