"""A real repository and a real program go back in time together."""

import shutil
import subprocess

import pytest

from deltabox import Sandbox
from helpers import BUILD, GIT, SOURCE, Counter, family_tree, manifest, on_host, sh

COMPILE = "cc -c -Isrc -D_GNU_SOURCE src/base/io.c"
MAKE = "meson setup build -Doptimization=0; ninja -C build libdeltabox.so.0"


@pytest.mark.parametrize(
    "first_build",
    [
        pytest.param(COMPILE, id="one file"),
        pytest.param(MAKE, id="library", marks=[pytest.mark.long, pytest.mark.plain]),
    ],
)
def test_repository_and_program(tmp_path, first_build):
    shutil.copytree(SOURCE, tmp_path / "origin")
    on_host(tmp_path / "origin", f"git init -q; git add .; {GIT} commit -qm start")
    on_host(tmp_path, "git clone -q --no-hardlinks origin clone")
    sb = Sandbox.create(tmp_path / "clone")
    counter = Counter(sb)
    assert counter.count(sb) == 2
    saved = sb.checkpoint()
    files, processes = manifest(sb), family_tree(sb)
    assert [row[:2] for row in processes] == [(counter.parent, 1), (counter.pid, counter.parent)]

    def wreck(sandbox, build=COMPILE, delete="src .git"):
        sh(sandbox, f"sed -i s/deltabox/oops/ Makefile; {build}; rm -r {delete}", timeout=600)
        assert [counter.count(sandbox), counter.count(sandbox)] == [3, 4]
        assert manifest(sandbox) != files

    def assert_back(sandbox):
        assert manifest(sandbox) == files
        assert family_tree(sandbox) == processes

    wreck(sb, build=first_build)
    sb.rollback(saved)
    assert_back(sb)

    wreck(sb, delete="src/base")
    assert sb.rollback(saved).rebuilt == 0
    assert_back(sb)

    wreck(sb)
    sh(sb, f"kill -9 {counter.pid}")
    assert sb.rollback(saved).rebuilt == 2
    assert_back(sb)

    for fork in sb.fork(3, saved):
        assert_back(fork)
        wreck(fork)
        fork.rollback(saved)
        assert_back(fork)
        assert counter.count(fork) == 3
    assert counter.count(sb) == 3
    status = subprocess.check_output(["git", "status", "--short"], cwd=tmp_path / "clone")
    assert status == b""


def test_through_the_c_api(workspace):
    subprocess.run([BUILD / "api-check", workspace], check=True)


def test_page_maps_match_plain_arrays():
    subprocess.run([BUILD / "pages-check"], check=True)
