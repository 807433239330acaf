"""Export and import."""

import os
import random
import shutil
import subprocess

import pytest

from deltabox import Sandbox
from helpers import (
    DELTABOX,
    IS_ARM64,
    IS_ROOT,
    SOURCE,
    Repl,
    cli,
    eventually,
    manifest,
    ok,
    on_host,
    sh,
)


def test_redis_moves_to_an_empty_store_and_back(made, use_store, tmp_path, store, monkeypatch):
    sb = made(
        "head -c 5M /dev/urandom > big; truncate -s 1G sparse; echo end >> sparse; ln a twin; ln -s a link"
    )
    sb.spawn('exec redis-server --save "" --enable-debug-command yes >/dev/null')
    eventually(lambda: sb.exec("redis-cli set key value").exit_code == 0)
    sh(sb, "redis-cli debug populate 20000; echo changed >> dir/b")
    files, changes = [manifest(sb, "dir"), sh(sb, FILES)], ok("diff", sb.name, "--name-status")
    sent = sb.export(tmp_path / "whole")
    subprocess.run(["zstd", "-qt", tmp_path / "whole"], check=True)
    use_store("other")
    there = Sandbox.import_archive(tmp_path / "whole", name="there")
    assert [manifest(there, "dir"), sh(there, FILES)] == files and ok(
        "diff", "there", "--name-status"
    ) == changes
    assert (
        sh(there, "redis-cli get key; redis-cli dbsize; redis-cli set key newer; echo back > a")
        == "value\n20001\nOK"
    )
    there.checkpoint()
    ok("daemon", "stop")
    there.export(tmp_path / "delta", there.rollback().checkpoint, since=sent)
    assert (tmp_path / "delta").stat().st_size < (tmp_path / "whole").stat().st_size / 10
    use_store("empty")
    assert "which no sandbox here has" in cli("import", tmp_path / "delta").stderr
    monkeypatch.setenv("DELTABOX_HOME", str(store))
    back = Sandbox.import_archive(tmp_path / "delta")
    assert sh(back, "redis-cli get key; cat twin") == "newer\nback"
    back.rollback(sent)
    assert sh(back, "redis-cli get key") == sh(sb, "redis-cli get key") == "value"


FILES = "cksum big; stat -c '%n %h %s %a' a twin link sparse; tail -c 4 sparse; [ $(stat -c %b sparse) -lt 99 ]"


def test_through_a_pipe_and_on_to_a_commit(sb, workspace, use_store):
    repl = Repl(sb, "n = 1; open('a', 'w').write('edited')")
    sender = subprocess.Popen([DELTABOX, "export", sb.name, "-o", "-"], stdout=subprocess.PIPE)
    use_store("other")
    with sender:
        assert ok("import", "-", "there", stdin=sender.stdout) == "there"
    assert repl.inside(Sandbox.connect("there"))("n") == 1
    ok("commit", "there")
    assert (workspace / "a").read_text() == "edited"


def test_damage_is_refused_and_leaves_nothing(sb, store, tmp_path):
    sb.spawn(["sleep", "300"])
    sb.export(path := tmp_path / "archive")
    whole, rng = path.read_bytes(), random.Random(1)
    spots = [*range(0, 44, 3), *(rng.randrange(len(whole)) for _ in range(15)), len(whole) - 1]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in spots]
    for data in [b"", b"not one\n" * 9, whole[:30], whole[: len(whole) // 2], whole[:-1], *flipped]:
        path.write_bytes(data)
        result = cli("import", path)
        assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert len(list(store.glob("[fs]*/*"))) == 2
    path.write_bytes(whole[:16] + b"\x03" + whole[17:])
    assert "format 3, and this deltabox reads up to 2" in cli("import", path).stderr


def test_a_program_of_the_host_travels_with_its_process(tmp_path, monkeypatch, workspace):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copy("/bin/sleep", tmp_path / "sleep")
    sb = Sandbox.create(workspace)
    pid = sb.spawn([tmp_path / "sleep", "300"]).pid
    sb.export(tmp_path / "archive")
    sb.destroy()
    for change, name in [
        ("touch -d yesterday sleep", "sleep"),
        ("cp /bin/true new; mv new sleep", "sleep (deleted)"),
    ]:
        on_host(tmp_path, change)
        with Sandbox.import_archive(tmp_path / "archive") as there:
            shown = sh(there, f"cmp /proc/{pid}/exe /bin/sleep; readlink /proc/{pid}/exe")
            assert shown.endswith(f"/{name}") and "differ" not in shown


def test_clocks_of_a_machine_that_was_up_longer(tmp_path, workspace, use_store):
    use_store("ahead")
    ahead = [
        "unshare",
        "-T" if IS_ROOT else "-cT",
        "--monotonic",
        "9000000",
        "--boottime",
        "9000000",
    ]
    subprocess.run([*ahead, "--fork", DELTABOX, "ls"], check=True, capture_output=True)
    sb = Sandbox.create(workspace)
    repl = Repl(sb)
    then = repl("time.monotonic()")
    sb.export(tmp_path / "archive")
    use_store("behind")
    there = Sandbox.import_archive(tmp_path / "archive")
    later = repl.inside(there)("time.monotonic()")
    assert 9000000 < then < later
    ok("daemon", "stop")
    there.rollback()
    assert repl.inside(there.fork()[0])("time.monotonic()") > later


@pytest.mark.parametrize("version", [1, 2, "2-arm64"])
def test_the_stored_sample_opens(version):
    """These have only files, so they open on either architecture."""
    kinds = ["root", "rootless"] if IS_ROOT else ["rootless", "root"]
    own, foreign = (SOURCE / f"tests/samples/archive-{version}-{kind}.zst" for kind in kinds)
    sb = Sandbox.import_archive(own)
    assert (
        sh(sb, "cat a; readlink link; stat -c '%h %a' dir/b; wc -l < long")
        == "third\ndir/b\n2 640\n9000"
    )
    fork = sb.fork()[0]
    shared = [path for path in ("/lib64", "/opt", "/srv") if os.path.exists(path)]
    assert all(fork.exec(["test", "-d", path]).exit_code == 0 for path in shared)
    assert "must be imported so" in cli("import", foreign).stderr


def test_processes_of_another_architecture_are_refused_by_name(store):
    own, other = ("arm64", "amd64") if IS_ARM64 else ("amd64", "arm64")
    kind = "root" if IS_ROOT else "rootless"
    result = cli("import", SOURCE / f"tests/samples/running-2-{other}-{kind}.zst")
    assert f"its processes ran on {other}, and this machine is {own}" in result.stderr
    assert result.returncode == 1 and not list(store.glob("sandboxes/[!.]*"))


def test_a_store_whose_daemon_has_a_lower_priority(sb, tmp_path, use_store):
    repl = Repl(sb, "n = 1")
    sb.export(tmp_path / "archive")
    use_store("nice")
    ok("ls", under=["nice", "-n", "5"])
    assert repl.inside(Sandbox.import_archive(tmp_path / "archive"))("n") == 1
