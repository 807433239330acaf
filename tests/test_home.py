"""Home shows what tools need and nothing else, and a command lives as its caller does."""

import json
import os
import shutil
import socket
import subprocess

import pytest

from deltabox import Sandbox
from helpers import (
    GIT,
    IS_ROOT,
    PYTHON,
    Repl,
    cli,
    manifest,
    ok,
    on_host,
    repository,
    secondary_group,
    sh,
    until,
    with_own_mounts,
)

LOGINS = """.ssh/id_ed25519 .aws/credentials .azure/msal_token_cache.json .netrc .npmrc .pypirc
    .git-credentials .docker/config.json .kube/config .cargo/credentials.toml .m2/settings.xml
    .gradle/gradle.properties .claude/backups/old.json .codex/auth.json .config/gh/hosts.yml
    .config/git/credentials .config/gcloud/credentials.db .cache/huggingface/token
    .local/share/uv/credentials/credentials.toml .local/state/deltabox/sandboxes/other/file
    .gem/credentials .terraform.d/credentials.tfrc.json .fly/config.yml .a-tool-of-next-year"""
TOOLS = """.cargo/bin/tool .m2/repository/jar .nvm/nvm.sh .config/git/ignore .cache/pip/wheel .bashrc
    notes src/other/file"""


def plant(home, names, text):
    on_host(home, f"for f in {' '.join(names.split())}; do install -D <(echo {text}) $f; done")


def found(sandbox, text, where="~"):
    return sorted(sh(sandbox, f"cd {where}; grep -Rsl {text} . || true").replace("./", "").split())


@pytest.fixture
def home(tmp_path, monkeypatch):
    path = tmp_path / "home"
    (path / "src/project").mkdir(parents=True)
    (path / "src/project/a").write_text("first\n")
    plant(path, TOOLS, "NEEDED")
    monkeypatch.setenv("HOME", str(path))
    return path


@pytest.fixture(params=["grafts", "pieces"])
def project(request, home, use_store):
    """A workspace below home, with each of the two ways to mount home."""
    if request.param == "pieces":
        (home.parent / "errors").write_text("graft\n")
        use_store("home/src/store", DELTABOX_ERRORS=str(home.parent / "errors"))
    return home / "src/project"


@pytest.mark.parametrize("early", [True, False])
def test_logins_are_hidden_whenever_they_come(home, project, early):
    if early:
        plant(home, LOGINS, "SECRET")
    sb = Sandbox.create(project)
    start = sb.checkpoint()
    plant(home, LOGINS, "SECRET")
    plant(home, ".nvm/later", "NEEDED")
    sh(sb, "cd; cp -r .config moved; rm -r .cargo/*/*; mkdir .ssh")
    changed = sb.fork()[0]
    sb.rollback(start)
    ok("daemon", "stop")
    assert found(changed, "SECRET") == [] and "moved/git/ignore" in found(changed, "NEEDED")
    for each in (sb, sb.fork()[0]):
        assert found(each, "SECRET") == []
        assert found(each, "NEEDED") == sorted([*TOOLS.split(), ".nvm/later"])


def test_home_is_private_and_comes_back(home, project, restore):
    sb = Sandbox.create(project)
    before, start = manifest(sb, str(home)), sb.checkpoint()
    sh(
        sb,
        """cd; echo more | tee -a .bashrc notes .nvm/nvm.sh src/project/a .new; rm -r .m2/repository/*
        mv src/other src/moved; mkdir .nvm/many src/project/many
        touch {.nvm,src/project}/many/{1..150}""",
    )
    after, changed = manifest(sb, str(home)), sb.checkpoint()
    sb.rollback(start)
    assert manifest(sb, str(home)) == before != after
    sb = sb.fork(1, changed)[0]
    sh(sb, "rm ~/.bashrc ~/.nvm/nvm.sh a")
    assert manifest(restore(sb, changed), str(home)) == after
    assert (home / ".bashrc").read_text() == "NEEDED\n"


def test_the_host_replaces_a_shown_directory(home):
    sb = Sandbox.create(home / "src/project")
    sh(sb, "ls ~/.nvm ~/.m2/repository; touch ~/.nvm/own")
    on_host(home, "mv .nvm old; mkdir .nvm; touch .nvm/new; rm -r old .m2/repository")
    until(sb, "[ -e ~/.nvm/new -a ! -e ~/.m2/repository/jar ]")
    assert sh(sb, "sleep 0.1") == "" and sh(sb, "cd; ls .nvm .m2/repository | xargs") == (
        ".m2/repository: .nvm: new own"
    )


