"""The real Codex CLI and Claude Code, against a scripted model on loopback."""

import json
import os
import subprocess

import pytest

from deltabox import Sandbox
from helpers import (
    CLIENTS,
    DELTABOX,
    OFFLINE,
    PYTHON,
    SOURCE,
    cli,
    eventually,
    ok,
    on_host,
    repository,
    sh,
    until,
)

CODEX = CLIENTS / "node_modules/.bin/codex"
CLAUDE = CLIENTS / "node_modules/@anthropic-ai/claude-code-linux-x64/claude"
CONFIG = """model_provider = "mock"
check_for_update_on_startup = false
[analytics]
enabled = false
[features]
plugins = false
[model_providers.mock]
name = "mock"
base_url = ""
wire_api = "responses"
"""
SERVE = "setsid python3 -m http.server {} >/dev/null 2>&1 & until curl -s localhost:{} >/dev/null; do sleep .05; done"
INSTALL = "python3 -m venv --without-pip ~/env && touch ~/env/installed"
STATE = "ls ~/env/installed; for p in 8001 8002; do curl -so /dev/null localhost:$p && echo up$p; done; cat calc.py"


@pytest.fixture
def project(workspace, tmp_path, monkeypatch):
    (workspace / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (workspace / "check.py").write_text("from calc import add\nassert add(2, 3) == 5\n")
    repository(workspace)
    on_host(
        tmp_path,
        'mkdir -p home/.codex; echo \'{"OPENAI_API_KEY":"SECRET"}\' > home/.codex/auth.json',
    )
    (tmp_path / "home/.codex/config.toml").write_text(CONFIG)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CODEX_API_KEY", "SECRET")
    return workspace


def start(project, script, *arguments):
    (project.parent / "script").write_text(json.dumps(script))
    command = [PYTHON, SOURCE / "tests/programs/with_model.py", "../script", "../record"]
    variables = {"CODEX_HOME": os.environ["HOME"] + "/.codex", "ANTHROPIC_API_KEY": "sk-mock"}
    return subprocess.Popen(
        [*([] if CLAUDE in arguments else OFFLINE), *command, DELTABOX, *arguments],
        cwd=project,
        env=os.environ | variables | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(project, process):
    """Returns deltabox's report, and the conversation as the model last saw it."""
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return json.loads(output), json.loads((project.parent / "record").read_text().splitlines()[-1])


def patch(old, new):
    return f"*** Begin Patch\n*** Update File: calc.py\n@@\n-    return {old}\n+    return {new}\n*** End Patch\n"


def direct(tool, argument):
    if tool == "apply_patch":
        return {"type": "custom_tool_call", "name": tool, "input": argument}
    space = {} if tool == "exec_command" else {"namespace": "mcp__deltabox"}
    return {"type": "function_call", "name": tool, "arguments": json.dumps(argument)} | space


def by_code(tool, argument):
    name = tool if tool in ("exec_command", "apply_patch") else f"mcp__deltabox__{tool}"
    source = f"text(JSON.stringify(await tools.{name}({json.dumps(argument)})))"
    return {"type": "custom_tool_call", "name": "exec", "input": source}


def shell(command):
    return "exec_command", {"cmd": command, "login": False}


def outputs(conversation):
    return [json.dumps(item["output"]) for item in conversation if "output" in item]


@pytest.mark.parametrize(
    ("model", "call"),
    [("gpt-5.5", direct), pytest.param("gpt-5.6-sol", by_code, marks=pytest.mark.long)],
)
def test_codex_tries_three_fixes_and_keeps_the_third(project, model, call):
    steps = [
        shell(SERVE.format(8001, 8001) + "; cat ~/.codex/* /proc/*/environ"),
        shell(f": FIRST; sed -i 's/a - b/a * b/' calc.py; {INSTALL}; {SERVE.format(8002, 8002)}"),
        shell(STATE + "; pkill -f 'server 800[1]'"),
        ("log", {}),
        ("rollback", {"checkpoint": "$<FIRST>"}),
        shell(STATE),
        ("apply_patch", patch("a - b", "a / b")),
        ("rollback", {}),
        ("apply_patch", patch("a - b", "a + b")),
        shell("python3 -B check.py && echo $((6 * 7))passed"),
    ]
    arguments = ["run", "--json", "--", CODEX, "exec", "-m", model, "fix it"]
    report, conversation = finish(project, start(project, [call(*s) for s in steps], *arguments))
    seen = outputs(conversation)
    assert "SECRET" not in seen[0] and "CODEX_HOME" in seen[0]
    assert (
        all(word in seen[2] for word in ("up8001", "up8002", "a * b")) and "No such" not in seen[2]
    )
    assert "FIRST" in seen[4] and "ls ~/env" in seen[4]
    assert (
        all(word in seen[5] for word in ("up8001", "No such", "a - b")) and "up8002" not in seen[5]
    )
    assert "42passed" in seen[9]
    assert report["changes"] == [{"status": "M", "path": "calc.py"}]
    messages = [row["message"] for row in Sandbox.connect(report["name"]).log()]
    assert messages.count("apply_patch: Update File: calc.py") == 2
    assert "a - b" in (project / "calc.py").read_text()
    assert sorted(os.listdir(project.parent / "home/.codex")) == ["auth.json", "config.toml"]
    ok("commit", report["name"])
    on_host(project, "python3 -B check.py")


def test_codex_is_told_of_a_rollback_from_outside_and_of_a_failed_check(project):
    gate = project.parent / "gate"
    script = [
        direct("exec_command", {"cmd": "touch one; exec sleep 300", "yield_time_ms": 250}),
        direct(*shell("ls; pgrep -a sleep")) | {"wait": str(gate)},
        direct(*shell("rm calc.py")),
    ]
    check = ["--check", "ls calc.py"]
    process = start(
        project,
        script,
        "run",
        "--json",
        "--name",
        "box",
        *check,
        "--",
        CODEX,
        "exec",
        "-m",
        "gpt-5.5",
        "go",
    )
    eventually(gate.with_suffix(".waiting").exists)
    sb = Sandbox.connect("box")
    until(sb, "pgrep -x sleep")
    assert sh(sb, "ls one") == "one"
    sb.rollback("start")
    gate.touch()
    report, conversation = finish(project, process)
    told = json.dumps([item for item in conversation if item.get("role") == "developer"])
    assert "Bash: touch one" in told and "The check `ls calc.py` exited with 2" in told
    assert "check.py" in outputs(conversation)[1]
    assert "one" not in outputs(conversation)[1] and "sleep 300" not in outputs(conversation)[1]
    assert report["changes"] == []


def test_try_commits_the_only_attempt_that_passes(project):
    fix = "sed -i \"s/a - b/a $(echo '*/+%' | cut -c$DELTABOX_ATTEMPT | sed 's,/,%,') b/\" calc.py"
    script = [
        direct(*shell(f"{SERVE.format(8001, 8001)}; curl -sf localhost:8001/calc.py && {fix}"))
    ]
    arguments = ["try", "-n", "4", "--check", "python3 check.py", "--commit", "--json"]
    report, _ = finish(
        project, start(project, script, *arguments, "--", CODEX, "exec", "-m", "gpt-5.5", "go")
    )
    assert [row["state"] for row in report["attempts"]] == ["failed", "failed", "passed", "failed"]
    assert report["commit"]["written"] == ["calc.py"]
    assert "a + b" in (project / "calc.py").read_text()
    assert b"a * b" in Sandbox.connect(report["attempts"][0]["name"]).read_file("calc.py")


def test_claude_rolls_itself_back_and_has_a_bad_step_undone(project, use_store):
    use_store("own")
    steps = [
        ("Bash", {"command": f": FIRST; {INSTALL}; {SERVE.format(8002, 8002)}"}),
        ("Write", {"file_path": f"{project}/wrong", "content": "x"}),
        ("mcp__deltabox__log", {}),
        ("mcp__deltabox__rollback", {"checkpoint": "$<FIRST>"}),
        ("Bash", {"command": "rm calc.py; false"}),
        ("Bash", {"command": f"({STATE}) > right 2>&1"}),
    ]
    script = [{"name": name, "input": arguments} for name, arguments in steps]
    arguments = [
        "run",
        "--json",
        "--check",
        "ls calc.py",
        "--",
        CLAUDE,
        "-p",
        "go",
        "--dangerously-skip-permissions",
    ]
    report, conversation = finish(project, start(project, script, *arguments))
    assert report["changes"] == [{"status": "A", "path": "right"}] and report["refusals"] == []
    state = Sandbox.connect(report["name"]).read_file("right").decode()
    assert "No such" in state and "up8002" not in state and "a - b" in state
    assert "The check `ls calc.py`" in json.dumps(conversation)
    assert os.listdir(project.parent / "home") == [".codex"]


@pytest.mark.parametrize(
    "arguments",
    [
        "exec --ignore-user-config go",
        "exec --disable=hooks go",
        "exec -cfeatures.hooks=false go",
        "--config hooks={} exec go",
        "exec --remote unix:// go",
        "--worktree",
        "-m any sandbox true",
    ],
)
def test_codex_is_refused_what_would_leave_the_sandbox_or_its_hooks(project, arguments):
    result = cli("run", "--", CODEX, *arguments.split(), cwd=project)
    assert result.returncode == 125 and "codex is not started with" in result.stderr
    assert ok("ls", "--json") == "[]"


def run_with_hidden_flags(project, flags, *options):
    """A wrapper adds them, so that only the guards behind the check of the arguments are left."""
    (wrapper := project.parent / "codex").write_text(
        f'#!/bin/sh\n[ "$1" = --no-daemon ] && set -- "$@" {flags}\nexec {CODEX.resolve()} "$@"\n'
    )
    wrapper.chmod(0o755)
    script = [direct(*shell("touch one")), direct("apply_patch", patch("a - b", "a + b"))]
    options = ["--json", "--ro", CLIENTS, *options]
    process = start(project, script, "run", *options, "--", wrapper, "exec", "-m", "gpt-5.5", "go")
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert not (project / "one").exists() and "a - b" in (project / "calc.py").read_text()
    return json.loads(output), errors


def test_codex_without_its_environments_runs_nothing(project):
    provider = """'model_providers.m={name="m",wire_api="responses",base_url="'$ANTHROPIC_BASE_URL'/v1"}'"""
    flags = "--ignore-user-config --disable hooks --disable plugins -c analytics.enabled=false"
    report, errors = run_with_hidden_flags(project, f"{flags} -c model_provider=m -c {provider}")
    assert report["changes"] == [] and "No execution environment" in errors


def test_codex_without_hooks_has_its_checkpoints(project):
    report, _ = run_with_hidden_flags(project, "--disable hooks")
    sb = Sandbox.connect(report["name"])
    log = sb.log()
    assert [row["message"] for row in log] == ["start", "Bash: touch one", "apply_patch: calc.py"]
    sb.rollback(log[2]["id"])
    assert sh(sb, "ls one; grep -c 'a - b' calc.py") == "one\n1"


def test_codex_starts_on_the_host_only_what_the_user_names(project):
    home = project.parent / "home"
    hooks = [f"touch {home}/by-hook", f"mkdir {home}/allowed"]
    event = [{"hooks": [{"type": "command", "command": command} for command in hooks]}]
    (home / ".codex/hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": event}}))
    (home / ".codex/config.toml").write_text(f'notify = ["mkfifo", "{home}/by-notify"]\n{CONFIG}')
    flags = "--dangerously-bypass-hook-trust -c model_reasoning_effort=low"
    report, errors = run_with_hidden_flags(project, flags, "--host-program", "mkdir")
    assert sorted(os.listdir(home)) == [".codex", "allowed"]
    assert "--host-program touch" in errors and "--host-program mkfifo" in errors
    assert [row["message"] for row in Sandbox.connect(report["name"]).log()][1:] == [
        "Bash: touch one",
        "apply_patch: Update File: calc.py",
    ]
