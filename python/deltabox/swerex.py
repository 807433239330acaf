"""A deployment for SWE-ReX: `Deployment(image="task", image_workspace="/testbed")`.

No server runs inside. A session is the sandbox's shell of that name, so it survives a rollback,
and `Runtime(fork)` has the sessions of the fork's parent.
"""

from __future__ import annotations

import codecs
import errno
import io
import logging
import os
import posixpath
import re
import time
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, Field
from swerex import exceptions
from swerex.deployment.abstract import AbstractDeployment
from swerex.deployment.hooks.abstract import CombinedDeploymentHook, DeploymentHook
from swerex.runtime import abstract as rex

from . import AsyncProcess, AsyncSandbox, AsyncShell, Error, ExecResult, NotFound, Timeout

_MAX_OUTPUT = 256 << 20
_ESCAPES = re.compile(r"\x1b[@-_][0-?]*[ -/]*[@-~]|\r(?=\n)")
_logger = logging.getLogger("deltabox")


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _timeout(seconds: float | None, command: object) -> Exception:
    message = f"timeout after {seconds} seconds while running command {command!r}"
    return exceptions.CommandTimeoutError(message)  # type: ignore[no-any-return]


def _check(result: ExecResult, request: Any, wants_success: bool) -> None:
    """`request` is an action or a command."""
    if result.timed_out:
        raise _timeout(request.timeout, request.command)
    if result.truncated:
        raise Error(f"{request.command!r} printed more than {_MAX_OUTPUT >> 20} MiB")
    if wants_success and result.exit_code:
        raise exceptions.NonZeroExitCodeError(
            f"{request.error_msg}{': ' if request.error_msg else ''}Command {request.command!r} "
            f"failed with exit code {result.exit_code}: {result.stdout + result.stderr!r}"
        )


class _Dialogue:
    """An interactive program, on a terminal of its own, since a shell's commands have no input."""

    _WINDOW = 65536  # how far before new output a match may begin

    def __init__(self, process: AsyncProcess) -> None:
        self.process = process
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._unread = ""

    async def expect(self, patterns: list[str], timeout: float | None) -> tuple[str, str]:
        """The output before the first match, and its pattern. That is "" if the program ends."""
        end = None if timeout is None else time.monotonic() + timeout
        compiled = [re.compile(pattern, re.DOTALL) for pattern in patterns]
        passed, tail = io.StringIO(), self._unread
        self._unread = ""
        while not (matches := [found for each in compiled if (found := each.search(tail))]):
            passed.write(tail[: -self._WINDOW])
            left = None if end is None else end - time.monotonic()
            if left is not None and left < 0:
                raise Timeout("the program did not print what was expected")
            if passed.tell() > _MAX_OUTPUT:
                raise Error(f"the program printed more than {_MAX_OUTPUT >> 20} MiB")
            data = await self.process.read(timeout=left)
            tail = tail[-self._WINDOW :] + self._decoder.decode(data, final=not data)
            if not data:
                return _ESCAPES.sub("", passed.getvalue() + tail), ""
        first = min(matches, key=re.Match.start)
        self._unread = tail[first.end() :]
        return _ESCAPES.sub("", passed.getvalue() + tail[: first.start()]), first.re.pattern


