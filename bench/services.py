"""Real programs under load: services.py jupyter|postgres|web. It knows nothing of deltabox.

It answers each line with the program's own count of steps. "step" first takes one.
"""

import atexit
import glob
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

Ask = Callable[[bool], object]

BROWSER = """
import {createRequire} from 'module'; import readline from 'readline';
const {chromium} = createRequire(process.cwd() + '/')('playwright-core');
const page = await (await chromium.launch({executablePath: process.argv[1]})).newPage();
await page.goto('http://127.0.0.1:15173');
for await (const wanted of readline.createInterface({input: process.stdin})) {
  while (wanted && await page.textContent('body').catch(() => '') != wanted)
    await page.reload().catch(() => {});
  console.log(await page.textContent('body'));
}"""


def jupyter() -> Ask:
    from jupyter_client.manager import start_new_kernel

    _, kernel = start_new_kernel()

    def run(code: str) -> object:
        reply = kernel.execute_interactive(code, user_expressions={"rows": "len(frame)"})
        return reply["content"]["user_expressions"]["rows"]["data"]["text/plain"]

    run("import pandas, matplotlib.pyplot; frame = pandas.DataFrame({'x': range(1000)})")
    return lambda step: run("frame.loc[len(frame)] = frame.x.max() + 1" if step else "")


def postgres() -> Ask:
    tools, data = sorted(glob.glob("/usr/lib/postgresql/*/bin"))[-1], tempfile.mkdtemp()
    user = None if os.geteuid() else 65534
    os.chown(data, user or -1, -1)

    def run(*command: str) -> str:
        return subprocess.check_output(command, user=user, cwd="/", text=True)

    def sql(query: str) -> str:
        return run("psql", "-h", data, "-qtA", "postgres", "-c", query).strip()

    run(f"{tools}/initdb", "-N", "-A", "trust", data)
    run(f"{tools}/pg_ctl", "-D", data, "-l", f"{data}/log", "-o", f"-k {data}", "start")
    atexit.register(run, f"{tools}/pg_ctl", "-D", data, "stop")
    sql("create table steps (number serial)")
    return lambda step: sql("insert into steps default values" if step else "table steps").count(
        "\n"
    )


def web() -> Ask:
    def edit(number: int) -> None:
        Path("main.js").write_text(f"document.body.textContent = '{number}'\n")

    Path("index.html").write_text('<body><script type="module" src="/main.js"></script>')
    edit(0)
    vite = ["node_modules/.bin/vite", "--host", "127.0.0.1", "--port", "15173"]
    subprocess.Popen(vite, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    while True:
        try:
            urllib.request.urlopen("http://127.0.0.1:15173").close()
            break
        except OSError:
            time.sleep(0.05)
    command = ["node", "--input-type=module", "-e", BROWSER, str(shutil.which("chromium"))]
    browser = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    steps = 0

    def ask(step: bool) -> object:
        nonlocal steps
        assert browser.stdin and browser.stdout
        if step:
            edit(steps := steps + 1)
        browser.stdin.write(b"%d\n" % steps if step else b"\n")
        return int(browser.stdout.readline())

    return ask


ask = {"jupyter": jupyter, "postgres": postgres, "web": web}[sys.argv[1]]()
for line in iter(lambda: os.read(0, 64), b""):
    os.write(1, json.dumps(ask(line == b"step\n")).encode() + b"\n")
