"""Drives a server with E2B's own Python SDKs, and prints what it saw."""

import asyncio
import json
from urllib.request import urlopen

from e2b import AsyncSandbox, CommandExitException, FileNotFoundException, PtySize, SandboxQuery
from e2b_code_interpreter import Sandbox

seen = {}
box = Sandbox.create(metadata={"job": "a b&c=é"}, envs={"WHO": "me"})
seen["listed"] = [
    each.sandbox_id == box.sandbox_id
    for each in Sandbox.list(SandboxQuery(metadata={"job": "a b&c=é"})).next_items()
]
try:
    box.commands.run("echo $WHO $ALSO; echo bad >&2; exit 3", envs={"ALSO": "you"})
except CommandExitException as failure:
    seen["command"] = [failure.stdout, failure.stderr, failure.exit_code]

watcher = box.files.watch_dir(".", recursive=True)
box.files.write_files([{"path": "d/a", "data": "é"}, {"path": "d/empty", "data": ""}])
box.files.write("d/big", bytes(range(256)) * 4096, gzip=True, metadata={"kind": "bytes"})
seen["watched"] = sorted({each.name for each in watcher.get_new_events()})
box.files.rename("d/a", "e/b")
seen["files"] = [(each.name, each.size, each.metadata) for each in box.files.list("d")]
seen["read"] = [
    box.files.read("d/big", format="bytes") == bytes(range(256)) * 4096,
    urlopen(box.download_url("e/b", use_signature_expiration=60)).read().decode(),
]
box.files.remove("e")
try:
    box.files.read("e/b")
except FileNotFoundException:
    seen["removed"] = not box.files.exists("e")

terminal, screen = box.pty.create(PtySize(rows=24, cols=80)), []
box.pty.resize(terminal.pid, PtySize(rows=30, cols=99))
box.pty.stream_input(terminal.pid, [b"stty ", b"size; exit\n"])
terminal.wait(on_pty=screen.append)
seen["terminal"] = b"30 99" in b"".join(screen)

cell = box.run_code(
    "n = 41; print('set')\nfrom IPython.display import HTML\nHTML('<b>\\u2028</b>')"
)
seen["cell"] = [cell.logs.stdout, cell.results[0].html, box.run_code("1 / 0").error.name]
snapshot = box.create_snapshot()
(fork,) = box.fork()
box.run_code("n = 0")
box.pause()
seen["paused"] = [box.is_running(), box.get_info().state.value]
with Sandbox.create(snapshot.snapshot_id) as again, fork, box.connect():
    seen["kept"] = [each.run_code("str(n + 1)").text for each in (box, fork, again)]
    seen["metrics"] = box.get_metrics()[-1].mem_used > 1 << 20
seen["deleted"] = [Sandbox.delete_snapshot(snapshot.snapshot_id), box.is_running(), box.kill()]


async def watch():
    async with await AsyncSandbox.create() as other:
        events = asyncio.Queue()
        handle = await other.files.watch_dir("~", events.put_nowait)
        await other.commands.run("touch new")
        seen["streamed"] = (await events.get()).name
        await handle.stop()


asyncio.run(watch())
print(json.dumps(seen))
