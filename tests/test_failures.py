"""What a checkpoint and a rollback do when a part of them fails."""

import json
import warnings

import pytest

import deltabox
from deltabox import Sandbox
from helpers import Repl, cli, commands, manifest, ok, sh

UNSAVABLE = {
    "a pipe in packet mode": "ends = os.pipe2(os.O_DIRECT)",
    "being traced": "import ctypes; assert ctypes.CDLL(None).ptrace(0x4206, child.pid, 0, 0) == 0",
    "main thread has ended": "import ctypes; half = os.fork() or (threading.Thread(target=time.sleep,"
    " args=[300]).start(), ctypes.CDLL(None).syscall(60, 0))\n"
    "while open(f'/proc/{half}/stat').read().split()[2] != 'Z': time.sleep(0.001)",
}


def unsavable(sb, words="a pipe in packet mode"):
    return Repl(
        sb, "import subprocess; child = subprocess.Popen(['sleep', '300'])", UNSAVABLE[words]
    )


def hook(sb, event, *arguments):
    text = json.dumps({"hook_event_name": event, "tool_name": "Bash"})
    return json.loads(ok("hook", "claude", "--sandbox", sb.name, *arguments, input=text) or "{}")


@pytest.mark.filterwarnings("ignore:.*leaves out")
@pytest.mark.parametrize("words", UNSAVABLE)
def test_a_group_that_cannot_be_saved_is_named_and_the_others_come_back(sb, restore, words):
    server = Repl(sb, "import socket; n, door = 1, socket.create_server(('127.0.0.1', 8000))")
    bad = unsavable(sb, words)
    bad("import socket; line = socket.create_connection(('127.0.0.1', 8000))")
    server("line = door.accept()[0]")
    told = hook(sb, "PreToolUse")["hookSpecificOutput"]["additionalContext"]
    assert words in told and f"pid {bad.pid} (python3)" in told and "(sleep)" in told
    assert f"pid {server.pid} " not in told and bad("1 + 1") == 2
    server("n = 2")
    sb = restore(sb, sb.log()[-1]["id"])
    assert server.inside(sb)("n") == 1 and [row["pid"] for row in sb.ps()] == [server.pid]
    assert sb.process(bad.pid).wait(timeout=60) == 137


def test_partial_checkpoints_and_ended_processes_in_the_command_and_in_python(sb):
    server, empty = Repl(sb, "n = 1"), sb.checkpoint(partial=True)
    bad = unsavable(sb)
    assert "--partial" in cli("checkpoint", sb.name).stderr
    taken = cli("checkpoint", sb.name, "--partial")
    assert taken.returncode == 0 and f"pid {bad.pid} (python3)" in taken.stderr
    with pytest.warns(RuntimeWarning, match="packet mode"):
        sb.checkpoint(partial=True)
    assert ok("log", sb.name).count("(partial)") == 2
    server("n = 2")
    back = cli("rollback", sb.name, taken.stdout.strip(), "--discard")
    assert f"ended pid {bad.pid} (python3)" in back.stderr and server("n") == 1
    later = sb.spawn(["sleep", "300"])
    assert sb.rollback(empty).ended == [{"pid": later.pid, "name": "sleep"}]
    assert json.loads(ok("rollback", sb.name, "--json"))["ended"] == []


@pytest.mark.parametrize("words", UNSAVABLE)
def test_undo_keeps_what_it_can_and_a_rollback_says_what_it_ended(sb, words):
    server = Repl(sb, "n = 1")
    hook(sb, "PreToolUse")
    server("n = 2")
    bad = unsavable(sb, words)
    with pytest.warns(RuntimeWarning, match=f"undo checkpoint .* leaves out .*{words}"):
        back = sb.rollback()
    assert (server("n"), back.rebuilt, back.remounted) == (1, 0, False)
    told = hook(sb, "UserPromptSubmit")["hookSpecificOutput"]["additionalContext"]
    assert f"pid {bad.pid} (python3)" in told and "(sleep)" in told
    with pytest.warns(RuntimeWarning, match=words):
        sb.rollback(back.undo)
    assert server("n") == 2 and len(sb.ps()) == 1
    assert "Not running" in hook(sb, "UserPromptSubmit")["hookSpecificOutput"]["additionalContext"]


def test_a_stop_saves_what_it_can(workspace, use_store):
    use_store("own")
    sb = Sandbox.create(workspace)
    server = Repl(sb, "n = 1")
    unsavable(sb)
    ok("daemon", "stop")
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        sb.rollback(sb.log()[-1]["id"])
    assert "packet mode" in str(heard[-1].message) and server.inside(sb)("n") == 1


