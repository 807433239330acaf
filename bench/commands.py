"""Commands, new sandboxes and the other verbs, each beside the plain way to do it."""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from unittest.mock import patch

import workloads
from deltabox import Sandbox
from interfaces import Interface, interfaces, succeed
from sheet import Sheet, timed

SOURCE = Path(__file__).parent.parent
BUBBLEWRAP = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true"
CERTIFY = "openssl req -x509 -noenc -subj /CN=bench -addext subjectAltName=IP:127.0.0.1"
EVENT = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}}


def create_exec_destroy(interface: Interface, workspace: Path) -> float:
    took, name = interface.call("create", str(workspace))
    return took + interface.call("exec-in", name, "true")[0] + interface.call("rm", name)[0]


def commands(sheet: Sheet) -> None:
    def note(row: str, through: str, took: float) -> None:
        sheet.samples["commands", row, through].append(took)

    (empty := sheet.workspace.with_name("empty")).mkdir()
    with Sandbox.create(sheet.workspace) as sandbox, interfaces(sheet, sandbox) as through:
        for interface in through:
            for _ in sheet.rounds():
                note("exec", interface.name, interface.call("exec", "true")[0])
                note("exec", "subprocess", timed(subprocess.check_call, ["true"]))
        for interface in (each for each in through if "create" in each.VERBS):
            for _ in sheet.rounds():
                note("create, exec, destroy", interface.name, create_exec_destroy(interface, empty))
            for _ in sheet.rounds():
                note(
                    "create, exec, destroy",
                    "bwrap",
                    timed(subprocess.check_call, BUBBLEWRAP.split()),
                )


def verbs(sheet: Sheet) -> None:
    """With the small workload, and a step before each."""
    shutil.copytree(sheet.workspace, workspace := sheet.workspace.with_name("verbs"))
    outside, archive = str(workspace.with_name("copied")), str(workspace.with_name("archive"))
    calls = [
        ("durable",),
        ("write", "note", "text"),
        ("read", "d0/f0"),
        ("cp-out", "d0/f0", outside),
    ]
    calls += [("cp-in", outside, "copied"), ("diff",), ("commit",), ("log",), ("ps",), ("ls",)]
    calls += [("tag", "here"), ("gc",), ("export", archive), ("import", archive)]
    calls += [("create", str(workspace)), ("doctor",)]
    with Sandbox.create(workspace) as sandbox, interfaces(sheet, sandbox) as through:
        work = workloads.start(sandbox, "small")
        for verb, *words in calls:
            for interface in (each for each in through if verb in each.VERBS):
                for _ in sheet.rounds(most=20):
                    work.step()
                    took, made = interface.call(verb, *words)
                    sheet.samples["verbs", verb, interface.name].append(took)
                    if verb in ("create", "import"):
                        sheet.samples["verbs", "rm", interface.name].append(
                            interface.call("rm", made)[0]
                        )
        hook = [sheet.build / "deltabox", "hook", "claude", "--sandbox", sandbox.name]
        answer = partial(subprocess.check_output, hook, input=json.dumps(EVENT).encode())
        for _ in sheet.rounds():
            work.step()
            sheet.samples["verbs", "hook", "CLI"].append(timed(answer))


def build(sheet: Sheet) -> None:
    """Builds this project and runs a test of it."""
    script = "rm -rf out; meson setup out --optimization 0 && ninja -C out && out/tests/pages-check"
    source = sheet.workspace.with_name("source")
    unwanted = [path.name for pattern in ("build*", ".*") for path in SOURCE.glob(pattern)]
    shutil.copytree(SOURCE, source, ignore=lambda at, _: unwanted if Path(at) == SOURCE else [])
    outside = partial(subprocess.check_output, ["sh", "-c", script], cwd=source)
    with Sandbox.create(source) as sandbox:
        for _ in range(3):
            sheet.samples["build", "build and test", "outside"].append(timed(outside))
            sheet.samples["build", "build and test", "Python"].append(
                timed(succeed, sandbox, "sh", "-c", script)
            )


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *_: object) -> None:
        pass


def download_beside_direct(
    sheet: Sheet, row: str, tls: ssl.SSLContext | None, *options: str
) -> None:
    """Over TLS, the host is that of a secret."""
    served = sheet.workspace.with_name("served")
    server = HTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=str(served)))
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    host = f"127.0.0.1:{server.server_port}"
    command = ["curl", "-sfo", "/dev/null", f"http{'s' if tls else ''}://{host}/large"]
    secret = [f"TOKEN@{host}"] if tls else None
    env = {"TOKEN": os.urandom(20).hex()}
    with Sandbox.create(served, allow=[host], secret=secret, env=env) as sandbox:
        for _ in range(7):
            sheet.samples["download", row, "direct"].append(
                timed(subprocess.check_call, [*command, *options])
            )
            sheet.samples["download", row, "Python"].append(
                timed(succeed, sandbox, *command, "--noproxy", "")
            )
    server.shutdown()


def download(sheet: Sheet) -> None:
    """From a server on the host's loopback."""
    (served := sheet.workspace.with_name("served")).mkdir()
    with open(served / "large", "wb") as file:
        file.truncate(1 << 30)
    download_beside_direct(sheet, "1 GiB", None)
    key, certificate = str(served.with_name("key.pem")), str(served.with_name("certificate.pem"))
    subprocess.run(
        [*CERTIFY.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with patch.dict(os.environ, SSL_CERT_FILE=certificate):
        download_beside_direct(sheet, "1 GiB, HTTPS with a secret", tls, "--cacert", certificate)


def search(sheet: Sheet) -> None:
    def run(*flags: str) -> list[float]:
        command = [sys.executable, str(SOURCE / "examples/tree_search.py"), *flags]
        summary = subprocess.check_output(command, text=True).splitlines()[-1]
        return [float(number) for number in re.findall(r"\d+\.\d+", summary)]

    for _ in range(3):
        sheet.samples["search", "a node", "Python"].append(1 / run()[0])
        sheet.samples["search", "a node", "git"].append(1 / run("--git")[0])
    sheet.amounts["% of a search of 200 ms steps spent on state"] = run("--think", "0.2")[1], 1
