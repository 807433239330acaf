"""Stand-ins, services and `resume`, with a shell for the agent."""

import json
import subprocess
from contextlib import contextmanager

from deltabox import Sandbox
from helpers import DELTABOX, PYTHON, cli, commands, eventually, ok, sh

JOB = "/run/deltabox/deltabox job --"
FIRST, SECOND = (f"{digit * 8}-1111-2222-3333-444444444444" for digit in "ab")


def event(name, **fields):
    return json.dumps({"hook_event_name": name, "tool_name": "Bash", **fields})


@contextmanager
def agent_in(workspace, *arguments):
    """Gives a function that has the agent run a line, and returns what that printed."""

    def do(line):
        process.stdin.write(f"{line}\necho; echo over\n")
        process.stdin.flush()
        return "".join(iter(lambda: process.stdout.readline() or "over\n", "over\n")).strip()

    do.hook = lambda name: do(f"echo '{event(name)}' | /run/deltabox/deltabox hook claude")
    command = [DELTABOX, *(arguments or ("run", "--name", "box")), "--", "bash"]
    with subprocess.Popen(
        command, cwd=workspace, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert do("echo up") == "up"
        yield do
    assert process.returncode == 0


def sleepers(sandbox):
    return [line.split()[1] for line in commands(sandbox) if line.startswith("sleep ")]


def serve(do, seconds):
    """Returns the pid of the stand-in."""
    pid = do(f"{JOB} sleep {seconds} </dev/null >/dev/null & echo $!")
    eventually(lambda: str(seconds) in sleepers(Sandbox.connect("box")))
    return pid


def test_a_command_behind_a_stand_in_is_as_it_would_have_been(workspace):
    probe = "pwd; umask; ulimit -n; echo $MY_TOKEN; cat; for n in $(seq 99); do echo $n; echo $n >&2; done"
    with agent_in(workspace) as do:
        do("cd dir; umask 027; ulimit -n 99; export MY_TOKEN=its-own")
        direct, behind = (
            do(f"echo in | {before} bash -c '{probe}; exit 7' >out 2>&1; echo $?; cat out")
            for before in ("", JOB)
        )
        assert behind == direct and "its-own\nin\n1\n1\n" in behind
        assert do(f"{JOB} sh -c 'echo out; echo error >&2' 2>/dev/null </dev/null") == "out"
        assert do(f"{JOB} no-such-program 2>/dev/null </dev/null; echo $?") == "127"
        do(f"{JOB} bash -c 'trap \"exit 5\" USR1; touch ready; sleep 300 & wait' </dev/null &")
        caught = "until [ -e ready ] && grep -q 'SigCgt:.*[a-f]..$' /proc/$!/status; do :; done"
        assert do(f"{caught}; kill -USR1 $!; wait $!; echo $?") == "5"
    assert "only inside `deltabox run`" in cli("job", "true").stderr


def test_the_way_of_a_stand_in_leads_to_nothing_else(workspace):
    (workspace / "ask.py").write_text("""import json, socket, struct, sys
body, strings = sys.argv[1].encode(), sys.argv[2].replace("|", "\\0").encode()
(door := socket.socket(socket.AF_UNIX)).connect("/run/deltabox/door")
door.sendall(b"j\\2\\0BD" + struct.pack("II", len(body), len(strings)) + body + strings)
print(door.recv(9999)[12:].decode())""")
    run = json.dumps(
        {"verb": "exec", "mode": "detached", "arguments": 1, "settings": 0, "umask": 0}
    )
    with agent_in(workspace) as do:
        assert "only run a command" in do(f"""{PYTHON} ask.py '{{"verb": "remove"}}' ''""")
        assert "the agent's user" in do(f"{PYTHON} ask.py '{run}' '/|root|true|'")
        assert '"exec_error":0' in do(f"{PYTHON} ask.py '{run}' '/||true|'")


def test_the_agent_is_told_the_truth_about_each_process(workspace):
    with agent_in(workspace) as do:
        sb = Sandbox.connect("box")
        do.hook("PreToolUse")
        serve(do, 101), serve(do, 102), do("sleep 103 &")
        eventually(lambda: len(sleepers(sb)) == 3)
        do.hook("PreToolUse")
        late = serve(do, 104)
        pids = {row["command"][-3:]: row["pid"] for row in sb.ps() if row["command"][:5] == "sleep"}
        sh(sb, f"kill -9 {pids['102']}")
        eventually(lambda: "102" not in sleepers(sb))
        saved = sb.rollback().checkpoint
        assert sleepers(sb) == ["101", "102", "103"] and do(f"wait {late}; echo $?") == "125"
        assert sleepers(sb.fork(1, saved)[0]) == ["101", "102"]
        told = do.hook("UserPromptSubmit")
    for fate, seconds in ("ended", "104"), ("brought back", "102"), ("could not rewind", "103"):
        assert f"It {fate} pid {pids[seconds]} (sleep)" in told
    assert f"pid {pids['101']} " not in told


def test_what_the_agent_ends_stays_ended_unless_that_was_its_exit(workspace):
    with agent_in(workspace) as do:
        sb = Sandbox.connect("box")
        stopped, left = serve(do, 101), serve(do, 102)
        do.hook("Stop")
        do(f"kill {serve(do, 103)}")
        eventually(lambda: sleepers(sb) == ["101", "102"])
        do(f"kill {stopped}; wait {stopped}")
        eventually(lambda: do.hook("PreToolUse") == "" and sleepers(sb) == ["102"])
        do(f"kill -9 {left}; wait {left}; {JOB} sleep 104 </dev/null >/dev/null &")
    with agent_in(workspace, "resume") as do:
        do.hook("PreToolUse")
        eventually(lambda: sleepers(sb) == ["102"])
        assert "already" in cli("resume", "box").stderr


def test_resume_brings_services_back_unless_that_would_undo_something(workspace, use_store):
    use_store("own")
    script = "setsid sleep 101 & echo run >> runs"
    assert "no sandbox belongs" in cli("resume", cwd=workspace).stderr
    ok("create", "older", cwd=workspace)
    ok(
        "run",
        "--name",
        "box",
        "sh",
        "-c",
        f"[ -e runs ] || {{ {script}; }}; cat runs",
        cwd=workspace,
    )
    eventually(lambda: sleepers(Sandbox.connect("box")))
    ok("daemon", "stop")
    ok("status", "box")
    again = cli("resume", cwd=workspace / "dir")
    assert again.stdout == "run\n" and "its processes are back" in again.stderr
    assert sleepers(Sandbox.connect("box")) == ["101"]
    ok("daemon", "stop")
    ok("exec", "box", "touch", "late")
    again = cli("resume", "box", "--", "ls", "late")
    assert again.stdout == "late\n" and sleepers(Sandbox.connect("box")) == []
    ok(*again.stderr.partition("go back there: deltabox ")[2].split()[:3])
    assert sleepers(Sandbox.connect("box")) == ["101"]
    assert "name a command" in cli("resume", "older").stderr
    assert "was not made for claude" in cli("resume", "older", "--", "claude").stderr
    assert ok("resume", "older", "--", "cat", "a") == "first"


def test_a_conversation_from_another_sandbox_is_not_taken_up_in_silence(workspace):
    def prompt(sandbox, conversation):
        text = event("UserPromptSubmit", session_id=conversation)
        return ok("hook", "codex", "--sandbox", sandbox.name, input=text)

    old, new = Sandbox.create(workspace), Sandbox.create(workspace)
    assert prompt(old, FIRST) == prompt(new, SECOND) == ""
    reply = json.loads(prompt(new, FIRST))
    assert f"deltabox resume {old.name}" in reply["systemMessage"]
    assert old.name in reply["hookSpecificOutput"]["additionalContext"]
    (program := workspace / "claude").touch(0o755)
    assert "`deltabox resume`" in cli("run", program, "--continue", cwd=workspace).stderr


def test_attempts_start_from_a_running_sandbox(sb):
    sh(sb, "echo kept > /tmp/state; setsid sleep 101 &")
    agent = "sh", "-c", "seq $DELTABOX_ATTEMPT > a; [ $DELTABOX_ATTEMPT = 1 ] || touch new"
    check = "pgrep -x sleep && grep kept /tmp/state && ls new"
    eventually(lambda: sleepers(sb))
    result = cli("try", "--from", sb.name, "-n", "2", "--check", check, "--json", *agent)
    rows = json.loads(result.stdout)["attempts"]
    assert [[row[key] for key in ("state", "files", "added", "deleted")] for row in rows] == [
        ["failed", 1, 1, 1],
        ["passed", 2, 2, 1],
    ]
    assert "+2 -1" in result.stderr and sb.read_file("a") == b"first\n"
    wrong = cli("try", "--from", sb.name, "--allow", "localhost:9", "--check", "true", "true")
    assert wrong.returncode == 125 and "policy of --from" in wrong.stderr
