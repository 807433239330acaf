"""Many clients run episodes through `deltabox serve`. Each result is checked, and nothing may pile up.

An episode starts from a snapshot with a warm process, or as a fork of a sandbox that all share. It
writes a file, talks to the process, takes a checkpoint, goes on, rolls back, and ends. After each
stage this prints what the server and the store then hold, as a line of JSON.
"""

import argparse
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import workloads
from served import Guest, Server
from soak import expect, holdings_at_rest

ADDER = "import sys\ntotal = 0\nfor line in sys.stdin: total += int(line); sys.stdout.write(f'{total}\\n')"


def episode(shared: Guest, snapshot: str, pid: int, number: int) -> float:
    start = time.perf_counter()
    guest = shared.server.create(snapshot) if number % 4 else shared.fork()
    expect(guest.file("POST", "task", b"%d" % number)[0], 200)
    expect(guest.converse(pid, str(number)), str(1000 + number))
    guest.control("checkpoints")
    expect(guest.run("cat start task; rm start task"), f"warm{number}")
    expect(guest.converse(pid, "1"), str(1001 + number))
    guest.control("rollback", discard=True)
    expect(guest.converse(pid, "2"), str(1002 + number))
    expect(guest.file("GET", "task"), (200, b"%d" % number))
    guest.kill()
    return time.perf_counter() - start


def server_holdings(server: Server) -> dict[str, float]:
    proc = Path(f"/proc/{server.process.pid}")
    kilobytes = int((proc / "status").read_text().split("RssAnon:")[1].split()[0])
    return {
        "server_threads": len(os.listdir(proc / "task")),
        "server_descriptors": len(os.listdir(proc / "fd")),
        "server_memory_mb": round(kilobytes / 1000, 1),
    }


def run_stages(server: Server, options: argparse.Namespace) -> None:
    shared = server.create(timeout=24 * 3600)
    pid = shared.leave_running(["python3", "-uc", ADDER])
    shared.file("POST", "start", b"warm")
    expect(shared.converse(pid, "1000"), "1000")
    play = partial(episode, shared, shared.control("snapshots")["snapshotID"], pid)
    size = options.episodes // options.stages
    for stage in range(options.stages):
        start = time.perf_counter()
        with ThreadPoolExecutor(options.clients) as clients:
            times = sorted(clients.map(play, range(stage * size, (stage + 1) * size)))
        rate = round(size / (time.perf_counter() - start), 1)
        server.hang_up()
        row = holdings_at_rest(options.build) | server_holdings(server)
        slow = round(times[int(size * 0.99)] * 1000)
        print(json.dumps(row | {"episodes_a_second": rate, "episode_p99_ms": slow}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=128)
    parser.add_argument("--stages", type=int, default=5)
    options = parser.parse_args()
    with workloads.scratch_store(options.build) as top:
        server = Server(options.build / "deltabox")
        try:
            run_stages(server, options)
        finally:
            server.stop()
        expect((top / "store/daemon.log").read_text(), "")


if __name__ == "__main__":
    main()