class Runtime(rex.AbstractRuntime):
    def __init__(self, sandbox: AsyncSandbox, *, logger: logging.Logger | None = None) -> None:
        self.sandbox, self.logger = sandbox, logger or _logger
        self._dialogues: dict[str, _Dialogue] = {}

    async def is_alive(self, *, timeout: float | None = None) -> rex.IsAliveResponse:
        try:
            await self.sandbox.ps()
        except Error as error:
            return rex.IsAliveResponse(is_alive=False, message=str(error))
        return rex.IsAliveResponse(is_alive=True)

    async def _sessions(self) -> list[str]:
        return [row["name"] for row in await self.sandbox.repls() if row["kind"] == "shell"]

    async def _session(self, name: str) -> AsyncShell:
        if name not in await self._sessions():
            raise exceptions.SessionDoesNotExistError(f"session {name!r} does not exist")
        return await self.sandbox.shell(name)

    async def create_session(self, request: Any) -> rex.CreateBashSessionResponse:
        if request.session in await self._sessions():
            raise exceptions.SessionExistsError(f"session {request.session} already exists")
        shell = await self.sandbox.shell(request.session, program="bash")
        # As SWE-ReX's own interactive bash does. SWE-bench's images activate their Python there.
        steps = [("[ ! -f ~/.bashrc ] || source ~/.bashrc", max(60, request.startup_timeout))]
        steps += [(f"source {path}", request.startup_timeout) for path in request.startup_source]
        output = b""
        for command, timeout in steps:
            result = await shell.run(f"exec 2>&1; {command}", timeout)
            if result.timed_out:
                await shell.remove()
                raise _timeout(timeout, command)
            output += result.stdout_bytes
        return rex.CreateBashSessionResponse(output=_text(output))

    async def close_session(self, request: Any) -> rex.CloseBashSessionResponse:
        shell = await self._session(request.session)
        await self._end_dialogue(request.session)
        await shell.remove()
        return rex.CloseBashSessionResponse()

    async def run_in_session(self, action: Any) -> rex.BashObservation:
        shell = await self._session(action.session)
        if isinstance(action, rex.BashInterruptAction):
            return await self._interrupt(shell, action)
        if action.is_interactive_command or action.is_interactive_quit:
            return await self._converse(shell, action)
        await self._check_syntax(action.command)
        try:
            result = await shell.run(
                f"exec 2>&1; {action.command}", action.timeout, max_output=_MAX_OUTPUT
            )
        except Timeout:
            raise _timeout(action.timeout, action.command) from None
        _check(result, action, action.check == "raise")
        return rex.BashObservation(
            output=_ESCAPES.sub("", _text(result.stdout_bytes + result.stderr_bytes)),
            exit_code=None if action.check == "ignore" else result.exit_code,
        )

    async def _check_syntax(self, command: str) -> None:
        result = await self.sandbox.exec(["bash", "-n"], input=command)
        if result.exit_code:
            raise exceptions.BashIncorrectSyntaxError(
                f"{command!r} is not valid bash: {result.stderr}",
                extra_info={"bash_stdout": result.stdout, "bash_stderr": result.stderr},
            )

    async def _converse(self, shell: AsyncShell, action: Any) -> rex.BashObservation:
        """The first command starts a program with the session's variables and directory."""
        if dialogue := self._dialogues.get(shell.name):
            await dialogue.process.write(action.command.encode() + b"\n", action.timeout)
        else:
            state = await shell.run("export -p; printf 'cd -- %q\\n' \"$PWD\"", action.timeout)
            argv = ["bash", "-c", state.stdout_bytes + action.command.encode()]
            process = await self.sandbox.spawn(argv, terminal=(24, 80))
            dialogue = self._dialogues[shell.name] = _Dialogue(process)
        try:
            output, pattern = await dialogue.expect(action.expect, action.timeout)
        except Timeout:
            raise _timeout(action.timeout, action.command) from None
        if not pattern:
            del self._dialogues[shell.name]
        output = output.lstrip().removeprefix(action.command.strip()).strip()  # the echo
        return rex.BashObservation(output=output, exit_code=0, expect_string=pattern)

    async def _interrupt(self, shell: AsyncShell, action: Any) -> rex.BashObservation:
        await shell.interrupt()
        output = pattern = ""
        if not (dialogue := self._dialogues.get(shell.name)):
            return rex.BashObservation(exit_code=0)
        for _ in range(action.n_retry):
            with suppress(Error):
                await dialogue.process.write(b"\x03", action.timeout)
                output, pattern = await dialogue.expect(action.expect, action.timeout)
                break
        if not pattern:
            await self._end_dialogue(shell.name)
        return rex.BashObservation(output=output.strip(), exit_code=0, expect_string=pattern)

    async def _end_dialogue(self, session: str) -> None:
        if dialogue := self._dialogues.pop(session, None):
            with suppress(NotFound):
                await dialogue.process.kill()

    async def execute(self, command: Any) -> rex.CommandResponse:
        argv = [command.command] if isinstance(command.command, str) else command.command
        argv = ["/bin/sh", "-c", *argv] if command.shell else argv
        merged = ["/bin/sh", "-c", 'exec "$@" 2>&1', "sh"] if command.merge_output_streams else []
        result = await self.sandbox.exec(
            merged + argv,
            timeout=command.timeout,
            cwd=command.cwd,
            env=command.env,
            max_output=_MAX_OUTPUT,
        )
        if result.exit_code == 127 and result.stderr.startswith("deltabox: cannot run"):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), argv[0])
        _check(result, command, command.check)
        return rex.CommandResponse(
            stdout=_text(result.stdout_bytes),
            stderr=_text(result.stderr_bytes),
            exit_code=result.exit_code,
        )

    async def read_file(self, request: Any) -> rex.ReadFileResponse:
        try:
            data = io.BytesIO(await self.sandbox.read_file(request.path))
        except NotFound as error:
            raise FileNotFoundError(errno.ENOENT, str(error), request.path) from None
        text = io.TextIOWrapper(data, request.encoding or "utf-8", request.errors)
        return rex.ReadFileResponse(content=text.read())

    async def write_file(self, request: Any) -> rex.WriteFileResponse:
        await self.sandbox.write_file(request.path, request.content)
        return rex.WriteFileResponse()

    async def upload(self, request: Any) -> rex.UploadResponse:
        source, target = os.path.realpath(request.source_path, strict=True), request.target_path
        is_dir = os.path.isdir(source)
        holder = target if is_dir else posixpath.dirname(target) or "."
        await self.sandbox.exec(["mkdir", "-p", "--", holder])
        await self.sandbox.copy_in(f"{source}/." if is_dir else source, target)
        return rex.UploadResponse()

    async def close(self) -> rex.CloseResponse:
        for name in await self._sessions():
            await self.close_session(rex.CloseBashSessionRequest(session=name))
        return rex.CloseResponse()


