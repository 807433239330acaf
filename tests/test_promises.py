"""An id that was returned stays good, and so do the files that a rollback left."""

import json

import pytest

import deltabox
from deltabox import Sandbox
from helpers import Repl, cli, eventually, keeper_of, kill, manifest, ok, sh, with_own_mounts

MANY = "mkdir -p {0}; for i in $(seq 300); do echo {0} $i > {0}/$i; done"
WORK = {"small": "echo precious > work; rm a", "large": MANY.format("dir/new") + "; rm a"}


@pytest.fixture
def errors(use_store, tmp_path):
    use_store("own", DELTABOX_ERRORS=str(tmp_path / "errors"))
    return tmp_path / "errors"


@pytest.mark.filterwarnings("ignore:.*has the files alone")
@pytest.mark.parametrize("with_process", [False, True])
@pytest.mark.parametrize("work", WORK)
def test_what_no_dump_has_reached_outlives_the_keeper(errors, workspace, work, with_process):
    sb = Sandbox.create(workspace)
    repl = Repl(sb, "n = 1") if with_process else None
    start, before = sb.checkpoint(durable=True), manifest(sb)
    errors.write_text("write-dump")
    sh(sb, MANY.format("other") if work == "large" else "echo middle > a")
    middle, in_middle = sb.checkpoint("halfway", tag="middle"), manifest(sb)
    sh(sb, WORK[work])
    left = manifest(sb)
    undo = sb.rollback(start).undo
    ok("gc", sb.name, "--keep", undo.id)
    kill(keeper_of(sb))
    errors.unlink()
    assert json.loads(ok("ls", "--json"))[0]["checkpoints"] == 3
    assert ("2 lost their processes" in cli("exec", sb.name, "true").stderr) == with_process
    assert manifest(sb) == before
    assert [(row["id"], row["parent"], row["tags"], row["current"]) for row in sb.log()] == [
        (start.id, None, [], True),
        (middle.id, start.id, ["middle"], False),
        (undo.id, middle.id, [], False),
    ]
    ok("daemon", "stop")
    for checkpoint, files in ((undo, left), (middle, in_middle), (start, before)):
        sb.rollback(checkpoint, discard=True)
        assert manifest(sb) == files
    assert not repl or repl("n") == 1


@pytest.mark.parametrize(
    ("point", "with_process"),
    [("evict-in-passage:1", True), ("evict-before-journal:1", True), ("amid-seal:1", False)],
)
def test_a_kill_while_a_rollback_moves_files_loses_none(use_store, workspace, point, with_process):
    use_store("own", DELTABOX_FAULT=point)
    sb = Sandbox.create(workspace)
    if with_process:
        Repl(sb)
    start = sb.checkpoint()
    sh(sb, MANY.format("new"))
    left = sh(sb, "find | sort; cat new/*")
    assert cli("rollback", sb.name, start.id).returncode == 1
    eventually(lambda: "stopped" in ok("ls"))
    sb = Sandbox.connect(sb.name)
    assert sh(sb, "find | sort; cat new/*") == left


@pytest.mark.parametrize("with_process", [False, True])
@pytest.mark.parametrize("work", WORK)
def test_a_call_that_cannot_write_changes_nothing(errors, workspace, work, with_process):
    sb = Sandbox.create(workspace)
    if with_process:
        Repl(sb)
    start, before = sb.checkpoint(tag="tag"), manifest(sb)
    sh(sb, WORK[work])
    files = manifest(sb)
    for error in ("write-journal", "seal-files capture-files"):
        errors.write_text(error)
        for call in (lambda: sb.checkpoint(tag="tag"), sb.rollback):
            with pytest.raises(deltabox.Error, match="injected"):
                call()
            assert manifest(sb) == files
    errors.unlink()
    assert [(row["id"], row["tags"]) for row in sb.log()] == [(start.id, ["tag"])]
    undo = sb.rollback().undo
    assert manifest(sb) == before and manifest(sb.fork(1, undo)[0]) == files


def test_a_sealed_checkpoint_waits_for_its_mount(errors, workspace):
    sb = Sandbox.create(workspace)
    sh(sb, WORK["large"])
    files = manifest(sb)
    errors.write_text("new-instance")
    saved = sb.checkpoint()
    assert [row["id"] for row in sb.log()] == [saved.id]
    assert f"safe in checkpoint {saved.id}" in cli("exec", sb.name, "true").stderr
    errors.unlink()
    assert manifest(sb) == files


def test_memory_that_cannot_be_read_later_leaves_the_id_and_the_files(errors, workspace):
    sb = Sandbox.create(workspace)
    repl = Repl(sb, "heap = bytearray(b'.') * (40 << 20); open('a', 'w').write('saved')")
    errors.write_text("drain-memory")
    assert "has the files alone" in cli("checkpoint", sb.name, "--durable").stderr
    saved = sb.checkpoint()
    assert repl("open('a', 'w').write('later')") == 5
    eventually(lambda: sb.log()[-1]["files_only"])
    errors.unlink()
    with pytest.warns(RuntimeWarning, match="its processes are lost"):
        sb.rollback(saved, discard=True)
    assert sb.read_file("a") == b"saved"


def test_a_full_disk_fails_the_call_that_meets_it(tmp_path, workspace):
    (tmp_path / "hog.py").write_text(
        "import os, sys, time; heap = os.urandom(int(sys.argv[1]) << 20); open('up', 'w'); time.sleep(300)"
    )
    with_own_mounts(
        tmp_path,
        """mkdir store; mount -t tmpfs -o size=48M none store; cp hog.py project; cd project
        export DELTABOX_ERRORS=$PWD/../errors
        hog() { deltabox exec box -d -- python3 -IS hog.py $1
                eventually deltabox exec box -- rm up >&2; }
        refused() { ! deltabox "$@" 2> ../error && grep 'No space left' ../error || exit 1; }
        deltabox create box; deltabox checkpoint box --tag empty
        for size in 28 50; do
            head -c 16M /dev/zero > ../store/ballast; hog $size
            refused checkpoint box; refused checkpoint box; refused rollback box; refused fork box
            test "$(deltabox log box | wc -l)" = 1; deltabox ps box | grep hog.py
            deltabox rollback box --discard
        done
        rm ../store/ballast; pid=$(hog 8); echo write-dump > ../errors; saved=$(deltabox checkpoint box)
        cat /dev/zero > ../store/ballast || rm ../errors
        deltabox gc box; deltabox log box --json | grep -E "$saved[^}]*durable.:true"
        rm ../store/ballast; deltabox daemon stop; deltabox rollback box $saved
        deltabox exec box -- kill -0 $pid""",
    )
