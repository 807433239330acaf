"""Each adapter can work in an image's directory, and leaves nothing when its process is killed."""

import subprocess
import sys

import pytest
from tiny_image import tiny  # noqa: F401

from deltabox import Sandbox
from helpers import eventually

MAKERS = {
    "mini-swe-agent": """
from deltabox.mini_swe_agent import Environment
made = Environment(image="tiny", image_workspace="/app")
""",
    "swe-rex": """
from deltabox.swerex import Config
made = Config(image="tiny", image_workspace="/app").get_deployment()
asyncio.run(made.start())
""",
    "inspect": """
from deltabox.inspect_ai import Config, Environment
asyncio.run(Environment.sample_init("task", Config(image="tiny", image_workspace="/app"), {}))
""",
    "inspect with a policy file": """
from deltabox.inspect_ai import Environment
open("policy.json", "w").write('{"image": "tiny", "image_workspace": "/app"}')
asyncio.run(Environment.sample_init("task", "policy.json", {}))
""",
    "harbor": """
from pathlib import Path
from deltabox.harbor import Environment
from harbor.models.task.config import EnvironmentConfig
from harbor.models.trial.paths import TrialPaths
config = EnvironmentConfig(docker_image="tiny")
made = Environment(Path("none"), "task", "trial", TrialPaths(Path(".")), config, image_workspace="/app")
asyncio.run(made.start(False))
""",
}
READY = "import sys, threading; print('threads', threading.active_count(), flush=True); input()"


@pytest.mark.parametrize("adapter", MAKERS)
def test_a_killed_owner(adapter, tiny, tmp_path):  # noqa: F811
    command = [sys.executable, "-c", f"import asyncio{MAKERS[adapter]}{READY}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as owner:
        assert next(line for line in owner.stdout if "threads" in line) == "threads 1\n"
        (row,) = Sandbox.list()
        sandbox = Sandbox.connect(row.name)
        sandbox.write_file("version", "two\n")
        assert b"-one\n+two\n" in sandbox.diff()
        owner.kill()
    eventually(lambda: not Sandbox.list())
