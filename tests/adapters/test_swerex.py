"""The deployment for SWE-ReX, called as SWE-agent calls it: each time on a new loop."""

import asyncio
import gc
from asyncio import run

import pytest
from swerex import exceptions
from swerex.runtime import abstract as rex

from deltabox import Sandbox
from deltabox.swerex import Deployment, Runtime
from helpers import PYTHON, eventually


@pytest.fixture
def runtime(workspace):
    deployment = Deployment(workspace=str(workspace))
    run(deployment.start())
    (workspace.parent / "settings").write_text("export GREETING=hello; echo sourced")
    upload(deployment.runtime, workspace.parent / "settings", "/tmp/new/settings")
    request = rex.CreateBashSessionRequest(startup_source=["/tmp/new/settings"], startup_timeout=30)
    assert run(deployment.runtime.create_session(request)).output == "sourced\n"
    yield deployment.runtime
    run(deployment.stop())


def upload(runtime, source, target):
    run(runtime.upload(rex.UploadRequest(source_path=str(source), target_path=target)))


def bash(runtime, command, **options):
    return run(runtime.run_in_session(rex.BashAction(command=command, **options)))


def test_lifecycle(workspace):
    deployment = Deployment(workspace=str(workspace))
    with pytest.raises(exceptions.DeploymentNotStartedError):
        run(deployment.is_alive())
    run(deployment.start())
    runtime = deployment.runtime
    assert run(deployment.is_alive())
    del deployment
    gc.collect()
    assert not run(runtime.is_alive()) and not Sandbox.list()


def test_a_session_keeps_state_through_rollback_and_fork(runtime):
    bash(runtime, "cd dir; n=1")
    saved = run(runtime.sandbox.checkpoint())
    bash(runtime, "n=2; rm b")
    run(runtime.sandbox.rollback(saved))
    for each in (runtime, Runtime(run(runtime.sandbox.fork())[0])):
        assert bash(each, "echo $GREETING; echo $n >&2; cat b").output == "hello\n1\nsecond\n"
    with pytest.raises(exceptions.SessionExistsError):
        run(runtime.create_session(rex.CreateBashSessionRequest()))
    run(runtime.close())
    with pytest.raises(exceptions.SessionDoesNotExistError):
        bash(runtime, "true")


def test_failures_leave_the_session_whole(runtime):
    assert bash(runtime, "n=1; (exit 3)", check="silent").exit_code == 3
    assert bash(runtime, "false", check="ignore").exit_code is None
    with pytest.raises(exceptions.NonZeroExitCodeError, match=r"^why: "):
        bash(runtime, "false", error_msg="why")
    with pytest.raises(exceptions.BashIncorrectSyntaxError):
        bash(runtime, "n=2\n(a")
    with pytest.raises(exceptions.CommandTimeoutError):
        bash(runtime, "sleep 300", timeout=0.1)
    run(runtime.run_in_session(rex.BashInterruptAction()))
    assert bash(runtime, "echo $n").output == "1\n"


def test_an_interrupt_ends_a_running_command(runtime):
    async def main():
        action = rex.BashAction(command="sleep 300", check="silent")
        sleeping = asyncio.ensure_future(runtime.run_in_session(action))
        while not any("sleep" in row["command"] for row in await runtime.sandbox.ps()):
            assert not sleeping.done()
        await runtime.run_in_session(rex.BashInterruptAction())
        return await sleeping

    assert run(main()).exit_code == 130


def test_an_interactive_program(runtime):
    talk = {"is_interactive_command": True, "expect": [">>> "], "timeout": 30}
    bash(runtime, "cd dir")
    assert bash(runtime, PYTHON, **talk).expect_string == ">>> "
    asked = "import os; print(os.environ['GREETING'], os.listdir())"
    assert bash(runtime, asked, **talk).output == "hello ['b']"
    with pytest.raises(exceptions.CommandTimeoutError):
        bash(runtime, "os.system('sleep 300')", **talk | {"timeout": 0.5})
    interrupt = rex.BashInterruptAction(expect=[">>> "], timeout=10)
    assert run(runtime.run_in_session(interrupt)).expect_string == ">>> "
    bash(runtime, "quit()", is_interactive_quit=True, timeout=30)
    eventually(lambda: len(runtime.sandbox.sync.ps()) == 1)


def test_execute(runtime):
    def execute(command, **options):
        return run(runtime.execute(rex.Command(command=command, **options)))

    both = {"command": "cat b; echo $X >&2; exit 3", "shell": True, "cwd": "dir", "env": {"X": "x"}}
    assert execute(**both) == rex.CommandResponse(stdout="second\n", stderr="x\n", exit_code=3)
    assert execute(**both, merge_output_streams=True).stdout == "second\nx\n"
    assert execute(["printf", "\\377$X"]).stdout == "\\xff$X"
    with pytest.raises(exceptions.NonZeroExitCodeError):
        execute("false", check=True)
    with pytest.raises(exceptions.CommandTimeoutError):
        execute(["sleep", "300"], timeout=0.1)
    with pytest.raises(FileNotFoundError):
        execute("missing")


def test_files(runtime, workspace):
    def read(path, **options):
        return run(runtime.read_file(rex.ReadFileRequest(path=path, **options))).content

    run(runtime.write_file(rex.WriteFileRequest(path="new/é", content="é\n")))
    assert (read("new/é"), read("new/é", encoding="latin-1")) == ("é\n", "Ã©\n")
    upload(runtime, workspace, "/tmp/deep/copy")
    assert read("/tmp/deep/copy/dir/b") == "second\n" and not (workspace / "new").exists()
    with pytest.raises(FileNotFoundError):
        read("missing")
