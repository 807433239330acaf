"""Random git work on both sides, with commits, syncs, rollbacks, undos and kills between.

Every edit is a line that is found nowhere else. No step of deltabox's may take from the host an
object, a commit that it made, or a line that it wrote and that the sandbox has not been given."""

import json
import os
import random
import re
import shutil
import subprocess

import pytest

from deltabox import Sandbox
from helpers import GIT, cli, how_many, repository

STEPS = how_many("GIT_STEPS", quick=100, full=200)
FIRST_SEED = int(os.environ.get("DELTABOX_TEST_GIT_SEED", "0"))
STEPS_IN_RUN = 100
EDIT = "mkdir -p dir; {{ echo {line}; cat {file}; }} > .new; mv .new {file}"
COMMIT = "git add -A; git commit -qm {line}"
WORK = [
    *[EDIT] * 3,
    *[f"{EDIT}; {COMMIT}"] * 5,
    "echo {line} >> {file}; git add {file}",
    "git rm -q {file}",
    COMMIT,
    "git checkout -qb {branch}",
    "git checkout -q {branch}",
    "git checkout -q main",
    "git checkout -q --detach",
    "git branch -f {branch} HEAD~",
    "git branch -D {branch}",
    "git tag -f {branch}-tag",
    "git tag -fam {line} {branch}-note",
    "git stash -q",
    "git stash pop -q",
    "git stash clear",
    "git rebase -q {branch} || git rebase --abort",
    "git rebase -q host/main || git rebase --abort",
    "git merge -q --no-edit $(git for-each-ref --format='%(refname)' refs/heads/deltabox | tail -1)"
    " || git merge --abort",
    "git commit -q --amend -m {line}",
    "git reset -q --hard HEAD~",
    "git reset -q --soft HEAD~",
    "git reflog expire --expire=now --all; git gc -q --prune=now",
    "git pack-refs --all",
    "git worktree add -q trees/{branch} {branch} || git worktree add -qb {branch} trees/{branch}",
    f"cd trees/{{branch}} && {{{{ {EDIT}; {COMMIT}; }}}}",
    "git worktree remove --force trees/{branch}",
]
MOVES = ["host"] * 6 + ["inside"] * 8 + ["commit"] * 3 + ["sync"] * 2
MOVES += ["checkpoint", "rollback", "undo", "kill", "branch"]
POINTS = ["packed", "recorded", "drafted", "synced", "renamed", "refs", "head", "applied"]
SURVEY = """git fsck --no-dangling >&2 || exit; git cat-file --batch-all-objects --batch-check='%(objectname)'
echo; git log --all --format='%H %s' $(git stash list --format=%H) --
echo; grep -rhx 'host-[0-9]*' --exclude-dir=.git .; true"""


class Model:
    def __init__(self, workspace, seed):
        self.workspace, self.rng, self.log = workspace, random.Random(seed), []
        # One file always stays: git itself can leave an empty index that its fsck rejects.
        repository(workspace, "touch kept; echo trees > .git/info/exclude")
        self.scope = ["--ignored"] * (seed % 2)  # whether the worktrees' files take part
        self.sb = Sandbox.create(workspace)
        self.written = set()  # by the host
        self.given = set()  # of those, to the sandbox as it is now
        self.returned = set()  # of those, by a commit, which an undo may take back
        self.delivered = set()
        self.saved = {self.sb.checkpoint().id: set()}
        self.state = self.survey()

    def survey(self):
        found = subprocess.run(
            ["sh", "-c", SURVEY], cwd=self.workspace, capture_output=True, text=True
        )
        assert found.returncode == 0, found.stderr
        return [set(part.splitlines()) for part in re.split(r"(?m)^\n", found.stdout)]

    def work(self, side):
        line = f"{side}-{len(self.log)}"
        script = self.rng.choice(WORK).format(
            line=line,
            file=self.rng.choice(["a", "c", "d", "dir/b", "dir/e"]),
            branch=self.rng.choice(["one", "two", "one/more", "main"]),
        )
        self.log.append(f"{side}: {script}")
        script = f'git() {{ command {GIT} "$@"; }}; {script}'
        if side == "host":
            subprocess.run(["sh", "-c", script], cwd=self.workspace, capture_output=True)
            self.written.add(line)
            self.state = self.survey()
        else:
            self.sb.exec(script)

    def call(self, verb, *options, may_lose=frozenset(), fault=None):
        objects, commits, lines = self.state
        self.log.append(f"{verb} {' '.join(options)} {fault or ''}")
        variables = {"DELTABOX_FAULT": fault} if fault else {}
        result = cli(verb, self.sb.name, "--json", *options, env=os.environ | variables)
        self.log.append(f"    {result.returncode} {result.stdout.strip()} {result.stderr.strip()}")
        report = json.loads(result.stdout or "{}")
        expected = report.get("conflicts") or re.search(
            "no commit to undo|name another", result.stderr
        )
        assert result.returncode in (0, -9) or expected
        self.state = self.survey()
        assert objects <= self.state[0]
        assert {commit for commit in commits if " host-" in commit} - self.delivered <= self.state[
            1
        ]
        assert lines - may_lose <= self.state[2]
        self.returned |= self.state[2] - lines
        self.delivered |= self.state[1] - commits
        return report if result.returncode == 0 else None

    def resolution(self, *more):
        ways = [[], ["--conflicts=markers"], *[["--conflicts=host"]] * 3, *more]
        return self.scope + self.rng.choice(ways)

    def commit(self, fault=None):
        if self.call("commit", *self.resolution(), may_lose=self.given, fault=fault) is not None:
            made = self.sb.exec("git log --branches --tags --format='%H %s'").stdout.splitlines()
            assert {commit for commit in made if " inside-" in commit} <= self.delivered

    def kill(self):
        self.commit(f"commit-{self.rng.choice(POINTS)}:1")

    def undo(self):
        self.call("commit", "--undo", *self.resolution(), may_lose=self.returned)

    def branch(self):
        lines = self.state[2]
        self.call("commit", "--branch", self.rng.choice(["review", "two"]))
        assert self.state[2] == lines

    def sync(self):
        report = self.call("sync", *self.resolution(["--conflicts=sandbox"]))
        if report and "checkpoint" in report:
            self.saved[report["checkpoint"]] = self.given
            self.given = set(self.written)
            checked = self.sb.exec("git fsck --no-dangling && git status")
            assert checked.exit_code == 0, checked.stderr

    def checkpoint(self):
        self.saved[id := self.sb.checkpoint().id] = self.given
        self.log.append(f"checkpoint {id}")

    def rollback(self):
        id = self.rng.choice(list(self.saved)[-4:])
        self.log.append(f"rollback {id}")
        self.sb.rollback(id, discard=True)
        self.given = self.saved[id]

    def step(self):
        move = self.rng.choice(MOVES)
        if move in ("host", "inside"):
            self.work(move)
        else:
            getattr(self, move)()


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + STEPS // STEPS_IN_RUN))
def test_the_host_loses_nothing(workspace, seed):
    model = Model(workspace, seed)
    try:
        for _ in range(STEPS_IN_RUN):
            model.step()
    finally:
        print(*model.log, sep="\n")
    shutil.rmtree(workspace)
