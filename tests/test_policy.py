"""What is hidden, what is shown, and who a command is. Each guard holds after a restore too."""

import json
import os
import socket

import pytest

import deltabox
from deltabox import Sandbox
from helpers import IS_ROOT, PYTHON, Repl, cli, manifest, ok, on_host, sh, with_own_mounts


@pytest.fixture
def home(tmp_path, monkeypatch):
    path = tmp_path / "home"
    path.mkdir()
    on_host(
        path,
        """mkdir -p .ssh .config/gh .config/git dotfiles; ln -s dotfiles/netrc .netrc
        for file in .ssh/id .config/gh/hosts dotfiles/netrc notes; do echo SECRET > $file; done
        echo plain > .config/git/ignore""",
    )
    monkeypatch.setenv("HOME", str(path))
    return path


def test_credentials_and_hidden_paths(home, workspace, restore):
    (workspace / ".env").write_text("SECRET")
    sb = Sandbox.create(workspace, hide=["~/notes", workspace / ".env"])
    on_host(home, "mkdir .aws; echo SECRET > .aws/later")
    start = sb.checkpoint()
    sh(sb, "cd; mv .config moved; mkdir .ssh; echo own > .ssh/known_hosts")
    for checkpoint in (sb.checkpoint(), start):
        sb = restore(sb, checkpoint)
        assert sb.exec("grep -Rs SECRET ~ .").stdout == ""
        assert sh(sb, "cat ~/*/git/ignore ~/.config/git/ignore 2>/dev/null || true") == "plain"
    ok("commit", sb.name)
    assert (workspace / ".env").read_text() == (home / ".ssh/id").read_text().strip()


