"""A create that starts from the kept copy of a workspace shows exactly what a new copy would."""

import json
import mmap
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import deltabox
from deltabox import Sandbox
from helpers import (
    PYTHON,
    cli,
    eventually,
    how_many,
    in_and_out_of_home,
    kill,
    manifest,
    named_children,
    ok,
    on_host,
    sh,
    with_own_mounts,
)
from programs.manifest import manifest as host_manifest

# A hole makes the workspace one that is worth keeping, and costs nothing to copy.
SETUP = """truncate -s 40M ../hole; mkdir -p many deep/er/est; touch many/{1..9}; ln -s a link
echo deep > deep/er/est/file; echo linked > one; ln one deep/two; mkfifo pipe
head -c 100K /dev/urandom > big"""


@pytest.fixture
def own(use_store, tmp_path):
    kind = subprocess.check_output(["stat", "-fc%T", tmp_path], text=True).strip()
    if kind not in ("ext2/ext3", "xfs", "btrfs"):
        pytest.skip(f"no copy is kept of a workspace on {kind}")
    return use_store("own", DELTABOX_ERRORS=str(tmp_path / "errors"))


@pytest.fixture
def large(own, workspace):
    """The directory "files" of a workspace. Tests compare only that, and leave the hole unread."""
    on_host(workspace, f"mkdir files; mv a dir files; cd files; {SETUP}")
    return workspace / "files"


def shown(sandbox):
    return manifest(sandbox, "files")


def let_the_clock_tick():
    """Changes that are older than the present tick are the ones that a create takes on trust."""
    now, coarse = time.time_ns(), 5
    eventually(lambda: time.clock_gettime_ns(coarse) > now)


def create(files, **policy):
    let_the_clock_tick()
    return Sandbox.create(files.parent, **policy)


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


def test_every_edit_is_seen_and_only_that_is_copied(own, large):
    remove(own, create(large))
    (base,) = kept(own)
    (untouched,) = base.glob("**/many/1")
    copied = untouched.stat()
    for edit in EDITS:
        on_host(large, edit)
        sb = create(large)
        assert shown(sb) == host_manifest(large), edit
        assert base_of(own, sb) == base and untouched.stat().st_ctime_ns == copied.st_ctime_ns
        remove(own, sb)
    assert manifest(create(large)) == host_manifest(large.parent)


def test_links_stay_one_file_when_a_directory_moves(own, large):
    remove(own, create(large))
    on_host(large, "mv deep moved")
    for _ in ("updated", "shared"):
        assert sh(create(large), "cd files; echo more >> one; cat moved/two") == "linked\nmore"


def test_a_store_into_a_dirty_mapping_is_seen(own, large):
    with open(large / "a", "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    mapping[:1] = b"1"
    remove(own, create(large))
    mapping[:1] = b"2"
    mapping.close()
    assert create(large).read_file("files/a") == b"2irst\n" and len(kept(own)) == 1


def test_a_base_in_use_is_shared_and_never_changed(own, large):
    before = host_manifest(large)
    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(create, [large] * 3)
    assert {base_of(own, sb) for sb in (first, *others)} == set(kept(own)) and len(kept(own)) == 1
    fork = first.fork()[0]
    remove(own, first, *others)
    on_host(large, "echo edited > a; rm -r deep")
    later = create(large)
    assert shown(later) == host_manifest(large)
    ok("gc")
    ok("daemon", "stop")
    assert shown(fork) == before and shown(later) == host_manifest(large)
    fork.sync()
    assert sh(fork, "cd files; cat a; test ! -e deep") == "edited"


@in_and_out_of_home
def test_a_base_in_use_is_shared_when_only_directories_have_new_times(own, large):
    first, before = create(large), host_manifest(large)
    on_host(large, "for d in .. deep deep/er/est; do touch $d/lock; rm $d/lock; done")
    second, expected = create(large), host_manifest(large)
    assert base_of(own, first) == base_of(own, second) and shown(first) == before != expected
    assert sh(second, "date -r . +%s%N") == str(large.parent.stat().st_mtime_ns)
    start = second.checkpoint()
    assert sh(second, "cd files; echo more >> one; cat deep/two; rm -r deep") == "linked\nmore"
    second.rollback(start)
    assert shown(second) == expected and second.diff() == b""
    ok("daemon", "stop")
    assert shown(second) == expected


def test_hidden_paths_are_in_no_base_that_they_are_hidden_from(own, large):
    remove(own, create(large))
    hiding = create(large, hide=[str(large / "dir")])
    assert sh(hiding, "cd files; test ! -e dir; cat a") == "first"
    assert not list(base_of(own, hiding).glob("**/dir"))
    remove(own, hiding)
    assert shown(create(large)) == host_manifest(large)


def keepers():
    daemon = json.loads(ok("daemon", "status", "--json"))["pid"]
    return named_children(daemon, "deltabox-keeper")


def has_copy(own, pattern, text):
    try:
        return [path.read_text() for path in own.glob(f"bases/*/layer/**/{pattern}")] == [text]
    except FileNotFoundError:
        return False


def test_a_base_that_was_half_updated_is_not_used(own, large):
    remove(own, create(large))
    os.rename(large / "dir", large / "../../away")
    on_host(large, "mkdir dir; echo other > dir/b")
    eventually(lambda: not keepers())
    (errors := own.parent / "errors").write_text("hold-kept-base")
    with ThreadPoolExecutor(1) as pool:
        try:
            creating = pool.submit(create, large, name="held")
            eventually(lambda: has_copy(own, "dir/b", "other\n"))
            kill(*keepers())
        finally:
            errors.unlink()
    assert creating.exception()
    on_host(large, "rm -r dir; mv ../../away dir")
    sb = create(large)
    assert shown(sb) == host_manifest(large)
    cli("rm", "held")
    remove(own, sb)
    assert len(kept(own)) == 1


def test_unused_bases_are_counted_bounded_and_freed(own, tmp_path):
    on_host(tmp_path, "for n in $(seq 10); do mkdir $n; truncate -s 40M $n/hole; done")
    on_host(tmp_path, "head -c 1M /dev/urandom | tee 1/data > 10/data")
    living = Sandbox.create(tmp_path / "1")
    assert json.loads(ok("ls", "--json"))[0]["disk"] > 1 << 20
    assert deltabox.usage()["bases"] == 0 and deltabox.usage()["sandboxes"] > 1 << 20
    for number in range(2, 11):
        remove(own, Sandbox.create(tmp_path / str(number)))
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
    steps = [
        "echo $RANDOM > $A",
        "mv -T $A $B",
        "ln -f $A $B",
        "rm -r $A",
        "mkdir -p $A",
        "chmod 700 $A",
    ]
    paths = [f"{top}/{name}" for top in (".", "x", "y", "x/y") for name in ("x", "y", "f", "g")]
    for _ in range(how_many("EXAMPLES", quick=4, full=8)):
        edits = (
            "A={} B={}; {} || true".format(*chance.sample(paths, 2), chance.choice(steps))
            for _ in range(12)
        )
        on_host(large, "exec 2>/dev/null; " + "; ".join(edits))
        living.append((create(large), host_manifest(large)))
        while len(living) > chance.randrange(3):
            sb, expected = living.pop(0)
            assert shown(sb) == expected
            remove(own, sb)
