"""The stack workload: a Python REPL that has bash, a node server and redis as children.

It answers each line with its state. "step" first makes one request of each, and edits three files.
"""

import http.client
import os
import socket
import subprocess
import time
from pathlib import Path

SERVER = """let n = 0;
http.createServer({keepAliveTimeout: 0}, (q, r) => r.end(String(q.url == '/step' ? ++n : n))).listen(18000)"""

servers = [
    subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    for command in (["redis-server", "--port", "16379", "--save", ""], ["node", "-e", SERVER])
]
bash = subprocess.Popen(["bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
steps = 0


def ask_all(step: bool) -> list[int]:
    """Each request has a connection of its own, since CRIU needs a firewall to save an open one."""
    assert bash.stdin and bash.stdout
    with socket.create_connection(("127.0.0.1", 16379)) as redis:
        redis.sendall(b"incrby n %d\r\nquit\r\n" % step)
        answers = [int(redis.makefile().read().split()[0][1:])]
    web = http.client.HTTPConnection("127.0.0.1", 18000)
    web.request("GET", "/step" if step else "/", headers={"Connection": "close"})
    bash.stdin.write(b"echo $((n += %d))\n" % step)
    return [*answers, int(web.getresponse().read()), int(bash.stdout.readline())]


while True:
    try:
        ask_all(step=False)
        break
    except ConnectionError:
        time.sleep(0.05)

for line in iter(lambda: os.read(0, 64), b""):
    paths = [Path(f"d0/f{i}") for i in range(3)]
    if is_step := line == b"step\n":
        steps += 1
        for path in paths:
            path.write_text(f"edited in step {steps}\n" * 40)
    os.write(1, f"{steps} {ask_all(is_step)} {paths[0].read_text()[:20]!r}\n".encode())

for child in (*servers, bash):
    child.kill()
