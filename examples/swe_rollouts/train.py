"""Groups of offline rollouts on a repository in an image, each from a warm kernel.

    python3 train.py [--base IMAGE] [--groups N] [--size N]

The Dockerfile beside this makes the task: cachetools, with a bug in its LRU cache. `--base` names an
image with python3, its venv module and git, which may be one of the store. The policy is a table of
weights over a few edits, and stands in for a model. However this ends, it leaves nothing behind.
"""

import argparse
import asyncio
import math
import os
import random
import statistics
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import deltabox
from deltabox import AsyncSandbox, Sandbox

JOB = f"swe-rollouts-{os.urandom(3).hex()}"  # names the image and the template
OWN: dict[str, Any] = {"owned": True, "labels": {"job": JOB}}  # they end with this process

WARM_UP = """
import pathlib, pytest
source = pathlib.Path("src/cachetools/__init__.py")
def passes():
    return pytest.main(["-qx", "tests/test_lru.py", "tests/test_cache.py"]) == 0
"""
BUG = "move_to_end(key, False)"
EDITS = ["move_to_end(key)", "move_to_end(key, 0)", "pop(key)", "get(key)"]


def clean_up() -> None:
    for row in Sandbox.list(labels={"job": JOB}):  # this waits for a template that is being saved
        with suppress(deltabox.NotFound):
            Sandbox.connect(row["name"]).destroy()
    for remove in deltabox.remove_template, deltabox.remove_image:
        with suppress(deltabox.NotFound):
            remove(JOB)


def clean_up_after_a_kill() -> None:
    """Images and templates are made to outlast their maker. So a child removes them, once this
    process and any build of its have closed a pipe."""
    reading, writing = os.pipe()
    if os.fork():
        os.set_inheritable(writing, True)
        return
    try:
        os.setsid()
        os.close(writing)
        os.read(reading, 1)
        clean_up()
    finally:
        os._exit(0)


def prepare(base: str | None) -> None:
    """The build has the host's network. No sandbox has any."""
    arguments = {"BASE": base} if base else {}
    deltabox.build_image(Path(__file__).parent, JOB, arguments=arguments, verbose=True)
    with Sandbox.create(image=JOB, image_workspace="/testbed", **OWN) as sandbox:
        if error := sandbox.run_code(WARM_UP).error:
            raise SystemExit(f"the kernel failed: {error.value}")
        sandbox.save_template(JOB)


async def rollout(edit: str) -> tuple[float, bytes]:
    """The reward, and the patch."""
    async with await AsyncSandbox.create(template=JOB, allow=[], **OWN) as sandbox:
        await sandbox.run_code(f"source.write_text(source.read_text().replace({BUG!r}, {edit!r}))")
        result = await sandbox.run_code("passes()", timeout=120)
        return float(result.text == "True"), await sandbox.diff()


async def train(groups: int, size: int) -> bytes:
    """Returns the patch of the best rollout."""
    logits, generator, best = dict.fromkeys(EDITS, 0.0), random.Random(1), (-1.0, b"")
    for group in range(groups):
        edits = generator.choices(EDITS, [math.exp(logits[each]) for each in EDITS], k=size)
        start = time.monotonic()
        outcomes = await asyncio.gather(*map(rollout, edits))
        mean = statistics.mean(reward for reward, _ in outcomes)
        for edit, (reward, _) in zip(edits, outcomes, strict=True):
            logits[edit] += (reward - mean) / 2
        best = max(best, *outcomes)
        print(
            f"group {group}: reward {mean:.2f}, {len({patch for _, patch in outcomes})} distinct"
            f" patches, {time.monotonic() - start:.1f} s",
            flush=True,
        )
    return best[1]


def resolves(patch: bytes) -> bool:
    """As a benchmark would judge it: applied to the untouched image, with the whole suite."""
    with Sandbox.create(image=JOB, image_workspace="/testbed", **OWN) as judge:
        return judge.exec("git apply && pytest -q", input=patch).exit_code == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base")
    parser.add_argument("--groups", type=int, default=4)
    parser.add_argument("--size", type=int, default=8)
    options = parser.parse_args()
    clean_up_after_a_kill()
    try:
        prepare(options.base)
        patch = asyncio.run(train(options.groups, options.size))
        print(patch.decode(), "Resolved" if resolves(patch) else "Not resolved", sep="")
    finally:
        clean_up()


if __name__ == "__main__":
    main()
