"""image build, commit and export. No build knows of a registry."""

import asyncio
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

import deltabox
from deltabox import Sandbox
from helpers import DELTABOX, OFFLINE, cli, eventually, ok, on_host
from test_image_workspace import task  # noqa: F401
from test_images import images, run  # noqa: F401

DOCKERFILE = """ARG TAG
FROM team/app:${TAG} AS tools
RUN echo made > /made
FROM team/app:1
COPY --from=tools /made /made
COPY note /srv/
RUN busybox rm /srv/twin; busybox ls /dev > /devices
ENV A=b
WORKDIR /srv
LABEL kind=test
USER 0:0
ENTRYPOINT ["/bin/sh", "-c"]
CMD ["id"]
"""
LISTING = """cd /; for path in $(busybox find app bin etc opt srv ! -name hosts | busybox sort); do
    stat -c '%N %f %u' $path; [ -d $path ] || { stat -c '%h %y' $path; busybox md5sum $path; }; done"""
SETTINGS = "env", "user", "cwd", "entrypoint", "cmd", "other"


@pytest.fixture(autouse=True)
def own_store(use_store, images, monkeypatch):  # noqa: F811
    monkeypatch.setenv("CONTAINERS_REGISTRIES_CONF", "/dev/null")
    store = use_store("own: odd, but legal")
    deltabox.import_image(images / "app", "team/app:1")
    return store


def record(name):
    return next(row for row in deltabox.images() if row["name"] == name)


def layers(store):
    return sorted(path.name for path in store.glob("images/stash-*"))


def context(tmp_path, text):
    (directory := tmp_path / "context").mkdir(exist_ok=True)
    (directory / "Dockerfile").write_bytes(text.encode())
    (directory / "note").write_text("copied\n")
    return directory


def test_a_build_starts_from_the_store_and_keeps_its_settings(tmp_path, own_store):
    directory = context(tmp_path, "\ufeff" + DOCKERFILE.replace("\n", "\r\n"))
    assert ok("image", "build", directory, "new", "--build-arg", "TAG=1", under=OFFLINE) == "new"
    built, sb = record("new"), Sandbox.create(image="new")
    assert run(sb, "pwd; echo $FROM $A; cat /made /app/version; ls") == "/srv image b made two note"
    assert (built["user"], built["entrypoint"], built["cmd"]) == ("0:0", ["/bin/sh", "-c"], ["id"])
    assert built["other"]["Labels"]["kind"] == "test"
    assert not {"vda", "sda", "kmsg"} & set(run(sb, "cat /devices").split())
    assert built["layers"][1:] == record("team/app:1")["layers"]
    assert layers(own_store) == sorted(built["layers"])


def test_a_build_that_fails_says_why_and_changes_nothing(tmp_path, own_store, monkeypatch):
    before = deltabox.images(), layers(own_store)
    directory = context(tmp_path, "FROM team/app:1\nRUN echo no $((6 * 7)); exit 3\n")
    with pytest.raises(deltabox.Error, match=r"no 42.*exit status 3"):
        deltabox.build_image(directory, "team/app:1")
    for words, message in (
        ((tmp_path / "missing", "x"), "No such file"),
        ((tmp_path, "x"), "Dockerfile"),
        ((directory, "x y"), "an image's name"),
        ((directory, "x", "-o", "file"), "no option --output"),
    ):
        assert message in cli("image", "build", *words).stderr
    without = cli("image", "build", directory, "x", env=os.environ | {"PATH": "/nowhere"})
    assert "needs the packages buildah and crun" in without.stderr
    assert (deltabox.images(), layers(own_store)) == before


def is_running(mark):
    def has_mark(path):
        try:
            return path.read_bytes().endswith(f"busybox\0sleep\0{mark}\0".encode())
        except OSError:
            return False

    return any(map(has_mark, Path("/proc").glob("[0-9]*/cmdline")))


