"""The MCP server, through the official clients and on the wire."""

import json
import os
import subprocess
from base64 import b64decode

import pytest

from deltabox import Sandbox
from helpers import CLIENTS, DELTABOX, SOURCE, cli, commands, eventually, ok

# The checkpoint may have caught the shell before it became a sleep.
SLEEPING = "timeout 20 sh -c 'until pgrep sleep; do :; done' >/dev/null"
CALLS = [
    ("exec", {"command": "sleep 300", "background": True}),
    ("checkpoint", {"tag": "good"}),
    ("write_file", {"path": "a", "content": "é\n"}),
    ("diff", {}),
    ("fork", {}),
    ("exec", {"command": "pkill sleep"}),
    ("rollback", {"checkpoint": "good"}),
    ("exec", {"command": f"{SLEEPING}; cat a; pgrep -c sleep"}),
    ("read_file", {"path": "a", "sandbox": "fork"}),
    ("commit", {"sandbox": "fork"}),
    ("destroy", {"sandbox": "fork"}),
    ("log", {}),
    ("sync", {"paths": ["a"]}),
    ("status", {}),
    ("shell", {"command": "cd dir; x=1"}),
    ("shell", {"command": "echo $x; ls"}),
    ("run_code", {"code": "", "name": "no/name"}),
    ("stat", {"path": "a"}),
    ("list_dir", {"path": "dir"}),
    ("signal", {"pid": 2, "signal": "SIGCONT"}),
]


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
@pytest.mark.parametrize(
    ("runner", "suffix"), [(CLIENTS / "python/bin/python", "py"), ("node", "cjs")]
)
def test_an_official_client_drives_every_tool(workspace, runner, suffix, mode, version):
    program = SOURCE / f"tests/programs/mcp_client.{suffix}"
    output = subprocess.check_output(
        [runner, program, mode, json.dumps(CALLS), DELTABOX, "mcp", "--allow-commit"],
        cwd=workspace,
        env=os.environ | {"NODE_PATH": str(CLIENTS / "node_modules")},
    )
    tools, agreed, *results = json.loads(output)
    assert (set(tools), agreed) == ({name for name, _ in CALLS}, version)
    assert [number for number, result in enumerate(results) if not result] == [16]
    assert "+é" in results[3]["patch"] and results[7]["stdout"] == "first\n1\n"
    assert results[8] == {"content": "é\n"} and (workspace / "a").read_text() == "é\n"
    assert [row["tags"] for row in results[11]["checkpoints"] if row["current"]] == [["good"]]
    assert results[12]["written"] == ["a"] and results[13]["files"] == []
    assert results[15]["stdout"].startswith("1\nb\n") and results[17]["size"] == 3
    assert results[18]["entries"][0]["path"] == f"{workspace}/dir/b"
    assert len(json.loads(ok("ls", "--json"))) == 1


@pytest.fixture
def server(sb, request):
    command = [DELTABOX, "mcp", "--sandbox", sb.name, *getattr(request, "param", [])]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1, text=True
    ) as process:
        yield process
    assert process.returncode == 0


def send(server, method, parameters, **fields):
    print(
        json.dumps({"jsonrpc": "2.0", "method": method, "params": parameters, **fields}),
        file=server.stdin,
    )


def call(server, name, **arguments):
    send(server, "tools/call", {"name": name, "arguments": arguments}, id=1)
    reply = json.loads(server.stdout.readline())
    result = reply.get("result")
    return (
        reply["error"]["message"]
        if not result
        else result.get("structuredContent") or result["content"][0]["text"]
    )


def test_a_model_reaches_no_further(server, workspace):
    other = Sandbox.create(workspace)
    assert "is not a fork" in call(server, "exec", command="touch x", sandbox=other.name)
    assert "no such tool" in call(server, "commit")
    assert "does not have" in call(server, "fork", allow=["example.org"])
    assert "64 forks" in call(server, "fork", count=1e9)
    assert "plain string" in call(server, "exec", command="a\0b")
    assert "no file" in call(server, "read_file", path=os.environ["DELTABOX_HOME"] + "/daemon.log")


