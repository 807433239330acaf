"""The tree of checkpoints."""

import random
import re

import pytest

import deltabox
from helpers import Repl, in_and_out_of_home, ok, sh


@in_and_out_of_home
def test_any_node_in_any_order(sb):
    repl, rng, nodes = Repl(sb), random.Random(1), {}
    for number in range(40):
        repl(f"n = {number}; open('a', 'w').write('{number}')")
        nodes[number] = sb.checkpoint()
        target = rng.choice(list(nodes))
        sb.rollback(nodes[target], discard=True, rebuild=number % 7 == 0)
        assert repl("[n, open('a').read()]") == [target, str(target)]


@in_and_out_of_home
def test_rollback_can_be_undone(sb):
    repl = Repl(sb, "n = 1")
    sb.checkpoint()
    repl("n = 2; open('work', 'w').write('unsaved')")
    undo = sb.rollback().undo
    assert repl("[n, os.path.exists('work')]") == [1, False]
    sb.rollback(undo)
    assert repl("[n, open('work').read()]") == [2, "unsaved"]


def test_the_newest_ten_automatic_checkpoints_stay(sb):
    first = sb.checkpoint()
    sb.rollback(sb.rollback().undo, discard=True)
    child = sb.checkpoint()
    undos = [sb.rollback().undo.id for _ in range(14)]
    assert sb.rollback(discard=True).undo is None
    log = sb.log()
    assert [row["id"] for row in log] == [first.id, child.id, *undos[-10:]]
    assert log[1]["parent"] == first.id


def test_names_of_checkpoints(sb):
    saved = []
    for number in range(17):
        sh(sb, f"echo {number} > a")
        saved.append(sb.checkpoint(tag="good" if number < 3 else None).id)
    assert sb.rollback("good").checkpoint.id == saved[2]
    assert sb.read_file("a") == b"2\n"
    assert sb.rollback(saved[9][:9]).checkpoint.id == sb.rollback().checkpoint.id == saved[9]
    initials = [each[0] for each in saved]
    with pytest.raises(deltabox.Error, match="give more of the id"):
        sb.rollback(max(initials, key=initials.count))


def test_files_only_checkpoint_ends_the_processes(sb):
    sleeper = sb.spawn(["sleep", "300"])
    sb.rollback(sb.checkpoint(files_only=True))
    assert sb.ps() == []
    with pytest.raises(deltabox.NotFound):
        sleeper.wait()


@in_and_out_of_home
def test_forks_are_apart_and_outlive_their_parent(sb):
    repl = Repl(sb, "n = 0")
    first = sb.checkpoint()
    repl("n = 1")
    forks = sb.fork(4)
    sb.destroy()
    for number, fork in enumerate(forks):
        repl.inside(fork)(f"n += {number}; open('a', 'a').write('{number}')")
    for number, fork in enumerate(forks):
        assert repl.inside(fork)("[n, open('a').read()]") == [1 + number, f"first\n{number}"]
    grandchild = forks[0].fork(1, first)[0]
    assert repl.inside(grandchild)("n") == 0


def test_log_draws_the_branches(sb):
    root = sb.checkpoint("root")
    sb.checkpoint("left\x1b[2J", tag="l")
    sb.rollback(root, discard=True)
    sb.checkpoint("right")
    drawn = re.sub(r"[0-9a-f]{12} \S+ \S+ +\S+ \S*B ", "", ok("log", sb.name))
    assert drawn.splitlines() == ["* (current) right", "| * (tag: l) left\\x1b[2J", "|/", "* root"]


@pytest.mark.long
def test_forks_of_forks_go_a_hundred_deep(sb):
    repl = Repl(sb, "depth = 0")
    for _ in range(100):
        parent, sb = sb, sb.fork()[0]
        parent.destroy()
        repl.inside(sb)("depth += 1; open('a', 'a').write('.')")
    assert repl.inside(sb)("depth") == 100 and sb.read_file("a") == b"first\n" + b"." * 100
