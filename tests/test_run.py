"""run, try and hook, with plain commands for agents."""

import json
import os
import subprocess

import pytest

from deltabox import Sandbox
from helpers import BUILD, DELTABOX, SOURCE, cli, commands, eventually, ok, on_host, repository, sh


def test_without_a_terminal_the_sandbox_is_kept(workspace, tmp_path):
    repository(workspace)
    script = "cat > a; rm dir/b; echo said; exit 3"
    result = cli(
        "run", "--json", "--patch", "../p", "sh", "-c", script, cwd=workspace, input="new\n"
    )
    report = json.loads(result.stdout)
    assert (result.returncode, report["exit_code"]) == (3, 3) and "said" in result.stderr
    assert [row["status"] for row in report["changes"]] == ["M", "D"]
    assert (workspace / "a").read_text() == "first\n"
    assert Sandbox.connect(report["name"]).read_file("a") == b"new\n"
    on_host(workspace, "git apply ../p; grep -q new a; test ! -e dir/b")


def test_exit_codes(workspace):
    late = cli(
        "run", "--timeout", "200ms", "--json", "sh", "-c", "touch b; sleep 99", cwd=workspace
    )
    assert (late.returncode, json.loads(late.stdout)["timed_out"]) == (124, True)
    assert cli("run", "--", "no-such-program", cwd=workspace).returncode == 127
    before = ok("ls", "--json").count('"name"')
    for wrong in (["--patch", "/no/such/dir", "true"], ["codex"], ["--check", "true", "true"], []):
        assert cli("run", *wrong, cwd=workspace).returncode == 125
    assert ok("ls", "--json").count('"name"') == before


def test_an_old_codex_is_not_run(workspace, tmp_path):
    on_host(
        tmp_path,
        "echo '#!/bin/sh\necho codex-cli 0.98.0; [ $1 = --version ] || touch ran' > codex; chmod +x codex",
    )
    assert "needs Codex 0.177" in cli("run", tmp_path / "codex", cwd=workspace).stderr
    assert not (workspace / "ran").exists()


def event(name, **fields):
    return json.dumps({"session_id": "s", "hook_event_name": name, **fields})


