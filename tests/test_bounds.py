"""Input past each limit of docs/limits.md is refused, with deltabox held to little memory and time."""

import io
import json
import os
import struct
import subprocess
import tarfile
from pathlib import Path

import pytest

from deltabox import Error, Sandbox
from helpers import FOR_LIBRARY, IS_ROOT, PYTHON, Repl, cli, ok, sh, with_own_mounts

MEMORY_MB, CPU_SECONDS = 1024, 60


def capped(open_files=None):
    """Options for a command, whose caps a daemon inherits. ASan needs its whole address space."""
    under = ["prlimit", f"--cpu={CPU_SECONDS}"]
    under += [] if FOR_LIBRARY else [f"--data={MEMORY_MB << 20}:unlimited"]
    under += [f"--nofile={open_files}"] if open_files else []
    sanitizer = (
        f"{os.environ.get('ASAN_OPTIONS', '')}:mmap_limit_mb={MEMORY_MB}:quarantine_size_mb=8"
    )
    return {"under": under, "env": os.environ | {"ASAN_OPTIONS": sanitizer}}


@pytest.fixture
def box(workspace, use_store, request):
    """Afterwards it still has its files, and its checkpoint still works."""
    use_store("own")
    ok("create", "box", "--workspace", workspace, **capped(getattr(request, "param", None)))
    ok("checkpoint", "box", "--tag", "start")
    yield (sandbox := Sandbox.connect("box"))
    sandbox.write_file("a", "changed")
    sandbox.rollback("start", discard=True)
    assert (sandbox.read_file("a"), sandbox.ps()) == (b"first\n", [])


def refusal(*arguments, **options):
    result = cli(*arguments, **capped(), **options)
    assert result.returncode > 0, result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["create", "x" * 65], "up to 64"),
        (["checkpoint", "box", "--tag", "x" * 201], "1 to 200"),
        (["checkpoint", "box", "-m", "x" * (16 << 10) + "x"], "16 KiB"),
        (["image", "import", "/dev/null", "x" * 201], "up to 200"),
        (["fork", "box", "-n", "4097"], "1 to 4096"),
        (["try", "-n", "65", "--check", "true", "--", "true"], "1 to 64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arguments(box, arguments, words):
    assert words in refusal(*arguments)


def test_a_command_line(box):
    with pytest.raises(Error, match="16 MiB"):
        box.exec(["true", *["x" * 100_000] * 170])


def test_a_policy_file(box, tmp_path):
    (path := tmp_path / "policy").write_text(json.dumps({"allow": ["a"] * 10_001}))
    assert "up to 10000" in refusal("create", "--config", path)
    os.truncate(path, 100 << 30)
    assert "1 MiB" in refusal("create", "--config", path)


UNCAPPED = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))"
PROGRAMS = {
    "8192 processes and threads": """threading.stack_size(1 << 16)
import _thread; (lock := threading.Lock()).acquire()
for _ in range(8192): _thread.start_new_thread(lock.acquire, ())""",
    "half the machine": """heap = b'.' * (size := 512 << 20)
for _ in range(os.sysconf('SC_PHYS_PAGES') * 4096 // 2 // size):
    if not os.fork(): signal.pause()""",
    "4 GiB": "os.ftruncate(os.memfd_create('x'), 1 << 40)",
    "100000 POSIX timers": """import ctypes; libc, timer = ctypes.CDLL(None), ctypes.c_int()
for _ in range(100_002): libc.syscall(226, timer); libc.syscall(222, 1, 0, ctypes.byref(timer))""",
    "nested more than 1000": "for _ in range(1001): os.mkdir('d'); os.chdir('d')\nos.chdir('/')",
    **({"64 groups": "os.setgroups(range(65))"} if IS_ROOT else {}),
}


@pytest.mark.parametrize("words", PROGRAMS)
def test_what_a_checkpoint_holds(box, words):
    repl = Repl(box, UNCAPPED, PROGRAMS[words])
    assert words in refusal("checkpoint", "box")
    assert repl("1 + 1") == 2


def test_memory_that_the_machine_has_left(workspace, tmp_path):
    """The keeper is shown a /proc/meminfo of ours, beside a whole /proc for the sandbox's sake."""
    (workspace / "hog.py").write_text(
        "x = b'.' * (80 << 20); open('up', 'w'); __import__('time').sleep(300)"
    )
    script = f"""mkdir whole; mount --rbind /proc whole; touch free; mount --bind free /proc/meminfo
        leave() {{ printf 'MemAvailable: %s kB\\nSwapFree: 0 kB\\n' $1 > free; }}
        deltabox create box --workspace {workspace}; deltabox exec box -d {PYTHON} hog.py
        eventually deltabox exec box -- test -e up
        leave 1024; deltabox checkpoint box 2>&1 | grep 'has 1.0 MiB left'
        leave 9999999; deltabox checkpoint box --tag saved
        leave 1024; deltabox fork box saved 2>&1 | grep 'has 1.0 MiB left'
        deltabox rollback box saved; deltabox ps box | grep hog.py"""
    with_own_mounts(tmp_path, script)


