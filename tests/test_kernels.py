"""Python kernels that keep their state. One takes a second to start, so each test does much."""

import json

import pytest

from deltabox import Ended, NotFound, Sandbox, remove_template
from helpers import cli, ok, sh

SETTING = "import numpy, random; x, a, b = 1, random.Random(1), numpy.random.default_rng(1)"
DRAW = "print(random.random(), numpy.random.rand(), a.random(), b.random())"


def test_cells(sb, workspace, tmp_path):
    sb.write_file("json.py", "raise SystemExit")
    sb.write_file("mine.py", "x = 1")
    first = sb.run_code("import os, sys; from mine import x; print('é'); os.system('ls b'); x + 1")
    assert (first.stdout, first.text, first.execution_count) == ("é\n", "2", 1)
    assert "ls: " in first.stderr and first.error is None
    assert [row["threads"] for row in sb.ps()] == [1]
    error = sb.run_code("1 / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in error.traceback and "\x1b" not in error.traceback
    assert sb.run_code("def (").error.name == "SyntaxError"
    assert sb.run_code("input()").error.name == "EOFError"
    assert sb.run_code("import asyncio; await asyncio.sleep(0, 5)").text == "5"
    assert sb.run_code("os.getenv('A')", env={"A": "b"}).text == "'b'"
    assert sb.run_code("sys.stdout.close(); os.close(2); assert not os.getenv('A')").stdout == ""
    assert sb.run_code(f"print(len({'€' * 50000!r}))").stdout == "50000\n"
    cut = sb.run_code("print('a' * 100000); 'b' * 100", max_output=10)
    assert (cut.stdout, cut.results, cut.truncated) == ("a" * 10, [], True)

    plot = sb.run_code("%matplotlib inline\nimport matplotlib.pyplot as plt; plt.plot([1, 2])")
    assert [each.main for each in plot.results] == [True, False]
    assert plot.results[1].png.startswith(b"\x89PNG") and plot.results[1].png[-8:-4] == b"IEND"
    printed = ok("run-code", sb.name, "--images", tmp_path / "out", "--", "plt.plot([1, 2]); x")
    assert (
        printed.startswith("1\n") and (tmp_path / "out/1.png").read_bytes() == plot.results[1].png
    )
    failed = cli("run-code", sb.name, "--json", "--", "y")
    assert (failed.returncode, json.loads(failed.stdout)["error"]["name"]) == (1, "NameError")

    events = []
    sb.run_code("print('€' * 50000); display(1); x.y", on_event=events.append)
    assert "".join(each.get("text", "") for each in events) == "€" * 50000 + "\n"
    assert [each["type"] for each in events if "text" not in each] == ["count", "result", "error"]


def test_interrupts_keep_the_state(sb):
    def stop(event):
        if event["type"] == "stdout":
            raise KeyError

    sb.run_code("import asyncio, os, signal, time; x = 1")
    for code in ("while True: pass", "await asyncio.sleep(300)", "os.system('sleep 300')"):
        result = sb.run_code(code, timeout=0.1)
        assert result.timed_out and result.error.name == "KeyboardInterrupt", code
    with pytest.raises(KeyError):
        sb.run_code("while True:\n  try: print(); time.sleep(300)\n  except: pass", on_event=stop)
    before = sb.checkpoint()
    with pytest.raises(Ended, match="exit code 7"):
        sb.run_code("os._exit(7)")
    with pytest.raises(Ended):
        sb.run_code("x")
    sb.rollback(before)
    assert sb.run_code("x").text == "1"


def test_a_fork_reseeds_and_a_rollback_does_not(sb):
    def draw(sandbox, **options):
        return tuple(sandbox.run_code(DRAW, **options).stdout.split())

    sb.run_code(SETTING)
    saved = sb.checkpoint()
    drawn = [draw(sb)]
    sb.run_code("x = 2")
    sb.rollback(saved)
    assert draw(sb) == drawn[0] and sb.run_code("x").text == "1"
    fork, same = sb.fork(2, saved)
    assert draw(same, reseed=False) == drawn[0] and draw(same) == draw(sb)
    drawn.append(draw(fork))
    fork.rollback(saved)
    assert draw(fork) == drawn[1]
    sb.save_template("warm", saved)
    for _ in range(2):
        with sb.fork(1, saved)[0] as recycled:
            drawn.append(draw(recycled))
        with Sandbox.create(template="warm", name="same-name") as made:
            drawn.append(draw(made))
    remove_template("warm")
    assert len({number for pair in drawn for number in pair}) == 24


@pytest.mark.long
def test_a_named_kernel(sb, workspace):
    kernel = sb.kernel("named", cwd="dir", reseed=False)
    kernel.run(SETTING)
    assert sb.fork()[0].kernel("named").run(DRAW).stdout == kernel.run(DRAW).stdout
    kernel.restart()
    assert kernel.run("%pwd").text == repr(f"{workspace}/dir")
    assert kernel.run("x").error.name == "NameError"
    kernel.remove()
    with pytest.raises(NotFound):
        kernel.run("1")


def test_a_python_without_ipykernel(sb):
    sh(sb, "python3 -m venv --without-pip /tmp/bare")
    with pytest.raises(NotFound, match="/tmp/bare/bin/python -m pip install ipykernel"):
        sb.kernel(program="/tmp/bare/bin/python")
    assert sb.repls() == []