def test_the_command_that_mends_a_failing_checkpoint_runs(sb):
    hook(sb, "PreToolUse")
    Repl(sb, "for _ in range(1001): os.mkdir('d'); os.chdir('d')", "os.chdir('/')")
    reply = hook(sb, "PreToolUse")
    assert "permissionDecision" not in reply["hookSpecificOutput"]
    assert "nested more than 1000" in reply["hookSpecificOutput"]["additionalContext"]
    assert "without a checkpoint" in reply["systemMessage"]
    sh(sb, "rm -r d; echo kept > a")
    assert "stays" in str(hook(sb, "PostToolUse", "--check", "false"))
    assert sb.read_file("a") == b"kept\n" and hook(sb, "PreToolUse") == {}


class Injected:
    """A sandbox with a changed process and changed files, whose keeper fails where it is told to."""

    def __init__(self, workspace, tmp_path, use_store):
        self.errors = tmp_path / "errors"
        self.store = use_store("own", DELTABOX_ERRORS=str(self.errors))
        self.sb = Sandbox.create(workspace)
        self.repl = Repl(self.sb, "n = 1")
        self.saved, self.before = self.sb.checkpoint(), manifest(self.sb)
        self.repl("n = 2")
        sh(self.sb, "echo later > a; rm -r dir; mkdir new; touch $(seq -f new/%g 900)")
        self.after = manifest(self.sb)

    def fails(self, errors, match, **options):
        self.errors.write_text(errors)
        with pytest.raises(deltabox.Error, match=match):
            self.sb.rollback(self.saved, **options)
        self.errors.unlink()

    def state(self):
        return self.repl("n"), manifest(self.sb)

    def can_go_both_ways(self):
        undo = self.sb.log()[1]["id"]
        with warnings.catch_warnings(action="ignore"):
            self.sb.rollback(self.saved)
        assert self.state() == (1, self.before)
        self.sb.rollback(undo)
        assert self.state() == (2, self.after)


@pytest.fixture
def injected(workspace, tmp_path, use_store):
    return Injected(workspace, tmp_path, use_store)


@pytest.mark.parametrize("place", ["half-rewound", "half-restored"])
def test_a_rewind_that_fails_gives_way_to_a_new_instance(injected, place):
    injected.errors.write_text(f"{place}:once")
    assert injected.sb.rollback(injected.saved).remounted
    assert injected.state() == (1, injected.before)
    assert "rewind failed: " in (injected.store / "daemon.log").read_text()
    injected.can_go_both_ways()


@pytest.mark.parametrize("errors", ["half-restored", "half-rewound new-instance"])
def test_processes_that_are_half_restored_never_run(injected, errors):
    injected.fails(errors, "processes were ended; every checkpoint is intact")
    with pytest.raises(deltabox.Error, match="lost its processes"):
        injected.sb.exec("true")
    injected.can_go_both_ways()


@pytest.mark.parametrize(
    ("errors", "match", "options"),
    [
        ("capture-files", "keep the present for undo", {}),
        ("new-instance", "injected at new-instance", {"rebuild": True}),
    ],
)
def test_a_rollback_that_cannot_begin_changes_nothing(injected, errors, match, options):
    injected.fails(errors, match, **options)
    assert injected.state() == (2, injected.after)
    injected.sb.rollback(injected.saved)
    assert injected.state() == (1, injected.before)


@pytest.mark.parametrize("place", ["half-rewound", "half-restored"])
def test_pinned_processes_outlive_a_rollback_that_fails(injected, place):
    injected.sb.spawn(["sleep", "300"], pin=True)
    injected.fails(place, "All but its pinned processes were ended")
    assert commands(injected.sb) == ["sleep 300"]
    injected.can_go_both_ways()


def test_a_rewind_serves_where_no_new_mount_can_be_had(injected):
    sb = injected.sb
    sh(sb, "kill -9 -1")
    saved, files = sb.checkpoint(), manifest(sb)
    sh(sb, "rm -r new")
    injected.errors.write_text("new-instance")
    back = sb.rollback(saved)
    assert not back.remounted and manifest(sb) == files
    sb.rollback(back.undo)
    assert sh(sb, "ls") == "a"


def test_a_checkpoint_that_fails_loses_no_change(injected):
    injected.errors.write_text("capture-files:once")
    with pytest.raises(deltabox.Error, match="injected"):
        injected.sb.checkpoint()
    injected.sb.checkpoint()
    injected.can_go_both_ways()