def test_what_the_host_adds_to_home_later(home, workspace):
    sb = Sandbox.create(workspace)
    fork = sb.fork()[0]
    for each in (sb, fork):
        sh(each, "cat ~/.bashrc ~/notes; ! ls ~/clone ~/.rustup ~/.gitconfig")
    plant(home, "clone/file .rustup/file .cache/uv/file .gitconfig .bashrc", "LATER")
    plant(home, LOGINS, "SECRET")
    (home / "notes").unlink()
    for each in (sb, fork):
        assert len(found(each, "LATER")) == 5 and found(each, "SECRET") == []
        assert "notes" not in sh(each, "ls ~")


def test_where_the_user_has_put_things(home, workspace, tmp_path, monkeypatch, restore):
    plant(home, "conf/gh/hosts kube.yml key.json dots/ssh/id .fly/config.yml", "SECRET")
    plant(home, "conf/git/ignore .dots/zshrc .fly/bin/fly .fly/lib/part .git-work", "NEEDED")
    plant(home, ".local/share/app/1.0/app .local/share/app/1.0/data", "NEEDED")
    plant(tmp_path, "venv/bin/python venv/lib/module", "NEEDED")
    on_host(
        home,
        """ln -s dots/ssh .ssh; ln -s .dots/zshrc .zshrc; ln -s ../venv .old; mkdir .local/bin
        ln -s ../share/app/1.0/app .local/bin/app; git config -f .gitconfig include.path .git-work""",
    )
    monkeypatch.setenv("XDG_CONFIG_HOME", f"{home}/conf")
    monkeypatch.setenv("KUBECONFIG", f"{home}/kube.yml:{home}/src/other/late/kube.yml")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", f"{home}/key.json")
    monkeypatch.setenv("PATH", f"{home}/.fly/bin:{home}/.local/bin:{tmp_path}/venv/bin:/usr/bin")
    sb = Sandbox.create(workspace)
    plant(home, "conf/later/token src/other/late/kube.yml", "SECRET")
    sb = restore(sb, sb.checkpoint())
    assert found(sb, "SECRET") == []
    wanted = (
        ".zshrc conf/git/ignore .fly/lib/part .git-work .local/bin/app .local/share/app/1.0/data"
    )
    assert set(found(sb, "NEEDED")) >= set(wanted.split())
    assert found(sb, "NEEDED", tmp_path / "venv") == ["bin/python", "lib/module"]


def test_secrets_in_the_settings_that_are_shown(home, workspace, restore):
    (home / ".bashrc").write_text(
        'if true; then\n  export API_TOKEN="SECRET-value"\nfi\nexport EDITOR=vi KEY=$(echo made)\n'
    )
    (home / ".gitconfig").write_text(
        "[user]\r\n\tname = Someone\r\n\tsigningkey = 0123ABCD\r\n[github]\r\n\ttoken = SECRET-1\r\n"
        '[url "https://me:SECRET@git.test/"]\r\n\tinsteadOf = short:\r\n'
    )
    sb = Sandbox.create(workspace)
    start = sb.checkpoint()
    sh(sb, "rm ~/.bashrc ~/.gitconfig")
    sb = restore(sb, start)
    assert found(sb, "SECRET") == []
    assert sh(sb, ". ~/.bashrc; echo $EDITOR $KEY") == "vi made"
    assert sh(sb, "git config --global -l").split() == [
        "user.name=Someone",
        "user.signingkey=0123ABCD",
        "url.https://git.test/.insteadof=short:",
    ]


def test_the_user_learns_what_is_hidden_and_shows_more(home, workspace, monkeypatch, restore):
    plant(home, ".aws/config .kube/config .claude/skills/one .claude/history", "SECRET")
    monkeypatch.setenv("SOME_TOKEN", "x")
    sb = Sandbox.create(workspace, ro=["~/.aws", "~/.claude/skills"])
    start = sb.checkpoint()
    sh(sb, "echo own > ~/.claude/own")
    sb = restore(sb, start)
    assert found(sb, "SECRET") == [".aws/config", ".claude/skills/one"]
    listed = ok("hidden", sb.name).splitlines()
    assert {f"{home}/.kube", "$SOME_TOKEN"} <= set(listed) and f"{home}/.aws" not in listed
    assert {"kind": "path", "name": f"{home}/.kube"} in sb.hidden()


def test_home_as_the_workspace(home):
    plant(home, LOGINS, "SECRET")
    sb = Sandbox.create(home)
    plant(home, ".later", "SECRET")
    sh(sb, "echo more >> .bashrc")
    ok("sync", sb.name)
    assert found(sb, "SECRET") == [] and found(sb, "NEEDED") == sorted(TOOLS.split())


