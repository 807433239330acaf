"""Counts in its memory, a file, a shared mapping and a pipe: waker.py NAME SEED.

It takes a step at random moments and at each SIGUSR1, and ends if the four ever disagree. At SIGUSR2
it prints its count. It waits for a deadline, so that no timeout limits how long it is left alone.
"""

import mmap
import os
import random
import signal
import sys
import time

chance = random.Random(int(sys.argv[2]))
log = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
mapped = os.open(sys.argv[1] + ".map", os.O_RDWR | os.O_CREAT)
os.ftruncate(mapped, 8)
shared = mmap.mmap(mapped, 8)
out, into = os.pipe()
os.write(into, b"0")
count = signals = answered = asked = 0


def note(number, frame):
    global signals, asked
    signals += number == signal.SIGUSR1
    asked += number == signal.SIGUSR2


def step():
    global count
    found = [os.fstat(log).st_size, os.lseek(log, 0, os.SEEK_CUR), int(os.read(out, 64))]
    assert {*found, int.from_bytes(shared[:], "little")} == {count}, (count, found, shared[:])
    count += 1
    os.write(log, b".")
    shared[:] = count.to_bytes(8, "little")
    os.write(into, b"%d" % count)


signal.signal(signal.SIGUSR1, note)
signal.signal(signal.SIGUSR2, note)
print("ready", flush=True)
while True:
    time.sleep(chance.expovariate(1 / 0.012))
    step()
    if answered < asked:
        answered = asked
        print(count, signals, flush=True)
