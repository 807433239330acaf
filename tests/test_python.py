"""What the Python package adds to the library."""

import itertools
import json
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import deltabox
from deltabox import Sandbox
from helpers import SOURCE, eventually, python_client


def test_with_block_destroys(workspace):
    with Sandbox.create(workspace=workspace, name="once") as sb:
        assert pickle.loads(pickle.dumps(sb)).read_file("a") == b"first\n"
    with pytest.raises(deltabox.NotFound):
        Sandbox.connect("once")
    with pytest.raises(deltabox.NotFound):
        sb.checkpoint()


def test_speculate_rolls_back_even_after_an_exception(sb):
    with pytest.raises(KeyError), sb.speculate():
        sb.write_file("a", b"tried")
        raise KeyError
    assert sb.read_file("a") == b"first\n"


@pytest.mark.parametrize("path", ["new/deep/file", "-n", "$(touch x) 'y\"", "/tmp/x", b"\xff"])
def test_files_hold_any_name_and_bytes(sb, path):
    sb.write_file(path, bytes(range(256)) * 1000)
    assert sb.read_file(path) == bytes(range(256)) * 1000


def test_errors(sb):
    with pytest.raises(deltabox.NotFound, match="no file missing"):
        sb.read_file("missing")
    with pytest.raises(deltabox.NotFound, match="cannot run missing"):
        sb.spawn(["missing"])
    for call in (
        lambda: sb.read_file("dir"),
        lambda: sb.write_file("dir", b""),
        lambda: sb.exec([]),
        lambda: sb.exec("echo \0; rm a"),
        lambda: sb.exec("true", timeout=0),
        lambda: sb.fork(-1),
    ):
        with pytest.raises(deltabox.Error):
            call()


def test_process_handle(sb):
    process = sb.spawn("echo oops >&2; cat")
    assert process.readline(stderr=True) == b"oops\n"
    with pytest.raises(deltabox.Timeout):
        process.readline(timeout=0.01)
    with pytest.raises(deltabox.Timeout):
        process.wait(timeout=0)
    line = b"x" * 300000 + b"\n"
    with ThreadPoolExecutor() as pool:
        pool.submit(process.write, line)
        assert process.readline() == line
    process.kill()
    assert (process.wait(), process.wait(timeout=0), process.read()) == (137, 137, b"")
    with pytest.raises(deltabox.Error, match="Broken pipe"):
        process.write(b"anyone?")


def test_threads_share_a_handle(sb):
    with ThreadPoolExecutor(8) as pool:
        outputs = pool.map(lambda n: sb.exec(["echo", str(n)]).stdout, range(200))
        assert list(outputs) == [f"{n}\n" for n in range(200)]


def test_an_exception_from_a_signal_handler_ends_the_command(sb):
    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGUSR1, interrupt)
    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        main = threading.get_ident()
        pool.submit(lambda: eventually(sb.ps) and signal.pthread_kill(main, signal.SIGUSR1))
        sb.exec(["sleep", "300"])
    signal.signal(signal.SIGUSR1, previous)
    eventually(lambda: sb.ps() == [])


def test_streaming(sb):
    chunks = []
    result = sb.exec(
        "echo out; echo err >&2; exit 3", on_output=lambda *chunk: chunks.append(chunk)
    )
    assert (sorted(chunks), result.exit_code) == ([(1, b"out\n"), (2, b"err\n")], 3)
    with pytest.raises(ZeroDivisionError):
        sb.exec("echo; sleep 300", on_output=lambda *_: 1 / 0)
    eventually(lambda: sb.ps() == [])


def test_diff_and_commit(sb, workspace):
    sb.write_file("a", "inside\n")
    assert b"+inside" in sb.diff() and sb.diff(sb.checkpoint()) == b""
    (workspace / "a").write_text("host\n")
    with pytest.raises(deltabox.Conflict) as conflict:
        sb.commit()
    assert conflict.value.paths == ("a",)
    (workspace / "a").write_text("first\n")
    assert sb.commit().written == ["a"] and (workspace / "a").read_text() == "inside\n"
    with pytest.raises(deltabox.Error, match="nope"):
        sb.diff("nope")


@pytest.mark.parametrize(
    ("example", "says"), [("tree_search", "Repaired"), ("rollouts", "advantages")]
)
def test_the_examples(example, says):
    with python_client(SOURCE / f"examples/{example}.py") as process:
        assert says in process.stdout.read()
    assert process.returncode == 0


def test_the_search_example_follows_a_model():
    fixes = itertools.cycle([("matches * length", "matches / length"), ("a) * len", "a) + len")])

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            assert (self.path, body["model"]) == ("/v1/chat/completions", "mock")
            edit = json.dumps(dict(zip(("old", "new"), next(fixes), strict=True)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"choices": [{"message": {"content": f"Try {edit}."}}]}).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = ["--endpoint", f"http://127.0.0.1:{server.server_port}/v1", "--model", "mock"]
        with python_client(SOURCE / "examples/tree_search.py", *flags) as search:
            assert "Repaired." in search.stdout.read()
        server.shutdown()
