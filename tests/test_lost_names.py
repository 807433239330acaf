"""Files that processes hold come back as they were, whatever has become of their names."""

import os
import shutil

import pytest

from deltabox import Sandbox
from helpers import IS_ROOT, Repl, eventually, manifest, ok, on_host, sh

FILES = "import ctypes, fcntl, mmap, sqlite3, struct; libc = ctypes.CDLL(None)"


def test_a_named_semaphore_is_one_under_all_its_names(sb, restore):
    opening = "libc.sem_open.restype = ctypes.c_void_p; sem = ctypes.c_void_p(libc.sem_open(b'/s', os.O_CREAT, 0o600, 0))"
    repl = Repl(sb, FILES, opening)
    sb.checkpoint()
    repl("libc.sem_post(sem)")
    saved = sb.checkpoint()
    repl("libc.sem_trywait(sem)")
    sb = restore(sb, saved)
    Repl(sb, FILES, opening, "libc.sem_post(sem)")
    assert repl.inside(sb)("[libc.sem_trywait(sem) for _ in range(3)]") == [0, 0, -1]


def test_an_open_file_that_lives_on_under_another_name(sb, restore):
    repl = Repl(sb, "fd = os.open('x', os.O_RDWR | os.O_CREAT); os.link('x', 'dir/y'); os.unlink('x')")
    saved = sb.checkpoint()
    repl("os.write(fd, b'lost')")
    sb = restore(sb, saved)
    repl.inside(sb)("os.write(fd, b'new')")
    assert sb.read_file("dir/y") == b"new"


def test_what_a_deleted_file_has_besides_its_content(sb, restore):
    repl = Repl(
        sb,
        FILES,
        "os.link('a', 'twin'); one, two = os.open('a', os.O_RDWR), os.open('twin', 0); os.unlink('a'); os.unlink('twin')",
        "os.utime(one, (5, 7)); os.mkfifo('f'); fifo = os.open('f', os.O_RDWR); os.write(fifo, b'q'); os.unlink('f')",
        "code = os.memfd_create('true'); os.write(code, open('/bin/true', 'rb').read()); out, into = os.pipe()",
        *["[os.fchown(fd, 5, 6) for fd in (one, out, fifo)]"] * IS_ROOT,
    )
    question = "[os.fstat(fd)[4:6] for fd in (one, out, fifo)] + [os.fstat(two).st_mtime]"
    before, saved = repl(question), sb.checkpoint()
    repl("os.read(fifo, 1); os.write(one, b'later')")
    repl = repl.inside(restore(sb, saved))
    assert repl(question) == before and before[-1] == 7
    assert repl("[os.write(one, b'F'), os.read(two, 5), os.read(fifo, 9)]") == [1, "b'First'", "b'q'"]
    assert repl("os.waitpid(os.fork() or os.execve(code, ['true'], {}), 0)[1]") == 0


def test_a_lease_is_kept_and_not_broken(sb, restore):
    repl = Repl(sb, FILES, "heard = []; signal.signal(signal.SIGIO, lambda *_: heard.append(1))")
    repl("fd = os.open('new', os.O_RDWR | os.O_CREAT); fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)")
    saved = sb.checkpoint()
    assert repl("[fcntl.fcntl(fd, fcntl.F_GETLEASE), heard]") == [1, []]
    repl("os.write(fd, b'later')")
    sb = restore(sb, saved)
    repl = repl.inside(sb)
    assert repl("[fcntl.fcntl(fd, fcntl.F_GETLEASE), heard, os.read(fd, 9)]") == [1, [], "b''"]
    assert sb.exec("dd if=new iflag=nonblock").exit_code == 1
    eventually(lambda: repl("heard") == [1])


def test_descriptors_of_processes_that_are_gone_and_of_threads(sb, restore):
    repl = Repl(
        sb,
        "import select; child = os.fork() or os._exit(0); dead = os.pidfd_open(child)",
        "stale = os.open(f'/proc/{child}/stat', 0); os.waitpid(child, 0); init = os.open('/proc/1/stat', 0)",
        "(t := threading.Thread(target=time.sleep, args=[300])).start(); own = os.open(f'/proc/self/task/{t.native_id}/stat', 0)",
    )
    saved = sb.checkpoint()
    repl("os.close(dead)")
    repl = repl.inside(restore(sb, saved))
    assert repl("[select.select([dead], [], [], 0)[0] == [dead], os.read(init, 2)]") == [True, "b'1 '"]
    assert repl("int(os.read(own, 99).split()[0]) == t.native_id")
    with pytest.raises(AssertionError, match="ProcessLookupError"):
        repl("os.read(stale, 1)")


def test_only_sqlites_own_record_of_an_inode_is_updated(sb):
    repl = Repl(sb, FILES, "fd = os.open('empty', os.O_RDWR | os.O_CREAT); status = os.fstat(fd)")
    repl("pair = ctypes.create_string_buffer(struct.pack('QQ', status.st_dev, status.st_ino))")
    repl("mine = ctypes.create_string_buffer(struct.pack('PPPi', *[ctypes.addressof(pair)] * 3, fd))")
    there = repl.inside(sb.fork()[0])
    assert there("os.fstat(fd)[1:3] != status[1:3]")
    assert there("pair.raw.hex()") == repl("pair.raw.hex()")


