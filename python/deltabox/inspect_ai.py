"""A sandbox for Inspect AI: `Task(sandbox="deltabox")`, or `("deltabox", CONFIG)` with a `Config` or
the path of a policy file."""

from __future__ import annotations

import errno
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from . import AsyncSandbox, Error, NotFound
from . import ExecResult as Result

_CAUSES = (errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.ENOENT)
_LABEL = "inspect"
_running: set[AsyncSandbox] = set()


class Config(BaseModel, frozen=True):  # type: ignore[call-arg]
    """For samples that each have an image of their own."""

    image: str | None = None
    image_workspace: str | None = None
    policy_file: str | None = None


def _has_workspace(config: Config) -> bool:
    """Whether an image or a template brings one. A bad policy file is left for `create` to report."""
    with suppress(OSError, ValueError, AttributeError):
        policy = json.loads(Path(config.policy_file).read_bytes()) if config.policy_file else {}
        return bool(
            config.image_workspace or policy.get("image_workspace") or policy.get("template")
        )
    return False


async def _create(config: Config, task_name: str) -> AsyncSandbox:
    with tempfile.TemporaryDirectory(prefix="inspect-") as empty:
        os.chmod(empty, 0o755)  # for commands of other users
        return await AsyncSandbox.create(
            None if _has_workspace(config) else empty,
            config=config.policy_file,
            image=config.image,
            image_workspace=config.image_workspace,
            labels={_LABEL: task_name},
            owned=True,
        )


async def _destroy(sandbox: AsyncSandbox) -> None:
    _running.discard(sandbox)
    with suppress(NotFound):
        await sandbox.destroy()


def _raise_if_failed(result: Result, path: str) -> None:
    if result.exit_code:
        known = (code for code in _CAUSES if result.stderr.rstrip().endswith(os.strerror(code)))
        raise OSError(next(known, errno.EROFS), result.stderr.strip(), path)


@sandboxenv(name="deltabox")
class Environment(SandboxEnvironment):
    def __init__(self, sandbox: AsyncSandbox) -> None:
        super().__init__()
        self.sandbox = sandbox

    @classmethod
    async def sample_init(
        cls, task_name: str, config: Any, metadata: dict[str, str]
    ) -> dict[str, Environment]:
        given = config if isinstance(config, Config) else Config(policy_file=config)
        sandbox = await _create(given, task_name)
        _running.add(sandbox)
        return {"default": cls(sandbox)}

    @classmethod
    async def sample_cleanup(
        cls, task_name: str, config: Any, environments: dict[str, Any], interrupted: bool
    ) -> None:
        for environment in environments.values():
            await _destroy(environment.as_type(cls).sandbox)

    @classmethod
    async def task_cleanup(cls, task_name: str, config: Any, cleanup: bool) -> None:
        """With --no-sandbox-cleanup, the sandboxes outlive a run that ends in order."""
        while _running:
            sandbox = _running.pop()
            with suppress(NotFound):
                await (sandbox.destroy() if cleanup else sandbox.policy(owned=False))

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> Config:
        return Config(**config)

    async def _run(self, command: list[str], user: str | None, **options: Any) -> Result:
        try:
            return await self.sandbox.exec(command, user=user, **options)
        except Error as error:
            if user and user in str(error):
                raise SandboxUserUnsupportedError(str(error)) from None
            raise

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        result = await self._run(
            cmd, user, input=input or b"", cwd=cwd, env=env, timeout=timeout, max_output=limit
        )
        if result.timed_out:
            raise TimeoutError(f"{cmd[0]} timed out after {timeout} s")
        if result.truncated:
            raise OutputLimitExceededError(
                SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, result.stdout
            )
        if result.exit_code == 126 and result.stderr.startswith("deltabox: "):
            _raise_if_failed(result, cmd[0])
        return ExecResult(result.exit_code == 0, result.exit_code, result.stdout, result.stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        command = ["sh", "-c", 'mkdir -p -- "$(dirname -- "$0")" && exec cat >"$0"', file]
        _raise_if_failed(await self._run(command, user, input=contents, env={"LC_ALL": "C"}), file)

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        command = ["head", "-c", str(limit + 1), "--", file]
        result = await self._run(command, user, env={"LC_ALL": "C"}, max_output=limit)
        _raise_if_failed(result, file)
        if result.truncated:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return result.stdout_bytes.decode() if text else result.stdout_bytes
