"""`deltabox policy`: the policy of a sandbox that runs, against servers on loopback."""

import asyncio
import json
import shlex
import socket
import subprocess

import pytest

from deltabox import AsyncSandbox, Error, Sandbox
from helpers import DELTABOX, Repl, cli, eventually, ok, sh
from test_network import allowing, listener_on_a_quiet_port, resolver, server  # noqa: F401

FETCH = "from urllib.request import urlopen\ndef fetch(url): return urlopen(url).read()"


@pytest.fixture
def web(server):  # noqa: F811
    server.at = f"127.0.0.2:{server.port}"
    server.named = f"mock.test:{server.port}"
    return server


def reaches(sandbox, host):
    return sandbox.exec(f"curl -sf http://{host}/file").stdout == "served"


def test_a_sandbox_without_a_network_gets_one(workspace, web):
    sb = allowing(workspace, web)
    repl, saved = Repl(sb, FETCH), sb.checkpoint()
    assert not reaches(sb, web.named)
    assert ok("policy", sb.name, "--allow", web.named, "--allow", web.at) == ""
    repl(f"assert fetch('http://{web.named}/file') == b'served'")
    sb.rollback(saved, rebuild=True)
    repl(f"assert fetch('http://{web.named}/file') == b'served'")
    ok("daemon", "stop")
    assert reaches(sb, web.at) and sb.policy()["allow"] == [web.named, web.at]


def test_a_refusal_gives_the_command_that_allows_it(workspace, web):
    sb = allowing(workspace, web, kept=True)
    repl = Repl(sb, FETCH)
    # First the name is lacking, and then the private address that it leads to.
    for lacking in (web.named, web.at):
        result = cli("exec", sb.name, "--", "curl", "-s", f"http://{web.named}/file")
        command = f"deltabox policy {sb.name} --allow {lacking}"
        assert command in result.stdout and command in result.stderr
        assert [row["command"] for row in sb.refusals()] == [command]
        subprocess.run([DELTABOX, *shlex.split(command)[1:]], check=True)
    repl(f"assert fetch('http://{web.named}/file') == b'served'")


def test_a_denial_ends_the_connections_of_one_sandbox(workspace, web):
    parent = allowing(workspace, web, "*.test", "127.0.0.2")
    fork, sibling = parent.fork(2)
    start = f"import socket; link = socket.create_connection(('mock.test', {web.port}))"
    repls = [Repl(each, start) for each in (fork, parent)]
    for repl in repls:
        repl("link.send(b'GET /endless HTTP/1.0\\r\\n\\r\\n'); link.recv(9)")
    assert fork.policy(deny=["mock.test"])["deny"] == ["mock.test"]
    with pytest.raises(AssertionError, match="ConnectionResetError"):
        repls[0]("while link.recv(1 << 20): pass")
    eventually(lambda: "ended" in web.seen)
    repls[1]("assert len(link.makefile('rb').read(32 << 20)) == 32 << 20")
    assert [reaches(each, web.named) for each in (fork, parent, sibling)] == [False, True, True]
    assert reaches(fork, f"other.test:{web.port}") and parent.policy()["deny"] == []
    fork.policy(deny=["127.0.0.2"])
    ok("daemon", "stop")
    assert [reaches(each, web.at) for each in (fork, parent)] == [False, True]
    assert fork.policy()["deny"] == ["mock.test", "127.0.0.2"]


def test_a_port_is_published_later(workspace):
    sb = Sandbox.create(workspace)
    repl = Repl(sb, "import socket; door = socket.create_server(('127.0.0.1', 7000))")
    with listener_on_a_quiet_port() as taken:
        ports = f"{(port := taken.getsockname()[1])}:7000"
        result = cli("policy", sb.name, "--publish", ports, "--allow", "a.test")
        assert "Address already in use" in result.stderr and sb.policy()["allow"] == []
    for _ in range(2):
        assert sb.policy(publish=[ports])["publish"] == [ports]
    with socket.create_connection(("127.0.0.1", port)) as link:
        repl("door.accept()[0].send(b'in')")
        assert link.recv(9) == b"in"


def test_what_is_shown_and_what_cannot_change(workspace):
    sb = Sandbox.create(workspace, env={"K": "hush"}, proxy="http://me:hush@127.0.0.2:9")
    shown = ok("policy", sb.name)
    assert "hush" not in shown and "127.0.0.2:9" in shown
    result = cli("policy", sb.name, "--allow", "a.test", "--memory", "1G")
    assert result.returncode == 1 and "memory: it cannot change" in result.stderr
    for bad in ({"allow": ["a.test"], "deny": ["no host"]}, {"trusted": ["/"]}):
        with pytest.raises(Error, match=r"no host|no such key"):
            sb.policy(**bad)
    policy = asyncio.run(AsyncSandbox(sb).policy(timeout="1h"))
    assert (policy["allow"], policy["env"], policy["timeout"]) == ([], ["K"], 3600)
    assert json.loads(ok("policy", sb.name, "--json")) == policy
    assert sh(sb, "echo $K") == "hush"