@pytest.mark.parametrize("place", ["./tool", "/tmp/tool"])
def test_a_program_that_was_replaced_while_it_runs(sb, restore, place):
    sh(sb, f"cp /bin/bash {place}")
    shell = sb.spawn([place, "-c", 'while read x; do echo $((++n)); "/proc/$$/exe" -c "echo $x"; done'])

    def count(sandbox):
        sandbox.process(shell.pid).write(b"again\n")
        lines = [sandbox.process(shell.pid).readline(timeout=60) for _ in range(2)]
        assert lines[1] == b"again\n"
        return int(lines[0])

    assert count(sb) == 1
    sh(sb, f"cp /bin/false {place}.new; mv {place}.new {place}")
    for expected in (2, 3):
        saved, files = sb.checkpoint(), manifest(sb)
        assert count(sb) == expected
        sb = restore(sb, saved, changed=True)
        assert (count(sb), manifest(sb)) == (expected, files)
    assert sb.exec(place).exit_code == 1


READER = """
data, log = (open(os.path.expanduser(f'~/{name}')) for name in ('data', 'log')); data.readline()
import ctypes; z = ctypes.CDLL(os.path.expanduser('~/libz.so')); n = 1
"""
CHANGES = {
    "replaced": "for f in data libz.so sleep; do echo other > new; mv new $f; done",
    "removed": "rm data libz.so sleep",
    "overwritten": "for f in data libz.so sleep; do tr 0-9 a-j < $f > new; cat new > $f; done",
}


@pytest.mark.parametrize("way", ["rollback", "rebuild", "fork", "resume", "import"])
@pytest.mark.parametrize("change", CHANGES)
def test_files_that_the_host_changes_after_a_checkpoint(workspace, tmp_path, monkeypatch, use_store, change, way):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    use_store("own")
    on_host(home, "seq 100000 > data; echo 1 > log; cp /bin/sleep .; cp -L /usr/lib/x86_64-linux-gnu/libz.so.1 libz.so")
    sb = Sandbox.create(workspace)
    repl, sleeper = Repl(sb, READER), sb.spawn([home / "sleep", "300"])
    saved = sb.checkpoint()
    sb.export(tmp_path / "archive", saved) if way == "import" else None
    sh(sb, "kill -9 -1")
    eventually(lambda: not sb.ps())
    if way == "resume":
        ok("daemon", "stop")
    if way == "import":
        sb.destroy()
        use_store("other")
    eventually(lambda: os.system(f"cd '{home}'; cp sleep busy && cat busy > sleep") == 0)
    on_host(home, f"{CHANGES[change]}; echo 2 >> log")
    if way == "import":
        sb = Sandbox.import_archive(tmp_path / "archive")
    elif way == "fork":
        sb = sb.fork(1, saved)[0]
    else:
        ok("rollback", sb.name, saved.id, *["--rebuild"] * (way == "rebuild"))
    for each in (sb, sb.fork()[0]):
        question = "[data.read().split()[-1], z.crc32(0, b'x', 1) & 0xffffffff, log.read().split()]"
        assert repl.inside(each)(question) == ["100000", 2363233923, ["1", "2"]]
        assert sh(each, f"cmp /proc/{sleeper.pid}/exe /bin/sleep && echo same") == "same"


def test_a_file_of_its_own_in_a_directory_that_the_host_removes(workspace, tmp_path, monkeypatch):
    (tmp_path / "home/cache/a").mkdir(parents=True)
    (tmp_path / "home/cache/a/hosts").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    sb = Sandbox.create(workspace)
    assert sh(sb, "echo in > ~/cache/a/mine; ls ~/cache/a").split() == ["hosts", "mine"]
    saved = sb.checkpoint()
    shutil.rmtree(tmp_path / "home/cache")
    eventually(lambda: sb.exec("ls ~/cache/a").stdout == "mine\n")
    sh(sb, "rm -r ~/cache")
    sb.rollback(saved)
    assert [sh(each, "cat ~/cache/a/*") for each in (sb, sb.fork(1, saved)[0])] == ["in", "in"]


@pytest.mark.parametrize("discard", [False, True])
def test_a_large_rollback_keeps_the_device_under_a_walk(sb, discard):
    sh(sb, "for a in $(seq 8); do mkdir -p t/$a/b/c/d/e/f/g; touch t/$a/b/c/d/e/f/g/x; done")
    find = sb.spawn("find t -name x -exec sh -c 'echo at; read x' \\; -print")
    assert find.readline() == b"at\n"
    saved, before = sb.checkpoint(), manifest(sb)
    sh(sb, "mkdir -p new/sub t/1/new; touch $(seq -f new/sub/%g 700) $(seq -f t/1/new/%g 200) $(seq 50)")
    sh(sb, "echo text > new/sub/7; ln 1 new/sub/linked" if discard else "echo text > new/sub/7")
    after = manifest(sb)
    back = sb.rollback(saved, discard=discard)
    assert not back.remounted and manifest(sb) == before
    find.write(b"\n" * 8)
    assert find.wait(timeout=60) == 0 and find.read().count(b"/x\n") == 8
    if not discard:
        assert manifest(sb.fork(1, back.undo)[0]) == after
        sb.rollback(back.undo)
        assert manifest(sb) == after
