"""What spares a person typing: names left out, the picker, single steps and the shell."""

import json
import os
import pty
import select
import subprocess

import pytest

from deltabox import Sandbox
from helpers import DELTABOX, PYTHON, cli, commands, eventually, ok, sh

QUESTION = "q: cancel] "


class Terminal:
    """The command on a terminal of its own."""

    def __init__(self, *arguments, **options):
        self.master, self.slave = pty.openpty()
        self.unread = b""
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave)
        self.process = subprocess.Popen(["setsid", "-c", DELTABOX, *arguments], **streams | options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def read_until(self, text):
        def has_come():
            while select.select([self.master], [], [], 0)[0]:
                self.unread += os.read(self.master, 9999)
            return text.encode() in self.unread

        try:
            eventually(has_come, repr(text))
        except AssertionError as error:
            raise AssertionError(f"the terminal shows {self.unread!r}") from error
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def type(self, keys, until):
        os.write(self.master, keys.encode())
        return self.read_until(until)

    def finish(self, keys=""):
        os.write(self.master, keys.encode())
        eventually(lambda: self.process.poll() is not None)
        return self.process.returncode


def take_steps(sb, *numbers):
    """As a hook does: the checkpoint comes first. Step N writes the file fN."""
    ids = []
    for number in numbers:
        ids.append(sb.checkpoint(f"Write: f{number}").id)
        sb.write_file(f"f{number}", "x")
    return ids


def written(sb):
    return sh(sb, "echo f*").split()


def test_the_one_sandbox_of_a_directory_needs_no_name(sb, workspace, monkeypatch):
    (beside := workspace.with_name("project-2")).mkdir()
    Sandbox.create(beside)
    monkeypatch.chdir(workspace / "dir")
    saved = ok("checkpoint")
    ok("tag", "good")
    ok("exec", "--", "sh", "-c", "echo changed | tee b ../a")
    assert [(row["id"], row["tags"]) for row in sb.log()] == [(saved, ["good"])]
    assert ok("diff", "--name-status") == "M\ta\nM\tdir/b"
    assert ok("diff", "--name-status", "--", "b") == "M\tdir/b"
    ok("commit", "./b")
    assert [(workspace / name).read_text() for name in ("a", "dir/b")] == ["first\n", "changed\n"]
    ok("rollback", "good")
    assert sb.read_file("a") == b"first\n"


def test_a_word_that_could_be_a_name_is_one(sb, workspace, monkeypatch):
    (beside := workspace.with_name("other")).mkdir()
    Sandbox.create(beside, name="echo")
    monkeypatch.chdir(workspace)
    saved = sb.checkpoint(tag="echo")
    sb.write_file("dir/b", "mine")
    assert ok("exec", "--", "echo", "pwd") == str(beside)
    for line, code, message in [
        ("rollback echo", 1, "no checkpoint yet"),
        (f"rollback {saved.id[:2]}", 1, "no sandbox named"),
        ("commit dir", 1, 'no sandbox named "dir"'),
        ("diff -- dir base now --", 1, 'no sandbox named "dir"'),
        ("tag echo", 2, "usage: deltabox tag"),
        ("rm", 2, "usage: deltabox rm"),
        ("template rm", 2, "usage: deltabox template"),
    ]:
        result = cli(*line.split())
        assert (result.returncode, message in result.stderr) == (code, True), line
    assert sb.read_file("dir/b") == b"mine"
    assert (workspace / "dir/b").read_text() == "second\n"


def test_several_sandboxes_are_listed_by_last_use_and_none_is_guessed(workspace):
    def refusal(*arguments):
        result = cli(*arguments, cwd=workspace / "dir")
        assert result.returncode == (125 if "exec" in arguments else 2)
        return result.stderr

    assert "no sandbox belongs to this directory" in refusal("exec", "--", "true")
    one, two = Sandbox.create(workspace, name="one"), Sandbox.create(workspace / "dir", name="two")
    # File times are coarse, so two uses can have the same. The names then decide.
    eventually(lambda: two.checkpoint() and refusal("status").endswith(": two, one\n"))
    one.exec("true")
    two.log()
    assert refusal("rollback").endswith("2 sandboxes belong to this directory: one, two\n")


def test_diff_shows_one_step(sb):
    def step(*checkpoint):
        changes = json.loads(ok("diff", sb.name, "--step", *checkpoint, "--json"))
        return [change["path"] for change in changes]

    assert "no checkpoint yet" in cli("diff", sb.name, "--step").stderr
    first, second, third = take_steps(sb, 1, 2, 3)
    assert (step(), step(first[:8])) == (["f3"], ["f1"])
    undo = sb.rollback(second).undo.id
    take_steps(sb, 4)
    assert (step(), step(second), step(third)) == (["f4"], [], ["f3"])
    assert "does not lead to the present" in cli("diff", sb.name, "--step", undo).stderr
    assert "takes one checkpoint" in cli("diff", sb.name, "--step", first, second).stderr


def test_the_picker_shows_steps_a_page_at_a_time(sb):
    take_steps(sb, *range(10))
    sb.checkpoint("Bash: \x1b[2J\nforged " + "é" * 5000)
    sh(sb, r"touch $'\e[1m\n' g{1..5}")
    with Terminal("rollback", sb.name) as terminal:
        page = terminal.read_until(QUESTION)
        lines = [line.strip() for line in page.splitlines()]
        assert "\x1b" not in page and len(page) < 2000
        assert r"Bash: \x1b[2J\x0aforged é" in lines[1]
        assert lines[2] == r"A \x1b[1m\x0a, A g1, A g2, A g3 and 2 more"
        assert lines[3].startswith("2 ") and lines[3].endswith("Write: f9") and lines[4] == "A f9"
        assert lines[-2] == "A f2" and "2 older" in lines[-1]
        assert "from 1 to 9" in terminal.type("10\n", QUESTION)
        assert "Write: f0" in terminal.type("m\n", QUESTION)
        assert terminal.finish("10\n") == 0
    assert written(sb) == ["f0"]


def test_the_picker_has_a_default_and_can_be_cancelled_or_avoided(sb):
    take_steps(sb, 1, 2)
    for keys, code, left in [("q\n", 1, 2), ("\x04", 1, 2), ("\n", 0, 1)]:
        with Terminal("rollback", sb.name) as terminal:
            terminal.read_until(QUESTION)
            assert (terminal.finish(keys), len(written(sb))) == (code, left)
    for flags, options in [(["--json"], {}), ([], {"stderr": subprocess.DEVNULL})]:
        sb.write_file("f2", "x")
        with Terminal("rollback", sb.name, *flags, **options) as terminal:
            assert (terminal.finish(), written(sb)) == (0, ["f1"])


def test_a_shell_and_its_children_live_through_rollbacks(sb, workspace):
    def run(line):
        return terminal.type(line + "\n", "ready> ")

    sb.write_file("own-shell", "#!/bin/sh\nPS1='ready> ' exec bash --norc\n")
    sh(sb, "chmod +x own-shell")
    before = sb.checkpoint()
    environment = os.environ | {"SHELL": str(workspace / "own-shell")}
    with Terminal("shell", cwd=workspace / "dir", env=environment) as terminal:
        assert sb.name in terminal.read_until("ready> ")
        # No checkpoint can hold a pipe in packet mode.
        unsavable = "import os, time; os.pipe2(os.O_DIRECT); os.mkdir('up'); time.sleep(300)"
        run(f'n=7; {PYTHON} -c "{unsavable}" & until [ -d up ]; do sleep 0.01; done')
        sb.checkpoint()
        sh(sb, "rm -r dir")
        without = sb.checkpoint()
        for checkpoint in before, without, before:
            sb.rollback(checkpoint)
        assert "7 second 1" in run("echo $n $(cat b) $(jobs -r | wc -l)")
        assert not any("pipe2" in command for command in commands(sb.fork()[0]))
        assert terminal.finish("exit 3\n") == 3


def test_a_shell_reads_a_pipe_and_need_not_be_the_users(sb, workspace):
    environment = os.environ | {"SHELL": "/no/such-shell"}
    result = cli("shell", sb.name, input="echo $0 $PWD; exit 4", env=environment)
    assert (result.returncode, result.stdout, result.stderr) == (4, f"bash {workspace}\n", "")


@pytest.mark.parametrize("is_seen", [True, False])
def test_exec_of_a_bare_shell_does_not_exit_in_silence(sb, is_seen):
    arguments = ["exec", sb.name, "-e", "PS1=ready> ", "--", "bash", "--norc"]
    with Terminal(*arguments, **{} if is_seen else {"stdout": subprocess.DEVNULL}) as terminal:
        terminal.read_until("ready> " if is_seen else "bash gets no input; -t")
        assert terminal.finish("exit 5\n") == (5 if is_seen else 0)


def test_exec_of_anything_else_still_reads_end_of_file(sb):
    with Terminal("exec", sb.name, "--", "bash", "-c", "read line || exit 6") as terminal:
        assert terminal.finish("typed\n") == 6