class Config(BaseModel, extra="forbid"):  # type: ignore[call-arg]
    workspace: str | None = None  # by default the current directory, or with an image none
    image: str | None = None
    image_workspace: str | None = None
    policy: dict[str, Any] = Field(default_factory=dict)
    type: Literal["deltabox"] = "deltabox"

    def get_deployment(self) -> Deployment:
        return Deployment.from_config(self)


class Deployment(AbstractDeployment):
    """It takes the fields of `Config`. Its sandbox ends with `stop`, or with this process."""

    def __init__(self, *, logger: logging.Logger | None = None, **settings: Any) -> None:
        self.logger = logger or _logger
        self._runtime: Runtime | None = None
        self._hooks = CombinedDeploymentHook()
        self._config = Config(**settings)

    @classmethod
    def from_config(cls, config: Config) -> Deployment:
        return cls(**config.model_dump())

    def add_hook(self, hook: DeploymentHook) -> None:
        self._hooks.add_hook(hook)

    @property
    def runtime(self) -> Runtime:
        if not self._runtime:
            raise exceptions.DeploymentNotStartedError()
        return self._runtime

    async def is_alive(self, *, timeout: float | None = None) -> rex.IsAliveResponse:
        return await self.runtime.is_alive(timeout=timeout)

    async def start(self) -> None:
        await self.stop()
        self._hooks.on_custom_step("Creating the sandbox")
        config = self._config
        policy = config.model_dump(include={"image", "image_workspace"}) | {"owned": True}
        sandbox = await AsyncSandbox.create(config.workspace, **policy | config.policy)
        self._runtime, self._maker = Runtime(sandbox, logger=self.logger), os.getpid()

    async def stop(self) -> None:
        runtime, self._runtime = self._runtime, None
        if runtime:
            with suppress(NotFound):
                await runtime.sandbox.destroy()

    def __del__(self) -> None:
        """SWE-ReX's own needs a current loop, and would end a parent's sandbox in a forked child."""
        if self._runtime and self._maker == os.getpid():
            with suppress(Exception):
                self._runtime.sandbox.sync.destroy()