@pytest.mark.parametrize("end", ["kill", "cancel"])
def test_a_build_ends_with_its_caller(tmp_path, own_store, end):
    before, mark = layers(own_store), 1000000 + os.getpid()
    directory = context(tmp_path, f'FROM team/app:1\nRUN ["busybox", "sleep", "{mark}"]\n')

    async def cancel():
        building = asyncio.create_task(deltabox.aio.build_image(directory, "x"))
        await asyncio.to_thread(eventually, lambda: is_running(mark))
        building.cancel()
        await asyncio.wait([building])
        assert building.cancelled() and not is_running(mark)

    if end == "cancel":
        asyncio.run(cancel())
    else:
        command = [DELTABOX, "image", "build", directory, "x"]
        with subprocess.Popen(command, start_new_session=True) as building:
            try:
                eventually(lambda: is_running(mark))
            finally:
                os.killpg(building.pid, signal.SIGKILL)
    eventually(lambda: not is_running(mark) and layers(own_store) == before)
    assert len(deltabox.images()) == 1


def test_a_commit_and_its_export_read_back_the_same(tmp_path, use_store):
    sb = Sandbox.create(image="team/app:1")
    run(
        sb,
        """b=busybox; $b rm -r /opt /bin/su; $b mkdir /opt; echo x > /opt/fresh; $b mkfifo /opt/dir
        $b rm /opt/dir /app/version; $b mkdir /app/version; $b ln /opt/fresh /srv/link
        $b head -c 5000000 /dev/urandom > /srv/large; $b chmod 4750 /srv/large
        echo y > "/srv/caf$(printf '\\351')"; echo z > /srv/naïve; $b ln -s /etc/group /etc/link""",
    )
    saved, files = sb.checkpoint(), sb.exec(LISTING).stdout
    run(sb, "echo later > /srv/later")
    assert ok("image", "commit", sb.name, saved.id, "early") == "early"
    sb.commit_image("late")
    assert run(Sandbox.create(image="late"), "cat /srv/later") == "later"
    early, of_early = record("early"), Sandbox.create(image="early")
    assert of_early.exec(LISTING).stdout == files and "srv/large" in files
    assert [early[key] for key in SETTINGS[:5]] == [record("team/app:1")[k] for k in SETTINGS[:5]]
    shell = of_early.spawn(["sh"])
    shell.write(b"n=1; echo up\n")
    shell.readline()
    of_early.export(tmp_path / "archive")
    ok("image", "export", "early", "-o", tmp_path / "early.tar")
    deltabox.export_image("early", tmp_path / "again.tar")
    on_host(tmp_path, "skopeo copy -q oci-archive:again.tar docker-archive:saved.tar")
    use_store("other")
    for name, source in ("early", "early.tar"), ("by-skopeo", "saved.tar"):
        deltabox.import_image(tmp_path / source, name)
        assert Sandbox.create(image=name).exec(LISTING).stdout == files
        assert all(record(name).get(key) == early.get(key) for key in SETTINGS)
    there = Sandbox.import_archive(tmp_path / "archive").process(shell.pid)
    there.write(b"echo $n\n")
    assert there.readline() == b"1\n"


def test_a_commit_has_the_workspace(task, workspace):  # noqa: F811
    deltabox.import_image(task / "oci", "task")
    of_image = Sandbox.create(image="task", image_workspace="/testbed")
    run(of_image, "echo 1 >> src/a; rm tracked.log")
    of_host = Sandbox.create(workspace, image="task")
    run(of_host, f"rm {workspace}/a")
    for sb, path, question, answer in (
        (of_image, "/testbed", "cat src/a; ls; stat -c %h twin", "one 1 src twin 2"),
        (of_host, workspace, "cat dir/b; ls", "second dir"),
    ):
        sb.commit_image("next")
        assert run(again := Sandbox.create(image="next", image_workspace=path), question) == answer
        assert again.diff() == b""


def test_what_cannot_be_an_image_is_refused(workspace, tmp_path):
    with pytest.raises(deltabox.Unsupported, match="--image"):
        Sandbox.create(workspace).commit_image("x")
    sb = Sandbox.create(image="team/app:1")
    run(sb, "echo > /etc/.wh.passwd")
    assert "stands for a deletion" in cli("image", "commit", sb.name, "x").stderr
    (tmp_path / "kept").write_text("mine")
    assert 'no image "x"' in cli("image", "export", "x", "-o", tmp_path / "kept").stderr
    assert (tmp_path / "kept").read_text() == "mine"
    assert len(json.loads(ok("image", "ls", "--json"))) == 1
