"""crash_client.py NAME SEED COUNT: random operations on a sandbox. Prints each durable checkpoint.

A worker inside counts in its memory and in 20 files, which it rewrites in order.
"""

import random
import sys

from deltabox import Sandbox

WORKER = """
import os, sys, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
n, heap = 0, bytearray(b'.') * int(sys.argv[1])
for line in sys.stdin:
    n += line == 'step\\n'
    for name in range(20 * (line == 'step\\n')):
        os.pwrite(fd := os.open(f'n{name}', os.O_WRONLY), b'%09d\\n' % n, 0); os.close(fd)
    print(n, flush=True)
"""


def ask(sandbox, line):
    worker = sandbox.process(2)
    worker.write(line)
    return int(worker.readline(timeout=60))


def layer(sandbox):
    here = sandbox.checkpoint()
    sandbox.process(2).kill()
    sandbox.exec("cd $(mktemp -d); touch $(seq 250)")
    sandbox.checkpoint()
    sandbox.rollback(here)


def run(sandbox, rng, count):
    known = [sandbox.rollback("start").checkpoint]
    moves = ["durable", "checkpoint", "rewind", "rewind", "rebuild", "fork", "layer", "gc"]
    rng.shuffle(moves)
    print(flush=True)
    for step in range(count):
        n, move = ask(sandbox, b"step\n"), moves[step % len(moves)]
        if move == "durable":
            saved = sandbox.checkpoint(tag=f"n{n}-{rng.random()}", durable=True)
            print(saved.id, n, flush=True)
        elif move == "checkpoint":
            known.append(sandbox.checkpoint())
        elif move == "fork":
            sandbox.fork(1, rng.choice(known))[0].destroy()
        elif move == "layer":
            layer(sandbox)
        elif move == "gc":
            sandbox.gc(known)
        else:
            sandbox.rollback(rng.choice(known), rebuild=move == "rebuild")


if __name__ == "__main__":
    run(Sandbox.connect(sys.argv[1]), random.Random(sys.argv[2]), int(sys.argv[3]))
