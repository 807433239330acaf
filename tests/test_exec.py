"""Commands, as agents need them."""

import hashlib
import json
import os
import pty
import random
import subprocess

import pytest

from helpers import DELTABOX, PYTHON, cli, commands, eventually, ok, sh


@pytest.mark.parametrize("background", ["sleep 300", "setsid sleep 300"])
def test_returns_when_the_command_exits(sb, background):
    assert ok("exec", sb.name, "--", "sh", "-c", f"{background} & echo ok") == "ok"
    eventually(lambda: commands(sb) == ["sleep 300"])


def test_a_child_that_keeps_printing_is_neither_blocked_nor_killed(sb, restore):
    script = "(n=0; while :; do head -c 200000 /dev/zero || exit; echo $((n += 1)) >> log; done) &"
    assert cli("exec", sb.name, "--", "bash", "-c", script + " echo 0 >> log").returncode == 0
    sb = restore(sb, sb.checkpoint(), changed=True)
    length = len(sb.read_file("log"))
    eventually(lambda: len(sb.read_file("log")) > length + 50)


def test_timeout_ends_the_descendants_and_nothing_else(sb):
    sb.spawn(["sleep", "301"])
    script = """(setsid sh -c 'trap "" TERM; echo so far; exec env -i sleep 300' &); sleep 300"""
    result = cli("exec", sb.name, "--timeout", "3000ms", "--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (124, "so far\n")
    assert commands(sb) == ["sleep 301"]
    assert sb.exec("sleep 300", timeout=0.05).timed_out
    assert not sb.exec("exit 124", timeout=60).timed_out


@pytest.mark.long
def test_a_gigabyte_streams_in_bounded_memory(sb):
    source = "import sys; [sys.stdout.buffer.write(bytes(range(256)) * 4096) for _ in range(1024)]"
    command = [DELTABOX, "exec", sb.name, "--", PYTHON, "-c", source]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as client:
        for _ in range(1023):
            assert client.stdout.read(1 << 20) == bytes(range(256)) * 4096
        with open(f"/proc/{client.pid}/status") as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        assert len(client.stdout.read()) == 1 << 20
    assert client.returncode == 0
    assert peak < 64 << 10


def test_kept_output_is_marked_when_cut(sb):
    result = sb.exec("head -c 1000000000 /dev/zero; echo end >&2")
    assert (len(result.stdout_bytes), result.truncated, result.stderr) == (16 << 20, True, "end\n")
    assert not sb.exec("printf 12345", max_output=5).truncated


def test_a_closed_reader_ends_the_command(sb):
    pipeline = f"{DELTABOX} exec {sb.name} -- yes | head -1"
    assert subprocess.check_output(pipeline, shell=True, stdin=subprocess.DEVNULL) == b"y\n"
    eventually(lambda: sb.ps() == [])


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -9 $$"], 137),
        (["no-such-program"], 127),
        (["./a"], 126),
    ],
)
def test_exit_codes(sb, command, code):
    assert cli("exec", sb.name, "--", *command).returncode == sb.exec(command).exit_code == code
    assert json.loads(cli("exec", sb.name, "--json", "--", *command).stdout)["exit_code"] == code
    detached = cli("exec", sb.name, "--detach", "--", *command)
    assert detached.returncode == (code if code in (126, 127) else 0)


def test_idle_open_stdin(sb):
    reader, writer = os.pipe()
    assert ok("exec", sb.name, "--", "echo", "hi", stdin=reader) == "hi"
    os.close(reader)
    os.close(writer)


def test_a_password_prompt_never_gets_the_terminal(sb):
    master, terminal = pty.openpty()
    os.write(master, b"secret\n")
    prompt = [PYTHON, "-c", "import getpass; print(getpass.getpass())"]
    command = ["setsid", "-cw", DELTABOX, "exec", sb.name, "--", *prompt]
    result = subprocess.run(command, stdin=terminal, capture_output=True, timeout=60)
    assert b"EOFError" in result.stderr
    assert os.read(terminal, 99) == b"secret\n"
    os.close(master)
    os.close(terminal)


def test_ten_megabytes_piped_in(sb):
    data = random.Random(1).randbytes(10 << 20)
    assert cli("exec", sb.name, "--", "cat", input=data, text=False).stdout == data
    assert sb.exec("sha1sum", input=data).stdout.split()[0] == hashlib.sha1(data).hexdigest()
    assert sb.exec("head -c 1", input=data).stdout_bytes == data[:1]


def test_directory_environment_and_arguments(sb, workspace):
    assert sh(sb, "pwd") == str(workspace)
    odd = [b"", b"a b", b"$(x)", b"\xff\n", b"--json"]
    script = 'printf "%s|" "$PWD" "$X" "$@"'
    options = ["--cwd", "dir", "--env", "X=0", "--env", "X=1=2"]
    result = cli("exec", sb.name, *options, "sh", "-c", script, "sh", *odd, text=False)
    assert result.stdout.split(b"|")[:-1] == [bytes(workspace / "dir"), b"1=2", *odd]


def test_commands_start_clean(sb):
    assert sh(sb, "ls /proc/self/fd").split() == ["0", "1", "2", "3"]
    masks = sb.exec(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]).stdout.split()[1::2]
    assert [int(mask, 16) & 0x7FFFFFFF for mask in masks] == [0, 0]
