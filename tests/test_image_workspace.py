"""A directory of an image as the workspace, whose diff is a prediction."""

import json
import subprocess

import pytest

import deltabox
from deltabox import Sandbox
from helpers import GIT, cli, eventually, ok, on_host
from test_images import run

BUILD = rf"""
mkdir -p root/{{bin,etc,srv/repo/src}}; cp /bin/busybox root/bin; ln -s srv/repo root/testbed
for name in $(busybox --list); do [ -e root/bin/$name ] || ln -s busybox root/bin/$name; done
(cd root/srv/repo; echo one > src/a; echo two > src/b; ln src/b twin; echo kept > tracked.log; echo '*.log' > .gitignore
git init -q; git add -f .; {GIT} commit -qm first; echo stale > stale)
tar -C root --owner=0 --group=0 -cf lower.tar .
mkdir -p top/srv/repo; touch top/srv/repo/.wh.stale; rm root/srv/repo/stale
tar -C top --owner=0 --group=0 -cf top.tar .
umoci init --layout oci; umoci new --image oci:x; umoci raw add-layer --image oci:x lower.tar
umoci raw add-layer --image oci:x top.tar
umoci config --image oci:x --config.workingdir /etc
"""
WORK = "echo 1 >> src/a; rm twin; echo new > new; echo x >> tracked.log; touch junk.log /etc/else"
CHANGED = [("A", "new"), ("M", "src/a"), ("M", "tracked.log"), ("D", "twin")]


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    on_host(directory := tmp_path_factory.mktemp("task"), BUILD)
    return directory


@pytest.fixture(autouse=True)
def own_store(use_store, task):
    store = use_store("own")
    ok("image", "import", task / "oci", "task")
    return store


def create(**options):
    return Sandbox.create(image="task", image_workspace="/testbed", **options)


def changed(sandbox):
    rows = sandbox.status()["files"]
    return sorted(((row["status"], row["path"]) for row in rows), key=lambda row: row[1])


def test_the_diff_is_the_prediction_wherever_the_sandbox_goes(task, tmp_path, use_store):
    sb = create()
    assert run(sb, "pwd; ls; stat -c %h twin") == "/srv/repo src tracked.log twin 2"
    assert sb.diff() == b""
    run(sb, WORK)
    # As `git commit -a` would leave it: the image has no git.
    on_host(
        tmp_path, f"cp -a {task}/root/srv/repo done; cd done; echo 1 >> src/a; {GIT} commit -qam x"
    )
    run(sb, "rm -r .git")
    sb.copy_in(tmp_path / "done/.git", ".git")
    patch, status = sb.diff(), sb.status()
    assert changed(sb) == CHANGED and status["ignored"] == ["junk.log"]
    assert status["outside"] == ["/etc/else"] and not status["conflicts"]
    on_host(tmp_path, f"cp -a {task}/root/srv/repo fresh")
    subprocess.run(["git", "apply"], input=patch, cwd=tmp_path / "fresh", check=True)
    assert (tmp_path / "fresh/src/a").read_text() == "one\n1\n"
    assert sb.diff(paths="src").count(b"diff --git") == 1
    sb.save_template("t")
    sb.export(tmp_path / "archive")
    copies = [sb, sb.fork()[0], Sandbox.create(template="t")]
    ok("daemon", "stop")
    copies.append(Sandbox.create(template="t"))
    deltabox.remove_template("t")
    use_store("other")
    ok("image", "import", task / "oci", "task")
    for copy in *copies, Sandbox.import_archive(tmp_path / "archive"):
        assert (copy.diff(), changed(copy), run(copy, "pwd")) == (patch, CHANGED, "/srv/repo")
        with pytest.raises(deltabox.Error, match="directory of its image"):
            copy.commit()


def test_the_hosts_directory_of_that_path_is_another(task, tmp_path):
    on_host(tmp_path, f"cp -a {task}/root .")
    on_host(tmp_path, f"mkdir -p here root{tmp_path}/here; echo image > root{tmp_path}/here/a")
    on_host(tmp_path, "echo host > here/a; git -C here init -q; tar -C root -cf same.tar .")
    ok("image", "import", tmp_path / "same.tar", "same")
    ok("create", "box", "--image", "same", "--image-workspace", here := tmp_path / "here", cwd=here)
    sb = Sandbox.connect("box")
    assert sb.read_file("a") == b"image\n"
    sb.write_file("a", "sandbox\n")
    assert changed(sb) == [("M", "a")] and "no sandbox belongs" in cli("diff", cwd=here).stderr
    for words in "commit box", "commit box --branch x", "sync box":
        result = cli(*words.split(), cwd=here)
        assert result.returncode == 1 and "deltabox diff" in result.stderr
    assert (here / "a").read_text() == "host\n" and sb.read_file("a") == b"sandbox\n"


def test_sandboxes_share_one_copy_which_goes_with_the_image(own_store):
    first, second = create(), create()
    run(first, "echo changed > src/a")
    assert run(second, "cat src/a") == "one" and len(list(own_store.glob("images/stash-*"))) == 3
    ok("image", "rm", "task")
    first.destroy()
    ok("daemon", "stop")
    assert run(second, "cat src/b") == "two"
    second.destroy()
    eventually(lambda: not list(own_store.glob("images/stash-*")))


def test_a_diff_is_never_empty_in_silence(caplog):
    sb = Sandbox.create(image="task")
    result = cli("diff", sb.name)
    assert (result.returncode, result.stdout) == (0, "") and "--image-workspace" in result.stderr
    assert sb.diff() == b"" and "image_workspace" in caplog.text
    run(sb, "echo 1 >> /testbed/src/a")
    with pytest.raises(deltabox.Error, match=r"changed /srv/repo.*--image-workspace"):
        sb.diff()


def test_a_bad_image_workspace_is_refused():
    for words, message in (
        ("--image task --image-workspace /missing", "has no directory /missing"),
        ("--image task --image-workspace /bin/busybox", "has no directory"),
        ("--image task --image-workspace /srv/..", "cannot be a workspace"),
        ("--image task --image-workspace testbed", "absolute path"),
        ("--image task --image-workspace /testbed -w .", "not both"),
        ("--image-workspace /testbed", "needs --image"),
    ):
        assert message in cli("create", *words.split()).stderr
    assert json.loads(ok("ls", "--json")) == []
