"""The measured program: worker.py MEGABYTES PAGES [KIND COUNT]... It knows nothing of deltabox.

It answers each line with its state. "step" first dirties the pages and edits three files. The fork
baseline's two commands are the cooperation that the DeltaBox paper asks of a program. A negative
count of PAGES spreads them over the whole heap.
"""

import os
import signal
import sys
import zlib

PAGE = 4096
DIRTY_PAGES = abs(int(sys.argv[2]))

heap = bytearray(b"\1") * (int(sys.argv[1]) << 20)
pages = len(heap) // PAGE
stride = pages // DIRTY_PAGES if int(sys.argv[2]) < 0 else 1
steps = 0


def dirtied(count: int) -> slice:
    first = steps % stride if stride > 1 else steps * DIRTY_PAGES % (pages - DIRTY_PAGES)
    return slice(first * PAGE, (first + count * stride) * PAGE, stride * PAGE)


def step() -> None:
    global steps
    steps += 1
    heap[dirtied(DIRTY_PAGES)] = bytes([steps % 251]) * DIRTY_PAGES
    for path in files():
        with open(path, "w") as file:
            file.write(f"edited in step {steps}\n" * 40)


def files(offset: int = 0) -> list[str]:
    return [f"d{(steps + offset) * 7 % 100}/f{(steps + offset + i) % 100}" for i in range(3)]


def state() -> str:
    """Covers what the last step changed and what the next would."""
    digest = zlib.crc32(heap[::PAGE] if stride > 1 else heap[dirtied(2 * DIRTY_PAGES)])
    for path in files() + files(1):
        with open(path, "rb") as file:
            digest = zlib.crc32(file.read(), digest)
    return f"{steps} {digest}"


def become_template() -> None:
    """Stays as it is, and forks a new worker whenever the last has been killed and reaped."""
    while child := os.fork():
        if os.waitpid(child, 0)[1] == 0:
            os._exit(0)


def add_idle(kind: str, count: int) -> list[object]:
    """The modules are loaded only here, so that the other workloads stay small."""
    import resource
    import socket
    import subprocess
    import threading

    if kind == "processes":
        return [subprocess.Popen(["sleep", "9999"]) for _ in range(count)]
    if kind == "threads":
        for _ in range(count):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        return []
    resource.setrlimit(resource.RLIMIT_NOFILE, (count + 100, count + 100))
    if kind == "sockets":
        return [socket.socketpair() for _ in range(count // 2)]
    return [
        (os.pipe(), socket.socketpair(), os.open(f"d{n % 100}/f{n // 100}", os.O_RDONLY))
        for n in range(count // 5)
    ]


idle = [add_idle(kind, int(n)) for kind, n in zip(sys.argv[3::2], sys.argv[4::2], strict=True)]

for line in iter(lambda: os.read(0, 64), b""):
    reply = "done"
    if line == b"step\n":
        step()
    elif line == b"state\n":
        reply = state()
    elif line == b"fork\n":
        become_template()
    elif line == b"die\n":
        os.kill(os.getpid(), signal.SIGKILL)
    elif line == b"leave\n":
        os._exit(0)
    os.write(1, f"{reply}\n".encode())
