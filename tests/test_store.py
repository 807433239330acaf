"""What `ls` says of the store, what `gc` frees, and what a stop leaves to happen."""

import json
import os
import socket
import struct
import subprocess
import threading

import pytest

import deltabox
from deltabox import Sandbox
from helpers import IS_ROOT, SOURCE, cli, ok, on_host, sh, with_own_mounts


def rows():
    return {row["name"]: row for row in json.loads(ok("ls", "--json"))}


def test_ls_counts_stopped_sandboxes_and_the_disk(workspace, use_store):
    store = use_store("own")
    on_host(workspace, "head -c 3M /dev/urandom > copied")
    sb = Sandbox.create(workspace, name="box")
    sh(sb, "head -c 2M /dev/urandom > written")
    assert rows()["box"]["size"] == 0 and rows()["box"]["disk"] >= 5 << 20
    for _ in range(40):
        sb.checkpoint()
    fork, running = sb.fork(1, sb.log()[0]["id"])[0], rows()["box"]
    ok("daemon", "stop")
    for row in rows()["box"], rows()[fork.name]:
        assert (row["state"], row["checkpoints"]) == ("stopped", 40)
        assert row["size"] == running["size"] >= 2 << 20 and row["disk"] >= 5 << 20
    shown = cli("ls")
    assert shown.stdout.splitlines()[1].split()[:5] == ["box", "stopped", "40", "2.0", "MiB"]
    usage = deltabox.usage()
    total = int(subprocess.check_output(["du", "-sB1", store]).split()[0])
    assert total - (64 << 10) < usage["total"] <= total and "The store takes" in shown.stderr
    assert usage["sandboxes"] < rows()["box"]["disk"] + rows()[fork.name]["disk"] - (3 << 20)
    (store / "sandboxes/box/manifest.durable").write_text("torn")
    assert "damaged" in rows()["box"]["error"] and ok("ls").splitlines()[1].split()[2] == "?"


def test_ls_counts_a_sandbox_of_format_1(use_store):
    (store := use_store("sample")).mkdir()
    sample = SOURCE / f"tests/samples/store-1-{'root' if IS_ROOT else 'rootless'}.tar.gz"
    subprocess.run(["tar", "-xpf", sample, "--no-same-owner", "-C", store], check=True)
    stopped, log = rows()["sample"], Sandbox.connect("sample").log()
    assert (stopped["checkpoints"], stopped["size"]) == (3, sum(row["size"] for row in log))


def test_a_stop_waits_for_what_is_being_deleted(workspace, use_store):
    store = use_store("own")
    kept, removed = (Sandbox.create(workspace, name=name) for name in ("kept", "removed"))
    start = kept.checkpoint()
    for sb in (kept, removed):
        sh(sb, "mkdir $(seq 1000)")
    kept.rollback(start, discard=True)
    removed.destroy()
    ok("daemon", "stop")
    assert os.listdir(store / "sandboxes") == ["kept"] and not list(store.glob("*/*/live-*"))
    assert len(os.listdir(store / "families")) == 1


def test_gc_frees_old_undo_records(workspace, use_store):
    store = use_store("own")
    for name in ("gone", "box"):
        sb = Sandbox.create(workspace, name=name)
        for number in (1, 2):
            sh(sb, f"echo {name}{number} > a")
            sb.commit()
    ok("rm", "gone")
    assert json.loads(ok("gc", "--json")) == {"dropped": 0}
    os.utime(min(store.glob("commits/box/*")), (1, 1))
    before = deltabox.usage()["undo"]
    freed = json.loads(ok("gc", "--json"))["undo"]
    assert freed["records"] == 1 and deltabox.usage()["undo"] == before - freed["bytes"] < before
    assert "Undo records freed: 2" in ok("gc", "gone", "--undo-days", "0")
    for wrong in ("-1", "soon", ""):
        assert "number of days" in cli("gc", f"--undo-days={wrong}").stderr
    ok("commit", "box", "--undo")
    assert (workspace / "a").read_text() == "box1\n"
    assert "no commit to undo" in cli("commit", "box", "--undo").stderr
    sb.commit()
    assert deltabox.gc_undo(days=0)["records"] == 1 and not os.listdir(store / "commits")


def frame(version, **body):
    text = json.dumps(body).encode()
    return struct.pack("III", 0x44420000 + version, len(text), 0) + text


def unix_socket(directory, name, act):
    fd, made = os.open(directory, os.O_PATH), socket.socket(socket.AF_UNIX)
    act(made, f"/proc/self/fd/{fd}/{name}")
    os.close(fd)
    return made