@pytest.mark.parametrize("box", [256], indirect=True)
def test_open_files_of_the_keeper(box):
    sh(box, "for _ in $(seq 100); do sleep 300 & done")
    assert "Too many open files" in refusal("checkpoint", "box")
    assert len(box.ps()) == 100


def test_the_allowance_of_a_user_for_pipes(box):
    repl = Repl(box, "import resource; resource.setrlimit(7, resource.getrlimit(7)[1:] * 2)")
    count = int(Path("/proc/sys/fs/pipe-user-pages-soft").read_text()) // 16 + 50
    repl(f"pipes = [os.pipe() for _ in range({count})]; os.write(pipes[0][1], b'waits')")
    with box.fork()[0] as fork:
        assert repl.inside(fork)("os.read(pipes[0][0], 9)") == "b'waits'"
    repl("os.write(pipes[0][1], bytes(60000))")
    if not IS_ROOT:
        assert "pipe-user-pages-soft" in refusal("checkpoint", "box")
    assert repl("len(os.read(pipes[0][0], 65536))") == 60005


@pytest.mark.long
@pytest.mark.plain
def test_count_of_checkpoints(box):
    for _ in range(99_999):
        box.checkpoint()
    assert "100000 checkpoints" in refusal("checkpoint", "box")
    assert box.gc(["start"]) == 0
    box.rollback("start", discard=True)
    assert box.gc() == 99_999
    box.checkpoint()


def test_a_log_may_be_larger_than_a_request(box):
    for _ in range(1100):
        box.checkpoint("x" * (16 << 10))
    assert len(box.log()) == 1101


def test_a_file_in_a_patch(box):
    sh(box, "truncate -s 1T huge")
    assert "leaves out huge" in refusal("diff", "box")


def tar_of(path, **files):
    with tarfile.open(path, "w") as tar:
        for name, content in files.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(entry, io.BytesIO(content.encode()))
    return path


def test_an_image(box, tmp_path):
    listing = json.dumps([{"Config": "config", "Layers": ["layer"] * 257}])
    saved = tar_of(tmp_path / "saved", config="{}", **{"manifest.json": listing})
    assert "256 layers" in refusal("image", "import", saved, "x")
    (entry := tarfile.TarInfo("huge")).size = (256 << 30) + 1
    (tmp_path / "huge").write_bytes(entry.tobuf(tarfile.GNU_FORMAT))
    assert "256 GiB" in refusal("image", "import", tmp_path / "huge", "x")


def test_a_record_of_an_archive(box, tmp_path):
    box.export(path := tmp_path / "archive")
    header = struct.pack("<III", 1, 0, (256 << 20) + 1)
    path.write_bytes(path.read_bytes()[:36] + subprocess.check_output(["zstd"], input=header))
    assert "bad header" in refusal("import", path)


def mcp(*lines):
    result = cli("mcp", "--sandbox", "box", input="\n".join(lines), **capped())
    assert result.returncode == 0, result.stderr
    return result.stdout


def tool(name, **arguments):
    call = {"name": name, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})


def test_mcp(box):
    assert "up to 32 MiB" in mcp("[" * (33 << 20))
    assert "64 forks" in mcp(tool("fork", count=65))
    assert "too many calls" in mcp(*[tool("exec", command="sleep 300")] * 65)


def test_an_endless_event_of_a_hook(box):
    with open("/dev/zero") as endless:
        assert "64 MiB" in refusal("hook", "claude", "--sandbox", "box", stdin=endless)


def test_the_proxy(box, workspace):
    sandbox = Sandbox.create(workspace, allow=["allowed.test"])
    connect = "connect = lambda: socket.create_connection(('127.0.0.1', 61080), 60)"
    repl = Repl(sandbox, "import socket", connect)
    repl("link = connect(); link.sendall(b'x' * (32 << 10))")
    assert "400 Bad Request" in repl("link.recv(99)")
    most = "import resource; resource.setrlimit(7, resource.getrlimit(7)[1:] * 2)"
    repl(f"{most}; links = [connect() for _ in range(4097)]")
    assert repl("links[-1].recv(1)") == "b''"
    assert sandbox.exec([PYTHON, "-c", ""]).exit_code == 0
