"""The allow-list, against servers on loopback. The daemon's resolver is a hosts file of the test's."""

import base64
import contextlib
import functools
import http.server
import random
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from deltabox import Sandbox
from helpers import (
    BUILD,
    DELTABOX,
    IS_ROOT,
    Repl,
    by_rewind_when_quick,
    cli,
    eventually,
    ok,
    on_host,
    repository,
    sh,
)


class Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        if not self.path.endswith("/endless"):
            return super().do_GET()
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        try:
            while True:
                self.wfile.write(bytes(65536))
        except OSError:
            self.server.seen.append("ended")

    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = False


@pytest.fixture
def server(tmp_path):
    (root := tmp_path / "served").mkdir()
    (root / "file").write_text("served")
    with http.server.ThreadingHTTPServer(
        ("127.0.0.2", 0), functools.partial(Files, directory=root)
    ) as mock:
        mock.seen, mock.root, mock.port = [], root, mock.server_port
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.fixture(autouse=True)
def resolver(tmp_path, use_store):
    """Only the proxy sees it: inside, /etc/hosts is hidden or the host's own."""
    use_store("own")
    (tmp_path / "hosts").write_text(
        "127.0.0.1 localhost\n127.0.0.2 mock.test a.wild.test other.test\n"
    )
    (tmp_path / "nsswitch.conf").write_text("hosts: files\n")
    script = f"mount --bind hosts /etc/hosts; mount --bind nsswitch.conf /etc/nsswitch.conf; {DELTABOX} ls"
    subprocess.run(
        ["unshare", "-m" if IS_ROOT else "-rm", "sh", "-ec", script],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )


def allowing(workspace, server, *hosts, **policy):
    hidden = [] if IS_ROOT else ["/etc/hosts", "/etc/nsswitch.conf"]
    return Sandbox.create(
        workspace, allow=[f"{host}:{server.port}" for host in hosts], hide=hidden, **policy
    )


def test_rules():
    subprocess.run([BUILD / "rules-check"], check=True)


@by_rewind_when_quick
def test_real_clients_reach_one_host(workspace, server, restore):
    on_host(server.root, "mkdir -p repo pip/tool package; echo x > repo/x")
    repository(server.root / "repo")
    on_host(
        server.root,
        """git -C repo update-server-info; echo '<a href="tool-1.2.tar.gz">t</a>' > pip/tool/index.html
        echo '{"name": "thing", "dist-tags": {"latest": "3.0.0"},
            "versions": {"3.0.0": {"version": "3.0.0"}}}' > thing""",
    )
    sb = allowing(workspace, server, "mock.test", "127.0.0.2")
    url = f"http://mock.test:{server.port}"
    fetch = f"node -e 'fetch(\"{url}/file\").then(r => r.text()).then(console.log)'"
    assert sh(sb, fetch) == "served"
    sb = restore(sb, sb.checkpoint())
    assert sh(sb, f"curl -s {url}/file; curl -sp {url}/file; {fetch}") == "served" * 3
    assert sh(sb, f"git clone -q {url}/repo/.git clone; cat clone/x") == "x"
    assert sh(sb, f"npm view --no-update-notifier --registry {url} thing version") == "3.0.0"
    pip = "PYTHONPATH=$(echo /usr/share/python-wheels/pip-*.whl) python3 -m pip --isolated --disable-pip-version-check"
    assert "1.2" in sh(sb, f"{pip} index versions tool -i {url}/pip --trusted-host mock.test")
    assert sb.refusals() == []