@pytest.mark.parametrize("server", [["--allow-commit"]], indirect=True)
def test_a_model_reviews_and_commits(server, sb, workspace):
    call(server, "exec", command="echo s | tee a dir/b .envrc")
    (workspace / "a").write_text("h\n")
    assert call(server, "status") == sb.status()
    assert "dir/b" not in call(server, "diff", paths=["a"])["patch"]
    assert "plain array" in call(server, "diff", paths=[1])
    assert "--conflicts markers" in call(server, "commit")
    assert call(server, "commit", paths=[".envrc"])["withheld"] == [".envrc"]
    assert call(server, "commit", conflicts="markers", exclude=["dir"])["marked"] == ["a"]
    fork = call(server, "fork")["names"][0]
    assert call(server, "destroy", sandbox=fork)["discarded"] == "2 changed files"


def test_output_is_bounded(server, sb):
    text = call(server, "exec", command="seq 1000000")["stdout"]
    whole = "".join(f"{n}\n" for n in range(1, 1000001))
    assert text == f"{whole[:6000]}\n[{len(whole) - 12000} bytes left out]\n{whole[-6000:]}"
    sb.write_file("big", content := "a" + "€" * 20000)
    pages = [call(server, "read_file", path="big")]
    while "next_offset" in pages[-1]:
        pages.append(call(server, "read_file", path="big", offset=pages[-1]["next_offset"]))
    assert (len(pages), "".join(page["content"] for page in pages)) == (3, content)
    assert len(call(server, "diff")["patch"].encode()) < 12100


def test_a_model_sees_images(server, sb):
    def content(name, **arguments):
        send(server, "tools/call", {"name": name, "arguments": arguments}, id=1)
        text, *images = json.loads(server.stdout.readline())["result"]["content"]
        return json.loads(text["text"]), [(i["mimeType"], b64decode(i["data"])) for i in images]

    sb.write_file("picture", png := b"\x89PNG\r\n\x1a\n" + os.urandom(50000))
    assert content("read_file", path="picture")[1] == [("image/png", png)]
    code = "from IPython.display import Image; print(1); display(Image(open('picture', 'rb').read())); 1/0"
    result, images = content("run_code", code=code)
    assert images == [("image/png", png)] and result["stdout"] == "1\n"
    assert result["error"]["name"] == "ZeroDivisionError"
    sb.write_file("picture", png * 80)
    assert "scale it down" in call(server, "read_file", path="picture")


def test_a_model_interrupts_and_restarts(server, sb):
    pid = call(server, "exec", command="sleep 300; :", background=True)["pid"]
    assert "no signal" in call(server, "signal", pid=pid, signal="NONE")
    call(server, "signal", pid=pid)
    eventually(lambda: not sb.ps())
    send(server, "tools/call", {"name": "shell", "arguments": {"command": "x=1; sleep 300"}}, id=7)
    eventually(lambda: "sleep 300" in commands(sb))
    send(server, "notifications/cancelled", {"requestId": 7})
    assert call(server, "shell", command="exit $x")["exit_code"] == 1
    assert "has ended" in call(server, "shell", command="true")
    assert call(server, "shell", command="echo $x", restart=True)["stdout"] == "\n"


def test_a_call_is_cancelled_while_others_go_on(server, sb):
    send(
        server,
        "tools/call",
        {"name": "exec", "arguments": {"command": "exec sleep 300"}},
        id="slow",
    )
    eventually(lambda: "sleep 300" in commands(sb))
    assert call(server, "exec", command="echo hi")["stdout"] == "hi\n"
    send(server, "notifications/cancelled", {"requestId": "slow"})
    eventually(lambda: not commands(sb))
    assert call(server, "log")["total"] == 0


def test_bad_messages_and_an_unused_sandbox(workspace):
    later = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}
    lines = [
        "{",
        "[]",
        '{"id":1,"method":"x"}',
        json.dumps({"id": 2, "method": "ping", "params": later}),
    ]
    result = cli("mcp", input="\r\n\r\n".join(lines), cwd=workspace)
    codes = [json.loads(line)["error"]["code"] for line in result.stdout.splitlines()]
    assert codes == [-32700, -32600, -32601, -32022] and ok("ls", "--json") == "[]"
