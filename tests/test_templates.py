"""Saved templates: checkpoints that outlive their sandbox."""

import contextlib
import json
import os
import select
import signal
import socket
import struct
import time

import pytest

import deltabox
from deltabox import Sandbox
from helpers import Repl, cli, eventually, ok, sh


@pytest.fixture(autouse=True)
def own_store(use_store):
    return use_store("own")


def warm(workspace, **options):
    """A sandbox whose file and process both say 1, and the process's pid."""
    sb = Sandbox.create(workspace, **options)
    sh(sb, "echo 1 > a")
    return sb, Repl(sb, "n = 1").pid


def state(sandbox, pid):
    return sh(sandbox, "cat a"), Repl(sandbox, pid=pid)("n")


def test_a_template_outlives_its_sandbox_and_a_stop(workspace, own_store):
    sb, pid = warm(workspace, name="source")
    sb.checkpoint("an ancestor")
    saved = sb.checkpoint()
    sh(sb, "echo 2 > a")
    Repl(sb, pid=pid)("n = 2")
    assert ok("template", "save", "source", saved.id, "one") == "one"
    sb.save_template("two")
    sb.destroy()
    assert ok("ls", "--json") == "[]"
    listed = deltabox.templates()
    assert [(row["name"], row["source"], row["processes"]) for row in listed] == [
        ("one", "source", 1),
        ("two", "source", 1),
    ]
    assert abs(listed[0]["time"] - time.time()) < 300 and "two (of source)" in ok("template", "ls")
    made = []
    for _ in range(2):
        made.append(one := Sandbox.connect(ok("create", "--template", "one")))
        assert state(one, pid) == ("1", 1) and state(Sandbox.create(template="two"), pid) == (
            "2",
            2,
        )
        assert [row["id"] for row in one.log()] == [saved.id]
        assert b"-first\n+1\n" in one.diff()
        sh(one, "echo 3 > a")
        ok("daemon", "stop")
    for name in ("one", "two"):
        ok("template", "rm", name)
    assert deltabox.templates() == [] and sh(made[0], "cat a") == "3"
    made[0].rollback(saved)
    assert state(made[0], pid) == ("1", 1)
    for row in json.loads(ok("ls", "--json")):
        ok("rm", row["name"])
    eventually(lambda: not list(own_store.glob("[fs]a*/*")))


def test_a_template_has_the_disk_of_its_checkpoint_alone(workspace):
    sb = Sandbox.create(workspace)
    sh(sb, "head -c 2M /dev/urandom > small")
    early = sb.checkpoint()
    sh(sb, "head -c 20M /dev/urandom > large")
    sb.checkpoint()
    sb.save_template("t", early)
    sb.destroy()
    eventually(lambda: 2 << 20 < deltabox.usage()["templates"] < 10 << 20)
    assert deltabox.usage()["sandboxes"] < 1 << 20
    deltabox.remove_template("t")
    assert deltabox.usage()["templates"] == 0


def keeper_of(store, name):
    with socket.socket(socket.AF_UNIX) as client, contextlib.chdir(store / "sandboxes" / name):
        client.connect("sock")
        return struct.unpack("3i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


def test_a_template_survives_a_power_cut(workspace, own_store):
    sb, pid = warm(workspace)
    sb.save_template("t")
    sb.destroy()
    with open(os.pidfd_open(keeper_of(own_store, "@t"))) as keeper:
        signal.pidfd_send_signal(keeper.fileno(), signal.SIGKILL)
        select.select([keeper], [], [])
    for name in "manifest", "ledger":  # what a power cut may take
        (own_store / "sandboxes/@t" / name).unlink()
    assert state(Sandbox.create(template="t"), pid) == ("1", 1)
    deltabox.remove_template("t")


def test_a_template_and_its_sandboxes_have_lives_and_policies_of_their_own(workspace):
    sb, pid = warm(workspace, labels={"job": "x"}, ttl=600, owned=True, allow=["example.org"])
    sb.save_template("t")
    sb.renew(0.001)
    eventually(lambda: not Sandbox.list())
    assert deltabox.templates()[0]["labels"] == {"job": "x"}
    plain = Sandbox.create(template="t")
    own = Sandbox.create(template="t", name="own", ttl=500, labels={"a": "b"}, allow=[])
    assert (own.name, state(own, pid), state(plain, pid)) == ("own", ("1", 1), ("1", 1))
    assert [row["name"] for row in Sandbox.list(labels={"a": "b"})] == ["own"]
    assert own.policy()["allow"] == [] != plain.policy()["allow"]
    assert own.policy()["ttl"] == 500 and not {"ttl", "owned"} & set(plain.policy())
    ok("rm", "--all")
    assert Sandbox.list() == [] and state(Sandbox.create(template="t"), pid) == ("1", 1)
    deltabox.remove_template("t")


def test_bad_uses_of_a_template_lose_nothing(workspace):
    sb, pid = warm(workspace, name="box")
    sb.save_template("t")
    sh(sb, "echo 2 > a")
    for words, message in (
        ("template save box t", 'a template named "t" exists already'),
        ("template save box nothing u", "nothing"),
        ("template save box ../u", "is not a template name"),
        ("template rm u", 'no template named "u"'),
        ("create --template u", 'no template named "u"'),
        ("create --template t -w .", "the template's workspace"),
        ("exec @t -- true", "is not a sandbox name"),
        ("rm @t", "is not a sandbox name"),
    ):
        result = cli(*words.split())
        assert result.returncode and message in result.stderr, words
    assert [row["name"] for row in json.loads(ok("ls", "--json"))] == ["box"]
    assert ok("exec", "--", "cat", "a", cwd=workspace) == "2"
    assert state(Sandbox.create(template="t"), pid) == ("1", 1)
    deltabox.remove_template("t")
