"""The walls hold in a new sandbox, after a rollback and in a fork, also for a restored process."""

import errno
import os
import socket
from pathlib import Path

import pytest

from deltabox import Sandbox
from helpers import IS_ROOT, Repl, sh
from programs.manifest import manifest as host_manifest

ATTEMPT = """
import ctypes, socket
libc = ctypes.CDLL(None, use_errno=True)
def call(*arguments):
    return ctypes.get_errno() if libc.syscall(*map(ctypes.c_long, arguments)) < 0 else 0
def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return error.errno
    return 0
"""


@pytest.fixture(params=["new", "rebuild", "fork"])
def inside(request, sb):
    repl = Repl(sb, ATTEMPT)
    if request.param == "rebuild":
        sb.rollback(sb.checkpoint(), rebuild=True)
    if request.param == "fork":
        sb = sb.fork()[0]
    return sb, repl.inside(sb)


def test_no_write_reaches_the_host(inside, workspace):
    sb, _ = inside
    own = Path.home() / "owned"
    own.write_text("host")
    before = host_manifest(workspace.parent)
    sh(sb, f"rm -r dir; echo x > a; echo x > ../beside; echo x > {own} || true")
    assert host_manifest(workspace.parent) == before
    assert own.read_text() == "host"


def test_namespaces_are_its_own(inside):
    _, repl = inside
    for kind in ("user", "mnt", "pid", "net", "ipc", "uts"):
        link = f"/proc/self/ns/{kind}"
        assert repl(f"os.readlink({link!r})") != os.readlink(link)
    assert repl("sorted(int(p) for p in os.listdir('/proc') if p.isdigit())") == [1, repl.pid]
    assert repl("[os.getuid(), os.getgid()]") == [os.getuid(), os.getgid()]


def test_only_its_own_loopback(inside):
    _, repl = inside
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as local:
        local.bind(f"\0deltabox-test-{os.getpid()}")
        local.listen()
        for family, target in (("AF_INET", server), ("AF_UNIX", local)):
            connect = f"socket.socket(socket.{family}).connect, {target.getsockname()!r}"
            assert repl(f"attempt({connect})") == errno.ECONNREFUSED
    assert repl("[name for _, name in socket.if_nameindex()][:1]") == ["lo"]
    assert repl("open('/proc/net/route').readlines()[1:]") == []
    repl("s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())")


def test_capabilities_and_seccomp(inside):
    _, repl = inside
    status = dict(
        line.split(":\t") for line in repl("open('/proc/self/status').read()").splitlines()
    )
    allowed = 0x800405FB if IS_ROOT else 0
    assert [int(status[key], 16) for key in ("CapPrm", "CapBnd")] == [allowed, allowed]
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    io_uring_setup, keyctl, unshare, madvise = 425, 250, 272, 28
    assert repl(f"[call({io_uring_setup}, 0, 0), call({keyctl}, -1)]") == [errno.ENOSYS] * 2
    assert repl(f"call({unshare}, 0x10000000)") == errno.EPERM
    assert repl(f"call({madvise}, 0, 0, 8)") == errno.EINVAL
    assert repl("libc.umount2(b'/proc', 2)") == -1


def test_kernel_settings_and_devices_are_read_only(inside):
    _, repl = inside
    for path in ("/proc/sys", "/sys", "/dev/null") if IS_ROOT else ("/usr", "/sys", "/dev/null"):
        assert repl(f"os.statvfs({path!r}).f_flag") & os.ST_RDONLY
    assert repl("attempt(os.mknod, 'device', 0o20600, os.makedev(1, 3))") == errno.EPERM


def test_init_is_out_of_reach(inside):
    sb, repl = inside
    assert repl("attempt(open, '/proc/1/environ')") == errno.EACCES
    assert repl("attempt(os.readlink, '/proc/1/fd/0')") == errno.EACCES
    sh(sb, "kill -9 1; kill -STOP 1; kill -TERM 1")
    assert sh(sb, "echo alive") == "alive"


def test_the_store_is_hidden(inside, store):
    sb, _ = inside
    assert sb.exec(["ls", "-A", store]).stdout == ""


def test_a_symlink_does_not_lead_a_rewind_outside(workspace, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "b").write_text("host")
    sb = Sandbox.create(workspace)
    saved = sb.checkpoint()
    sh(sb, f"rm -r a dir; ln -s {outside} dir; ln -s {outside}/b a")
    sb.rollback(saved)
    assert (sb.read_file("a"), sb.read_file("dir/b")) == (b"first\n", b"second\n")
    assert (outside / "b").read_text() == "host"


def test_a_restored_descriptor_shows_no_more_than_before(sb, restore):
    repl = Repl(sb, "pagemap = os.open('/proc/self/pagemap', os.O_RDONLY)")
    frame = "int.from_bytes(os.pread(pagemap, 8, id(sys) // 4096 * 8), 'little') % 2**55"
    assert repl(frame) == 0
    assert repl.inside(restore(sb, sb.checkpoint()))(frame) == 0
