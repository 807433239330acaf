"""diff and cp."""

import json
import os
import shutil
import subprocess
import tempfile

import pytest

from deltabox import Sandbox
from helpers import DELTABOX, cli, manifest, ok, on_host, repository, sh
from programs.manifest import manifest as host_manifest

CHANGES = r"""echo more >> a; rm -r dir; printf 'no newline' > dir; printf '\0\1\377' > binary
    echo x > $'odd "\n\xff'; echo y > ./-dash; ln -s a link; chmod +x run; touch empty same
    printf 'one\r\ntwo\r\n' > crlf; rm was-file; ln -s run was-file"""


def as_git_sees(files):
    keep = {path: entry for path, entry in files.items() if "content" in entry or "target" in entry}
    return {
        path: (entry.get("content"), entry.get("target"), int(entry["mode"], 8) & 0o100)
        for path, entry in keep.items()
        if not path.startswith(".git/")
    }


@pytest.fixture
def changed(workspace):
    repository(
        workspace, r"echo 1 > run; echo 1 > same; echo 1 > was-file; printf 'one\r\n' > crlf"
    )
    sb = Sandbox.create(workspace)
    sb.checkpoint(tag="start")
    sh(sb, CHANGES + "; git add .")
    return sb


def test_git_applies_the_patch_both_ways(changed, workspace, tmp_path):
    copy = shutil.copytree(workspace, tmp_path / "copy")
    end = changed.checkpoint().id
    for arguments, expected in (
        ([], manifest(changed)),
        ([end, "start"], host_manifest(workspace)),
    ):
        patch = cli("diff", changed.name, *arguments, text=False).stdout
        subprocess.run(["git", "apply"], cwd=copy, input=patch, check=True)
        assert as_git_sees(host_manifest(copy)) == as_git_sees(expected)
    assert ok("diff", changed.name, end) == ok("diff", changed.name, "base", "start") == ""


def test_a_short_patch_is_what_a_long_one_has(changed):
    def parts(patch):
        return {part for part in patch.split(b"diff --git ") if not part.startswith(b"a/many/")}

    sh(changed, "echo '* binary' > .gitattributes; echo 1 > 'a b'")
    short = changed.diff()
    sh(changed, "mkdir many; touch many/{1..40}")
    assert parts(changed.diff()) == parts(short)


def test_summaries(changed):
    listed = sorted(ok("diff", changed.name, "--name-status").splitlines())
    added = ['"odd \\"\\012\\377"', "-dash", "binary", "dir", "empty", "link"]
    rest = ["D\tdir/b", "M\ta", "M\tcrlf", "M\trun", "T\twas-file"]
    assert listed == [f"A\t{name}" for name in added] + rest
    rows = json.loads(ok("diff", changed.name, "--json"))
    assert len(rows) == 11 and {"status": "D", "path": "dir/b"} in rows
    assert "11 files changed" in ok("diff", changed.name, "--stat")


def test_a_terminal_gets_colour_a_pager_and_no_foreign_escapes(sb):
    sb.write_file("a", b"\x1b]0;title\x07\n")
    shown = subprocess.check_output(
        ["script", "-qec", f"{DELTABOX} diff {sb.name}", "/dev/null"],
        env=os.environ | {"PAGER": "sed s/^/paged:/"},
        stdin=subprocess.DEVNULL,
    )
    assert b"paged:\x1b[32m+\\x1b]0;title\\x07\x1b[m" in shown


def test_a_file_too_large_for_a_patch_is_named(sb):
    sh(sb, "truncate -s 10G sparse; echo more >> a")
    result = cli("diff", sb.name)
    assert (
        result.returncode == 1 and "+more" in result.stdout and "leaves out sparse" in result.stderr
    )


def test_cp_in_and_out(sb, tmp_path):
    on_host(
        tmp_path, "mkdir -p in/x; echo 1 > in/x/f; ln in/x/f in/g; ln -s x in/l; chmod 750 in/x"
    )
    saved = sb.checkpoint()
    ok("cp", "in", f"{sb.name}:dir", cwd=tmp_path)
    assert manifest(sb, "dir/in") == host_manifest(tmp_path / "in")
    ok("cp", f"{sb.name}:dir/in/", "out", cwd=tmp_path)
    assert host_manifest(tmp_path / "out") == host_manifest(tmp_path / "in")
    sb.copy_in(tmp_path / "in/g", "a")
    assert sh(sb.fork()[0], "cat a dir/in/g dir/b").split() == ["1", "1", "second"]
    sb.rollback(saved)
    assert sh(sb, "cat a; ls dir") == "first\nb"


def test_cp_is_not_led_astray(sb):
    """A sandbox has a /tmp of its own, so only a symlink that escaped could reach this one."""
    with tempfile.TemporaryDirectory(dir="/tmp") as host:
        on_host(host, "mkdir -p secret to/a; echo host > secret/f; echo mine > to/a/keep")
        sh(sb, f"ln -s {host}/secret link; chmod 4755 a")
        assert cli("cp", f"{sb.name}:link/f", "got", cwd=host).returncode == 1
        assert cli("cp", "to/a/keep", f"{sb.name}:link/f", cwd=host).returncode == 1
        assert "directory is in the way" in cli("cp", f"{sb.name}:a", "to", cwd=host).stderr
        assert "NAME:PATH" in cli("cp", "a", "b").stderr
        sb.copy_out("a", f"{host}/plain")
        on_host(
            host, "grep host secret/f; grep mine to/a/keep; test ! -e got -a -x plain -a ! -u plain"
        )
