"""An environment for Harbor: `--env deltabox.harbor:Environment`."""

import asyncio
import posixpath
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from harbor.environments.base import BaseEnvironment, ExecResult, SandboxBuildFailedError
from harbor.environments.capabilities import (
    EnvironmentCapabilities,
    EnvironmentResourceCapabilities,
)
from harbor.environments.definition import should_use_prebuilt_docker_image

from . import AsyncSandbox, Error, NotFound, Timeout, aio

_MAX_OUTPUT = 256 << 20
_ENTRYPOINT_LOG = "/tmp/deltabox-entrypoint.log"
_ENTRYPOINT_PATIENCE = 5
_builds: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
_forced: set[str] = set()  # once is enough for all trials


async def _find_image(name: str) -> dict[str, Any] | None:
    return next((row for row in await aio.images() if row["name"] == name), None)


class Environment(BaseEnvironment):
    """The task's `docker_image` is the name of an image that deltabox has imported or pulled.
    Without one, its Dockerfile is built."""

    sandbox: AsyncSandbox

    def __init__(self, *arguments: Any, image_workspace: str | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.image_workspace = image_workspace

    @staticmethod
    def type() -> str:
        return "deltabox"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(
            cpu_limit=True, memory_limit=True, fractional_cpus=True
        )

    def _validate_definition(self) -> None:
        if not (
            self.task_env_config.docker_image or (self.environment_dir / "Dockerfile").exists()
        ):
            raise Error(f"{self.environment_dir} has no Dockerfile, and the task no docker_image")
        if (self.environment_dir / "docker-compose.yaml").exists():
            raise Error(f"deltabox runs no {self.environment_dir}/docker-compose.yaml")

    async def _image(self, force_build: bool) -> str:
        """Trials of one task share a build, which is named by what it was built from."""
        given: str = self.task_env_config.docker_image
        if should_use_prebuilt_docker_image(
            self.environment_dir, docker_image=given, force_build=force_build
        ):
            return given
        name = f"harbor-{self.environment_id}"
        async with _builds.setdefault(name, asyncio.Lock()):
            if (force_build and name not in _forced) or not await _find_image(name):
                try:
                    await aio.build_image(self.environment_dir, name)
                except Error as error:
                    raise SandboxBuildFailedError(str(error)) from error
            if force_build:
                _forced.add(name)
        return name

    async def start(self, force_build: bool) -> None:
        image, network = await self._image(force_build), self.network_policy
        memory, disk = self._effective_memory_mb, self._effective_storage_mb
        self.sandbox = await AsyncSandbox.create(
            image=image,
            image_workspace=self.image_workspace,
            allow=["*"] if network.network_mode == "public" else network.allowed_hosts,
            cpus=self._effective_cpus,
            memory=memory << 20 if memory else None,
            disk=disk << 20 if disk else None,
            labels={"harbor": self.session_id},
            owned=True,
        )
        await self._make_dir(self.task_env_config.workdir or "/")
        await self.ensure_dirs(self._mount_targets(writable_only=True))
        if entrypoint := (await _find_image(image) or {}).get("entrypoint"):
            await self._start_entrypoint(entrypoint)
        await self._upload_environment_dir_after_start()

    async def _start_entrypoint(self, entrypoint: list[str]) -> None:
        """As under Docker, it is given an idle command. That tells when it has done its setup."""
        logged = ["/bin/sh", "-c", f'exec "$@" 9>&1 </dev/null >{_ENTRYPOINT_LOG} 2>&1', "sh"]
        idle = ["sh", "-c", "echo >&9; while :; do sleep 86400; done"]
        process = await self.sandbox.spawn([*logged, *entrypoint, *idle], env=self._startup_env())
        with suppress(Timeout):
            if await process.read(timeout=_ENTRYPOINT_PATIENCE):
                return
        with suppress(Timeout):
            if code := await process.wait(timeout=1):
                log = await self.sandbox.exec(["tail", "-c", "2000", _ENTRYPOINT_LOG])
                raise Error(f"the image's entrypoint exited with {code}: {log.stdout!r}")

    async def stop(self, delete: bool) -> None:
        if hasattr(self, "sandbox"):
            with suppress(NotFound):
                await (self.sandbox.destroy() if delete else self.sandbox.policy(owned=False))

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        user = self._resolve_user(user)
        result = await self.sandbox.exec(
            ["bash", "-c", command],
            cwd=cwd or self.task_env_config.workdir,
            env=self._merge_env(env),
            timeout=timeout_sec or None,
            user=None if user is None else str(user),
            max_output=_MAX_OUTPUT,
        )
        if result.timed_out:
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")  # as for Docker
        if result.truncated:
            raise Error(f"the command printed more than {_MAX_OUTPUT >> 20} MiB")
        return ExecResult(stdout=result.stdout, stderr=result.stderr, return_code=result.exit_code)

    async def _make_dir(self, path: str) -> None:
        await self.sandbox.exec(["mkdir", "-p", "--", path], user="root")

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self._make_dir(posixpath.dirname(target_path))
        await self.sandbox.copy_in(source_path, target_path)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self._make_dir(target_dir)
        await self.sandbox.copy_in(f"{source_dir}/.", target_dir)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        Path(target_path).write_bytes(await self.sandbox.read_file(source_path))

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        Path(target_dir).mkdir(parents=True, exist_ok=True)
        await self.sandbox.copy_out(f"{source_dir}/.", target_dir)
