"""Sockets, event descriptors, locks and files with no name come back, by every path."""

import pytest

from helpers import Repl, manifest, sh


def there_and_back(sb, restore, setup, change, *questions):
    """Answers may use up state, so they are compared with those of the first time."""
    repl = Repl(sb, "import ctypes, fcntl, select, socket, struct; libc = ctypes.CDLL(None)", setup)
    saved, files = sb.checkpoint(), manifest(sb)
    expected = [repl(question) for question in questions]
    repl(change)
    sb = restore(sb, saved, changed="shmat" in setup)
    assert manifest(sb) == files
    sb.rollback(sb.checkpoint(), discard=True)
    assert [repl.inside(sb)(question) for question in questions] == expected
    return expected


@pytest.mark.parametrize(
    ("listen", "connect"), [("127.0.0.1",) * 2, ("::1",) * 2, ("::", "127.0.0.1")]
)
def test_tcp(sb, restore, listen, connect):
    setup = f"""
both = {listen == "::"}
server = socket.create_server(({listen!r}, 7000), family=10 if {":" in listen} else 2, dualstack_ipv6=both)
def pair():
    client = socket.create_connection(({connect!r}, 7000))
    return client, server.accept()[0]
(a, b), (c, d), (e, f), (g, h), idle = pair(), pair(), pair(), pair(), socket.socket()
a.setsockopt(6, socket.TCP_NODELAY, 1); a.sendall(b'x' * 50000); b.sendall(b'reply'); b.setblocking(False)
c.sendall(b'half'); c.shutdown(socket.SHUT_WR)
e.sendall(b'last'); e.close()
g.shutdown(socket.SHUT_WR); h.sendall(b'bye'); h.close()
"""
    answers = there_and_back(
        sb,
        restore,
        setup,
        "server.close(); a.close()",
        "[a.getsockname(), a.getpeername(), b.getpeername(), server.getsockname(), os.get_blocking(b.fileno())]",
        "[len(b.recv(99999)), a.recv(9), a.getsockopt(6, socket.TCP_NODELAY)]",
        "[d.recv(9), d.recv(9), d.send(b'on'), c.recv(9), f.recv(9), f.recv(9), g.recv(9), g.recv(9)]",
        "[(new := pair())[0].send(b'new'), new[1].recv(9), idle.getsockname()]",
    )
    assert answers[1] == [50000, "b'reply'", 1]
    assert answers[2] == ["b'half'", "b''", 2, "b'on'", "b'last'", "b''", "b'bye'", "b''"]


def test_udp(sb, restore):
    setup = """a, b = socket.socket(2, 2), socket.socket(2, 2); a.bind(('127.0.0.1', 0)); b.connect(a.getsockname())"""
    there_and_back(
        sb, restore, setup, "a.close()", "[b.send(b'hi'), a.recvfrom(9), b.getpeername()]"
    )


def test_unix_sockets(sb, restore):
    setup = """
def server(name):
    (s := socket.socket(1)).bind(name); s.listen()
    return s
def pair(s, name):
    (client := socket.socket(1)).connect(name)
    return client, s.accept()[0]
names = ['dir/sock', '/tmp/sock', '\\0abstract']
servers = [server(name) for name in names]; os.chmod('dir/sock', 0o640)
a, b = pair(servers[0], names[0]); a.send(b'one'); a.send(b'two'); b.send(b'back')
c, d = socket.socketpair(1, socket.SOCK_SEQPACKET); c.send(b'1'); c.send(b'22')
e, f = socket.socketpair(1, socket.SOCK_DGRAM); e.send(b'1'); e.send(b'22')
g, h = socket.socketpair(); g.send(b'last'); g.close()
log, logger = socket.socket(1, 2), socket.socket(1, 2); log.bind('/tmp/log'); logger.connect('/tmp/log')
"""
    answers = there_and_back(
        sb,
        restore,
        setup,
        "servers[0].close(); os.unlink('dir/sock'); d.close()",
        "[s.recv(9).decode() for s in (b, a, d, d, f, f, h, h)]",
        "[[(p := pair(s, n))[0].send(b'x'), p[1].recv(9)] for s, n in zip(servers, names)]",
        "[logger.send(b'line'), log.recv(9), servers[1].getsockname()]",
    )
    assert answers[0] == ["onetwo", "back", "1", "22", "1", "22", "last", ""]


