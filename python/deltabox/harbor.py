"""An environment for Harbor: `--env deltabox.harbor:Environment`."""

import posixpath
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

from . import AsyncSandbox, Error


class Environment(BaseEnvironment):
    """The task's `docker_image` is the name of an image that deltabox has imported or pulled."""

    sandbox: AsyncSandbox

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

    def _validate_definition(self) -> None:
        if not self.task_env_config.docker_image:
            raise Error(
                "deltabox builds no Dockerfile: import the image, and name it as docker_image"
            )

    async def start(self, force_build: bool) -> None:
        network = self.network_policy
        allow = ["*"] if network.network_mode == "public" else network.allowed_hosts
        with tempfile.TemporaryDirectory(prefix="harbor-") as empty:
            self.sandbox = await AsyncSandbox.create(
                empty, image=self.task_env_config.docker_image, allow=allow
            )
        await self._make_dir(self.task_env_config.workdir or "/")
        await self.ensure_dirs(self._mount_targets(writable_only=True))
        await self._upload_environment_dir_after_start()

    async def stop(self, delete: bool) -> None:
        if delete and hasattr(self, "sandbox"):
            await self.sandbox.destroy()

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
            timeout=timeout_sec,
            user=None if user is None else str(user),
        )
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
