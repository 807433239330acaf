"""On a system that cannot run deltabox, the first command says why, in one message."""

import os
import shlex
import subprocess
from errno import ENODEV, ENOSYS, EPERM

import pytest

from helpers import DELTABOX, PYTHON, SOURCE, binary, cli

DOCKER = ["seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined", "DELTABOX_HOME"]


@pytest.fixture
def refusal(tmp_path, workspace):
    """The message of a command, after a script has changed namespaces of the test's own."""
    denying = tmp_path / "denying"
    denying.write_bytes(binary("denying"))
    denying.chmod(0o755)

    def run(setup="true", deny=None, under="", verb="create"):
        under += f" {denying} {deny[0]} {deny[1]}" if deny else ""
        result = cli(
            verb,
            under=["unshare", "-rm", "sh", "-ec", f'{setup}; exec {under} "$@"', "sh"],
            cwd=workspace,
            env=os.environ | {"DELTABOX_HOME": str(tmp_path / "store")},
        )
        assert result.returncode == 1 and result.stderr.count("\n") == 1, result.stderr
        assert not (tmp_path / "store/sandboxes").exists()
        return result.stderr

    return run


def as_kernel(version):
    return f"echo Linux version {shlex.quote(version)} > ../version; mount --bind ../version /proc/version"


@pytest.mark.parametrize(
    ("version", "words"),
    [
        ("6.1.0-61-amd64 (debian-kernel@lists.debian.org) #1 SMP", "Linux 6.1.0-61-amd64, and"),
        ("6.6.87.2-microsoft-standard-WSL2 #1 SMP", "6.8 or newer. In Windows, run `wsl --update`"),
        ("4.4.0-19041-Microsoft (Microsoft@Microsoft.com) #1-Microsoft", "this is WSL 1"),
        ("4.4.0 #1 SMP Sun Jan 10 15:06:54 PST 2016", "this is gVisor"),
        ("6.10.14-linuxkit #1 SMP", "Function not implemented"),
    ],
)
def test_a_kernel_that_will_not_do_is_named(refusal, version, words):
    for call in "unshare", "userfaultfd":
        assert words in refusal(as_kernel(version), deny=(call, ENOSYS))


@pytest.mark.parametrize("call", ["unshare", "userfaultfd", "fsopen"])
def test_dockers_filter_gets_all_the_options_at_once(refusal, call):
    message = refusal(deny=(call, EPERM))
    assert "seccomp filter" in message and all(option in message for option in DOCKER)


@pytest.mark.parametrize("verb", ["create", "doctor"])
def test_so_does_a_store_on_an_overlay(refusal, verb):
    message = refusal(
        "mkdir ../a ../b ../store; mount -t overlay none -o lowerdir=../a:../b ../store", verb=verb
    )
    assert "is on an overlay" in message and all(option in message for option in DOCKER)


@pytest.mark.plain
@pytest.mark.parametrize(
    ("kernel", "words"),
    [("PAGE=16384", "pages of 16 KiB, and deltabox needs"), ("BITS=39", "addresses of 39 bits")],
)
def test_another_page_size_or_address_space_is_named(refusal, kernel, words):
    build = f"cc -shared -fPIC -D_GNU_SOURCE -o ../other.so {SOURCE}/tests/programs/other_pages.c"
    assert words in refusal(build, under=f"env LD_PRELOAD=$PWD/../other.so {kernel}")


def test_no_overlayfs(refusal):
    message = refusal(deny=("fsopen", ENODEV))
    assert "no overlayfs" in message and "Docker" not in message


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        (
            "apparmor_restrict_unprivileged_userns 1",
            f'"{DELTABOX}" flags=(unconfined) {{ userns, }}',
        ),
        ("unprivileged_userns_clone 0", "sysctl kernel.unprivileged_userns_clone=1"),
    ],
)
def test_a_setting_that_denies_namespaces_is_named(refusal, setting, words):
    """As under AppArmor, the namespace is made and its ids cannot be mapped."""
    name, value = setting.split()
    setup = f"mount -t tmpfs none /proc/sys/kernel; echo {value} > /proc/sys/kernel/{name}"
    assert words in refusal(setup, under="setpriv --bounding-set=-all --inh-caps=-all")


@pytest.mark.parametrize(("system", "way"), [("darwin", "Lima"), ("win32", "WSL 2")])
def test_import_on_another_system(system, way):
    script = f"import sys; sys.platform = {system!r}; sys.modules['ctypes'] = None; import deltabox"
    result = subprocess.run(
        [PYTHON, "-c", script], cwd=SOURCE / "python", capture_output=True, text=True
    )
    last = result.stderr.splitlines()[-1]
    assert last.startswith("ImportError: deltabox runs only on Linux") and way in last
