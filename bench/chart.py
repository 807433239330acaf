"""chart.py BENCH.JSON: prints the README's chart, as SVG."""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path

from report import figure

GROUPS = {
    "files": "nothing running",
    "small": "Python, 15 MB",
    "big": "Python, 1 GB",
    "heavy, pauses": "the paper's profile",
    "stack": "a stack of four",
    "jupyter": "Jupyter",
    "postgres": "PostgreSQL",
    "web": "Vite and Chromium",
}
BARS = {
    "Python": ("deltabox", "#1a7f37"),
    **{name: (name, "#8c959f") for name in ("git", "fork", "CRIU")},
}
PANELS = {"checkpoint": 240, "rollback": 540}
LINE, DECADE, LEAST_MS = 19, 56, 0.1


def text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{words}</text>'


def bar(x: int, y: int, milliseconds: float, colour: str) -> str:
    width = DECADE * math.log10(milliseconds / LEAST_MS)
    shape = f'<rect x="{x}" y="{y - 12}" width="{width:.0f}" height="15" fill="{colour}"/>'
    return shape + text(x + width + 5, y, figure(milliseconds))


def draw(medians: dict[tuple[str, str, str], float]) -> Iterator[tuple[int, str]]:
    """Gives each shape with its line."""
    for operation, x in PANELS.items():
        yield (y := 24), text(x, y, f"{operation}: median ms, log scale", 'font-weight="bold"')
    for workload, title in GROUPS.items():
        y += 10
        yield y, text(10, y + LINE, title)
        for through, (name, colour) in BARS.items():
            if (workload, "rollback", through) not in medians:
                continue
            yield (y := y + LINE), text(232, y, name, 'text-anchor="end"')
            for operation, x in PANELS.items():
                if median := medians.get((workload, operation, through)):
                    yield y, bar(x, y, median, colour)


def main() -> None:
    rows = json.loads(Path(sys.argv[1]).read_text())["rows"]
    shapes = [*draw({(r["workload"], r["operation"], r["through"]): r["p50_ms"] for r in rows})]
    size = f'width="830" height="{shapes[-1][0] + 14}"'
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    print(f'<rect {size} fill="white"/>', *(shape for _, shape in shapes), "</svg>", sep="\n")


if __name__ == "__main__":
    main()