def test_epoll_eventfd_timerfd_and_signalfd(sb, restore):
    setup = """
count, gate, quiet = os.eventfd(7), os.eventfd(2, os.EFD_SEMAPHORE), os.eventfd(0)
due, far = libc.timerfd_create(1, 0), libc.timerfd_create(1, 0)
for timer, wait in ((due, (0, 1)), (far, (900, 0))):
    libc.timerfd_settime(timer, 0, struct.pack('4q', 0, 0, *wait), None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1]); os.kill(os.getpid(), signal.SIGUSR1)
signals = libc.signalfd(-1, struct.pack('16Q', 1 << signal.SIGUSR1 - 1, *[0] * 15), 0)
outer, inner = select.epoll(), select.epoll()
for fd in (count, quiet, due, far, signals):
    inner.register(fd, select.EPOLLIN)
outer.register(inner.fileno(), select.EPOLLIN); outer.register(gate, select.EPOLLIN | select.EPOLLONESHOT)
outer.poll(); time.sleep(0.01)
def left():
    libc.timerfd_gettime(far, now := ctypes.create_string_buffer(32))
    return struct.unpack('4q', now.raw)[2] // 100
"""
    answers = there_and_back(
        sb,
        restore,
        setup,
        "inner.unregister(count); os.eventfd_write(quiet, 1)",
        "[len(outer.poll(0)), sorted(fd for fd, _ in inner.poll(0)) == [count, due, signals]]",
        "[os.eventfd_read(count), os.eventfd_read(gate), os.read(due, 8)[0], os.read(signals, 128)[0], left()]",
    )
    assert answers == [[1, True], [7, 1, 1, 10, 8]]


def test_files_with_no_name(sb, restore):
    setup = """
gone = os.open('gone', os.O_RDWR | os.O_CREAT); reader = os.open('gone', os.O_RDONLY); os.unlink('gone')
memory = os.memfd_create('mine', os.MFD_ALLOW_SEALING)
for fd in (gone, memory):
    os.write(fd, b'content')
fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
"""
    answers = there_and_back(
        sb,
        restore,
        setup,
        "os.pwrite(gone, b'xx', 0); os.pwrite(memory, b'xx', 0)",
        "[os.write(gone, b'!'), os.read(reader, 99).decode(), os.pread(memory, 99, 0).decode()]",
        "[fcntl.fcntl(memory, fcntl.F_GET_SEALS), os.readlink(f'/proc/self/fd/{memory}')]",
    )
    assert answers[0] == [1, "content!", "content"]


def test_locks_pass_back_between_processes(sb, restore):
    take = """
import fcntl, struct
held = [open(name, 'r+') for name in ('a', 'a', 'dir/b')]
def take():
    fcntl.flock(held[0], fcntl.LOCK_EX | fcntl.LOCK_NB); fcntl.lockf(held[1], fcntl.LOCK_EX | fcntl.LOCK_NB, 3, 2)
    fcntl.fcntl(held[2], fcntl.F_OFD_SETLK, struct.pack('hhqqi4x', fcntl.F_RDLCK, 0, 1, 0, 0))
"""
    listing = "awk '{ print $2, $4, $5, $7, $8 }' /proc/locks | grep -v '^OFD' | sort"
    first, second = Repl(sb, take, "take()"), Repl(sb, take)
    saved, before = sb.checkpoint(), sh(sb, listing)
    assert before.splitlines() == [f"FLOCK WRITE {first.pid} 0 EOF", f"POSIX WRITE {first.pid} 2 4"]
    first("[file.close() for file in held]")
    second("take()")
    sb = restore(sb, saved)
    assert sh(sb, f"cat /proc/{first.pid}/fdinfo/* | grep -c ^lock") == "3"
    assert sh(sb, f"cat /proc/{second.pid}/fdinfo/* | grep -c ^lock || true") == "0"
    assert sb.exec("flock -n a true").exit_code == 1


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_sqlite_in_a_write_transaction(sb, restore, mode):
    repl = Repl(
        sb,
        "import sqlite3; connect = lambda: sqlite3.connect('db', isolation_level=None, timeout=0)",
        f"db = connect(); db.executescript('pragma journal_mode={mode}; create table t(n)')",
        "db.execute('begin immediate'); db.execute('insert into t values (1)')",
        "def blocked():\n try: connect().execute('insert into t values (9)')\n"
        " except sqlite3.OperationalError as error: return 'locked' in str(error)",
    )
    saved = sb.checkpoint()
    repl("db.execute('insert into t values (2)'); db.execute('commit')")
    sb = restore(sb, saved)
    sb.rollback(saved, discard=True)
    repl = repl.inside(sb)
    assert repl("blocked()")
    repl("db.execute('commit'); db.execute('insert into t values (3)')")
    assert repl("connect().execute('select n from t').fetchall()") == [[1], [3]]
    assert repl("db.execute('pragma integrity_check').fetchall()") == [["ok"]]


