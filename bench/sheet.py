"""What every benchmark is given: its setting, and where its samples go."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

Key = tuple[str, str, str]  # workload, operation, and the interface or baseline


@dataclass
class Sheet:
    workspace: Path
    build: Path
    through: list[str]
    seconds: float
    samples: dict[Key, list[float]] = field(default_factory=lambda: defaultdict(list))
    # What is not a time: the figure, and the most that it should be, if there is a target.
    amounts: dict[str, tuple[float, float | None]] = field(default_factory=dict)

    def rounds(self, least: int = 3, most: int = 300) -> Iterator[int]:
        """As many as fit in the time for one row."""
        end = time.monotonic() + self.seconds
        for number in range(most):
            if number >= least and time.monotonic() > end:
                return
            yield number


def timed(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start
