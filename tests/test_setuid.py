"""`--setuid`: the programs of an image that become root."""

import subprocess

import pytest

from deltabox import Error, Sandbox
from helpers import IS_ROOT, ok
from test_images import images, own_store, run  # noqa: F401

# It prints its effective user. After a line it gives up privileges, and says so at each line.
PROGRAM = r"""
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>
int main(void) {
    dprintf(1, "%d\n", geteuid());
    for (int c; (c = getchar()) != EOF;)
        dprintf(1, "%d\n", c == 's' ? prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) : prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
}"""


def with_program(images, tmp_path, **policy):  # noqa: F811
    ok("image", "import", images / "app", "app")
    subprocess.run(
        ["cc", "-static", "-xc", "-o", tmp_path / "who", "-"], input=PROGRAM.encode(), check=True
    )
    sandbox = Sandbox.create(image="app", **policy)
    sandbox.copy_in(tmp_path / "who", "/bin/who")
    run(sandbox, "busybox chmod 4755 /bin/who")
    return sandbox


def test_only_a_policy_that_says_so_allows_it(images, tmp_path, workspace, monkeypatch):  # noqa: F811
    (workspace / ".deltabox.json").write_text('{"setuid": true}')
    monkeypatch.chdir(workspace)
    with pytest.raises(Error, match="needs --image"):
        Sandbox.create(workspace, setuid=True)
    user = "web" if IS_ROOT else "root"
    for policy, expected in (({}, [33 * IS_ROOT, 1]), ({"setuid": True}, [0, 0])):
        sandbox = with_program(images, tmp_path, **policy)
        assert [*map(int, run(sandbox, "echo | /bin/who", user=user).split())] == expected


def test_no_new_privs_is_saved(images, tmp_path):  # noqa: F811
    sandbox = with_program(images, tmp_path, setuid=True)
    pid = sandbox.spawn(["/bin/who"]).pid

    def answer(where, letter):
        where.process(pid).write(letter)
        return int(where.process(pid).readline())

    sandbox.process(pid).readline()
    before = sandbox.checkpoint()
    answer(sandbox, b"s")
    after = sandbox.checkpoint()
    sandbox.rollback(before)
    assert (answer(sandbox, b"g"), answer(sandbox.fork(1, after)[0], b"g")) == (0, 1)
