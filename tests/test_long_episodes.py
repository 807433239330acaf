"""`gc --last`, which drops ancestors."""

import json
import subprocess
from pathlib import Path

from deltabox import Sandbox
from helpers import DELTABOX, Repl, cli, eventually, is_gone, ok, sh


def remove(sandbox):
    """Waits until it is deleted. One that has taken a checkpoint does not wait to be recycled."""
    keeper = sandbox.info()["pid"]
    sandbox.checkpoint(files_only=True)
    sandbox.destroy()
    eventually(lambda: is_gone(keeper))


def test_a_long_episode_stays_flat_and_right(sb, workspace, store, tmp_path):
    holds_freed_memory = b"__asan_init" in Path(DELTABOX).read_bytes()

    def taken():
        disk = subprocess.run(["du", "-sB1", *store.glob("[fs]*/*"), "-c"], capture_output=True)
        row = sb.info()
        resident = int(Path(f"/proc/{row['pid']}/statm").read_text().split()[1]) * 4096
        return int(disk.stdout.split()[-2]), row["size"], 0 if holds_freed_memory else resident

    repl = Repl(sb, "import zlib; data = bytearray(1 << 20)")
    steps, sizes, forks = [], [], []
    for n in range(48):
        repl("data[:] = os.urandom(len(data)); _ = open('big', 'wb').write(os.urandom(1 << 19))")
        sb.write_file("a", f"{n}\n")
        state = repl("zlib.crc32(data)"), repl("zlib.crc32(open('big', 'rb').read())")
        steps.append((sb.checkpoint(tag="early" if n == 2 else None), state))
        if n % 8 == 6:  # there is always a fork that shares its packs
            forks.append(sb.fork(1, steps[-1][0])[0])
            if len(forks) > 1:
                remove(forks.pop(0))
        if n % 8 == 7:
            sb.gc(last=2)
            sizes.append(taken())
    # Without gc, these 32 steps would add 48 MiB.
    assert all(late - early < 12 << 20 for early, late in zip(sizes[1], sizes[-1], strict=True))
    assert sizes[-1][1] > 4 << 20
    kept = [steps[n][0].id for n in (2, 46, 47)]
    assert [(row["parent"], row["id"]) for row in sb.log()] == list(
        zip([None, *kept[:2]], kept, strict=True)
    )
    assert b"-2\n+46\n" in sb.diff("early", kept[1]) and b"-first\n+47\n" in sb.diff()

    def check(sandbox, n):
        there = repl.inside(sandbox)
        assert sandbox.read_file("a") == b"%d\n" % n
        assert (there("zlib.crc32(data)"), there("zlib.crc32(open('big', 'rb').read())")) == steps[
            n
        ][1]

    sb.export(tmp_path / "archive", kept[1])
    check(Sandbox.import_archive(tmp_path / "archive"), 46)
    check(forks[0], 46)
    check(sb.fork(1, "early")[0], 2)
    sb.rollback(kept[1], discard=True)
    check(sb, 46)
    assert sorted(sb.commit().written) == ["a", "big"] and (workspace / "a").read_text() == "46\n"


def test_a_sync_outlives_the_checkpoint_before_it(workspace, use_store):
    use_store("own")
    sb = Sandbox.create(workspace)
    for n in (1, 2, 3):
        (workspace / "a").write_text(f"host {n}\n")
        sb.sync()
        sb.checkpoint(tag="first" if n == 1 else None)
    (workspace / "a").write_text("host 4\n")
    sb.sync()
    sb.checkpoint()
    ok("daemon", "stop")
    assert json.loads(ok("gc", sb.name, "--last", "1", "--json"))["dropped"] == 6
    assert sb.diff() == b"" and sh(sb, "cat a") == "host 4"
    sb.rollback("first", discard=True)
    assert sb.diff() == b"" and sh(sb, "cat a") == "host 1"
    for wrong in ([sb.name, "--last", "0"], [sb.name, "--last", "x"], ["--last", "1"]):
        assert "--last" in cli("gc", *wrong).stderr