def test_an_agent_lives_through_a_rollback_and_its_later_services_do_not(workspace):
    hook = f"echo '{event('PreToolUse', tool_name='Bash')}' | /run/deltabox/deltabox hook claude"
    script = f"""(setsid sleep 101 &); until pgrep -fx 'sleep 101' >&2; do :; done; sleep 102 &
        {hook}; (setsid sleep 103 &); sleep 104 & (sleep 105 &)
        echo kept > /run/deltabox/state; echo up; read x; {hook}; cat /run/deltabox/state"""
    with subprocess.Popen(
        [
            DELTABOX,
            "run",
            "--name",
            "box",
            "sh",
            "-c",
            script,
        ],
        cwd=workspace,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as agent:
        assert agent.stdout.readline() == "up\n"
        sb = Sandbox.connect("box")

        def sleepers():
            return [line[-3:] for line in commands(sb) if line.startswith("sleep ")]

        eventually(lambda: len(sleepers()) == 5)
        sh(sb, "pkill -fx 'sleep 101'")
        sb.rollback()
        assert sleepers() == ["101", "102"]
        told = agent.communicate("\n")[0]
    assert "rolled back to checkpoint" in told and told.endswith("kept\n") and agent.returncode == 0


@pytest.mark.parametrize("agent", ["codex", "claude"])
def test_hook_payloads(sb, agent):
    def hook(name, *options, **fields):
        text = ok("hook", agent, "--sandbox", sb.name, *options, input=event(name, **fields))
        return json.loads(text)["hookSpecificOutput"] if text else None

    assert hook("SessionStart") is None
    assert (
        hook("PreToolUse", tool_name="Edit", tool_input={"file_path": "é\x1b[2J" + "é" * 99})
        is None
    )
    assert sb.log()[-1]["message"].startswith("Edit: é\\x1b[2Jéé")
    sb.write_file("a", "broken")
    assert hook("PostToolUse", "--check", "true", tool_name="Edit") is None
    told = hook("PostToolUseFailure", "--check", "grep first a", tool_name="Edit")
    assert "exited with 1" in told["additionalContext"] and sb.read_file("a") == b"first\n"
    sb.rollback()
    assert "Edit: " in hook("UserPromptSubmit", prompt="go on")["additionalContext"]
    assert hook("UserPromptSubmit") is None
    sb.spawn(
        ["python3", "-c", "import os; os.pipe2(os.O_DIRECT); print(flush=True); input()"]
    ).readline()
    assert "files alone" in hook("PreToolUse", tool_name="Bash")["additionalContext"]
    assert "JSON" in cli("hook", agent, "--sandbox", sb.name, input="{").stderr


def test_a_call_that_would_run_on_the_host_or_cannot_be_undone_is_denied(workspace):
    sb = Sandbox.create(workspace, store_limit=1)
    arguments = "hook", "codex", "--sandbox", sb.name
    call = event("PreToolUse", tool_name="Bash")
    assert "outside" in ok(*arguments, input=call, env=os.environ | {"DELTABOX_PROGRAM": "x"})
    sb.write_file("big", "x" * 99999)
    sb.checkpoint()
    assert '"deny"' in ok(*arguments, input=call)


def test_the_check_picks_the_winner_and_not_the_exit_code(workspace):
    agent = "sh", "-c", "echo $DELTABOX_ATTEMPT | tee a; exit $((DELTABOX_ATTEMPT - 1))"
    winner = ok("try", "-n", "3", "--check", "touch litter; grep 2 a", *agent, cwd=workspace)
    assert (
        ok("diff", winner, "--name-status") == "M\ta"
        and Sandbox.connect(winner).read_file("a") == b"2\n"
    )
    lost = cli("try", "-n", "2", "--check", "false", "--commit", "--json", *agent, cwd=workspace)
    report = json.loads(lost.stdout)
    assert (lost.returncode, report["winner"], (workspace / "a").read_text()) == (
        1,
        None,
        "first\n",
    )
    with open(report["attempts"][1]["log"]) as log:
        assert log.read() == "2\n"
    assert len(json.loads(ok("ls", "--json"))) == 5


@pytest.mark.parametrize(
    ("answer", "content", "kept"), [("c", "new\n", 1), ("k", "first\n", 1), ("d", "first\n", 0)]
)
def test_at_a_terminal(workspace, tmp_path, answer, content, kept):
    def tmux(*arguments):
        command = ["tmux", "-S", tmp_path / "tmux", *arguments]
        return subprocess.run(command, cwd=workspace, capture_output=True, text=True).stdout

    def shows(text):
        eventually(lambda: text in tmux("capture-pane", "-p"))

    script = "trap 'stty size' WINCH; echo new > a; echo ready; while :; do sleep .05; done"
    tmux(
        "new",
        "-d",
        "-x",
        "120",
        "-y",
        "30",
        f'PAGER=cat {DELTABOX} run -- bash -c "{script}"; echo code $?; read x',
    )
    try:
        shows("ready")
        tmux("resize-window", "-x", "100", "-y", "40")
        shows("40 100")
        tmux("send-keys", "C-c")
        shows("[d]iscard it?")
        tmux("send-keys", "v", "Enter")
        eventually(lambda: tmux("capture-pane", "-p").count("[d]iscard it?") == 2)
        shows("+new")
        tmux("send-keys", answer, "Enter")
        shows("code 130")
    finally:
        tmux("kill-server")
    assert ((workspace / "a").read_text(), len(json.loads(ok("ls", "--json")))) == (content, kept)


def test_nothing_is_asked_when_nothing_changed(workspace):
    command = ["script", "-qec", f"{DELTABOX} run true", "/dev/null"]
    shown = subprocess.check_output(command, cwd=workspace, input=b"d\n").decode()
    assert "is kept" in shown and "[d]iscard" not in shown


def test_completions_and_the_manual(sb):
    script = (
        ok("completion", "bash")
        + '\nCOMP_WORDS=(deltabox "$@"); COMP_CWORD=$#; _deltabox; echo "${COMPREPLY[@]}"'
    )
    path = {"PATH": f"{os.path.dirname(DELTABOX)}:{os.environ['PATH']}"}
    for typed, offered in (
        (["ro"], "rollback"),
        (["rollback", "--di"], "--discard"),
        (["log", ""], sb.name),
    ):
        command = ["bash", "-c", script, "-", *typed]
        assert subprocess.check_output(command, env=os.environ | path, text=True) == offered + "\n"
    assert ".SS rollback NAME [CHECKPOINT]" in ok("manual")


def test_the_step_of_the_github_action(workspace, tmp_path):
    inputs = {
        "RUN": "touch 'a b' $HOME",
        "ALLOW": "127.0.0.1:9",
        "TIMEOUT": "1m",
        "PATCH": "../patch",
    }
    variables = {f"INPUT_{key}": value for key, value in inputs.items()}
    variables |= {"GITHUB_OUTPUT": "../output", "PATH": f"{BUILD}:{os.environ['PATH']}"}
    subprocess.run(
        SOURCE / "scripts/action", cwd=workspace, env=os.environ | variables, input=b"", check=True
    )
    name = (tmp_path / "output").read_text().strip().removeprefix("sandbox=")
    assert ok("diff", name, "--name-status") == "A\t$HOME\nA\ta b"
    assert "b/a b" in (tmp_path / "patch").read_text()
