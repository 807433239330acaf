"""Counts in memory, to a log and to a mapped file, once for each line written to the FIFO "ask"."""

import mmap
import os

count = 0
log = os.open("count.log", os.O_WRONLY | os.O_CREAT)
backing = os.open("count.map", os.O_RDWR | os.O_CREAT)
os.ftruncate(backing, 4096)
mapped = mmap.mmap(backing, 4096)
os.close(backing)
for name in ("answer", "ask"):
    os.mkfifo(name)
ask, answer = os.open("ask", os.O_RDWR), os.open("answer", os.O_RDWR)
while os.read(ask, 1):
    count += 1
    os.write(log, b"%d\n" % count)
    mapped[:8] = b"%8d" % count
    os.write(answer, b"%d %d %d\n" % (count, os.getpid(), os.getppid()))
