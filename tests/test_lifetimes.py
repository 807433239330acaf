"""ttl, labels and owners, and what a sandbox and its commands consume."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from deltabox import Error, NotFound, Sandbox
from helpers import PYTHON, SOURCE, cli, eventually, is_gone, kill, ok, python_client, sh

BURN = "import time\nx = b'.' * (60 << 20)\nwhile time.process_time() < 0.1: pass"


def on_disk(store):
    """Asks no daemon, which would make it look at the leases."""
    return {path.name for path in store.glob("sandboxes/*")}


def listed(**labels):
    return [row.name for row in Sandbox.list(labels=labels)]


def time_left(sandbox):
    row = sandbox.info()
    return row["expires"] and round(row["expires"] - row["created"] - row["age"], -2)


@contextmanager
def trainer(workspace, *arguments):
    Sandbox.create(workspace, name="theirs")
    path = SOURCE / "tests/programs/trainer.py"
    with python_client(path, workspace, *arguments, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def test_a_ttl_ends_a_sandbox_and_its_processes(workspace, store, sb):
    doomed = Sandbox.create(workspace, ttl=1000)
    doomed.spawn("sleep 1000")
    keeper = doomed.info()["pid"]
    view = Path(ok("view", doomed.name))
    doomed.fork(2, ttl=0.01)
    doomed.renew(0.01)
    eventually(lambda: on_disk(store) == {sb.name} and is_gone(keeper) and not view.exists())
    with pytest.raises(NotFound):
        doomed.renew()


def test_renewal_and_what_a_fork_inherits(workspace):
    ok("create", "box", "--ttl", "1000", "--label", "job=x", cwd=workspace)
    sb = Sandbox.connect("box")
    for arguments, left in [(["--ttl", "1d"], 86400), (["--ttl", "0"], None), ([], 1000)]:
        ok("renew", "box", *arguments)
        assert time_left(sb) == time_left(sb.fork()[0]) == left
    sb.renew(200)
    assert [time_left(sb.fork(ttl=ttl)[0]) for ttl in (None, 0, 500)] == [1000, None, 500]
    assert sb.policy(ttl=3000)["ttl"] == time_left(sb) == 3000
    assert len(listed(job="x")) == 7
    assert sb.fork(labels={"own": ""})[0].info()["labels"] == {"own": ""}


def test_a_ttl_holds_without_a_keeper(workspace, use_store):
    store = use_store("own")
    kept = Sandbox.create(workspace, name="kept", ttl=1000, labels={"job": "x"})
    expires = kept.info()["expires"]
    for name in ("resumed", "stopped", "down"):
        Sandbox.create(workspace, name=name, ttl=1000)

    def run_out(name):
        lease = store / "sandboxes" / name / "lease"
        lease.write_text(json.dumps(json.loads(lease.read_text()) | {"expires": 1.0}))

    ok("daemon", "stop")
    run_out("down")
    assert kept.info()["state"] == "stopped"
    eventually(lambda: on_disk(store) == {"kept", "resumed", "stopped"})
    run_out("resumed")
    with pytest.raises(NotFound, match="ended with its ttl"):
        Sandbox.connect("resumed")
    run_out("stopped")
    assert listed() == listed(job="x") == ["kept"] and sh(kept, "cat a") == "first"
    assert kept.info()["expires"] == expires
    kept.renew(0.01)
    eventually(lambda: not list(store.glob("[fs]*/*")))


def test_labels(workspace):
    odd = {'a=b \n"': "\x1b[2J ü=😀", **{f"key{n}": "v" * 256 for n in range(256)}}
    first = Sandbox.create(workspace, name="first", labels=odd)
    ok("create", "second", "--label", "job=x=y", "--label", "run=1", cwd=workspace)
    ok("fork", "second", "--name", "third", "--label", "job=z")
    assert first.info()["labels"] == odd and listed(**odd) == ["first"]
    assert "\x1b" not in ok("info", "first") + ok("policy", "first")
    assert listed(job="x=y") == ["second"] and listed(job=None) == ["second", "third"]
    assert listed(job="z", run="1") == []
    ok("policy", "second", "--label", "job=z", "--unlabel", "run")
    assert Sandbox.connect("second").policy(labels={"new": "1"})["labels"] == {
        "job": "z",
        "new": "1",
    }
    for wrong in (["a=b"], {"": "x"}, {"a": 1}, {f"more{n}": "" for n in range(800)}):
        with pytest.raises(Error, match="label"):
            first.policy(labels=wrong, timeout=5)
    assert first.info()["labels"] == odd and first.info()["limits"] == {}
    assert "K=V" in cli("create", "--label", "job", cwd=workspace).stderr
    for wrong in ([], ["first", "--all"], ["--all", "--label", "job=z"]):
        assert "usage" in cli("rm", *wrong).stderr
    assert [line.split()[0] for line in ok("ls", "--label", "new").splitlines()] == [
        "NAME",
        "second",
    ]
    assert json.loads(ok("rm", "--label", "job=z", "--json")) == {"removed": ["second", "third"]}
    assert listed() == ["first"] and ok("rm", "--all") == "" and listed() == []


def test_a_workspace_cannot_have_its_sandbox_removed(workspace):
    (workspace / ".deltabox.json").write_text('{"ttl": 1, "owned": true, "labels": {"a": "b"}}')
    assert cli("create", "box", cwd=workspace / "dir").returncode == 0
    assert cli("create", "top", cwd=workspace).stderr.count("adds nothing") == 3
    row = json.loads(ok("info", "top", "--json"))
    assert (row["expires"], row["owner"], row["labels"]) == (None, None, {})


def test_what_is_owned_ends_with_a_killed_owner(workspace, store):
    with trainer(workspace, "forking") as process:
        assert Sandbox.connect("grandchild").info()["owner"] == process.pid
        ok("fork", "block", "--name", "by-another")
        ok("fork", "block", "--name", "by-hand", "--unset", "owned")
        kill(process.pid)
        eventually(lambda: on_disk(store) == {"theirs", "of-theirs", "plain", "rescued", "by-hand"})


def test_an_owner_is_remembered_while_the_daemon_is_down(workspace, use_store):
    store = use_store("own")
    mine = Sandbox.create(workspace, name="mine", owned=True)
    with trainer(workspace) as process:
        ok("daemon", "stop")
        assert sh(Sandbox.connect("block"), "cat a") == "first" and len(listed()) == 12
        ok("daemon", "stop")
        kill(process.pid)
        assert sh(mine, "cat a") == "first"
        eventually(lambda: on_disk(store) == {"mine", "theirs", "of-theirs", "plain", "rescued"})


def test_a_delta_has_a_lease_of_its_own(workspace, tmp_path):
    sb = Sandbox.create(workspace, ttl=1000, owned=True, labels={"a": "b"})
    sb.export(tmp_path / "delta", since=sb.checkpoint())
    row = Sandbox.import_archive(tmp_path / "delta", labels={"c": "d"}).info()
    assert (row["expires"], row["owner"], row["labels"]) == (None, None, {"c": "d"})


def test_consumption(workspace):
    sb = Sandbox.create(workspace, disk="1G", timeout=100)
    saved = sb.checkpoint()
    result, small = sb.exec([PYTHON, "-c", BURN]), sb.exec("head -c 3M /dev/zero > file")
    assert 0.1 <= result.cpu_time <= result.duration * 1.1 and small.cpu_time < result.cpu_time
    assert small.peak_memory < result.peak_memory and result.peak_memory > 60 << 20
    sb.spawn([PYTHON, "-c", f"{BURN}\nprint(flush=True); input()"]).readline()
    row = sb.info()
    assert row["cpu_time"] >= 0.15 and row["memory"] > 60 << 20 and row["written"] >= 3 << 20
    assert (row["processes"], row["limits"]) == (1, {"disk": 1 << 30, "timeout": 100})
    assert sb.rollback(saved, rebuild=True, discard=True).duration > 0 and saved.duration > 0
    [after] = Sandbox.list()
    assert (
        after["cpu_time"] >= row["cpu_time"] and after["memory"] == 0 and after["age"] > row["age"]
    )
    assert sb.fork()[0].info()["cpu_time"] == 0
    assert json.loads(ok("exec", sb.name, "--json", "sleep", "0.02"))["duration"] >= 0.02
