"""Images, made here from Debian's busybox with umoci and skopeo."""

import io
import json
import os
import struct
import tarfile

import pytest

from deltabox import Sandbox
from helpers import DELTABOX, IS_ROOT, cli, eventually, ok, on_host, with_own_mounts

BUILD = r"""
mkdir -p root/{bin,etc,app,opt/old,srv}; cp /bin/busybox root/bin
for name in sh cat ls id chown stat su; do ln -s busybox root/bin/$name; done
printf 'root:x:0:0::/root:/bin/sh\nweb:x:33:33::/srv:/bin/sh\n' > root/etc/passwd
printf 'web:x:33:\nstaff:x:50:web\n' > root/etc/group
echo gone > root/etc/gone; echo old > root/opt/old/file; echo one > root/app/version; ln root/app/version root/srv/twin
tar -C root --owner=0 --group=0 -czf rootfs.tar.gz .
umoci init --layout oci; umoci new --image oci:base; umoci insert --rootless --image oci:base root / 2>/dev/null
mkdir -p top/{app,etc,opt}; echo two > top/app/version; touch top/etc/.wh.gone top/opt/{.wh..wh..opq,new}
tar -C top --owner=0 --group=0 -cf top.tar .; umoci raw add-layer --image oci:base --tag app top.tar
umoci config --image oci:app --config.env FROM=image --config.workingdir /app
umoci config --image oci:app --tag web --config.user web
for tag in app web; do skopeo copy -q oci:oci:$tag oci:$tag:latest; done; tar -C app -cf app.tar .
skopeo copy -q oci:oci:app docker-archive:saved.tar
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    on_host(directory := tmp_path_factory.mktemp("images"), BUILD)
    return directory


@pytest.fixture(autouse=True)
def own_store(use_store):
    return use_store("own")


def run(sandbox, script, **options):
    result = sandbox.exec(script, **options)
    assert result.exit_code == 0, result.stderr
    return " ".join(result.stdout.split())


@pytest.mark.parametrize("source", ["app", "app.tar", "saved.tar", "pull"])
def test_layers_whiteouts_and_settings(images, workspace, source, monkeypatch):
    ok(
        "image",
        *(["pull", f"oci:{images}/oci:app"] if source == "pull" else ["import", images / source]),
        "team/app:1",
    )
    monkeypatch.setenv("OF_THE_HOST", "x")
    sb = Sandbox.create(workspace, image="team/app:1")
    assert (
        run(
            sb,
            "cat version /srv/twin; ls /opt /etc/gone 2>&-; echo $FROM $OF_THE_HOST $HOME; id -u",
        )
        == "two one /opt: new image /root 0"
    )
    assert run(sb, f"cat {workspace}/a; ls /usr /home 2>&- || true") == "first"


def test_an_image_is_rolled_back_forked_resumed_and_exported(
    images, workspace, restore, use_store, tmp_path
):
    ok("image", "import", images / "rootfs.tar.gz", "base")
    sb = Sandbox.create(workspace, image="base")
    shell = sb.spawn(["sh"])
    shell.write(b"n=1; echo 2 > /app/version; echo up\n")
    shell.readline()
    saved = sb.checkpoint()
    run(sb, "busybox rm -r /opt /app/version; echo 3 > /etc/gone")
    sb = restore(sb, saved)
    question = "cat /app/version /opt/old/file /etc/gone"
    assert run(sb, question) == "2 old gone"
    ok("image", "rm", "base")
    ok("daemon", "stop")
    sb.export(tmp_path / "archive", saved)
    use_store("other")
    assert 'no image "base"' in cli("import", tmp_path / "archive").stderr
    ok("image", "import", images / "app", "base")
    assert "is not the one" in cli("import", tmp_path / "archive").stderr
    ok("image", "import", images / "rootfs.tar.gz", "base")
    there = Sandbox.import_archive(tmp_path / "archive")
    there.process(shell.pid).write(b"echo $n\n")
    assert (run(there, question), there.process(shell.pid).readline()) == ("2 old gone", b"1\n")


def test_layers_are_shared_and_go_with_their_last_user(images, workspace, own_store):
    for name in ("app", "web"):
        ok("image", "import", images / name, name)
    assert [
        (row["name"], len(row["layers"])) for row in json.loads(ok("image", "ls", "--json"))
    ] == [("app", 2), ("web", 2)]
    sb = Sandbox.create(workspace, image="app")
    for name in ("app", "web"):
        ok("image", "rm", name)
        assert len(list(own_store.glob("images/stash-*"))) == 2
    assert run(sb.fork()[0], "cat version") == "two"
    for row in json.loads(ok("ls", "--json")):
        ok("rm", row["name"])
    eventually(lambda: not list(own_store.glob("images/stash-*")))


USERS = """deltabox image import {images}/web web; deltabox create box --image web
    test "$(deltabox exec box -- sh -c 'id -u; id -G; echo $HOME' | xargs)" = '33 33 50 /srv'
    pid=$(deltabox exec box -d -- busybox sleep 300); deltabox exec box -u root -- chown web /app/version
    deltabox checkpoint box; deltabox rollback box --rebuild
    test "$(deltabox exec box -- stat -c %u /proc/$pid version | xargs)" = '33 33'"""


def has_subordinate_ids():
    rows = json.loads(ok("doctor", "--json"))
    return not next(row["fix"] for row in rows if row["check"] == "subordinate ids")


def test_users_of_an_image(images, workspace, tmp_path):
    if IS_ROOT:
        with_own_mounts(
            workspace,
            USERS.format(images=images).replace("create box", f"create box -w {images}/top"),
        )
        return
    ok("image", "import", images / "web", "web")
    sb = Sandbox.create(workspace, image="web")
    if has_subordinate_ids():
        assert run(sb, "id -u") == "33"
    else:
        assert "subordinate ids" in cli("exec", sb.name, "id").stderr
    assert run(sb, "id -u", user="root") == "0"


def test_subordinate_ids(images, tmp_path):
    if not IS_ROOT:
        ranges = json.loads(ok("doctor", "--json"))
        assert "/etc/subuid" in next(
            row["fix"] or "/etc/subuid" for row in ranges if row["check"] == "subordinate ids"
        )
        return
    script = (
        USERS.format(images="/mnt")
        + "; deltabox rm box; deltabox image rm web; deltabox daemon stop"
    )
    (tmp_path / "script").write_text(script)
    with_own_mounts(
        tmp_path,
        f"""echo nobody:200000:65536 > ranges; mount --bind ranges /etc/subuid; mount --bind ranges /etc/subgid
        deltabox create box -w {images}/top; mkdir own; mount -t tmpfs none own; cp -a {images}/web script own
        mkdir own/work
        cp $(realpath {DELTABOX}) own; chown -R nobody own; mount --bind own /mnt; cd /mnt/work
        PATH=/mnt:$PATH DELTABOX_HOME=/mnt/store setpriv --reuid 65534 --regid 65534 --groups 100 bash -ex ../script""",
    )


def member(name, kind=tarfile.REGTYPE, target=""):
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = kind, str(target)
    return entry


def test_an_acl_that_names_another_group(tmp_path, own_store):
    rules = [(1, 7, -1), (4, 5, -1), (8, 5, 4), (16, 5, -1), (32, 5, -1)]
    acl = struct.pack("i", 2) + b"".join(struct.pack("hhi", *rule) for rule in rules)
    entry = member("journal", tarfile.DIRTYPE)
    entry.pax_headers["SCHILY.xattr.system.posix_acl_default"] = acl.decode(
        errors="surrogateescape"
    )
    with tarfile.open(tmp_path / "acl.tar", "w") as tar:
        tar.addfile(entry)
    ok("image", "import", tmp_path / "acl.tar", "acl")
    (journal,) = own_store.glob("images/**/journal")
    assert ("system.posix_acl_default" in os.listxattr(journal)) == (
        IS_ROOT or has_subordinate_ids()
    )


def test_no_entry_leads_outside(tmp_path, own_store):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("host")
    link = member("link", tarfile.SYMTYPE, outside)
    for members in (
        [member("../../../../outside/new")],
        [link, member("link/new")],
        [link, member("link/.wh.file")],
        [link, member("twin", tarfile.LNKTYPE, "link/file")],
        [member("twin", tarfile.LNKTYPE, outside / "file")],
    ):
        with tarfile.open(tmp_path / "bad.tar", "w") as tar:
            for each in members:
                tar.addfile(each, io.BytesIO())
        assert cli("image", "import", tmp_path / "bad.tar", "bad").returncode == 1
        assert os.listdir(outside) == ["file"] and (outside / "file").stat().st_nlink == 1
    assert not list(own_store.glob("images/[sn]*-*"))


def test_a_damaged_image_is_refused(images, tmp_path):
    for data in (b"not a tar\n" * 200, (images / "rootfs.tar.gz").read_bytes()[:50000]):
        (tmp_path / "bad").write_bytes(data)
        assert "not a whole tar file" in cli("image", "import", tmp_path / "bad", "bad").stderr


def test_with_an_image_only_a_directory_that_was_named_is_copied(images, workspace, monkeypatch):
    ok("image", "import", images / "rootfs.tar.gz", "base")
    on_host(
        workspace, 'git init -q; echo GOLD > gold.patch; echo \'{"image": "base"}\' > ../policy'
    )
    monkeypatch.chdir(workspace / "dir")
    made = [
        Sandbox.create(image="base"),
        Sandbox.create(config=workspace.parent / "policy"),
        Sandbox.connect(ok("create", "--image", "base")),
        Sandbox.connect(json.loads(ok("run", "--json", "--image", "base", "ls"))["name"]),
    ]
    search = "busybox find / -name gold.patch 2>&-; ls -A"
    assert [run(sb, search) for sb in made] == [""] * 4
    sb = made[0]
    run(sb, "echo new > file")
    assert "A\tfile" in ok("diff", sb.fork()[0].name, "--name-status")
    for verb in ("commit", "sync"):
        assert "from an image alone" in cli(verb, sb.name).stderr
    assert "gold.patch" in run(Sandbox.create(workspace, image="base"), search)


def saved_image(path, base, *layers, start=""):
    """Each layer is a list of entries, or of names, where a directory's ends with a slash."""
    path.mkdir()
    (path / "0").write_bytes(base.read_bytes())
    for number, entries in enumerate(layers, 1):
        with tarfile.open(path / str(number), "w") as tar:
            for entry in entries:
                if isinstance(entry, str):
                    entry = member(entry, tarfile.DIRTYPE if entry[-1] == "/" else tarfile.REGTYPE)
                    entry.mode = 0o710
                tar.addfile(entry)
    names = [str(number) for number in range(len(layers) + 1)]
    (path / "manifest.json").write_text(json.dumps([{"Config": "config", "Layers": names}]))
    (path / "config").write_text(json.dumps({"config": {"WorkingDir": start}}))
    ok("image", "import", path, path.name)
    return Sandbox.create(image=path.name)


