"""A fork's own policy, name and ports, against servers on loopback."""

import json
import socket
import subprocess

import pytest

from deltabox import Error, Sandbox, Unsupported
from helpers import PYTHON, Repl, cli, kill, ok, sh
from test_limits import limited
from test_live_policy import FETCH, reaches, web  # noqa: F401
from test_network import allowing, listener_on_a_quiet_port, resolver, server  # noqa: F401
from test_secrets import CURL, PLACEHOLDER, certificates, mock, with_secret  # noqa: F401


def test_a_fork_loses_the_network_and_its_fork_gets_it_back(workspace, web):  # noqa: F811
    parent = allowing(workspace, web, "mock.test", "127.0.0.2")
    repl, fetch = Repl(parent, FETCH), f"assert fetch('http://{web.named}/file') == b'served'"
    repl(fetch)
    repl(f"import socket; address = socket.gethostbyname('mock.test'), {web.port}")
    saved = parent.checkpoint()
    crashed, stopped = parent.fork(2, saved, allow=[])
    by_hand = Sandbox.connect(ok("fork", parent.name, "--offline"))
    for attempt in (fetch, "socket.create_connection(address)"):
        for fork in (crashed, by_hand):
            with pytest.raises(AssertionError, match="refused"):
                repl.inside(fork)(attempt)
    assert sh(crashed, "echo $http_proxy") == "" and len(web.seen) == 1
    [online] = crashed.fork(allow=[web.named, web.at])
    repl.inside(online)(fetch)
    kill(crashed.info()["pid"])
    assert not reaches(crashed, web.at)
    ok("daemon", "stop")
    assert [reaches(each, web.at) for each in (stopped, online, parent)] == [False, True, True]


def test_secrets_stay_go_or_are_replaced(workspace, mock, monkeypatch):  # noqa: F811
    def answer(sandbox, token="$T"):
        return sandbox.exec(f"T={token}; {CURL} https://{mock.host}/").stdout

    parent = with_secret(workspace, mock, env=["OLD=1"])
    saved = parent.checkpoint()
    [same] = parent.fork(1, saved, env=["T", f"COPY={mock.token}"])
    assert answer(same) == "served" and sh(same, "echo $OLD$COPY") == PLACEHOLDER
    [without] = parent.fork(1, saved, secret=[])
    result = without.exec(f"curl -sk -H 'Authorization: Bearer {PLACEHOLDER}' https://{mock.host}/")
    assert result.stdout == "denied" and without.policy()["env"] == ["OLD"]
    monkeypatch.setenv("OTHER", mock.token)
    [other] = without.fork(secret=[f"OTHER@{mock.host}"])
    [child] = other.fork()
    for _ in ("running", "resumed"):
        assert [answer(each, "$OTHER") for each in (other, child)] == ["served"] * 2
        assert answer(child, PLACEHOLDER) == "denied" and answer(parent) == "served"
        assert sh(child, "echo $OLD $OTHER") == "1 deltabox-OTHER-placeholder"
        for each in (other, child):
            kill(each.info()["pid"])


def test_the_ssh_agent_comes_and_goes(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "agent"))
    with subprocess.Popen(
        ["ssh-agent", "-Da", tmp_path / "agent"], stdout=subprocess.PIPE
    ) as agent:
        try:
            agent.stdout.readline()
            [given] = Sandbox.create(workspace).fork(ssh_agent=True)
            repl = Repl(given)
            forks = [given.fork(**change)[0] for change in ({"env": []}, {"ssh_agent": False})]
            # 1: the agent has no key. 2: there is no agent.
            assert [each.exec("ssh-add -l").exit_code for each in forks] == [1, 2]
            assert [
                repl.inside(each)("os.system('ssh-add -l > /dev/null') >> 8") for each in forks
            ] == [1, 2]
        finally:
            agent.terminate()


def test_names_and_ports(workspace):
    sb = Sandbox.create(workspace)
    repl = Repl(sb, "import socket; door = socket.create_server(('127.0.0.1', 8000))")
    with listener_on_a_quiet_port() as taken:
        port = taken.getsockname()[1]
        with pytest.raises(Error, match="cannot publish"):
            sb.fork(publish=[f"{port}:8000"])
    with pytest.raises(Error, match="needs one fork"):
        sb.fork(2, publish=[f"{port}:8000"])
    [fork] = sb.fork(name="try-2", publish=[f"{port}:8000"])
    with socket.create_connection(("127.0.0.1", port)) as link:
        repl.inside(fork)("door.accept()[0].send(b'fork')")
        assert link.recv(9) == b"fork"
    assert fork.fork(name="child")[0].policy()["publish"] == []
    with pytest.raises(Error, match="exists already"):
        sb.fork(3, name="try")
    assert {row.name for row in Sandbox.list()} == {sb.name, "try-2", "child"}
    assert json.loads(ok("fork", sb.name, "-n2", "--name", "b", "--json"))["names"] == [
        "b-1",
        "b-2",
    ]
    assert sh(Sandbox.connect("b-2"), "cat /proc/sys/kernel/domainname") == "b-2"


def test_limits_and_what_cannot_differ(workspace):
    parent = limited(workspace, memory="500M", timeout=0.01)
    [free] = parent.fork(memory=0, timeout=0)
    assert free.info()["limits"] == {} and not free.exec("sleep 0.03").timed_out
    repl = Repl(free)
    [small] = free.fork(memory="32M")
    repl.inside(small).process.write(b"\"x = b'.' * (64 << 20)\"\n")
    assert small.process(repl.pid).wait(timeout=60) == 137
    assert small.exec([PYTHON, "-c", "b'.' * (64 << 20)"]).out_of_memory
    repl("x = b'.' * (64 << 20)")
    for key, value in {"ro": ["/etc"], "hide": [], "image": "x", "landlock": True}.items():
        with pytest.raises(Unsupported, match=f"{key}: it cannot differ in a fork"):
            parent.fork(**{key: value})
    for wrong in (["--offline", "--allow", "mock.test"], ["--unset", "no"], ["--allow", "a b"]):
        assert cli("fork", parent.name, *wrong).returncode == 1
    assert len(Sandbox.list()) == 3
