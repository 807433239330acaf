"""Seeded random operations on threads and descriptors, with a summary that uses nothing up."""

import ctypes
import fcntl
import os
import queue
import random
import select
import signal
import socket
import termios
import threading

KCMP = 272 if os.uname().machine == "aarch64" else 312
libc = ctypes.CDLL(None)
fds, workers = [], []
door = socket.create_server(("127.0.0.1", 7000))


class Worker(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True)
        self.asked, self.answered, self.count = queue.Queue(), queue.Queue(), 0
        self.start()

    def run(self):
        while task := self.asked.get():
            self.count += 1
            self.answered.put(task())

    def do(self, task):
        self.asked.put(task)
        return self.answered.get()


def tcp_pair():
    ends = socket.create_connection(door.getsockname()), door.accept()[0]
    for end in ends:  # so that what is written has arrived when it is counted
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return [end.detach() for end in ends]


MAKERS = [
    lambda rng: os.pipe(),
    lambda rng: [end.detach() for end in socket.socketpair(1, rng.choice([1, 5]))],
    lambda rng: tcp_pair(),
    lambda rng: [os.open(f"file{rng.randrange(3)}", os.O_RDWR | os.O_CREAT)],
    lambda rng: [os.memfd_create("m")],
    lambda rng: [os.eventfd(rng.randrange(5))],
    lambda rng: [os.dup(rng.choice(fds))] if fds else [],
]


def on_descriptor(rng, fd):
    operation = rng.randrange(8)
    if operation < 3:
        os.write(fd, rng.randbytes(4) + bytes(4))
    elif operation == 3:
        os.read(fd, 8)
    elif operation == 4:
        os.set_inheritable(fd, rng.random() < 0.5)
    elif operation == 5:
        os.lseek(fd, rng.randrange(99), os.SEEK_SET)
    elif operation == 6 and os.readlink(f"/proc/self/fd/{fd}").startswith("/"):
        fcntl.flock(fd, fcntl.LOCK_NB | rng.choice([fcntl.LOCK_SH, fcntl.LOCK_UN]))
    elif operation == 7 and not os.readlink(f"/proc/self/fd/{fd}").startswith("socket"):
        fds.remove(fd)
        os.close(fd)


def on_thread(rng, worker):
    operation, number = rng.randrange(4), rng.randrange(40, 50)
    if operation == 0:
        workers.remove(worker)
        worker.asked.put(None)
        worker.join()
        while os.path.exists(f"/proc/self/task/{worker.native_id}"):
            pass
    elif operation == 1:
        worker.do(lambda: libc.prctl(15, b"worker%d" % number))
    else:
        worker.do(lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [number]))
        if operation == 3:
            signal.pthread_kill(worker.ident, number)


def churn(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        choice = rng.random()
        try:
            if choice < 0.2:
                made = rng.choice(MAKERS)(rng)
                fds.extend(made)
                for fd in made:
                    os.set_blocking(fd, False)
            elif choice < 0.9 and fds:
                on_descriptor(rng, rng.choice(fds))
            elif choice < 0.93 or not workers:
                workers.append(Worker())
            else:
                on_thread(rng, rng.choice(workers))
        except OSError:
            pass


def lines(path, *keys):
    with open(path) as file:
        return [line.split()[:5] for line in file if line.startswith(keys)]


def describe(fd):
    path = os.readlink(f"/proc/self/fd/{fd}")
    facts = [fd, os.get_inheritable(fd), fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_NONBLOCK | 3)]
    facts += lines(f"/proc/self/fdinfo/{fd}", "pos", "eventfd-count", "lock")
    facts += [select.select([fd], [], [], 0)[0]]
    pid = os.getpid()
    facts += [[other for other in fds if libc.syscall(KCMP, pid, pid, 0, fd, other) == 0]]
    if path.startswith("/"):
        return [*facts, path, os.pread(fd, 9999, 0).hex()]
    return (
        facts if "eventfd" in path else [*facts, fcntl.ioctl(fd, termios.FIONREAD, bytes(4)).hex()]
    )


def state():
    threads = [
        [
            w.native_id,
            w.count,
            lines(f"/proc/self/task/{w.native_id}/status", "Name", "SigPnd", "SigBlk"),
        ]
        for w in workers
    ]
    return [[describe(fd) for fd in fds], threads, sorted(os.listdir("/proc/self/task"))]
