"""Seeded random operations on mappings, in a reserved range whose whole state can be summed up."""

import ctypes
import hashlib
import os
import random
from ctypes import c_int, c_long, c_size_t, c_void_p

PAGE, PAGES = 4096, 6000
NONE, READ, WRITE = 0, 1, 3
PRIVATE, FIXED, ANONYMOUS = 0x2, 0x10, 0x20
DONTNEED, HUGEPAGE, MOVE_TO = 4, 14, 3

libc = ctypes.CDLL(None)
libc.mmap.restype = libc.mremap.restype = c_void_p
libc.mmap.argtypes = [c_void_p, c_size_t, c_int, c_int, c_int, c_long]
libc.mremap.argtypes = [c_void_p, c_size_t, c_size_t, c_int, c_void_p]
libc.mprotect.argtypes = libc.madvise.argtypes = [c_void_p, c_size_t, c_int]

with open("backing", "wb") as file:
    file.write(random.Random(0).randbytes(64 * PAGE))
backing = os.open("backing", os.O_RDONLY)
base = libc.mmap(None, PAGES * PAGE, WRITE, PRIVATE | ANONYMOUS, -1, 0)
protections = [WRITE] * PAGES


def churn(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        length = rng.choice([1, 1, 3, 20, 64, 64, 1100])
        first = rng.randrange(PAGES - length)
        start, size, span = base + first * PAGE, length * PAGE, slice(first, first + length)
        protection = rng.choice([WRITE, WRITE, WRITE, READ, NONE])
        operation = rng.randrange(12)
        if operation == 0:
            libc.mmap(start, size, protection, PRIVATE | ANONYMOUS | FIXED, -1, 0)
            protections[span] = [protection] * length
        elif operation == 1 and length <= 64:
            libc.mmap(start, size, protection, PRIVATE | FIXED, backing, 0)
            protections[span] = [protection] * length
        elif operation == 2:
            libc.mprotect(start, size, protection)
            protections[span] = [protection] * length
        elif operation in (3, 4):
            libc.madvise(start, size, DONTNEED)
        elif operation == 5:
            libc.madvise(start, size, HUGEPAGE)
        elif operation == 6 and (to := rng.randrange(PAGES)) != first:
            libc.mremap(start, PAGE, PAGE, MOVE_TO, base + to * PAGE)
            libc.mmap(start, PAGE, WRITE, PRIVATE | ANONYMOUS | FIXED, -1, 0)
            protections[to], protections[first] = protections[first], WRITE
        else:
            for page in range(first, first + length):
                if protections[page] == WRITE:
                    ctypes.memset(base + page * PAGE + rng.randrange(4000), rng.randrange(256), 9)


def read_page(memory, page):
    """Some kernels let only a tracer past a page's protection."""
    try:
        return os.pread(memory.fileno(), PAGE, page)
    except OSError:
        assert protections[(page - base) // PAGE] == NONE
        libc.mprotect(page, PAGE, READ)
        content = ctypes.string_at(page, PAGE)
        libc.mprotect(page, PAGE, NONE)
        return content


def state():
    """The content, and the protections as the kernel has them."""
    digest = hashlib.sha1()
    with open("/proc/self/maps") as maps, open("/proc/self/mem", "rb", buffering=0) as memory:
        for line in maps.readlines():
            start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
            for page in range(max(start, base), min(end, base + PAGES * PAGE), PAGE):
                digest.update(line.split()[1].encode() + read_page(memory, page))
    return digest.hexdigest()
