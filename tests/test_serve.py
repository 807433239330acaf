"""`deltabox serve`, through E2B's own SDKs and through plain HTTP."""

import base64
import gzip
import json
import os
import re
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from deltabox import Sandbox
from helpers import CLIENTS, DELTABOX, IS_ROOT, PYTHON, SOURCE, cli, eventually, ok
from https_mock import make_certificates
from served import Server, envelope, messages, output_of
from test_images import images  # noqa: F401
from test_network import server  # noqa: F401

COUNTER = "n=0; while read line; do n=$((n + 1)); echo $n; done"


@pytest.fixture
def serve():
    started = []

    def start(*options, **settings):
        started.append(Server(DELTABOX, *options, **settings))
        return started[-1]

    yield start
    for each in started:
        assert each.stop() in (0, -9)


def run_client(served, *command):
    variables = os.environ | {"NODE_PATH": str(CLIENTS / "node_modules"), "E2B_API_KEY": served.key}
    variables |= {"E2B_API_URL": served.url, "E2B_SANDBOX_URL": served.url}
    return subprocess.check_output(command, env=variables, text=True)


def seen_by(runner, suffix, served):
    return json.loads(run_client(served, runner, SOURCE / f"tests/programs/e2b_client.{suffix}"))


@pytest.mark.long
def test_the_manuals_examples(serve):
    served, page = serve(), (SOURCE / "docs/serve.md").read_text()
    forks, rollback = re.findall(r"```python\n(.*?)```", page, re.S)
    program = f"""{forks}
import httpx
url, key, box = {served.url!r}, {served.key!r}, Sandbox.create()
box.files.write("src", "back")
{rollback}
print(box.files.read("src"))"""
    output = run_client(served, CLIENTS / "python/bin/python", "-c", program)
    assert output.split() == ["42"] * 8 + ["back"]


def test_the_python_sdk(serve):
    assert seen_by(CLIENTS / "python/bin/python", "py", serve()) == {
        "listed": [True],
        "command": ["me you\n", "bad\n", 3],
        "watched": ["d", "d/a", "d/big", "d/empty"],
        "files": [["big", 1 << 20, {"kind": "bytes"}], ["empty", 0, None]],
        "read": [True, "é"],
        "removed": True,
        "terminal": True,
        "cell": [["set\n"], "<b>\u2028</b>", "ZeroDivisionError"],
        "paused": [False, "paused"],
        "kept": ["1", "42", "42"],
        "metrics": True,
        "deleted": [True, False, False],
        "streamed": "new",
    }
    assert Sandbox.list() == [] and json.loads(ok("template", "ls", "--json")) == []


def test_the_javascript_sdk(serve):
    if subprocess.check_output(["node", "-p", "process.features.require_module"]) != b"true\n":
        pytest.skip("E2B's SDK needs a newer Node.js, which can require an ES module")
    assert seen_by("node", "cjs", serve(key=None)) == {
        "listed": [True],
        "command": ["me\n", 3],
        "watched": "d",
        "files": [["a", 2], ["empty", 0]],
        "read": ["é", ""],
        "fork": ["in the fork", ["cat"]],
        "cell": "(42, ['a', 'empty'])",
        "ended": [["default"], True, True, False],
    }


def count(guest, pid):
    return int(guest.converse(pid))


def test_checkpoint_and_rollback(serve):
    guest = serve().create()
    pid = guest.leave_running(COUNTER)
    watcher = guest.rpc("CreateWatcher", path=".")
    assert count(guest, pid) == 1
    saved = guest.control("checkpoints", name="one")["checkpointID"]
    assert (count(guest, pid), guest.run("touch later; ls")) == (2, "later")
    with guest.start("sleep 1000") as response:
        events = messages(response)
        next(events)
        assert guest.control("rollback", checkpointID="one")["checkpointID"] == saved
        assert next(events)["error"]["code"] == "aborted"
    assert (count(guest, pid), guest.run("ls")) == (2, "")
    assert count(guest.fork(checkpointID=saved), pid) == 2
    assert ["one"] in [row["tags"] for row in guest.control("checkpoints", "GET")]
    guest.control("checkpoints")
    guest.control("checkpoints")
    assert guest.control("gc", last=1)["dropped"] == 1
    # A pause replaces the mounts that the watcher was on.
    guest.control("pause")
    guest.control("connect")
    guest.run("touch newest")
    assert guest.rpc("GetWatcherEvents", **watcher)["events"][-1]["name"] == "newest"
    assert count(guest, pid) == 3


