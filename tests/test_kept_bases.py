"""A create that starts from the kept copy of a workspace shows exactly what a new copy would."""

import json
import mmap
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import deltabox
from deltabox import Sandbox
from helpers import (
    DELTABOX,
    PYTHON,
    children_of,
    cli,
    eventually,
    how_many,
    in_and_out_of_home,
    kill,
    manifest,
    ok,
    on_host,
    sh,
    with_own_mounts,
)
from programs.manifest import manifest as host_manifest

SETUP = """mkdir -p many deep/er/est; (cd many; touch $(seq 510)); echo deep > deep/er/est/file
echo linked > one; ln one deep/two; ln -s a link; mkfifo pipe; head -c 100K /dev/urandom > big"""


@pytest.fixture
def own(use_store, tmp_path):
    kind = subprocess.check_output(["stat", "-fc%T", tmp_path], text=True).strip()
    if kind not in ("ext2/ext3", "xfs", "btrfs"):
        pytest.skip(f"no copy is kept of a workspace on {kind}")
    return use_store("own", DELTABOX_ERRORS=str(tmp_path / "errors"))


@pytest.fixture
def large(own, workspace):
    on_host(workspace, SETUP)
    return workspace


def let_the_clock_tick():
    """Changes that are older than the present tick are the ones that a create takes on trust."""
    now, coarse = time.time_ns(), 5
    eventually(lambda: time.clock_gettime_ns(coarse) > now)


def create(workspace, **policy):
    let_the_clock_tick()
    return Sandbox.create(workspace, **policy)


def base_of(store, sandbox):
    volumes = store / "families" / (store / "sandboxes" / sandbox.name / "family").read_text()
    return max(volumes.glob("base-*")).resolve()


def remove(store, *sandboxes):
    """Also waits for what the removal leaves for later."""
    for sandbox in sandboxes:
        sandbox.destroy()
    eventually(lambda: not list(store.glob("sandboxes/.*")))


def kept(store):
    return sorted(store.glob("bases/*/layer"))


def keep_time(path, command):
    return f"touch -r {path} ../time; {command}; touch -r ../time {path}"


EDITS = [
    keep_time("a", "echo FIRST > a"),
    keep_time("big", "printf x | dd of=big bs=1 seek=70000 conv=notrunc status=none"),
    keep_time("dir", "echo SECOND > new; touch -r dir/b new; mv new dir/b"),
    f"chmod 751 a deep; {PYTHON} -c \"import os; os.setxattr('big', 'user.k', b'v')\"",
    keep_time("many", "rm many/7; echo new > many/new"),
    "echo more >> one; ln -sfn big link; truncate -s 10 big",
    "mv deep moved",
    "ln a moved/also; rm one",
    "rm -r dir pipe; echo file > dir; mkdir pipe; echo in > pipe/in",
    "mv moved/er t; mv pipe moved/er; mv t pipe",
    f"rm moved/also; {PYTHON} -c \"import os; os.removexattr('big', 'user.k')\"",
]


@in_and_out_of_home
def test_every_edit_is_seen_and_only_that_is_copied(own, large):
    remove(own, create(large))
    (base,) = kept(own)
    (untouched,) = base.glob("**/many/1")
    copied = untouched.stat()
    for edit in EDITS:
        on_host(large, edit)
        sb = create(large)
        assert manifest(sb) == host_manifest(large), edit
        assert base_of(own, sb) == base and untouched.stat().st_ctime_ns == copied.st_ctime_ns
        remove(own, sb)


def test_links_stay_one_file_when_a_directory_moves(own, large):
    remove(own, create(large))
    on_host(large, "mv deep moved")
    for _ in ("updated", "shared"):
        assert sh(create(large), "echo more >> one; cat moved/two") == "linked\nmore"


