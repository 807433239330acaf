"""Downloads two files over and over, one of them slowly, and checks every byte."""

import socket
import threading
import time
from pathlib import Path

files = {name: Path(name).read_bytes() for name in ("small", "large")}
counts, wrong = dict.fromkeys(files, 0), []


def download(name, pause):
    parts = []
    with socket.create_connection(("127.0.0.1", 8000)) as connection:
        connection.sendall(f"GET /{name} HTTP/1.0\r\n\r\n".encode())
        while part := connection.recv(65536):
            parts.append(part)
            time.sleep(pause)
    return b"".join(parts).partition(b"\r\n\r\n")[2]


def keep_downloading(name, pause):
    try:
        while download(name, pause) == files[name]:
            counts[name] += 1
        wrong.append(f"{name} differs")
    except OSError as error:
        wrong.append(repr(error))


def outcome():
    """What went wrong, once downloads of both kinds have ended."""
    before = dict(counts)
    while not wrong and any(counts[name] < before[name] + 2 for name in files):
        time.sleep(0.01)
    return wrong


for arguments in [("small", 0)] * 4 + [("large", 0.004)] * 2:
    threading.Thread(target=keep_downloading, args=arguments, daemon=True).start()
