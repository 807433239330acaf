"""Grouped rollouts, as in GRPO: each group is forks of one warm, running environment.

The environment is a program that knows nothing of deltabox. It has a number in memory and pays for
guesses that come near. The policy is a Gaussian, which moves towards the guesses that beat their group.
"""

import asyncio
import random
import statistics
import tempfile

from deltabox import AsyncSandbox

GROUP, UPDATES = 8, 8
ENVIRONMENT = """
import sys
secret = 42
print("ready", flush=True)
for guess in sys.stdin:
    print(-abs(float(guess) - secret), flush=True)
    secret = None  # one guess spoils it
"""


async def rollout(fork: AsyncSandbox, pid: int, guess: float) -> float:
    async with fork:
        await fork.process(pid).write(f"{guess}\n".encode())
        return float(await fork.process(pid).readline())


async def train(sandbox: AsyncSandbox) -> None:
    environment = await sandbox.spawn(["python3", "-c", ENVIRONMENT])
    await environment.readline()
    warm, mean, generator = await sandbox.checkpoint(), 0.0, random.Random(0)
    for _ in range(UPDATES):
        guesses = [generator.gauss(mean, 8) for _ in range(GROUP)]
        forks = await sandbox.fork(GROUP, warm)
        rewards = await asyncio.gather(*map(rollout, forks, [environment.pid] * GROUP, guesses))
        middle, spread = statistics.mean(rewards), statistics.stdev(rewards)
        advantages = [(reward - middle) / spread for reward in rewards]
        print(
            f"policy {mean:5.1f}  reward {middle:6.1f}  advantages",
            *(f"{each:+.1f}" for each in advantages),
        )
        mean += statistics.covariance(advantages, guesses)


async def main() -> None:
    with tempfile.TemporaryDirectory() as empty:
        async with await AsyncSandbox.create(empty) as sandbox:
            await train(sandbox)


if __name__ == "__main__":
    asyncio.run(main())