def test_what_is_not_allowed_fails_at_once_and_is_told(workspace, server, restore):
    sb = allowing(workspace, server, "*.wild.test", "127.0.0.2")
    sb = restore(sb, sb.checkpoint())
    other = f"other.test:{server.port}"
    assert (
        sh(sb, f"curl -s http://a.wild.test:{server.port}/file -H 'Host: other.test'") == "served"
    )
    assert server.seen[0][1]["Host"] == f"a.wild.test:{server.port}"
    result = cli("exec", sb.name, "--", "curl", "-s", f"http://{other}/file")
    assert f"--allow {other}" in result.stdout and f"--allow {other}" in result.stderr
    assert sb.exec(f"curl -sp http://{other}/file").exit_code == 56
    assert sb.exec("curl -sf http://a.wild.test:1/").exit_code == 22
    assert sb.exec(f"curl -s --noproxy '*' http://{other}/file").exit_code == 6
    counts = {row["what"]: row["count"] for row in sb.refusals()}
    assert counts.pop("other.test") and counts == {other: 2, "a.wild.test:1": 1}
    assert len(server.seen) == 1


def test_a_name_that_leads_to_a_private_address(workspace, server):
    sb = allowing(workspace, server, "mock.test")
    for way in ("", "-p", "--noproxy '*'"):
        assert sb.exec(f"curl -sf {way} http://mock.test:{server.port}/file").exit_code
    assert [(row["flag"], row["count"]) for row in sb.refusals()] == [
        (f"--allow 127.0.0.2:{server.port}", 3)
    ]
    assert server.seen == []


def test_no_network_by_default(workspace, server):
    result = cli("exec", allowing(workspace, server).name, "--", "curl", "-s", "http://mock.test/")
    assert result.returncode == 6 and "--allow mock.test" in result.stderr


def test_a_download_is_reset_by_a_restore(workspace, server, restore):
    sb = allowing(workspace, server, "127.0.0.2")
    repl = Repl(sb, f"import socket; link = socket.create_connection(('127.0.0.2', {server.port}))")
    repl("link.send(b'GET /endless HTTP/1.0\\r\\n\\r\\n'); link.recv(9); time.sleep(0.05)")
    saved = sb.checkpoint()
    repl("for _ in range(50): assert link.recv(1 << 20)")
    there = restore(sb, saved)
    with pytest.raises(AssertionError, match="ConnectionResetError"):
        repl.inside(there)("link.recv(9)")
    if there is not sb:
        sb.destroy()
    eventually(lambda: "ended" in server.seen)


def test_an_upstream_proxy(workspace, server):
    sb = Sandbox.create(
        workspace, allow=["far.test"], proxy=f"http://me:p%40ss@127.0.0.2:{server.port}"
    )
    assert (
        sh(sb, "curl -sp http://far.test/file; curl -s -o /dev/null http://far.test/page")
        == "served"
    )
    assert [path for path, _ in server.seen] == ["far.test:80", "/file", "http://far.test/page"]
    expected = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert [headers["Proxy-Authorization"] for _, headers in server.seen] == [
        expected,
        None,
        expected,
    ]


def listener_on_a_quiet_port():
    """The kernel gives ephemeral ports to any program, so one of those may not stay free."""
    first_ephemeral = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    for port in random.SystemRandom().sample(range(1024, max(first_ephemeral, 2048)), 100):
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", port))
    raise AssertionError("no port is free")


def test_a_published_port(workspace):
    def ask():
        with socket.create_connection(("127.0.0.1", port)) as link:
            repl("n += 1; door.accept()[0].send(b'%d' % n)")
            return link.recv(9)

    with listener_on_a_quiet_port() as taken:
        port = taken.getsockname()[1]
        assert (
            "Address already in use"
            in cli("create", "--publish", f"{port}:7000", cwd=workspace).stderr
        )
    sb = Sandbox.create(workspace, publish=[f"{port}:7000"])
    repl = Repl(sb, "import socket; n, door = 0, socket.create_server(('127.0.0.1', 7000))")
    saved, fork = sb.checkpoint(), sb.fork()[0]
    assert [ask(), ask()] == [b"1", b"2"]
    sb.rollback(saved, rebuild=True)
    assert ask() == b"1"
    ok("daemon", "stop")
    fork.rollback(saved)
    sb.rollback(saved)
    assert ask() == b"1"