def test_a_workspace_below_home_shares_its_device(home, restore, tmp_path):
    project = home / "src/project"
    repository(project, "echo ignored > .gitignore")
    sb = Sandbox.create(project)
    repl = Repl(sb, "held = open('a')")
    sh(
        sb,
        """echo one > ~/.cache/pip/stored; ln ~/.cache/pip/stored linked; mkdir ignored; touch ignored/x
        echo new > ~/made""",
    )
    repl("os.rename(os.path.expanduser('~/made'), 'made')")
    saved = sb.checkpoint()
    sh(sb, "echo two >> linked; rm made")
    sb = restore(sb, saved, changed=True)
    assert sh(sb, "stat -c %d . a ~ ~/.cache/pip | uniq | wc -l") == "1"
    assert sh(sb, "echo three >> linked; cat ~/.cache/pip/stored").split() == ["one", "three"]
    assert ok("diff", sb.name, "--name-status").split() == ["A", "linked", "A", "made"]
    assert json.loads(ok("status", sb.name, "--json"))["outside"] == [f"{home}/.cache/"]
    ok("export", sb.name, "-o", tmp_path / "archive")
    assert ok("exec", ok("import", tmp_path / "archive"), "cat", "made") == "new"
    ok("commit", sb.name)
    assert (project / "made").read_text() == "new\n" and ok("diff", sb.name) == ""


def test_a_mount_below_home(home):
    """Rootless, the mount must be older than the user namespace that deltabox makes."""
    plant(home, LOGINS, "SECRET")
    with_own_mounts(
        home.parent,
        """mkdir -p home/mnt/disk; mount -t tmpfs none home/mnt/disk; echo seen > home/mnt/disk/file
        cd home/src/project; deltabox create box; in='deltabox exec box -- bash -ec'
        $in 'cd; grep seen mnt/disk/file; echo own | tee -a notes .nvm/nvm.sh .new; ! grep -Rs SECRET .'
        deltabox checkpoint box; $in 'rm ~/.nvm/nvm.sh ~/.new'; deltabox rollback box --rebuild
        $in 'cd; grep own .nvm/nvm.sh; grep own .new'; ! grep own ~/notes""",
    )


def test_a_directory_of_another_group(home, workspace, restore):
    plant(home, "team/deep/file src/team/file", "old")
    on_host(home, f"chgrp -R {secondary_group()} team src/team")
    sb = Sandbox.create(workspace)
    sh(sb, "cd; echo new | tee team/deep/file src/team/file team/made")
    sb = restore(sb, sb.checkpoint())
    assert found(sb, "new") == ["src/team/file", "team/deep/file", "team/made"]


def test_sockets_and_fifos_beside_a_mount(tmp_path, workspace):
    """In a namespace of the test's own, /srv has a mount below it."""
    if IS_ROOT:
        (tmp_path / "as-root").touch()
    serve = "import socket as s, time; a = s.socket(1); a.bind('/srv/s'); a.listen(); input()"
    with_own_mounts(
        tmp_path,
        f"""mount -t tmpfs none /srv; mkdir -p /srv/disk /srv/dir/open; mount -t tmpfs none /srv/disk
        echo seen | tee /srv/file /srv/disk/file /srv/dir/open/file /srv/dir/shut
        mkfifo /srv/fifo /srv/disk/fifo; exec 3<> /srv/fifo 4<> /srv/disk/fifo; cd project
        deltabox create box --hide /srv/dir --ro /srv/dir/open; in='deltabox exec box -- bash -ec'
        coproc {PYTHON} -c "{serve}"; eventually test -S /srv/s
        $in 'grep seen /srv/dir/open/file; [ ! -e /srv/dir/shut ]'
        [ -e ../as-root ] || $in 'cat /srv/file /srv/disk/file'
        $in 'for f in /srv/fifo /srv/disk/fifo; do (echo in 1<> $f) || true; done; [ ! -S /srv/s ]'
        if read -t 0 -u 3 || read -t 0 -u 4; then exit 1; fi; echo >&${{COPROC[1]}}""",
    )


