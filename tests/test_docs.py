"""The examples in the manual run as they are written, with the real Codex and a scripted model."""

import os
import re
import subprocess

import pytest

from deltabox import Sandbox
from helpers import BUILD, OFFLINE, PYTHON, SOURCE, ok, on_host, python_client
from test_agents import CODEX, project  # noqa: F401
from test_images import images  # noqa: F401

# .ci/run has those that call make, tests/adapters the one that needs Ray, and test_serve.py its own.
BLOCKS = {
    f"{page.stem}-{number}": (language, text)
    for page in (SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md")))
    for number, (language, text) in enumerate(
        re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S)
    )
    if not re.match(r"make |from deltabox.ray", text) and page.stem != "serve"
}
# What the examples take for granted.
SETTING = """
printf 'import sys\\nfor n, _ in enumerate(sys.stdin): print(n)\\nimport time; time.sleep(300)\\n' > worker.py
printf 'test:\\n\\tpython3 -c pass\\n' > Makefile; echo touch fix > try-a-fix.sh; chmod +x try-a-fix.sh
ln -s project ../my-project; ln -s project ../repo
"""
BOX = (
    "deltabox create box; deltabox checkpoint box --tag first; deltabox checkpoint box --tag later;"
)
# What follows an example that has these words, and fails unless it has really gone back.
CHECKS = {
    "deltabox rollback": "deltabox exec box -- test -e worker.py; deltabox ps box | grep worker.py",
    "sb.speculate(": "    assert passed and sb.exec('test -e fix').exit_code == 1",
    "sb.rollback(saved, discard": "    repl.write(b'step\\n'); assert repl.readline() == b'0\\n'",
}


def run_shell(directory, script):
    """There is no terminal for Codex's screen, so it is given a task instead."""
    (directory.parent / "script").write_text("[]")
    home = os.environ["HOME"] + "/.codex"
    command = [*OFFLINE, PYTHON, SOURCE / "tests/programs/with_model.py", "../script", "../record"]
    return subprocess.run(
        [*command, "bash", "-exc", script.replace("run -- codex  ", "run -- codex exec hello ")],
        cwd=directory,
        env=os.environ
        | {"PATH": f"{BUILD}:{CODEX.parent}:{os.environ['PATH']}", "CODEX_HOME": home},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    "name",
    [name if "README" in name else pytest.param(name, marks=pytest.mark.long) for name in BLOCKS],
)
def test_example(name, project, images, use_store, tmp_path):  # noqa: F811
    language, text = BLOCKS[name]
    text += "".join(check + "\n" for words, check in CHECKS.items() if words in text)
    use_store("own")
    ok("ls")
    on_host(project, f"{SETTING} cp {images}/app.tar .")
    if language == "sh":
        setting = BOX if "export box" in text else "cd ..;" if "cd my-project" in text else ""
        result = run_shell(project, setting + text)
        assert result.returncode == 0, result.stderr
    elif language == "python":
        (tmp_path / "example.py").write_text(text)
        with python_client(tmp_path / "example.py", cwd=tmp_path) as example:
            example.stdout.read()
        assert example.returncode == 0
    else:
        (tmp_path / "policy.json").write_text(text)
        assert Sandbox.create(project, config=tmp_path / "policy.json").exec("true").exit_code == 0