def test_shared_memory_is_shared_again(sb, restore):
    setup = """
import mmap, tempfile
anonymous, file = mmap.mmap(-1, 1 << 20), tempfile.TemporaryFile()
file.truncate(9); backed = mmap.mmap(file.fileno(), 9)
libc.mmap.restype = libc.shmat.restype = ctypes.c_void_p
open('gone', 'w').write('orphan'); orphan = libc.mmap(0, 6, 1, 2, fd := os.open('gone', 0), 0); os.close(fd)
os.unlink('gone')
segment = libc.shmget(77, 9, 0o1600); attached = (ctypes.c_char * 9).from_address(libc.shmat(segment, 0, 0))
semaphores = libc.semget(78, 2, 0o1600); libc.semctl(semaphores, 1, 16, 5)
all = anonymous, backed, attached
(ask, asked), (answer, answered) = os.pipe(), os.pipe()
if (child := os.fork()) == 0:
    while os.read(ask, 1):
        for each in all:
            each[:1] = bytes([each[:1][0] + 1])
        os.write(answered, b'.')
handle, status = os.pidfd_open(child), open('/proc/self/status')
def step():
    os.write(asked, b'.'); os.read(answer, 1)
    return [each[:1][0] for each in all] + [os.pread(file.fileno(), 1, 0)[0]]
step()
"""
    answers = there_and_back(
        sb,
        restore,
        setup,
        "step(); libc.semctl(semaphores, 0, 0)",
        "[step(), ctypes.string_at(orphan).decode()]",
        "[libc.shmget(77, 0, 0) == segment, libc.semctl(libc.semget(78, 0, 0), 1, 12)]",
        "[signal.pidfd_send_signal(handle, 0), status.readline().split()[0]]",
    )
    assert answers == [[[2, 2, 2, 2], "orphan"], [True, 5], [None, "Name:"]]


def test_datagrams_callers_and_passed_descriptors(sb, restore):
    setup = """
def bound(family, name):
    (s := socket.socket(family, socket.SOCK_DGRAM)).bind(name)
    return s
udp, sender = bound(2, ('0.0.0.0', 7000)), bound(2, ('127.0.0.1', 7001))
sender.sendto(b'1', ('127.0.0.1', 7000)); bound(2, ('127.0.0.1', 7002)).sendto(b'22', ('127.0.0.1', 7000))
log, named = bound(1, 'dir/log'), bound(1, '\\0named')
named.sendto(b'1', 'dir/log'); socket.socket(1, 2).sendto(b'22', 'dir/log'); named.connect('dir/log')
(door := socket.socket(1)).bind('door'); door.listen(); (caller := socket.socket(1)).connect('door')
a, b = socket.socketpair(); out, into = os.pipe(); os.write(into, b'piped'); file = os.open('a', 0); os.read(file, 2)
socket.send_fds(a, [b'x'], [out, file]); os.close(out)
"""
    answers = there_and_back(
        sb,
        restore,
        setup,
        "door.close()",
        "[s.recvfrom(9) for s in (udp, udp, log, log)]",
        "[caller.send(b'hi'), door.accept()[0].recv(9).decode(), named.send(b'on')]",
        "[os.read(fd, 9).decode() for fd in (*socket.recv_fds(b, 9, 9)[1], file)]",
    )
    assert [sender for _, sender in answers[0][:2]] == [["127.0.0.1", 7001], ["127.0.0.1", 7002]]
    assert answers[1:] == [[2, "hi", 2], ["piped", "rst\n", ""]]


def test_an_epoll_entry_that_outlived_its_number(sb, restore):
    setup = """
out, into = os.pipe(); poller = select.epoll(); poller.register(old := os.dup(out)); os.close(old)
other = os.open('a', 0); os.write(into, b'.'); namespace = os.open('/proc/self/ns/net', 0)
"""
    answers = there_and_back(
        sb,
        restore,
        setup,
        "poller.close()",
        "[poller.poll(0) == [(old, 1)], old == other, os.read(other, 5).decode()]",
        "os.path.samestat(os.fstat(namespace), os.stat('/proc/self/ns/net'))",
    )
    assert answers == [[True, True, "first"], True]


