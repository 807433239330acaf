"""A working day, with the full-screen interfaces of the real agents and a scripted model."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from deltabox import Sandbox
from helpers import CLIENTS, DELTABOX, OFFLINE, PYTHON, SOURCE, eventually, ok, on_host, sh
from test_agents import CLAUDE, CODEX, direct, project  # noqa: F401
from test_network import server  # noqa: F401

VITE = f"node {CLIENTS}/node_modules/vite/bin/vite.js --host 127.0.0.1 --port 5173"
PAGE = "curl -sf 127.0.0.1:5173/main.js | head -1"
STATE = f'echo "state: $({PAGE}) $(redis-cli get key)"'
GOOD = "state: good() good"


def steps(command, service, port):
    fetch = f'echo "fetched: $(curl -s 127.0.0.2:{port}/file)"'
    return [
        service(VITE) | {"upon": "sunrise"},
        command("redis-server --save '' >/dev/null &"),
        command(
            "echo 'good()' > main.js; until redis-cli set key good | grep OK && "
            f"{PAGE} | grep good; do sleep .05; done"
        ),
        command(": WRECK; echo 'bad(' > main.js; redis-cli flushall") | {"upon": "noon"},
        command("kill -9 $(pgrep -f '^node .*vit[e]')"),
        command(STATE) | {"upon": "teatime"},
        command(fetch) | {"upon": "knock"},
        command(f"{fetch}; cat notes") | {"upon": "once more"},
        command(f"echo evening {STATE[5:]}") | {"upon": "sunset"},
    ]


class Claude:
    command = [CLAUDE, "--dangerously-skip-permissions"]  # noqa: RUF012
    around = []  # noqa: RUF012
    ready = "bypass permissions"
    script = staticmethod(
        lambda port: steps(
            lambda text: {"name": "Bash", "input": {"command": text}},
            lambda text: {"name": "Bash", "input": {"command": text, "run_in_background": True}},
            port,
        )
    )

    @staticmethod
    def configure(home, workspace):
        state = {"projects": {str(workspace): {"hasTrustDialogAccepted": True}}}
        state |= {"customApiKeyResponses": {"approved": ["sk-mock"]}}
        state |= {"bypassPermissionsModeAccepted": True}
        (home / ".claude.json").write_text(json.dumps(state))


class Codex:
    command = [CODEX, "-m", "gpt-5.5", "--yolo"]  # noqa: RUF012
    around = OFFLINE
    ready = "GPT-5.5 default"
    script = staticmethod(
        lambda port: steps(
            lambda text: direct(
                "exec_command", {"cmd": text, "login": False, "yield_time_ms": 30000}
            ),
            lambda text: direct(
                "exec_command", {"cmd": text, "login": False, "tty": True, "yield_time_ms": 250}
            ),
            port,
        )
    )

    @staticmethod
    def configure(home, workspace):
        with open(home / ".codex/config.toml", "a") as config:
            config.write(f'[projects."{workspace}"]\ntrust_level = "trusted"\n')
            config.write('[notice.model_migrations]\n"gpt-5.5" = "gpt-6-sol"\n')


class Screen:
    def __init__(self, path, directory, command, variables):
        self.tmux = ["tmux", "-u", "-S", path]
        start = [*self.tmux, "new", "-d", "-x", "200", "-y", "60", *command]
        subprocess.run(start, cwd=directory, env=os.environ | variables, check=True)

    def __call__(self, *arguments):
        return subprocess.run([*self.tmux, *arguments], capture_output=True, text=True).stdout

    def shows(self, text):
        try:
            eventually(lambda: text in self("capture-pane", "-p"))
        except AssertionError:
            pytest.fail(f"the screen lacks {text!r}:\n{self('capture-pane', '-p').rstrip()}")

    def enter(self, text):
        """A paste, since a key that follows others at once is taken for a part of one."""
        self("set-buffer", text, ";", "paste-buffer", "-p")
        self.shows(text[-40:])
        self("send-keys", "Enter")


@pytest.fixture
def screen(tmp_path):
    made = []
    yield lambda *arguments: made.append(Screen(tmp_path / "tmux", *arguments)) or made[0]
    for each in made:
        each("kill-server")


@pytest.mark.long
@pytest.mark.parametrize("agent", [Claude, Codex])
def test_a_working_day(project, use_store, screen, server, agent):  # noqa: F811
    def say(word, steps_done):
        terminal.enter(word)
        terminal.shows(f"done after {steps_done}.")
        return max((project.parent / "record").read_text().splitlines()[-3:], key=len)

    def start(*arguments):
        ok("ls")
        terminal.enter(f"clear; {shlex.join(map(str, [DELTABOX, *arguments]))}; echo code $?")
        terminal.shows(agent.ready)

    def leave():
        terminal.enter("/exit")
        terminal.shows("[k]eep")
        terminal.enter("keep it")
        terminal.shows("code 0")

    use_store("own")
    home = project.parent / "home"
    agent.configure(home, project)
    (project.parent / "script").write_text(json.dumps(agent.script(server.port)))
    model = [PYTHON, SOURCE / "tests/programs/with_model.py", "../script", "../record"]
    variables = {"CODEX_HOME": f"{home}/.codex", "ANTHROPIC_API_KEY": "sk-mock", "PS1": "host>"}
    terminal = screen(project, [*agent.around, *model, "bash", "--norc"], variables)
    terminal.shows("host>")
    start("run", "--name", "box", "--ro", CLIENTS, "--", *agent.command)
    say("sunrise", 3)
    sb = Sandbox.connect("box")
    assert sh(sb, STATE) == GOOD
    say("noon", 5)
    assert sh(sb, STATE) == "state:"

    (wreck,) = [row["id"] for row in sb.log() if "WRECK" in row["message"]]
    ok("rollback", "box", wreck)
    assert sh(sb, STATE) == GOOD == sh(sb.fork(1, wreck)[0], STATE)
    heard = say("teatime", 6)
    assert GOOD in heard and "It brought back pid" in heard and "could not" not in heard

    allow = f"deltabox policy box --allow 127.0.0.2:{server.port}"
    assert allow in say("knock", 7) and allow in ok("refusals", "box")
    ok(*allow.split()[1:])
    seen = Path(ok("view", "box"), "main.js")
    assert seen.read_text() == "good()\n"
    (project / "notes").write_text("from the host")
    ok("sync", "box")
    heard = say("once more", 8)
    assert "fetched: served" in heard and "from the host" in heard
    eventually(seen.with_name("notes").exists)

    leave()
    assert "to allow it" not in terminal("capture-pane", "-p"), terminal("capture-pane", "-p")
    ok("daemon", "stop")
    start("resume", "box")
    heard = say("sunset", 9)
    assert "sunrise" in heard and f"evening {GOOD}" in heard and "was resumed" in heard
    leave()
    ok("commit", "box", "--branch", "day")
    on_host(project, "git show day:main.js | grep good; test ! -e main.js")