def test_a_whiteout_hides_only_the_layers_below(images, tmp_path):
    lower = [f"{name}/{rest}" for name in "abcd" for rest in ("", "old")]
    upper = [".wh.a", "a/", "a/new", "b/", "b/new", ".wh.b", ".wh.c", "c/new", "d", "d/", "d/new"]
    sb = saved_image(tmp_path / "image", images / "rootfs.tar.gz", lower, upper)
    assert run(sb, "cd /; echo [a-d]/*") == "a/new b/new c/new d/new"
    bare = saved_image(tmp_path / "bare", images / "rootfs.tar.gz", [".wh..wh..opq", "only"])
    bare.copy_out("/only", tmp_path)
    assert "no file" in cli("cp", f"{bare.name}:/app", tmp_path).stderr


def test_parents_that_a_layer_leaves_out_are_as_below(images, tmp_path):
    links = [member("lib", tarfile.SYMTYPE, "usr/lib"), member("up", tarfile.SYMTYPE, "../../lib")]
    upper = ["private/new", "lib/new", "lib/.wh.gone", "up/sub/deep"]
    upper.append(member("twin", tarfile.LNKTYPE, "lib/new"))
    lower = ["private/", "usr/", "usr/lib/", "usr/lib/old", "usr/lib/gone", *links]
    question = "cd /; stat -c '%a %F' private lib; ls lib/ up/sub; stat -c %h twin"
    sb = saved_image(tmp_path / "one", images / "rootfs.tar.gz", lower, upper)
    assert run(sb, question) == "710 directory 777 symbolic link lib/: new old sub up/sub: deep 2"
    sb = saved_image(tmp_path / "other", images / "rootfs.tar.gz", upper)
    assert run(sb, question) == "755 directory 755 directory lib/: new up/sub: deep 2"


def test_a_missing_start_is_made_and_scratch_directories_are_kept(images, tmp_path, restore):
    layer = ["tmp/", "tmp/seed", "run/", "run/app/", member("link", tarfile.SYMTYPE, "/srv")]
    sb = saved_image(tmp_path / "image", images / "rootfs.tar.gz", layer, start="/link/new/work/")
    saved = sb.checkpoint()
    run(sb, "busybox rm -r /tmp/seed /run/app")
    assert (
        run(restore(sb, saved), "pwd -P; ls /link/; echo /tmp/* /run/*; stat -c %a /tmp /run/lock")
        == "/srv/new/work new twin /tmp/seed /run/app /run/lock 1777 1777"
    )


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_a_tar_from_a_pipe(images, name):
    data = (images / "saved.tar").read_bytes()
    assert cli("image", "import", name, "app", input=data, text=False).returncode == 0
    assert "nothing came" in cli("image", "import", name, "app", input="").stderr
    assert cli("image", "import", name, "app", input=data[:5000], text=False).returncode == 1
    assert run(Sandbox.create(image="app"), "cat version") == "two"