@pytest.mark.parametrize(("version", "advice"), [(1, "Upgrade that"), (4, "deltabox daemon stop")])
def test_a_client_of_another_version_is_told_what_to_do(sb, store, version, advice):
    def ask(directory, name, verb):
        with unix_socket(directory, name, socket.socket.connect) as connection:
            connection.sendall(frame(version, verb=verb))
            reply = connection.recv(4096)
        assert reply[:4] == frame(1)[:4]
        return json.loads(reply[12:])

    keeper = store / "sandboxes" / sb.name
    assert advice in ask(keeper, "sock", "checkpoint")["error"] and sb.log() == []
    assert advice in ask(store, "daemon.sock", "create")["error"]
    assert ask(keeper, "sock", "size")["checkpoints"] == 0
    assert ask(store, "daemon.sock", "status")["running"]


def serve_as_first_version(directory, name):
    """Answers as the first release does, until it is told to stop."""
    listener = unix_socket(directory, name, socket.socket.bind)
    listener.listen()

    def serve():
        with listener:
            while True:
                with listener.accept()[0] as connection:
                    request = connection.recv(1 << 16)
                    if request[:4] == frame(1)[:4] and b'"stop"' in request:
                        (directory / name).unlink()
                        return connection.sendall(frame(1))
                    refusal = "malformed request, or one from another version of deltabox"
                    if request:
                        connection.sendall(frame(1, errno=74, error=refusal))

    threading.Thread(target=serve, daemon=True).start()


def test_an_older_daemon_is_replaced_and_an_older_keeper_is_named(workspace, use_store):
    store = use_store("own")
    Sandbox.create(workspace, name="box").write_file("a", "kept")
    ok("daemon", "stop")
    serve_as_first_version(store, "daemon.sock")
    serve_as_first_version(store / "sandboxes/box", "sock")
    assert Sandbox.create(workspace).read_file("a") == b"first\n"
    assert "older deltabox. `deltabox daemon stop`" in cli("checkpoint", "box").stderr
    event = json.dumps({"hook_event_name": "PreToolUse", "tool_name": "Bash"})
    assert '"deny"' in ok("hook", "claude", "--sandbox", "box", input=event)
    ok("daemon", "stop")
    assert ok("exec", "box", "cat", "a") == "kept"


@pytest.mark.parametrize(
    ("place", "change"),
    [
        ("/mnt/deep", "mv project renamed"),
        ("/mnt/bound/deep", "mv project renamed; ln -s renamed project"),
        ("/mnt/bound/deep", "mv ../deep ../other"),
        ("$HOME/deep", "mv project renamed; ln -s renamed project"),
        ("$HOME/deep", "mv ../deep ../other"),
    ],
)
def test_a_workspace_that_was_renamed_on_the_host(tmp_path, place, change):
    sibling = "" if IS_ROOT and "mnt" in place else "../../sibling"  # root sees no other filesystem
    with_own_mounts(
        tmp_path,
        f"""top=$PWD; mkdir home; export HOME=$top/home; mount -t tmpfs none /mnt
        [[ {place} != */bound/* ]] || mount --mkdir -t tmpfs none /mnt/bound  # no overlay can show that
        mkdir -p {place}/project; cd {place}; echo host > project/f; echo beside > ../sibling
        deltabox create box -w project; deltabox exec box -- sh -c 'echo work > f'
        pid=$(deltabox exec box -d -- sleep 300); deltabox checkpoint box; {change}; before=$(find /mnt ~ | sort)
        deltabox exec box -- grep work f /proc/$pid/cwd/f
        deltabox exec box -- readlink /proc/$pid/cwd | grep deep/project
        fork=$(deltabox fork box); deltabox exec $fork -- cat f {sibling} > $top/out; grep work $top/out
        deltabox rm $fork; deltabox daemon stop; deltabox cp box:f $top/out; grep work $top/out
        deltabox exec box -- sh -c 'echo more > f'; deltabox checkpoint box; deltabox rollback box --rebuild
        deltabox export box -o $top/archive; deltabox import $top/archive copy
        deltabox exec copy -- grep more f; deltabox rm copy; deltabox diff box | grep '^+more'
        deltabox commit box 2> $top/error || grep 'project.* on the host' $top/error
        test -s $top/error; test "$(find /mnt ~ | sort)" = "$before"; grep host $(find /mnt ~ -name f)""",
    )