def test_a_store_into_a_dirty_mapping_is_seen(own, large):
    with open(large / "a", "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    mapping[:1] = b"1"
    remove(own, create(large))
    mapping[:1] = b"2"
    mapping.close()
    assert create(large).read_file("a") == b"2irst\n" and len(kept(own)) == 1


@in_and_out_of_home
def test_a_base_in_use_is_shared_and_never_changed(own, large):
    before = host_manifest(large)
    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(create, [large] * 3)
    assert {base_of(own, sb) for sb in (first, *others)} == set(kept(own)) and len(kept(own)) == 1
    fork = first.fork()[0]
    remove(own, first, *others)
    on_host(large, "echo edited > a; rm -r deep")
    later = create(large)
    assert manifest(later) == host_manifest(large)
    ok("gc")
    ok("daemon", "stop")
    assert manifest(fork) == before and manifest(later) == host_manifest(large)
    fork.sync()
    assert sh(fork, "cat a; test ! -e deep") == "edited"


def test_hidden_paths_are_in_no_base_that_they_are_hidden_from(own, large):
    remove(own, create(large))
    hiding = create(large, hide=[str(large / "dir")])
    assert sh(hiding, "test ! -e dir; cat a") == "first"
    assert not list(base_of(own, hiding).glob("**/dir"))
    remove(own, hiding)
    assert manifest(create(large)) == host_manifest(large)


def held_create(own, workspace, is_written):
    """Starts a create, and returns once it has written its copy and not yet the record."""
    (own.parent / "errors").write_text("hold-kept-base")
    let_the_clock_tick()
    client = subprocess.Popen([DELTABOX, "create", "held"], cwd=workspace, stderr=subprocess.PIPE)
    eventually(is_written)
    return client


def has_copy(own, pattern, text):
    try:
        return [path.read_text() for path in own.glob(f"bases/*/layer/**/{pattern}")] == [text]
    except FileNotFoundError:
        return False


def test_a_base_that_was_half_updated_is_not_used(own, large):
    remove(own, create(large))
    os.rename(large / "dir", large / "../away")
    on_host(large, "mkdir dir; echo other > dir/b")
    with held_create(own, large, lambda: has_copy(own, "dir/b", "other\n")) as client:
        daemon = json.loads(ok("daemon", "status", "--json"))["pid"]
        (keeper,) = [
            pid for pid in children_of(daemon) if "keeper" in Path(f"/proc/{pid}/comm").read_text()
        ]
        kill(keeper)
        assert client.wait() == 1
    (own.parent / "errors").unlink()
    on_host(large, "rm -r dir; mv ../away dir")
    sb = create(large)
    assert manifest(sb) == host_manifest(large)
    cli("rm", "held")
    remove(own, sb)
    assert len(kept(own)) == 1


def test_unused_bases_are_counted_bounded_and_freed(own, tmp_path):
    """A hole costs nothing to copy here, and counts as a large file."""
    on_host(tmp_path, "for n in $(seq 10); do mkdir $n; truncate -s 40M $n/hole; done")
    on_host(tmp_path, "head -c 1M /dev/urandom | tee 1/data > 10/data")
    living = create(tmp_path / "1")
    assert json.loads(ok("ls", "--json"))[0]["disk"] > 1 << 20
    assert deltabox.usage()["bases"] == 0 and deltabox.usage()["sandboxes"] > 1 << 20
    for number in range(2, 11):
        remove(own, create(tmp_path / str(number)))
    assert len(kept(own)) == 1 + 8
    unused = deltabox.usage()["bases"]
    assert unused > 1 << 20 and "kept copies of workspaces 1." in cli("ls").stderr
    assert json.loads(ok("gc", "--json"))["bases"] == {"bytes": unused}
    assert kept(own) == [base_of(own, living)] and deltabox.gc_bases() == 0
    assert living.read_file("data") == (tmp_path / "1/data").read_bytes()


def test_no_copy_is_kept_where_times_cannot_be_trusted(tmp_path):
    with_own_mounts(
        tmp_path,
        """mkdir w; mount -t tmpfs none w; cd w; truncate -s 40M hole; deltabox create box
        deltabox exec box -- test -s hole; test -z "$(ls ../store/bases)" """,
    )


@pytest.mark.long
def test_random_edits_beside_living_sandboxes(own, large):
    chance, living = random.Random(1), []
    steps = ["echo $RANDOM > $A", "mv -T $A $B", "ln -f $A $B", "rm -r $A", "mkdir -p $A", "chmod 700 $A"]
    paths = [f"{top}/{name}" for top in (".", "x", "y", "x/y") for name in ("x", "y", "f", "g")]
    for _ in range(how_many("EXAMPLES", quick=4, full=15)):
        edits = (
            "A={} B={}; {} || true".format(*chance.sample(paths, 2), chance.choice(steps))
            for _ in range(12)
        )
        on_host(large, "exec 2>/dev/null; " + "; ".join(edits))
        living.append((create(large), host_manifest(large)))
        while len(living) > chance.randrange(3):
            sb, expected = living.pop(0)
            assert manifest(sb) == expected
            remove(own, sb)
