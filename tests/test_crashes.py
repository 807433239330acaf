"""Whatever is killed, and whenever, no durable checkpoint is lost and nothing is left half done."""

import contextlib
import json
import random
import re
import subprocess
import time
from pathlib import Path

import pytest

from deltabox import Sandbox
from helpers import (
    FEW_ROUNDS,
    PYTHON,
    SOURCE,
    children_of,
    cli,
    eventually,
    how_many,
    keeper_of,
    kill,
    ok,
    on_host,
    python_client,
    sh,
)
from programs.crash_client import WORKER, ask

POINTS = sorted(
    {
        name
        for path in SOURCE.glob("src/**/*.c")
        for call in re.findall(r"fault_point\((.*)\);", path.read_text())
        for name in re.findall(r'"(.*?)"', call)
        if path.parent.name != "review" and not name.startswith(("commit-", "sync-", "evict-"))
    }
)


class Victim:
    def __init__(self, workspace, heap=1):
        on_host(workspace, "for n in $(seq 0 19); do echo 000000000 > n$n; done")
        self.sb = Sandbox.create(workspace, name="box")
        assert self.sb.spawn([PYTHON, "-IS", "-c", WORKER, str(heap)]).pid == 2
        ask(self.sb, b"up\n")
        self.durable = {self.sb.checkpoint(tag="start", durable=True).id: 0}

    def client(self, seed, count):
        command = [SOURCE / "tests/programs/crash_client.py", "box", str(seed), str(count)]
        return python_client(*command, stderr=subprocess.DEVNULL)

    def hear(self, client):
        with client:
            lines = [line for line in client.stdout if line.strip()]
        self.durable |= {line.split()[0]: int(line.split()[1]) for line in lines}

    def counts(self, sandbox):
        return [int(word) for word in sh(sandbox, "cat $(seq -f n%g 0 19)").split()]

    def check(self, rng):
        eventually(
            lambda: (
                cli("exec", "box", "true").returncode == 0
                or cli("rollback", "box", "start").returncode == 0
            )
        )
        for name in (row["name"] for row in json.loads(ok("ls", "--json"))):
            sandbox = Sandbox.connect(name)
            counts = self.counts(sandbox)
            assert counts == sorted(counts, reverse=True) and counts[0] - counts[-1] <= 1
            assert not {row["state"] for row in sandbox.ps()} & set("tT")
            if name != "box":
                sandbox.destroy()
        assert set(self.durable) <= {row["id"] for row in self.sb.log()}
        for checkpoint in (list(self.durable)[-1], rng.choice(list(self.durable))):
            self.sb.rollback(checkpoint, discard=True)
            assert {ask(self.sb, b"state\n"), *self.counts(self.sb)} == {self.durable[checkpoint]}

    def leave_nothing(self, store):
        daemon = json.loads(ok("daemon", "status", "--json"))["pid"]
        self.sb.destroy()
        eventually(lambda: ok("ls") and not list(store.glob("[fs]*/*")))
        eventually(lambda: not children_of(daemon) and serving(store) == [daemon])
        assert str(store) not in Path(f"/proc/{daemon}/mounts").read_text()


def serving(store):
    """The daemon, and each keeper and init that came from a daemon of this store."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes() == b"deltabox\0--serve\0%s\0" % bytes(store):
                found.append(int(path.parent.name))
    return found


@pytest.mark.parametrize("point", POINTS)
def test_at_each_named_point(workspace, use_store, point):
    store, rng = use_store("own"), random.Random(point)
    victim = Victim(workspace, heap=40 << 20 if point == "amid-drain" else 1)
    for visit in (3,) if FEW_ROUNDS else (1, 3):
        ok("daemon", "stop")
        use_store("own", DELTABOX_FAULT=f"{point}:{1 if point in ONCE else visit}")
        if point == "amid-drain":
            victim.sb.rollback("start")
            victim.sb.spawn(
                [PYTHON, "-c", "x = b'.' * (80 << 20); print(flush=True); input()"]
            ).readline()
            cli("checkpoint", "box", "--durable")
        client = victim.client(visit, 24)
        victim.hear(client)
        cli("daemon", "stop")
        assert f"killed at {point}" in (store / "daemon.log").read_text()
        (store / "daemon.log").write_text("")
        victim.check(rng)
    victim.leave_nothing(store)


ONCE = {"amid-stop", "amid-resume", "amid-fork"}


@pytest.mark.plain
def test_at_random(workspace, use_store):
    """DELTABOX_TEST_EXAMPLES sets how often."""
    store, rng = use_store("own"), random.Random(1)
    victim = Victim(workspace)
    for seed in range(how_many("EXAMPLES", quick=4, full=15)):
        keeper, client = keeper_of(victim.sb), victim.client(seed, 16)
        client.stdout.readline()
        time.sleep(rng.random() * 0.15)
        daemon = json.loads(ok("daemon", "status", "--json"))["pid"]
        pid = rng.choice([keeper, keeper, daemon, client.pid, *children_of(keeper)[:3]])
        with contextlib.suppress(ProcessLookupError):
            kill(pid)
        victim.hear(client)
        victim.check(rng)
    victim.leave_nothing(store)


def test_a_keeper_killed_while_it_mounts_resumes_under_the_same_daemon(workspace, use_store):
    use_store("own", DELTABOX_FAULT="amid-mount:6")
    sb = Sandbox.create(workspace, name="box")
    sb.write_file("a", "saved")
    sb.checkpoint(tag="saved", durable=True)
    assert any(cli("rollback", "box", "saved", "--rebuild").returncode for _ in range(6))
    eventually(lambda: cli("exec", "box", "cat", "a").stdout == "saved")