def test_output_reaches_every_listener_and_never_blocks_without_one(serve):
    guest = serve().create()
    with guest.start("read line; echo said; read line; head -c 9M /dev/zero; touch done") as first:
        pid = next(messages(first))["event"]["start"]["pid"]
        with guest.stream("Connect", process={"pid": pid}) as second:
            next(messages(second))
            guest.rpc("SendInput", process={"pid": pid}, input={"stdin": "Cg=="})
            assert [output_of(next(messages(each))) for each in (first, second)] == ["said\n"] * 2
        fork = guest.fork()
    for each in (guest, fork):
        each.rpc("CloseStdin", process={"pid": pid})
        eventually(lambda each=each: each.run("ls") == "done")
    timed = guest.run("sleep 1000", headers={"Connect-Timeout-Ms": "1"})
    assert timed["code"] == "deadline_exceeded"


def test_a_listener_that_came_after_a_checkpoint_hears_on_after_a_rollback(serve):
    guest = serve().create()
    pid = guest.leave_running(COUNTER)
    guest.control("checkpoints")
    with guest.stream("Connect", process={"pid": pid}) as response:
        events = messages(response)
        next(events)
        for _ in range(20):
            assert (count(guest, pid), output_of(next(events))) == (1, "1\n")
            guest.control("rollback", discard=True)


def test_a_later_server_takes_over(serve):
    first = serve()
    running, paused = first.create(metadata={"k": "v"}), first.create()
    pids = [each.leave_running(COUNTER) for each in (running, paused)]
    assert count(paused, pids[1]) == 1
    paused.control("pause")
    first.process.kill()
    for other in (serve("--allow", "example.org"), serve(key="another")):
        assert other.ask("GET", "/sandboxes") == (200, [])
    running.server = paused.server = serve()
    rows = running.server.ask("GET", "/sandboxes")[1]
    assert [(row["state"], row["metadata"]) for row in rows] == [
        ("paused", {}),
        ("running", {"k": "v"}),
    ]
    assert (count(running, pids[0]), paused.health()) == (1, 502)
    paused.control("connect")
    assert count(paused, pids[1]) == 2
    ok("daemon", "stop")
    assert paused.health() == 502
    paused.control("connect")
    assert count(paused, pids[1]) == 3
    ok("rm", running.name)
    assert running.run("true")["code"] == "unavailable"


def test_time_runs_out(serve):
    served = serve("--ttl", "1m")
    assert served.ask("POST", "/sandboxes", {"templateID": "base", "timeout": 61})[0] == 400
    killed = served.create()
    sleeping = served.create(autoPause=True, autoResume={"enabled": True})
    pid = sleeping.leave_running(COUNTER)
    for each in (killed, sleeping):
        each.control("timeout", timeout=0)
        eventually(lambda each=each: each.health() == 502)
    assert count(sleeping, pid) == 1
    eventually(lambda: [row["name"] for row in json.loads(ok("ls", "--json"))] == [sleeping.name])


def test_strangers_get_nothing(serve, sb):
    served = serve()
    mine, other = served.create(), served.create()
    for headers in ({}, {"X-API-Key": served.key[:-1]}, mine.headers):
        assert served.ask("GET", "/sandboxes", headers=headers)[0] == 401
    mine.file("POST", "a", b"mine")
    for headers in ({"E2b-Sandbox-Id": mine.id}, other.headers | {"E2b-Sandbox-Id": mine.id}):
        assert served.ask("GET", "/files?path=a", headers=headers)[0] == 401
    assert served.ask("GET", "/files?path=a&signature=v1_x", headers={})[0] == 401
    ok("template", "save", sb.name, "personal")
    for name in (sb.name, f"{sb.name}-", "personal"):
        assert served.ask("DELETE", f"/sandboxes/{name}")[0] == 404
        assert served.ask("DELETE", f"/templates/{name}")[0] == 404
        assert served.ask("POST", "/sandboxes", {"templateID": name})[0] == 404
    offering = serve("--template", "personal")
    assert offering.ask("POST", "/sandboxes", {"templateID": "personal"})[0] == 403
    ok("template", "rm", "personal")


