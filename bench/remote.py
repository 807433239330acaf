"""`deltabox serve` on loopback, beside the same calls through Python, by turns on one sandbox."""

import time
from collections.abc import Callable

from deltabox import Sandbox
from served import Server
from sheet import Sheet, timed

LARGE = 64 << 20


def timed_fork(fork: Callable[[], Callable[[], None]]) -> float:
    """`fork` returns what removes the fork."""
    start = time.perf_counter()
    remove = fork()
    took = time.perf_counter() - start
    remove()
    time.sleep(0.02)  # the kernel takes namespaces apart in the background
    return took


def compare(sheet: Sheet, server: Server) -> None:
    guest, content = server.create(), b"." * LARGE
    sandbox = Sandbox.connect(guest.name)
    guest.leave_running(["python3", "-c", "input()"])
    guest.file("POST", "small", b"text")
    pairs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "exec": (lambda: sandbox.exec(["true"]), lambda: guest.run(["true"])),
        "checkpoint": (sandbox.checkpoint, lambda: guest.control("checkpoints")),
        "rollback": (sandbox.rollback, lambda: guest.control("rollback")),
        "stat": (lambda: sandbox.stat("small"), lambda: guest.rpc("Stat", path="small")),
        "read": (lambda: sandbox.read_file("small"), lambda: guest.file("GET", "small")),
        "write": (
            lambda: sandbox.write_file("small", b"a"),
            lambda: guest.file("POST", "small", b"a"),
        ),
    }
    large: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "write 64 MiB": (
            lambda: sandbox.write_file("large", content),
            lambda: guest.file("POST", "large", content),
        ),
        "read 64 MiB": (lambda: sandbox.read_file("large"), lambda: guest.file("GET", "large")),
    }

    def by_turns(rows: dict[str, tuple[Callable[[], object], Callable[[], object]]]) -> None:
        for row, (direct, remote) in rows.items():
            for _ in sheet.rounds():
                sheet.samples["serve", row, "Python"].append(timed(direct))
                sheet.samples["serve", row, "HTTP"].append(timed(remote))

    by_turns(pairs)
    sandbox.gc(last=1)
    for _ in sheet.rounds(least=100):  # the target is a tenth of what one takes
        sheet.samples["serve", "fork", "Python"].append(
            timed_fork(lambda: sandbox.fork()[0].destroy)
        )
        sheet.samples["serve", "fork", "HTTP"].append(timed_fork(lambda: guest.fork().kill))
    by_turns(large)
    guest.kill()


def serve(sheet: Sheet) -> None:
    server = Server(sheet.build / "deltabox")
    try:
        compare(sheet, server)
    finally:
        server.stop()
    for row in ("exec", "fork"):
        direct, remote = (sorted(sheet.samples["serve", row, way]) for way in ("Python", "HTTP"))
        added = remote[len(remote) // 2] - direct[len(direct) // 2]
        sheet.amounts[f"ms that serve adds to {row}"] = added * 1000, 1
