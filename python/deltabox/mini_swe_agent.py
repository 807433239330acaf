"""An environment for mini-swe-agent: `environment_class: deltabox.mini_swe_agent.Environment`."""

import platform
from typing import Any

from minisweagent.environments.local import LocalEnvironment, LocalEnvironmentConfig
from pydantic import Field

from . import Sandbox


class Config(LocalEnvironmentConfig):
    workspace: str | None = None  # by default the current directory, or with an image none
    image: str | None = None
    image_workspace: str | None = None
    policy: dict[str, Any] = Field(default_factory=dict)


class Environment(LocalEnvironment):
    """Its `sandbox` lasts until `cleanup`. One that it has made also ends with this process."""

    def __init__(self, *, sandbox: Sandbox | None = None, **settings: Any) -> None:
        super().__init__(config_class=Config, **settings)
        config = self.config
        policy = {"image": config.image, "image_workspace": config.image_workspace, "owned": True}
        self.sandbox = sandbox or Sandbox.create(config.workspace, **policy | config.policy)

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None
    ) -> dict[str, Any]:
        result = self.sandbox.exec(
            ["bash", "-c", "exec 2>&1\n" + action.get("command", "")],
            cwd=cwd or self.config.cwd,
            env=self.config.env,
            timeout=timeout or self.config.timeout,
        )
        output = {
            "output": result.stdout + result.stderr,
            "returncode": -1 if result.timed_out else result.exit_code,
            "exception_info": "The command timed out." if result.timed_out else "",
        }
        self._check_finished(output)
        return output

    def get_template_vars(self, **more: Any) -> dict[str, Any]:
        """Without the host's variables, which a template could show to the model."""
        return {**self.config.model_dump(), **platform.uname()._asdict(), **more}

    def cleanup(self) -> None:
        self.sandbox.destroy()