def test_the_store_does_not_come_out_with_its_parent(tmp_path, workspace, use_store, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    use_store("state/store")
    Sandbox.create(workspace).write_file("a", "SECRET")
    sb = Sandbox.create(workspace)
    sh(sb, "cd; mv state moved")
    assert sh(sb.fork()[0], "ls -A ~/moved") == ""


def test_read_only_paths(home, workspace, tmp_path_factory, restore):
    data = tmp_path_factory.mktemp("data")
    on_host(data, "echo shown > file; echo SECRET > private")
    sb = Sandbox.create(
        workspace, ro=[data, home / ".ssh", workspace / "dir"], hide=[data / "private"]
    )
    sb = restore(sb, sb.checkpoint())
    assert sh(sb, f"cat {data}/* ~/.ssh/id").split() == ["shown", "SECRET"]
    for path in (data / "file", "dir/b"):
        assert "Read-only" in sb.exec(f"echo > {path}").stderr


def test_variables_that_look_secret(workspace, monkeypatch, restore):
    secrets = [
        "GITHUB_TOKEN",
        "OPENAI_API_KEY",
        "AWS_SECRET_ACCESS_KEY",
        "PGPASSWORD",
        "SSH_AUTH_SOCK",
        "npm_config__auth",
        "SSHPASS",
        "BW_SESSION",
        "API_KEY2",
    ]
    for name in [*secrets, "WANTED_TOKEN", "GIT_AUTHOR_NAME", "TOKENIZERS_PARALLELISM"]:
        monkeypatch.setenv(name, "x")
    monkeypatch.setenv("DATABASE_URL", "postgres://user:word@db/name")
    monkeypatch.setenv("CONNECTION", "host=db password=word")
    monkeypatch.setenv("MAX_THINKING_TOKENS", "4000")
    sb = Sandbox.create(workspace, env=["WANTED_TOKEN", "SET=1", "SET=2"])
    sb = restore(sb, sb.checkpoint())
    seen = dict(
        line.split("=", 1) for line in sb.exec(["env"], env={"GIVEN_KEY": "y"}).stdout.splitlines()
    )
    assert not seen.keys() & {*secrets, "DATABASE_URL", "CONNECTION"}
    assert seen["MAX_THINKING_TOKENS"] == "4000"
    assert [
        seen[key]
        for key in ("WANTED_TOKEN", "GIT_AUTHOR_NAME", "TOKENIZERS_PARALLELISM", "SET", "GIVEN_KEY")
    ] == [*"xxx2y"]


def test_sockets_of_the_host(home, workspace, tmp_path_factory, restore):
    shown = tmp_path_factory.mktemp("shown")
    with socket.socket(socket.AF_UNIX) as first, socket.socket(socket.AF_UNIX) as second:
        for server, path in ((first, home / "s"), (second, shown / "s")):
            server.bind(str(path))
            server.listen()
        sb = Sandbox.create(workspace, ro=[shown])
        sb = restore(sb, sb.checkpoint())
        for path in (home / "s", shown / "s"):
            assert (
                sb.exec(
                    [PYTHON, "-c", f"import socket; socket.socket(1).connect('{path}')"]
                ).exit_code
                == 1
            )


def test_siblings_cannot_see_each_other(sb):
    one, other = sb.fork(2)
    Repl(
        one,
        "import socket; server = socket.create_server(('', 7000)); open('/tmp/mine', 'w'); open('mine', 'w')",
    )
    assert other.ps() == [] and sh(other, "ls /tmp/mine mine 2>/dev/null || true") == ""
    assert "refused" in other.exec(["bash", "-c", ": </dev/tcp/127.0.0.1/7000"]).stderr


def test_proc_is_masked_and_tools_work(sb, restore):
    sb = restore(sb, sb.checkpoint())
    assert sh(sb, "cat /proc/keys /proc/timer_list /proc/slabinfo 2>/dev/null || true") == ""
    assert (
        sh(sb, "ls /dev | xargs")
        == "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
    )
    sb.write_file("t.c", "int main(void) { return 7; }")
    assert "exited with code 07" in sh(
        sb, "cc -g t.c; gdb -nx -batch -ex 'break main' -ex run -ex continue a.out 2>&1"
    )
    assert (
        sh(sb, f"{PYTHON} -c 'import asyncio; print(asyncio.run(asyncio.to_thread(int, 5)))'")
        == "5"
    )
    assert (
        sh(sb, """node -p 'child_process.execFileSync("echo", ["hi"]) + ""'; ln a dir/twin""")
        == "hi"
    )


def test_landlock_stops_a_write_that_the_mounts_allow(workspace, restore):
    attempt = "os.mkdir('/made')"
    Repl(Sandbox.create(workspace))(attempt)
    sb = Sandbox.create(workspace, landlock=True)
    repl = Repl(sb)
    sb = restore(sb, sb.checkpoint())
    for each in (repl.inside(sb), Repl(sb)):
        each("os.rename('a', 'dir/a'); os.rename('dir/a', 'a'); os.open('/dev/null', os.O_WRONLY)")
        with pytest.raises(AssertionError, match="PermissionError"):
            each(attempt)


def test_another_user(workspace, restore):
    sb = Sandbox.create(workspace, user="daemon")
    if not IS_ROOT:
        assert "needs an image" in cli("exec", sb.name, "id").stderr
        return
    os.chmod(workspace.parent, 0o755)
    sb = restore(sb, sb.checkpoint())
    assert sb.exec("id -un; echo $HOME; grep CapEff /proc/self/status", cwd="/").stdout.split() == [
        "daemon",
        "/usr/sbin",
        "CapEff:",
        "0" * 16,
    ]
    assert sb.exec("id -u; id -g", user="7:8", cwd="/").stdout.split() == ["7", "8"]
    assert "has no user" in cli("exec", sb.name, "--user", "missing", "true").stderr


def test_a_repositorys_policy_can_only_tighten(home, workspace):
    wishes = {
        "hide": ["dir"],
        "timeout": "50ms",
        "ro": ["~/.ssh"],
        "env": ["A=1"],
        "allow": ["wide.test"],
    }
    (workspace / ".deltabox.json").write_bytes(
        b"\xef\xbb\xbf" + json.dumps(wishes, indent=1).replace("\n", "\r\n").encode()
    )
    question = ["sh", "-c", "ls; cat ~/.ssh/id; echo $A $https_proxy"]
    result = cli("create", "tight", "--timeout", "1h", "--allow", "other.test", cwd=workspace)
    assert result.stderr.count("can only tighten") == 3
    assert cli("exec", "tight", "sleep", "30").returncode == 124
    ok("create", "named", "--config", ".deltabox.json", "--timeout", "1h", cwd=workspace)
    assert ok("exec", "named", *question).split()[:3] == ["a", "SECRET", "1"]
    (workspace / ".deltabox.json").write_text(json.dumps(wishes | {"timeout": 60}))
    ok("create", "plain", "--allow", "other.test", cwd=workspace)
    assert ok("exec", "plain", *question) == "a"


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"memory": "lots"}, "is not a size"),
        ({"cpus": -1}, "at least 0.01"),
        ({"alow": []}, "alow: a policy has no such key"),
        ({"allow": "a.test"}, "list"),
        ({"allow": ["http://a.test"]}, "write HOST"),
        ({"allow": ["@nothing"]}, "no preset"),
        ({"ro": ["/missing"]}, "No such file"),
        ({"publish": ["80"]}, "HOSTPORT:PORT"),
        ({"image": "missing"}, "no image"),
        ({"proxy": "socks://a.test:1"}, "a proxy is written"),
        ({"config": "/dev/zero"}, "not a file"),
    ],
)
def test_a_bad_policy_makes_nothing(workspace, policy, message):
    with pytest.raises(deltabox.Error, match=message):
        Sandbox.create(workspace, **policy)
    assert ok("ls", "--json") == "[]"


def test_the_policy_outlives_a_stop(home, workspace):
    sb = Sandbox.create(workspace, hide=["~/notes"], env={"A": "1"})
    files = manifest(sb, str(home))
    ok("daemon", "stop")
    assert manifest(sb, str(home)) == files and sh(sb, "echo $A; grep -Rs SECRET ~ || true") == "1"


def test_doctor():
    rows = {row["check"]: row for row in json.loads(ok("doctor", "--json"))}
    assert all(row["ok"] for row in rows.values() if row["needed"]) and rows["git"]["ok"]
    assert all(row["fix"] for row in rows.values() if not row["ok"])


def test_doctor_where_namespaces_are_denied(tmp_path):
    script = """echo 0 > /proc/sys/user/max_user_namespaces; deltabox doctor > out && exit 1
        grep apparmor_parser out; grep systempaths out"""
    with_own_mounts(tmp_path, f'unshare -r bash -ec "{script}"; deltabox create box')


def test_as_in_docker(tmp_path, workspace):
    with_own_mounts(
        tmp_path,
        """mkdir lower upper work merged
        mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work,userxattr merged; cd project
        DELTABOX_HOME=../merged/store deltabox create 2>&1 | grep 'set DELTABOX_HOME'
        mount -t tmpfs -o ro none /sys/fs/cgroup
        deltabox create --memory 1G 2>&1 | grep 'cannot limit memory'; deltabox daemon stop
        mount --bind /dev/null /proc/keys
        unshare -r deltabox create 2>&1 | grep systempaths=unconfined; deltabox daemon stop
        umount /proc/keys; deltabox create box""",
    )
