"""Shells that keep their state."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from deltabox import AsyncSandbox, Ended, Error, NotFound, RolledBack, Sandbox, Timeout
from helpers import cli, commands, eventually, ok, python_client, sh, until


@pytest.fixture(params=["bash", "dash", "ash"])
def shell(request, sb):
    sh(sb, "ln -s $(command -v busybox) /tmp/ash")
    return sb.shell(program="/tmp/ash" if request.param == "ash" else request.param)


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as threads:
        yield threads


def outcome(result):
    return result.exit_code, result.stdout, result.stderr


def start(pool, sb, text):
    """Returns once the command runs."""
    running = pool.submit(sb.shell().run, f": >/tmp/started; {text}")
    until(sb, "rm /tmp/started")
    return running


def test_state_is_kept_whatever_a_command_does(shell, workspace):
    shell.run("cd dir && export X=1; f() { echo f$1; }; set -- p")
    assert outcome(shell.run("printf a; echo b >&2; (exit 3)")) == (3, "a", "b\n")
    assert shell.run("echo $?").stdout == "3\n"
    for text in ("echo 'a", "if then", "echo a |", "echo ${unset?}; echo on", "-x"):
        result = shell.run(text)
        assert result.exit_code and not result.stdout and result.stderr, text
    assert shell.run("cat <<EOF\nx\n").stdout == "x\n"
    for text in ("", "# x", "cat", "exec >/dev/null 2>&1; echo a", "exec <&- >&- 2>&-", "PS1=x"):
        assert outcome(shell.run(text)) == (0, "", ""), text
    assert shell.run("set -xv").exit_code == 0
    traced = shell.run("echo hi; set +xv")
    assert traced.stdout == "hi\n" and "+ echo hi" in traced.stderr
    assert "deltabox" not in traced.stderr
    assert shell.run("set -e; false || true; set +e; PATH=; unalias -a").exit_code == 0
    assert shell.run("pwd; echo $X $1 a!b; f 2").stdout == f"{workspace}/dir\n1 p a!b\nf2\n"


def test_the_hooks_of_a_prompt_do_not_run(sb):
    sb.shell().run("PROMPT_COMMAND='touch hook'; PS1='$(touch prompt)' PS0=$PS1")
    assert sb.shell().run("ls hook prompt").stdout == ""


def test_any_bytes_go_in_and_come_out(shell, sb):
    data = os.urandom(300000) + b"\x1e" + b"0" * 24 + b"e0\x1f\x1e"
    sb.write_file("data", data)
    result = shell.run("cat data; cat data >&2")
    assert result.stdout_bytes == result.stderr_bytes == data
    cut = shell.run("head -c 20000000 /dev/zero; echo end >&2", max_output=10)
    assert (cut.stdout_bytes, cut.stderr, cut.truncated) == (bytes(10), "end\n", True)
    text = "é'\"$x\\`\x01\n".encode() * 15000 + b"\xff\n"
    assert shell.run(b"set -a").exit_code == 0
    assert shell.run(b"cat <<'EOF'\n" + text + b"EOF").stdout_bytes == text


def test_a_timeout_ends_the_command_alone(shell, sb):
    shell.run("x=1; sleep 300 & set -e")
    for text in ("sleep 301 & sleep 302 | cat", "trap '' INT; while :; do :; done", "wait"):
        result = shell.run(f"echo a; {text}; echo on", timeout=0.05)
        assert (result.exit_code, result.timed_out) == (124, True) and "on" not in result.stdout
    assert shell.run("echo $x; case $- in *e*) echo e; esac").stdout == "1\ne\n"
    eventually(lambda: [each for each in commands(sb) if "sleep" in each] == ["sleep 300"])


def test_an_interrupt_ends_a_program_that_ignores_it(sb, pool):
    sb.shell().run("x=1; sleep 300 &")
    sb.shell().interrupt()
    running = start(pool, sb, "sh -c 'trap \"\" INT TERM; exec sleep 301'; x=2")
    eventually(lambda: "sleep 301" in commands(sb))
    with pytest.raises(Timeout, match="nothing was run"):
        sb.shell().run("x=3", timeout=0.01)
    Sandbox.connect(sb.name).shell().interrupt()
    assert (running.result().exit_code, running.result().timed_out) == (130, False)
    assert sb.shell().run("echo $x").stdout == "1\n" and "sleep 300" in commands(sb)


def test_a_job_that_prints_is_never_held_up(shell, sb):
    shell.run("{ until [ -e go ]; do sleep 0.01; done; seq 100000; } &")
    sh(sb, "touch go")
    eventually(lambda: [row["state"] for row in sb.ps()][1:] in ([], ["Z"]))
    assert outcome(shell.run("echo a")) == (0, "a\n", "")
    shell.run("yes >&2 &")
    assert [shell.run(f"echo {n}").stdout for n in range(5)] == [f"{n}\n" for n in range(5)]
    shell.remove()
    assert sb.ps() == sb.repls() == []


@pytest.mark.parametrize(
    ("text", "code"), [("exit 3", 3), ("exec sh -c 'exit 4'", 4), ("set -e; false; echo on", 1)]
)
def test_a_shell_that_has_ended_stays_so(sb, workspace, text, code):
    shell = sb.shell(cwd="dir", env={"X": "1"})
    shell.run("X=2; sleep 300 &")
    before = sb.checkpoint()
    assert outcome(shell.run(f"echo a; {text}")) == (code, "a\n", "")
    with pytest.raises(Ended):
        sb.shell().run("true")
    assert [(row["name"], row["cwd"], row["ended"]) for row in sb.repls()] == [
        ("default", "dir", True)
    ]
    shell.restart()
    assert shell.run("echo $X; pwd").stdout == f"1\n{workspace}/dir\n"
    sb.rollback(before)
    assert shell.run("echo $X").stdout == "2\n"
    sb.rollback(before, files_only=True)
    with pytest.raises(Ended):
        shell.run("true")


def test_a_shell_goes_back(sb, restore):
    sb.shell().run("x=1")
    sb.shell("other").run("x=9")
    saved = sb.checkpoint()
    sb.shell().run("x=2")
    there = restore(sb, saved)
    assert [there.shell(name).run("echo $x").stdout for name in ("default", "other")] == [
        "1\n",
        "9\n",
    ]
    assert there.status()["outside"] == []


def test_a_rollback_to_before_its_start(sb):
    empty = sb.checkpoint()
    shell = sb.shell()
    sb.rollback(empty)
    other = sb.spawn("cat")
    with pytest.raises(NotFound, match="before its start"):
        shell.run("true")
    other.close_stdin()
    assert other.read() == b""


def test_a_checkpoint_in_the_middle_of_a_command(sb, pool, restore):
    sb.shell().run("sleep 300 &")
    running = start(pool, sb, "until [ -e go ]; do :; done; seq 100000; x=done")
    saved = sb.checkpoint()
    first, second = sb.fork(1, saved)[0], restore(sb, saved)
    if second is not sb:
        sb.rollback(saved)
    with pytest.raises(RolledBack):
        running.result()
    sh(second, "touch go")
    assert outcome(second.shell().run("echo $x")) == (0, "done\n", "")
    first.shell().interrupt()
    assert first.shell().run("echo $x").stdout == "\n" and "sleep 300" in commands(first)


@pytest.mark.long
def test_a_command_waits_for_one_that_nobody_attends(sb, pool):
    start(pool, sb, "until [ -e go ]; do sleep 0.01; done; x=${x}late")
    fork = sb.fork()[0]
    sb.shell().interrupt()
    with pytest.raises(Timeout, match="nothing was run"):
        fork.shell().run("x=early", timeout=0.01)
    sh(fork, "touch go")
    assert fork.shell().run("echo $x").stdout == "late\n"


def test_a_client_that_is_killed_takes_its_command_along(sb, tmp_path):
    shell = f"import deltabox; deltabox.Sandbox.connect('{sb.name}').shell()"
    (tmp_path / "client.py").write_text(shell + ".run('x=1; sleep 301 & sleep 300; x=2')")
    with python_client(tmp_path / "client.py") as client:
        eventually(lambda: "sleep 300" in commands(sb))
        client.kill()
    eventually(lambda: "sleep 300" not in commands(sb))
    assert outcome(sb.shell().run("echo $x")) == (0, "1\n", "")
    eventually(lambda: "sleep 301" not in commands(sb))


def test_a_result_has_the_cost_of_its_command(sb):
    spin = "python3 -c 'import time\nwhile time.process_time() < 0.1: pass'"
    busy, idle = sb.shell().run(spin), sb.shell().run(":")
    assert min(busy.duration, busy.cpu_time) > 0.07 > idle.cpu_time


def test_callers_take_turns(sb, pool):
    counts = pool.map(lambda _: sb.shell().run("echo $((++n))").stdout, range(40))
    assert sorted(map(int, counts)) == list(range(1, 41)) and len(sb.repls()) == 1


def test_output_streams_and_a_cancel_interrupts(sb):
    def refuse(stream, data):
        raise KeyError(stream, data)

    with pytest.raises(KeyError, match="2, b'a'"):
        sb.shell().run("x=1; printf a >&2; sleep 300", on_output=refuse)

    async def main():
        shell, started = await AsyncSandbox(sb).shell(), asyncio.Event()
        text = "echo; sleep 300; x=2"
        running = asyncio.create_task(shell.run(text, on_output=lambda *_: started.set()))
        await started.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        return await shell.run("echo $x")

    assert asyncio.run(main()).stdout == "1\n"


def test_the_policy_holds_for_each_command(workspace, monkeypatch):
    monkeypatch.setenv("TOKEN", token := "a-value-that-stays-outside")
    sb = Sandbox.create(workspace, secret=["TOKEN@localhost:9"])
    assert token not in sb.shell(env={"A": token}).run(f"echo {token} $A; cat /run/*/*").stdout
    sb.policy(timeout=0.1)
    assert sb.shell("capped").run("sleep 300", timeout=None).timed_out
    sb.policy(timeout=100)
    assert sb.shell("capped").run("true").exit_code == 0
    assert [row["kind"] for row in sb.refusals()] == ["timeout"]


def test_bad_input_leaves_nothing(sb):
    for name in ("", "../x", "a b", "x" * 65):
        with pytest.raises(Error, match="a name has"):
            sb.shell(name)
    with pytest.raises(NotFound, match="there is no nonesuch"):
        sb.shell(program="nonesuch")
    with pytest.raises(Error, match="nowhere"):
        sb.shell(cwd="nowhere")
    assert sb.repls() == sb.ps() == []
    with pytest.raises(Error, match="16 MiB"):
        sb.shell().run(":" * (17 << 20))


def test_from_the_command_line(sb):
    ok("eval", sb.name, "--", "cd", "dir;", "x=1")
    result = cli("eval", sb.name, "--", "-", input="echo $x; ls b; exit 3")
    assert (result.returncode, result.stdout) == (3, "1\nb\n")
    assert cli("eval", sb.name, "--", "true").returncode == 125
    assert "ended" in ok("repls", sb.name)
    assert not json.loads(ok("repls", sb.name, "--restart", "shell", "--json"))[0]["ended"]
    assert cli("eval", sb.name, "--timeout", "10ms", "--", "sleep 300").returncode == 124
