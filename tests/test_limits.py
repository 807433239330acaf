"""Limits hold, also for restored processes, and what hits one harms nobody else."""

import json
import os

import pytest

import deltabox
from deltabox import Sandbox
from helpers import PYTHON, Repl, cli, eventually, ok, sh

STARTED_BY_ROOT = "DELTABOX_TEST_XFS" in os.environ


def limited(workspace, **limits):
    """Root has cgroups, and hands some to the rootless suite. A user alone may have none."""
    try:
        return Sandbox.create(workspace, **limits)
    except deltabox.Error as error:
        assert "cannot limit" in str(error) and not STARTED_BY_ROOT
        pytest.skip("no cgroup is delegated to this user")


def kinds(sandbox):
    return [row["kind"] for row in sandbox.refusals()]


def test_memory(workspace, restore, sb):
    hog = limited(workspace, memory="64M")
    repl = Repl(hog)
    hog = restore(hog, hog.checkpoint())
    result = hog.exec([PYTHON, "-c", "b'.' * (200 << 20)"])
    assert (result.exit_code, result.out_of_memory) == (137, True)
    assert not hog.exec("kill -9 $$").out_of_memory
    assert "out of memory" in cli("exec", hog.name, "--", PYTHON, "-c", "b'.' * (200 << 20)").stderr
    repl.inside(hog).process.write(b"\"x = b'.' * (200 << 20)\"\n")
    assert hog.process(repl.pid).wait(timeout=60) == 137
    assert [(row["kind"], row["count"]) for row in hog.refusals()] == [("memory", 3)]
    assert sh(hog, "echo on") == sh(sb, "echo on") == "on"


def test_a_fork_bomb(workspace, restore, sb):
    bombed = limited(workspace, pids=40)
    repl = Repl(bombed)
    saved = bombed.checkpoint()
    bombed = restore(bombed, saved)
    repl.inside(bombed).process.write(
        b"\"os.execlp('bash', 'bash', '-c', 'exec 2>&-; f() { f | f; }; f')\"\n"
    )
    eventually(lambda: kinds(bombed) == ["pids"])
    assert len(bombed.ps()) <= 40 and sh(sb, "echo on") == "on"
    assert cli("refusals", bombed.name, "--check").returncode == 1
    bombed.rollback(saved, discard=True)
    assert len(bombed.ps()) == 1 and ok("refusals", sb.name, "--check") == ""


def test_cpus(workspace, restore):
    sb = limited(workspace, cpus=0.1)
    repl = Repl(sb)
    repl = repl.inside(restore(sb, sb.checkpoint()))
    repl("start, used = time.monotonic(), time.process_time()")
    repl("while time.process_time() < used + 0.08: pass")
    assert repl("time.monotonic() - start") > 0.3


@pytest.mark.parametrize(
    "filler",
    [
        "for n in $(seq 999); do head -c 1M /dev/zero > $n; done",
        "head -c 1G /dev/zero > big",
        'for n in $(seq 10 200); do eval "exec $n> gone"; rm gone; head -c 5M /dev/zero >&$n; done',
    ],
)
def test_a_disk_filler(workspace, restore, filler):
    sb = Sandbox.create(workspace, disk="20M")
    saved = sb.checkpoint()
    sb = restore(sb, saved)
    assert sb.exec(["bash", "-ec", filler]).exit_code in (137, 153)
    assert "big" in filler or kinds(sb) == ["disk"]
    sh(sb, "rm -f big [0-9]*; head -c 9M /dev/zero > fits")


def test_time(workspace):
    sb = Sandbox.create(workspace, timeout=0.1).fork()[0]
    assert sb.exec("sleep 30", timeout=60).timed_out
    ok("daemon", "stop")
    assert [row["kind"] for row in json.loads(ok("refusals", sb.name, "--json"))] == ["timeout"]


def test_cgroups_go_with_the_sandbox(workspace):
    def ours():
        return [
            root
            for root, _, _ in os.walk("/sys/fs/cgroup")
            if os.path.basename(root).startswith(f"deltabox-{keeper}-")
        ]

    sb = limited(workspace, memory="64M", pids=9, cpus=1)
    keeper = json.loads(ok("ls", "--json"))[0]["pid"]
    sb.rollback(sb.checkpoint(), rebuild=True)
    assert ours()
    sb.destroy()
    eventually(lambda: not ours())
