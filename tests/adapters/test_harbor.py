"""Harbor's trials, and the limits, entrypoints and timeouts of its environments."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harbor.environments.base import SandboxBuildFailedError
from harbor.models.task.config import EnvironmentConfig, NetworkPolicy
from harbor.models.trial.paths import TrialPaths
from tiny_image import tiny  # noqa: F401

import deltabox
from deltabox import Sandbox
from deltabox.harbor import Environment
from helpers import on_host

pytestmark = [pytest.mark.usefixtures("tiny")]
TASK = r"""
mkdir -p task/{environment,solution,tests}; cd task
echo Copy the greeting. > instruction.md; echo hello > environment/greeting
printf '#!/bin/bash\ncp greeting copy\n' > solution/solve.sh
printf '#!/bin/bash\ncat /app/copy | grep -c hello > /logs/verifier/reward.txt\n' > tests/test.sh
printf '[environment]\nnetwork_mode = "no-network"\n' > task.toml
"""
PREBUILT = r"""printf 'docker_image = "tiny"\nworkdir = "/app"\n' >> task.toml"""
# The greeting is in place only once the entrypoint has run.
BUILT = r"""
printf 'cpus = 1\nmemory_mb = 256\nstorage_mb = 100\n' >> task.toml
printf 'sleep 0.3; cp /greeting /app; exec "$@"\n' > environment/start
printf 'FROM tiny\nCOPY . /\nWORKDIR /app\nENTRYPOINT ["sh", "/start"]\n' > environment/Dockerfile
"""


@pytest.mark.parametrize(
    ("kind", "agent", "reward"),
    [(PREBUILT, "oracle", 1), (PREBUILT, "nop", 0), (BUILT, "oracle", 1)],
    ids=["solved", "unsolved", "built"],
)
def test_a_trial(tmp_path, kind, agent, reward):
    on_host(tmp_path, TASK + kind)
    flags = f"--path task --agent {agent} --env deltabox.harbor:Environment".split()
    subprocess.run(
        [Path(sys.executable).with_name("harbor"), "trial", "start", *flags],
        cwd=tmp_path,
        env=os.environ | {"HARBOR_TELEMETRY": "0"},
        check=True,
    )
    result = json.loads(next(tmp_path.glob("trials/*/result.json")).read_text())
    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": reward} and not Sandbox.list()


def environment(tmp_path, dockerfile=None, options=None, **config):
    (directory := tmp_path / "environment").mkdir(exist_ok=True)
    if dockerfile:
        (directory / "Dockerfile").write_text(dockerfile)
    config = EnvironmentConfig(docker_image=None if dockerfile else "tiny", **config)
    return Environment(directory, "task", "trial", TrialPaths(tmp_path), config, **options or {})


def test_limits_and_timeouts(tmp_path):
    async def main():
        offline = {"network_policy": NetworkPolicy(network_mode="no-network")}
        box = environment(tmp_path, None, offline, cpus=0.5, memory_mb=32, storage_mb=4)
        await box.start(False)
        policy = await box.sandbox.policy()
        assert policy["cpus"] == 0.5 and not policy.get("allow")
        assert (await box.exec("dd if=/dev/zero of=/dev/null bs=64M count=1")).return_code == 137
        assert (await box.exec("dd if=/dev/zero of=/big bs=1M count=5")).return_code
        await box.stop(True)

        box = environment(tmp_path, None, {"memory_enforcement_policy": "ignore"}, memory_mb=32)
        await box.start(False)
        assert (await box.exec("dd if=/dev/zero of=/dev/null bs=64M count=1")).return_code == 0
        with pytest.raises(RuntimeError, match="timed out after 1 seconds"):
            await box.exec("sleep 300", timeout_sec=1)
        assert await box.sandbox.ps() == []
        assert (await box.sandbox.policy())["owned"]
        await box.stop(False)
        assert not (await box.sandbox.policy()).get("owned")

    asyncio.run(main())


def test_trials_share_a_build(tmp_path):
    async def main():
        dockerfile = "FROM tiny\nRUN cat /proc/sys/kernel/random/uuid > /built\n"
        boxes = [environment(tmp_path, dockerfile) for _ in range(4)]
        await asyncio.gather(boxes[0].start(False), boxes[1].start(False))
        await asyncio.gather(boxes[2].start(True), boxes[3].start(True))
        first, second, forced, again = [(await box.exec("cat /built")).stdout for box in boxes]
        assert first == second != forced == again

    asyncio.run(main())


def test_a_build_is_ended_at_its_timeout(tmp_path):
    start = environment(tmp_path, "FROM tiny\nRUN sleep 300\n").start(False)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(start, 1))
    assert [row["name"] for row in deltabox.images()] == ["tiny"]


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("RUN echo no luck; exit 3", SandboxBuildFailedError),
        ('ENTRYPOINT ["sh", "-c", "echo no luck; exit 3"]', deltabox.Error),
    ],
)
def test_a_task_that_cannot_start(tmp_path, line, error):
    with pytest.raises(error, match="no luck"):
        asyncio.run(environment(tmp_path, f"FROM tiny\n{line}\n").start(False))