@pytest.mark.parametrize("pair", ["os.pipe()", "[s.detach() for s in socket.socketpair()]"])
def test_a_blocked_write_is_not_cut_short(sb, restore, pair):
    repl = Repl(sb, f"import socket; out, into = {pair}; data, put = os.urandom(3 << 20), []")
    repl("(writer := threading.Thread(target=lambda: put.append(os.write(into, data)))).start()")
    repl("got = b''")
    for _ in range(3):
        repl("got += os.read(out, 1 << 19); time.sleep(0.01)")
        saved = sb.checkpoint()
    repl = repl.inside(restore(sb, saved))
    assert repl("put") == []
    repl("while len(got) < len(data): got += os.read(out, 1 << 20)")
    assert repl("[writer.join(), put, got == data]") == [None, [3 << 20], True]


def test_a_lock_on_a_mapped_file_comes_back(sb, restore):
    repl = Repl(sb, "import fcntl, mmap; f = open('a', 'r+b'); m = mmap.mmap(f.fileno(), 0)")
    repl("fcntl.lockf(f, fcntl.LOCK_EX)")
    saved = sb.checkpoint()
    repl("m.close()")
    assert "POSIX" not in sh(sb, "cat /proc/locks")
    assert f"POSIX  ADVISORY  WRITE {repl.pid} " in sh(restore(sb, saved), "cat /proc/locks")


def test_a_lock_outlasts_the_checkpoint_that_maps_its_file_anew(sb):
    repl = Repl(sb, "import fcntl, mmap; f = open('a'); m = mmap.mmap(f.fileno(), 0, prot=1)")
    repl("fcntl.lockf(f, fcntl.LOCK_SH)")
    sb.checkpoint()
    assert f"POSIX  ADVISORY  READ {repl.pid} " in sh(sb, "cat /proc/locks")


IDLE_SERVER = """
import select, socket
tcp, unix = socket.create_server(('127.0.0.1', 7000)), socket.socket(1)
unix.bind('sock'); unix.listen()
a, b = socket.create_connection(('127.0.0.1', 7000)), tcp.accept()[0]
(c, d), (e, f), event, poll = socket.socketpair(), socket.socketpair(), os.eventfd(1), select.epoll()
poll.register(event, select.EPOLLIN | select.EPOLLET)
for each in (tcp, unix, a, b, c, d, e, f):
    poll.register(each, select.EPOLLIN)
inodes = lambda: [os.fstat(each.fileno()).st_ino for each in (tcp, unix, a, c)]
"""


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        ("poll.poll(0); c.send(b'.'); d.recv(1)", True),
        ("a.send(b'future')", False),
        ("c.send(b'future')", False),
        ("a.shutdown(socket.SHUT_WR)", False),
        ("c.shutdown(socket.SHUT_WR)", False),
        ("socket.create_connection(('127.0.0.1', 7000)).close()", False),
        ("with socket.socket(1) as new: new.connect('sock')", False),
        ("a.setsockopt(6, socket.TCP_NODELAY, 1)", False),
        ("os.eventfd_write(event, 5)", False),
        ("poll.modify(c, select.EPOLLOUT)", False),
        ("os.remove('sock')", False),
        (
            "x, y = c.fileno(), e.fileno(); n = os.dup(x); os.dup2(y, x, False); os.dup2(n, y, False); os.close(n)",
            False,
        ),
    ],
)
def test_a_rewind_keeps_only_descriptors_that_are_as_they_were(sb, change, stays):
    repl = Repl(sb, IDLE_SERVER)
    saved, before = sb.checkpoint(), repl("inodes()")
    repl(change)
    assert sb.rollback(saved, discard=True).rebuilt == 0
    assert (repl("inodes()") == before) == stays
    assert repl("[fd == event for fd, _ in poll.poll(0)]") == [True]
    assert repl("[os.eventfd_read(event), a.getsockopt(6, socket.TCP_NODELAY)]") == [1, 0]
    assert repl("[a.send(b'1'), b.recv(9), c.send(b'2'), d.recv(9)]") == [1, "b'1'", 1, "b'2'"]
    assert repl("socket.socket(1).connect_ex('sock')") == 0
