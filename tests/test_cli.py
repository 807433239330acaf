"""The command line, the daemon, and bad input."""

import contextlib
import json
import os
import signal
import socket
import struct
import subprocess

import pytest

from helpers import DELTABOX, Repl, children_of, cli, eventually, keeper_of, manifest, ok


def test_every_verb(workspace):
    assert ok("create", "api", cwd=workspace) == "api"
    pid = ok("exec", "api", "--detach", "--", "sleep", "300")
    saved = ok("checkpoint", "api", "-m", "before")
    ok("exec", "api", "--", "sh", "-c", f"rm a; kill {pid}")
    assert json.loads(ok("rollback", "api", saved, "--json"))["id"] == saved
    forks = ok("fork", "api", saved, "-n", "2").splitlines()
    for name in ["api", *forks]:
        assert ok("exec", name, "--", "cat", "a") == "first"
        assert ok("ps", name).splitlines()[1].split()[:2] == [pid, "1"]
    assert json.loads(ok("log", "api", "--json"))[0]["message"] == "before"
    assert ok("ls").splitlines()[1].split()[:3] == ["api", "running", "2"]
    assert json.loads(ok("rm", "api", *forks, "--json")) == {"removed": ["api", *forks]}
    assert json.loads(ok("ls", "--json")) == []
    assert "--files-only" in ok("checkpoint", "--help")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("checkpoint nobody", 1, 'no sandbox named "nobody"'),
        ("exec nobody -- true", 125, 'no sandbox named "nobody"'),
        ("rm nobody", 1, 'no sandbox named "nobody"'),
        ("rm ..", 1, "is not a sandbox name"),
        ("create ../up", 1, "is not a sandbox name"),
        ("create \x1b[2J", 1, '"\\x1b[2J" is not a sandbox name'),
        ("create NAME", 1, "exists already"),
        ("create --workspace missing", 1, "cannot use missing as the workspace: No such file"),
        ("create --workspace a", 1, "not a directory"),
        ("create --workspace /", 1, "cannot be a workspace"),
        ("rollback NAME", 1, "no checkpoint yet"),
        ("rollback NAME beef", 1, 'no checkpoint "beef"'),
        ("fork NAME beef", 1, 'no checkpoint "beef"'),
        ("fork NAME -n 0", 1, "from 1 to 4096"),
        ("fork NAME -n many", 1, "from 1 to 4096"),
        ("checkpoint NAME --tag=", 1, "a tag has"),
        ("checkpoint NAME -m \udcff", 1, "must be UTF-8"),
        ("checkpoint NAME -m", 2, "-m needs a value"),
        ("checkpoint NAME --what", 2, "has no option --what"),
        ("checkpoint NAME more", 2, "usage: deltabox checkpoint NAME"),
        ("exec NAME", 125, "usage: deltabox exec"),
        ("exec NAME --timeout soon -- true", 125, "is not a time"),
        ("exec NAME --cwd missing -- true", 125, "cannot start in"),
        ("exec NAME --env X -- true", 125, "K=V"),
        ("dance", 2, 'no verb "dance"'),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(sb, workspace, arguments, code, message):
    sb.write_file("work", "mine")
    before = manifest(sb), ok("ls").count("\n"), sb.log()
    result = cli(*arguments.replace("NAME", sb.name).split(" "), cwd=workspace)
    assert (result.returncode, result.stdout) == (code, "")
    assert result.stderr.startswith("deltabox: ") and result.stderr.count("\n") == 1
    assert message in result.stderr
    assert (manifest(sb), ok("ls").count("\n"), sb.log()) == before


def framed(body, data=b""):
    return struct.pack("III", 0x44420003, len(body), len(data)) + body + data


@pytest.mark.parametrize("to_daemon", [False, True])
@pytest.mark.parametrize(
    "sent",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        struct.pack("III", 0x44420003, 2**32 - 1, 2**32 - 1),
        struct.pack("III", 0x44420003, 2, 2**31),  # in a file that does not come
        framed(b"[1]"),
        framed(b"{"),
        framed(b'{"verb": 7}'),
        framed(b'{"verb": "dance"}'),
        framed(b'{"verb": "create"}', b"no end"),
        framed(b'{"verb": "fork", "count": "3"}'),
        framed(b'{"verb": "exec", "mode": "piped", "arguments": 9, "umask": 0}', b"\0true\0"),
    ],
)
def test_malformed_request(sb, store, to_daemon, sent):
    directory = os.open(store if to_daemon else store / "sandboxes" / sb.name, os.O_PATH)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"/proc/self/fd/{directory}/{'daemon.sock' if to_daemon else 'sock'}")
        os.close(directory)
        connection.sendall(sent)
        assert "malformed request" in json.loads(connection.recv(4096)[12:])["error"]
    assert sb.read_file("a") == b"first\n"
    assert len(json.loads(ok("ls", "--json"))) == 1


def test_a_large_request_passes_a_limit_on_file_size(sb):
    words = ["x" * 100000] * 4
    command = ["prlimit", "--fsize=4096", DELTABOX, "exec", sb.name, "--", "echo", *words]
    assert subprocess.check_output(command, text=True).split() == words


def test_a_system_without_user_namespaces_is_told_so(tmp_path, workspace):
    """The limit is set in a namespace of the test's own."""
    script = f"echo 0 > /proc/sys/user/max_user_namespaces; exec {DELTABOX} create"
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    script = script.replace("exec ", f"exec {' '.join(drop)} ")
    result = subprocess.run(
        ["unshare", "-r", "sh", "-c", script],
        cwd=workspace,
        env=os.environ | {"DELTABOX_HOME": str(tmp_path / "store")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "denies user namespaces" in result.stderr and result.stderr.count("\n") == 1
    assert not (tmp_path / "store/sandboxes").exists()


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_sandbox_outlives_the_daemon(sb, how):
    repl = Repl(sb, "n = 1")
    saved = sb.checkpoint()
    repl("n = 2")
    old = json.loads(ok("daemon", "status", "--json"))["pid"]
    if how == "stop":
        ok("daemon", "stop")
    else:
        os.kill(old, signal.SIGKILL)
    eventually(lambda: cli("daemon", "status").stdout == "not running\n")
    sb.rollback(saved, rebuild=True)
    assert repl("n") == repl.inside(sb.fork()[0])("n") == 1
    assert sb.name in ok("ls")
    assert json.loads(ok("daemon", "status", "--json"))["pid"] not in (old, None)


def test_many_clients_start_one_daemon(workspace):
    ok("daemon", "stop")
    clients = [
        subprocess.Popen([DELTABOX, "create"], cwd=workspace, stdout=subprocess.PIPE, text=True)
        for _ in range(8)
    ]
    names = sorted(client.communicate()[0].strip() for client in clients)
    assert [row["name"] for row in json.loads(ok("ls", "--json"))] == names


def test_killed_init_and_template_lose_no_checkpoint(sb):
    repl = Repl(sb, "n = 1")
    saved = sb.checkpoint()
    sb.rollback(saved, rebuild=True)
    sb.write_file("work", "mine")
    keeper = keeper_of(sb)
    for child in children_of(keeper):
        with contextlib.suppress(ProcessLookupError):  # it may have gone with the init
            os.kill(child, signal.SIGKILL)
    eventually(
        lambda: "lost its processes" in cli("ps", sb.name).stderr and not children_of(keeper)
    )
    with pytest.warns(RuntimeWarning):
        undo = sb.rollback(saved).undo
    assert repl("n") == 1
    with pytest.warns(RuntimeWarning, match="has the files alone"):
        sb.rollback(undo)
    assert sb.read_file("work") == b"mine"
