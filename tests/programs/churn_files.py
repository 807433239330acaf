"""Seeded random file operations below the current directory."""

import mmap
import os
import random
import shutil

NAMES = ["a", "b", "c", "-d", "e\n", "\udcff"]


def any_path(rng):
    return os.path.join(*(rng.choice(NAMES) for _ in range(rng.choice([1, 1, 2, 2, 3]))))


def open_plain(path):
    if os.path.lexists(path) and not os.path.isfile(path):
        raise IsADirectoryError
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW)


def write(rng, path):
    fd = open_plain(path)
    os.pwrite(fd, rng.randbytes(rng.choice([1, 100, 9000])), rng.choice([0, 0, 50, 4096, 300000]))
    os.close(fd)


def truncate(rng, path):
    fd = open_plain(path)
    os.ftruncate(fd, rng.choice([0, 10, 5000, 200000]))
    os.close(fd)


def write_mapped(rng, path):
    fd = open_plain(path)
    os.ftruncate(fd, 8192)
    with mmap.mmap(fd, 8192) as mapped:
        mapped[4000:4200] = rng.randbytes(200)
    os.close(fd)


OPERATIONS = [
    write,
    write,
    write,
    truncate,
    write_mapped,
    lambda rng, path: os.mkdir(path),
    lambda rng, path: os.makedirs(path),
    lambda rng, path: os.unlink(path),
    lambda rng, path: os.path.isdir(path) and shutil.rmtree(path),
    lambda rng, path: os.rename(path, any_path(rng)),
    lambda rng, path: os.rename(path, any_path(rng)),
    lambda rng, path: os.link(path, any_path(rng), follow_symlinks=False),
    lambda rng, path: os.link(path, any_path(rng), follow_symlinks=False),
    lambda rng, path: os.symlink(f"nowhere/{rng.random()}", path),
    lambda rng, path: os.mkfifo(path),
    lambda rng, path: os.chmod(path, rng.choice([0o700, 0o755, 0o770, 0o1711])),
    lambda rng, path: os.utime(path, ns=(0, rng.getrandbits(60)), follow_symlinks=False),
    lambda rng, path: os.setxattr(path, f"user.{rng.choice('xy')}", rng.randbytes(5)),
    lambda rng, path: os.removexattr(path, "user.x"),
]


def churn(seed, count):
    """Returns the errno of each operation, or 0."""
    rng, outcomes = random.Random(seed), []
    for _ in range(count):
        try:
            rng.choice(OPERATIONS)(rng, any_path(rng))
            outcomes.append(0)
        except OSError as error:
            outcomes.append(error.errno)
    return outcomes