def test_nothing_of_the_host_shows(serve, workspace):
    (Path.home() / "diary").write_text("private")
    served = serve("--env", "GIVEN=yes", PLAIN_VARIABLE="private", TZ="private")
    guest = served.create(envVars={"OWN": "1"})
    variables = guest.run("env")
    assert "private" not in variables and served.key not in variables
    assert {"GIVEN=yes", "OWN=1", "HOME=/home/user"} <= set(variables.split())
    for each in (guest, guest.fork()):
        assert each.run("ls /home; ls -d /root /var 2>&-; cat /etc/shadow 2>&-") == "user"
    for path in (Path.home() / "diary", workspace, "/proc/1/environ", "/etc/shadow"):
        assert guest.file("GET", str(path))[0] in (403, 404)
    as_root = {"Authorization": "Basic " + base64.b64encode(b"root:").decode()}
    assert guest.run("id", headers=as_root)["code"] == "permission_denied"
    for fields in (
        {"templateID": str(workspace)},
        {"templateID": "../x"},
        {"envVars": {"A=B": ""}},
    ):
        assert served.ask("POST", "/sandboxes", {"templateID": "base"} | fields)[0] in (400, 404)
    (Path.home() / "diary").unlink()


def test_a_client_narrows_the_network_and_cannot_widen_it(serve, server):  # noqa: F811
    served = serve("--allow", f"127.0.0.2:{server.port}", "--allow", "*.example.org")

    def reaches(guest):
        return guest.run(f"curl -sf http://127.0.0.2:{server.port}/file") == "served"

    closed = served.create(allow_internet_access=False)
    assert reaches(served.create()) and not reaches(closed) and not reaches(closed.fork())
    snapshot = closed.control("snapshots")["snapshotID"]
    assert reaches(served.create(snapshot))
    assert served.ask("DELETE", f"/templates/{snapshot}")[0] == 204
    closed.control("network", "PUT", denyOut=["0.0.0.0/0"], allowOut=["127.0.0.2/32"])
    assert reaches(closed)
    assert Sandbox.connect(closed.name).policy()["allow"] == [f"127.0.0.2:{server.port}"]
    closed.control("network", "PUT", denyOut=["127.0.0.2"], allowOut=["0.0.0.0/0"])
    closed.control("network", "PUT", denyOut=["127.0.0.2"])
    assert not reaches(closed)
    for wider, status in (("example.com", 403), ("127.0.0.2:1", 403), ("10.0.0.0/8", 501)):
        assert (
            served.ask("PUT", f"/sandboxes/{closed.id}/network", {"allowOut": [wider]})[0] == status
        )
    assert not reaches(closed)


def test_a_bad_upload_changes_nothing(serve):
    guest = serve().create()
    guest.file("POST", "a", b"kept")
    packed = gzip.compress(os.urandom(1000))
    for damaged in (packed[:-1], b"plain", packed[:-5] + b"12345"):
        assert guest.file("POST", "a", damaged, **{"Content-Encoding": "gzip"})[0] == 400
    form = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\ncut'
    assert (
        guest.file("POST", "a", form, **{"Content-Type": "multipart/form-data; boundary=b"})[0]
        == 400
    )
    connection = guest.server.connection()
    connection.request("POST", "/files?path=a", b"half", guest.headers | {"Content-Length": "8"})
    connection.sock.shutdown(socket.SHUT_WR)
    assert connection.sock.recv(1) == b""
    connection.close()
    assert guest.file("GET", "a") == (200, b"kept")
    assert (guest.file("POST", ".", b"x")[0], guest.file("POST", "a/b", b"x")[0]) == (400, 400)
    odd = "-$(touch x)';\n*"
    guest.file("POST", odd, b"odd")
    assert [each["name"] for each in guest.rpc("ListDir", path=".")["entries"]] == [odd, "a"]


