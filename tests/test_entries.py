"""Describing files, and signalling commands."""

import signal

import pytest

from deltabox import Error, NotFound, Sandbox, Unsupported
from helpers import IS_ROOT, PYTHON, sh, until


def test_stat_and_listing_follow_rollback(sb):
    sh(sb, "mkdir -p d/e; printf abc > d/f; chmod 640 d/f; touch -d @1.5 d/f d/e/g; ln -s f d/l")
    sh(sb, f"""{PYTHON} -c 'import os; os.setxattr("d/f", "user.k", b"v")'""")
    top, owner, group = sh(sb, "pwd; id -un; id -gn").split()
    saved = sb.checkpoint()
    sh(sb, "rm -r d/e; ln -s gone d/m")
    assert [(each.name, each.real_path) for each in sb.list_dir("d")] == [
        ("f", None),
        ("l", f"{top}/d/f"),
        ("m", None),
    ]
    sb.rollback(saved)
    assert [each.path for each in sb.list_dir("d", 2)] == [
        f"{top}/d/{name}" for name in ("e", "e/g", "f", "l")
    ]
    file, link = sb.stat("d/f"), sb.stat(f"{top}/d/l")
    assert (file.type, file.size, file.mode, file.mtime_ns) == ("file", 3, 0o640, 1_500_000_000)
    assert (file.owner, file.group, file.attributes) == (owner, group, {"k": "v"})
    assert (link.type, link.target, link.real_type) == ("symlink", "f", "file")
    with pytest.raises(NotFound, match="d/m"):
        sb.stat("d/m")
    with pytest.raises(Error, match="Not a directory"):
        sb.list_dir("d/f")


def test_a_long_listing_is_whole(sb):
    sh(sb, "mkdir d; cd d; seq 1000 1499 | xargs touch; touch \"$(printf 'z\\377')\"")
    assert [each.name for each in sb.list_dir("d")] == [*map(str, range(1000, 1500)), "z\\xff"]


def test_a_listing_shows_no_more_than_a_command_sees(sb, store, workspace):
    sh(sb, f"ln -s '{store}' link")
    for path in (store, "link", "/proc/1/root/etc"):
        with pytest.raises(Error):
            sb.list_dir(path)
    with pytest.raises(Unsupported):
        sb.list_dir("/proc/1/fd")
    assert sb.stat("/proc/1/exe").target is None
    if IS_ROOT:
        other = Sandbox.create(workspace, user="nobody")
        other.exec("mkdir -m 700 /tmp/closed", user="root", cwd="/")
        assert [each.name for each in other.list_dir("/tmp") if each.name == "closed"]
        with pytest.raises(Error, match="Permission denied"):
            other.list_dir("/tmp/closed")


def test_signals_reach_a_command_or_its_group(sb):
    shell = sb.spawn("trap 'echo got' USR1; sleep 1000 & echo $!; while :; do wait; done")
    child = int(shell.readline())
    shell.signal(signal.SIGUSR1)
    assert shell.readline() == b"got\n"
    sh(sb, f"kill -0 {child}")
    with pytest.raises(Error, match="a signal is a number"):
        shell.signal(1000)
    shell.signal(signal.SIGTERM, group=True)
    assert shell.wait() == 128 + signal.SIGTERM
    until(sb, f"! kill -0 {child}")
    with pytest.raises(NotFound, match="has exited"):
        shell.signal(signal.SIGTERM)
