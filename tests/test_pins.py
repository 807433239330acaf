"""Pinned processes live through rollbacks, and are in no checkpoint."""

import pytest

import deltabox
from helpers import PYTHON, Repl, commands, eventually, manifest, program, sh


def pinned(sandbox, *setup):
    pid = sandbox.spawn([PYTHON, "-I", "-c", program("repl")], pin=True).pid
    return Repl(sandbox, "import os, socket, subprocess", *setup, pid=pid)


def test_it_and_its_descendants_are_never_rewound(sb):
    agent = pinned(sb, "n = 0; log = open('log', 'w', buffering=1); link = socket.socket(16, 3)")
    server = Repl(sb, "n = 0")
    saved, files = sb.checkpoint(), manifest(sb)
    agent("n = 1; log.write('later\\n'); subprocess.run('setsid sleep 300 &', shell=True)")
    agent("subprocess.run('mkdir many; cd many; touch $(seq 500)', shell=True)")
    eventually(lambda: "sleep 300" in commands(sb))
    server.process.kill()
    result = sb.rollback(saved)
    assert (result.remounted, result.rebuilt, manifest(sb)) == (False, 1, files)
    assert (agent("n"), server("n")) == (1, 0) and "sleep 300" in commands(sb)
    assert [row["pid"] for row in sb.fork(1, saved)[0].ps()] == [server.pid]
    sb.rollback(result.undo)
    assert sb.read_file("log") == b"later\n" and agent("n") == 1
    with pytest.raises(deltabox.Error, match="pinned"):
        sb.rollback(saved, rebuild=True)
    agent.process.kill()
    assert sb.rollback(saved, rebuild=True).remounted


def test_it_gets_no_pid_that_a_checkpoint_needs(sb):
    empty, server = sb.checkpoint(), Repl(sb, "n = 5")
    saved = sb.checkpoint()
    sb.rollback(empty, rebuild=True)
    agent = pinned(sb, "os.chdir('dir')")
    sh(sb, "rm -r dir")
    sb.rollback(saved)
    assert (server("n"), agent("os.listdir()")) == (5, ["b"])


def test_its_connections_to_the_rest_are_reset(sb):
    server = Repl(sb, "import socket; door = socket.create_server(('127.0.0.1', 7000))")
    agent = pinned(sb, "call = socket.create_connection(('127.0.0.1', 7000))")
    server("line = door.accept()[0]")
    sb.rollback(sb.checkpoint())
    with pytest.raises(AssertionError, match="ConnectionResetError"):
        server("line.recv(1)")
    agent("socket.create_connection(('127.0.0.1', 7000))")


def test_what_cannot_be_frozen_is_ended_around_it(sb):
    agent, saved = pinned(sb, "n = 1"), sb.checkpoint()
    Repl(sb, "import ctypes, subprocess; p = subprocess.Popen(['sleep', '300'])")(
        "ctypes.CDLL(None).ptrace(0x4206, p.pid, 0, 0)"
    )
    sb.rollback(saved, discard=True)
    assert [row["pid"] for row in sb.ps()] == [agent.pid] and agent("n") == 1
