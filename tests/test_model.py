"""The same random file operations go to a sandbox and to a plain directory."""

import os
import random
import shutil
import subprocess

from hypothesis import given
from hypothesis import strategies as st

from deltabox import Sandbox
from helpers import Repl, ok, program
from programs import churn_files
from programs.manifest import manifest

MOVES = ["checkpoint"] * 4 + ["rewind"] * 3 + ["undo", "rebuild", "fork", "layer", "gc", "commit"]
OPERATIONS = int(os.environ.get("DELTABOX_TEST_OPERATIONS", "40"))


def timeless(files):
    """Two runs differ in the times that the clock gave, and agree on those that were set."""
    return {
        path: entry | {"mtime": entry["mtime"] if entry["mtime"] < 1 << 60 else "clock"}
        for path, entry in files.items()
    }


class Model:
    def __init__(self, top, seed):
        self.top, self.plain, self.workspace = top, top / "plain", top / "workspace"
        self.plain.mkdir()
        self.churn_plain(seed, 150)
        subprocess.run(["cp", "-a", self.plain, self.workspace], check=True)
        self.sb = Sandbox.create(self.workspace)
        self.saved = {}
        self.start_process()
        self.checkpoint()

    def start_process(self):
        self.repl = Repl(self.sb, "__name__ = 'repl'", program("churn_files"), program("manifest"))

    def churn_plain(self, seed, count):
        here = os.getcwd()
        os.chdir(self.plain)
        outcomes = churn_files.churn(seed, count)
        os.chdir(here)
        return outcomes

    def churn(self, seed, count):
        assert self.repl(f"churn({seed}, {count})") == self.churn_plain(seed, count)
        assert timeless(self.files()) == timeless(manifest(self.plain))

    def files(self):
        return self.repl("manifest('.')")

    def remember(self, checkpoint, files):
        subprocess.run(["cp", "-a", self.plain, self.top / checkpoint.id], check=True)
        self.saved[checkpoint] = files, self.repl.pid

    def checkpoint(self):
        self.remember(self.sb.checkpoint(), self.files())

    def layer(self):
        """With no process, a large change seals the upper directories."""
        files = self.files()
        self.repl.process.kill()
        self.sb.exec("mkdir -p /tmp/many; cd /tmp/many; touch $(seq 250)")
        self.remember(self.sb.checkpoint(), files)
        self.saved[next(reversed(self.saved))] = files, None
        self.start_process()
        assert self.files() == files

    def arrive(self, checkpoint):
        files, pid = self.saved[checkpoint]
        shutil.rmtree(self.plain)
        subprocess.run(["cp", "-a", self.top / checkpoint.id, self.plain], check=True)
        if pid:
            self.repl = Repl(self.sb, pid=pid)
        else:
            self.start_process()
        assert self.files() == files

    def move(self, move, rng):
        target = rng.choice(list(self.saved))
        if move in ("checkpoint", "layer"):
            getattr(self, move)()
        elif move == "fork":
            with self.sb as parent:
                self.sb = parent.fork(1, target)[0]
            self.arrive(target)
        elif move == "gc":
            self.sb.gc([target])
            left = {row["id"] for row in self.sb.log()}
            assert target.id in left
            self.saved = {key: value for key, value in self.saved.items() if key.id in left}
        elif move == "commit":
            ok("commit", self.sb.name)
            assert manifest(self.workspace) == self.files()
        elif move == "undo":
            files = self.files()
            self.sb.rollback(self.sb.rollback(target).undo, discard=True)
            assert self.files() == files
        else:
            self.sb.rollback(target, discard=True, rebuild=move == "rebuild")
            self.arrive(target)


@given(seed=st.integers(0, 10**9))
def test_a_sandbox_matches_a_plain_directory(tmp_path_factory, seed):
    rng, top = random.Random(seed), tmp_path_factory.mktemp("model")
    model = Model(top, seed)
    for _ in range(30):
        model.churn(rng.getrandbits(30), rng.choice([1, OPERATIONS, 2 * OPERATIONS - 1]))
        model.move(rng.choice(MOVES), rng)
    model.sb.destroy()
    shutil.rmtree(top)