def test_limits_and_what_is_not_supported(serve):
    served = serve("--max-sandboxes", "2")
    guest = served.create()
    assert served.ask("POST", f"/sandboxes/{guest.id}/fork", {"count": 2})[0] == 429
    assert guest.fork().health() == 204
    assert served.ask("POST", "/sandboxes", {"templateID": "base"})[0] == 429
    huge = {"X-API-Key": served.key, "Content-Length": str(1 << 30)}
    assert served.ask("POST", "/sandboxes", headers=huge)[0] == 413
    for body in (b"{", b"[]", b'{"templateID": 1}', b"[" * 100000):
        assert served.ask("POST", "/sandboxes", body)[0] == 400
    for method, path, body, headers in (
        ("POST", "/v3/templates", {}, None),
        ("POST", "/sandboxes", {"templateID": "base", "volumeMounts": [{}]}, None),
        ("GET", "/", None, guest.headers | {"E2b-Sandbox-Port": "8000"}),
        ("POST", "/execute", {"code": "1", "language": "r"}, guest.headers),
        (
            "POST",
            "/process.Process/List",
            b"",
            guest.headers | {"Content-Type": "application/proto"},
        ),
    ):
        status, answer = served.ask(method, path, body, headers)
        assert status == 501 and "deltabox" in answer["message"]
    headers = guest.headers | {"Content-Type": "application/connect+json"}
    with served.open("POST", "/process.Process/Start", envelope({})[:-1], headers) as response:
        assert next(messages(response))["error"]["code"] == "invalid_argument"
    slow = serve("--max-rate", "1")
    eventually(lambda: slow.ask("GET", "/sandboxes")[0] == 429)


def test_off_loopback_it_needs_tls(serve, tmp_path):
    assert "needs TLS" in cli("serve", "--listen", "0.0.0.0:0").stderr
    make_certificates(tmp_path)
    certificate = ["--tls-cert", tmp_path / "server.pem", "--tls-key"]
    assert (
        "belong together"
        in cli("serve", "--listen", "127.0.0.1:0", *certificate, tmp_path / "ca.key").stderr
    )
    tls = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    served = serve("--listen", "127.0.0.2:0", *certificate, tmp_path / "server.key", tls=tls)
    assert served.create().run("echo safe") == "safe"


def test_an_image_is_served(serve, images, use_store):  # noqa: F811
    use_store("own")
    ok("image", "import", images / "app", "app")
    ok("image", "import", images / "web", "web")
    served = serve("--image", "app")
    assert served.ask("POST", "/sandboxes", {"templateID": "web"})[0] == 404
    guest = served.create()
    boot = guest.run("cat /proc/sys/kernel/random/boot_id")
    guest.leave_running("cat")
    guest.control("pause", memory=False)
    guest.control("connect")
    assert guest.rpc("List") == {"processes": []}
    assert guest.run("echo $FROM; cat version") == "image\ntwo"
    assert guest.run("cat /proc/sys/kernel/random/boot_id") not in (boot, "")
    ok("template", "save", guest.name, "warm")
    assert serve("--template", "warm").create("warm").run("cat version") == "two"
    if IS_ROOT:
        guest = serve().create("web")
        as_root = {"Authorization": "Basic cm9vdDo="}
        links = "for tool in mkdir chown id; do busybox ln -s busybox /bin/$tool; done"
        guest.run(links, headers=as_root)
        assert guest.file("POST", "/new/dir/file", b"x")[0] == 200
        assert guest.run("stat -c %U /new /new/dir/file") == "web\nweb"
        home = guest.run("echo $HOME", headers=as_root)
        written = guest.file("POST", "mine", b"x", **as_root)[1][0]["path"]
        assert written == os.path.join(home, "mine") != guest.run("echo $PWD/mine")


def test_forks_leave_no_trail_in_their_parent(serve, store):
    guest = serve().create()
    guest.run("echo 0 > n")
    kept = guest.control("checkpoints")["checkpointID"]
    for number in range(16):
        if number == 8:
            guest.run("echo 1 > n")
        fork = guest.fork()
        assert fork.run("cat n") == str(number // 8)
        fork.kill()
    ids = [row["id"] for row in guest.control("checkpoints", "GET")]
    assert kept in ids and len(ids) <= 12
    assert len(list(store.glob("families/*/stash-*"))) < 8


def test_a_process_that_cannot_be_saved_is_never_lost_in_silence(serve):
    guest = serve().create(autoPause=True)
    tracer = "import ctypes, os; os.fork() or ctypes.CDLL(None).ptrace(0, 0, 0, 0) or open('traced', 'w'); input()"
    guest.leave_running([PYTHON, "-c", tracer])
    eventually(lambda: guest.run("ls") == "traced")
    status, answer = guest.server.ask("POST", f"/sandboxes/{guest.id}/pause")
    assert status == 501 and "python3" in answer["message"] and guest.health() == 204
    guest.control("timeout", timeout=0)
    eventually(lambda: guest.health() == 502)
    status, answer = guest.server.ask("POST", f"/sandboxes/{guest.id}/connect")
    assert status == 409 and "python3" in answer["message"]
    assert guest.run("ls") == "traced"