def test_a_command_gets_its_callers_limits(workspace, use_store):
    use_store("own")
    tight = ["bash", "-c", 'ulimit -f 1000 -t 500 -n 200; exec nice -n 15 taskset 1 "$@"', "sh"]
    question = ["bash", "-c", "ulimit -a | grep -v locks; ulimit -aH | grep -v locks; nice; nproc"]
    assert cli("ls", under=tight).returncode == 0
    sb = Sandbox.create(workspace)
    for under in ([], tight):
        expected = subprocess.run([*under, *question], capture_output=True, text=True).stdout
        result = cli("exec", sb.name, "--", *question, under=under)
        assert (result.stdout, result.stderr) == (expected, "")


def test_limits_that_a_sandbox_cannot_lift(workspace, use_store):
    use_store("own")
    assert cli("create", "tight", under=["nice", "-n5"], cwd=workspace).returncode == 0
    result = cli("exec", "tight", "nice")
    assert result.stdout == f"{os.nice(0) + (0 if IS_ROOT else 5)}\n"
    assert ("lower priority" in result.stderr) != IS_ROOT


def test_scratch_directories_and_a_path_through_one(home, workspace, tmp_path, restore):
    on_host(
        home,
        f"""install -D <(printf '#!/bin/sh\\necho chosen') .local/share/fnm/v1/bin/node
        mkdir -p {tmp_path}/run/shells; ln -s ~/.local/share/fnm/v1 {tmp_path}/run/shells/7""",
    )
    sb = Sandbox.create(workspace)
    sb = restore(sb, sb.checkpoint())
    own = {
        "TMPDIR": f"{tmp_path}/scratch/",
        "XDG_RUNTIME_DIR": "/run/user/7",
        "TEMP": "/proc/none",
        "PATH": f"{tmp_path}/run/shells/7/bin:/usr/bin",
    }
    script = "dirname $(mktemp); stat -c %a $XDG_RUNTIME_DIR; echo $TEMP; node"
    lines = ok("exec", sb.name, "--", "sh", "-c", script, env=os.environ | own).split()
    assert lines == [f"{tmp_path}/scratch", "700", "/tmp", "chosen"]


def test_a_shim_keeps_its_name(home, workspace):
    on_host(
        home,
        """mkdir -p .volta/bin; ln -s shim .volta/bin/claude
        cc -o .volta/bin/shim -xc - <<< '#include <stdio.h>
        int main(int count, char **all) { puts(all[0]); }'""",
    )
    own = {"PATH": f"{home}/.volta/bin:/usr/bin", "ANTHROPIC_API_KEY": "unused"}
    result = cli("run", "--", "claude", cwd=workspace, env=os.environ | own)
    assert result.stdout == f"{home}/.volta/bin/claude\n", result.stderr


def test_tools_that_look_at_the_network_and_the_system(sb, restore):
    sb = restore(sb, sb.checkpoint())
    repl = Repl(sb, "from socket import *")
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        assert (
            repl(f"getaddrinfo('{address}', 1, {family:d}, flags=AI_ADDRCONFIG)[0][4][0]")
            == address
        )
    repl("ping = socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP)")
    assert repl("ping.sendto(bytes([8]) + bytes(7), ('127.0.0.1', 0)), ping.recv(9)[0]") == [8, 0]


def test_ssh_reads_the_systems_includes(tmp_path, workspace):
    with_own_mounts(
        tmp_path,
        """mount -t tmpfs none /etc/ssh; echo 'Include /etc/debian_vers*n' > /etc/ssh/ssh_config
        cd project; deltabox create box
        deltabox exec box -- bash -ec '[ -O /etc/debian_version ] || [ $(stat -c %u /etc/debian_version) = 0 ]'
        deltabox exec box -- cat /etc/debian_version | cmp - /etc/debian_version""",
    )


def test_refusals_say_what_a_program_lacked(home, workspace):
    repository(workspace)
    sb = Sandbox.create(workspace)
    sh(sb, "ssh-keygen -qN '' -t ed25519 -f /tmp/own")
    sign = f"{GIT} -c gpg.format=ssh -c user.signingkey=%s commit -qS --allow-empty -m signed"
    sh(sb, sign % "/tmp/own")
    assert sb.exec("false").exit_code == 1 and sb.refusals() == []
    shutil.copy("/usr/bin/setpriv", workspace / "sudo")
    ok("cp", workspace / "sudo", f"{sb.name}:/tmp/sudo")
    for command, words in (
        (sign % "~/.ssh/id", "--ssh-agent"),
        ("unshare -r true", "unshare may not make a namespace"),
        ("chmod u+s /tmp/sudo; /tmp/sudo -d", "sudo cannot become root"),
    ):
        assert words in cli("exec", sb.name, "--", "sh", "-c", command).stderr
    assert [row["kind"] for row in sb.refusals()] == ["key", "privilege", "privilege"]
