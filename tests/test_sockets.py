"""Sockets come back with all that waits in them, and a checkpoint that looks there changes nothing."""

import errno

import pytest

from deltabox import Sandbox
from helpers import PYTHON, Repl, by_rewind_when_quick, program, sh, until

SOCKETS = """
import ctypes, fcntl, select, socket, struct, zlib
def listen(family=socket.AF_INET, name=('127.0.0.1', 0), backlog=16):
    server = socket.socket(family); server.bind(name); server.listen(backlog)
    return server
def call(server):
    client = socket.socket(server.family); client.connect(server.getsockname())
    return client
def clog(sender):
    sent = b''; sender.setblocking(False)
    try:
        while True: block = os.urandom(1 << 18); sent += block[:sender.send(block)]
    except BlockingIOError: return sent
def drain(receiver):
    return b''.join(iter(lambda: receiver.recv(1 << 20), b''))
def error(action, *arguments):
    try: action(*arguments)
    except OSError as failure: return failure.errno
"""


def before_and_after(sb, restore, repl, question):
    """The answer just after a checkpoint, which must be that after a restore too."""
    saved = [sb.checkpoint() for _ in range(2)][-1]
    answer = repl(question)
    assert repl.inside(restore(sb, saved))(question) == answer
    return answer


@pytest.mark.parametrize("end", ["pass", "a.shutdown(1)", "a.close()"])
@pytest.mark.parametrize("size", [0, 4096])
def test_more_on_its_way_than_fits(sb, restore, end, size):
    repl = Repl(sb, SOCKETS, "server = listen()")
    repl(f"{size} and server.setsockopt(1, socket.SO_RCVBUF, {size})")
    repl(f"a = call(server); b = server.accept()[0]; sent = clog(a); {end}")
    question = "[a.close(), len(sent) > 1 << 20, drain(b) == sent]"
    assert before_and_after(sb, restore, repl, question) == [None, True, True]


@pytest.mark.parametrize("waiting", [0, 5])
def test_a_connection_that_was_ended_and_then_reset(sb, restore, waiting):
    repl = Repl(
        sb,
        SOCKETS,
        "server = listen(); a = call(server); b = server.accept()[0]; poller = select.poll()",
        f"a.send(bytes({waiting})); a.close(); b.send(b'late')",
        "poller.register(b, select.POLLERR); poller.poll()",
    )
    question = "[len(drain(b)), b.getsockopt(1, socket.SO_ERROR)]"
    assert before_and_after(sb, restore, repl, question) == [waiting, errno.EPIPE]


@pytest.mark.parametrize(
    "where", ["", "socket.AF_UNIX, 's'", "socket.AF_UNIX, '\\0s'", "socket.AF_INET6, ('::1', 0)"]
)
def test_connections_that_wait_to_be_accepted(sb, restore, where):
    repl = Repl(
        sb,
        SOCKETS,
        f"server = listen({where}); mute, asker, gone, full = (call(server) for _ in range(4))",
        "asker.send(b'ask'); gone.send(b'bye'); gone.close(); sent = clog(full); full.shutdown(1)",
        "poller = select.epoll(); poller.register(asker, select.EPOLLIN); name = asker.getsockname()",
        """def serve():
            (a, _), (b, heard), (c, _), (d, _) = (server.accept() for _ in range(4))
            mute.send(b'late'); b.send(b'answer')
            return [a.recv(9), b.recv(9), drain(c), drain(d) == sent, len(poller.poll(30)), asker.recv(9),
                    heard == name == asker.getsockname(), select.select([server], [], [], 0)[0]]""",
    )
    assert before_and_after(sb, restore, repl, "serve()") == [
        *("b'late'", "b'ask'", "b'bye'", True, 1, "b'answer'", True, [])
    ]


@by_rewind_when_quick
def test_clients_of_a_listener_that_is_full_or_defers(sb, restore):
    repl = Repl(
        sb,
        SOCKETS,
        "full, shy = listen(backlog=0), listen(); shy.setsockopt(6, socket.TCP_DEFER_ACCEPT, 100)",
        "first, quiet, late = call(full), call(shy), socket.socket()",
        "late.setblocking(False); late.connect_ex(full.getsockname()); late.setblocking(True)",
        """def serve():
            held = [full.accept()[0], full.accept()[0]]; late.send(b'1'); quiet.send(b'2')
            return [held[1].recv(9), shy.accept()[0].recv(9)]""",
    )
    assert before_and_after(sb, restore, repl, "serve()") == ["b'1'", "b'2'"]


LISTENERS = {
    "gone": "server = listen(1, 's'); client = call(server); os.unlink('s')",
    "renamed": "server = listen(1, 's'); os.rename('s', 'dir/t'); client = socket.socket(1); client.connect('dir/t')",
    "linked": "server = listen(1, 's'); os.link('s', 't'); os.unlink('s'); client = socket.socket(1);"
    " client.connect('t')",
    "free": "far = socket.socket(); far.setsockopt(0, 15, 1); far.bind(('192.0.2.1', 80 * 100));"
    " server = listen(); client = call(server)",
    "shared": "server = socket.create_server(('127.0.0.1', 8000), reuse_port=True); client = call(server);"
    " held = server.accept();"
    " client = call(server); other = socket.create_server(('0.0.0.0', 8000), reuse_port=True);"
    " server.setsockopt(1, 15, 0)",
}


@pytest.mark.parametrize("name", LISTENERS)
def test_odd_listeners(sb, restore, name):
    repl = Repl(sb, SOCKETS, LISTENERS[name])
    question = (
        "[client.send(b'x'), server.accept()[0].recv(1), sorted(os.listdir() + os.listdir('dir'))]"
    )
    assert before_and_after(sb, restore, repl, question)[:2] == [1, "b'x'"]


def test_a_socket_that_was_linked_into_place_can_be_reached(sb, restore):
    repl = Repl(sb, SOCKETS, "server = listen(1, 's'); os.link('s', 't'); os.unlink('s')")
    assert repl.inside(restore(sb, sb.checkpoint()))("socket.socket(1).connect_ex('t')") == 0


STATES = {
    "refused": (
        "s = socket.socket(); s.setblocking(False); s.connect_ex(('127.0.0.1', 9))",
        "s.getsockopt(1, socket.SO_ERROR)",
        errno.ECONNREFUSED,
    ),
    "reset": (
        "server = listen(); s = call(server); t = server.accept()[0]; t.send(b'x'); s.send(b'y'); t.close()",
        "[s.recv(9), error(s.recv, 9)]",
        ["b'x'", errno.ECONNRESET],
    ),
    "unix reset": (
        "s, t = socket.socketpair(); t.send(b'x'); s.send(b'y'); t.close()",
        "[s.recv(9), error(s.recv, 9)]",
        ["b'x'", errno.ECONNRESET],
    ),
    "UDP refused": (
        "s = socket.socket(2, 2); s.connect(('127.0.0.1', 9)); s.send(b'x')",
        "s.getsockopt(1, socket.SO_ERROR)",
        errno.ECONNREFUSED,
    ),
    "UDP shutdown": (
        "s = socket.socket(2, 2); s.connect(('127.0.0.1', 9)); s.shutdown(1)",
        "error(s.send, b'x')",
        errno.EPIPE,
    ),
    "TCP shutdown": (
        "server = listen(); s = call(server); t = server.accept(); s.shutdown(0)",
        "s.recv(9)",
        "b''",
    ),
    "filter": (
        "code = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 10)); s = socket.socket(2, 2);"
        " s.bind(('127.0.0.1', 0));"
        " s.setsockopt(1, 26, struct.pack('HP', 1, ctypes.addressof(code)))",
        "[s.sendto(b'12345', s.getsockname()), s.recv(9)]",
        [5, "b'12'"],
    ),
    "multicast": (
        "s = socket.socket(2, 2); join = socket.inet_aton('239.1.2.3') + socket.inet_aton('127.0.0.1');"
        " s.setsockopt(0, 35, join)",
        "error(s.setsockopt, 0, 35, join)",
        errno.EADDRINUSE,
    ),
    "multicast 6": (
        "s = socket.socket(10, 2); join = socket.inet_pton(10, 'ff02::fb') + struct.pack('i', 1);"
        " s.setsockopt(41, 20, join)",
        "error(s.setsockopt, 41, 20, join)",
        errno.EADDRINUSE,
    ),
    "rare options": (
        "s = socket.socket(); s.setsockopt(6, 7, 3); s.setsockopt(1, 12, 5); s.setsockopt(6, 13, b'reno')",
        "[s.getsockopt(6, 7), s.getsockopt(1, 12), s.getsockopt(6, 13, 4)]",
        [3, 5, "b'reno'"],
    ),
    "netlink": (
        "s = socket.socket(16, 3); s.bind((4242, 0x11)); s.setsockopt(270, 11, 1)",
        "[s.getsockname(), s.getsockopt(270, 11), s.send(struct.pack('IHHII', 32, 18, 0x301, 1,"
        " 0) + bytes(16)), b'lo\\0' in s.recv(9999)]",
        [[4242, 0x11], 1, 32, True],
    ),
}


@pytest.mark.parametrize("name", STATES)
def test_the_state_of_a_socket(sb, restore, name):
    setup, question, answer = STATES[name]
    assert before_and_after(sb, restore, Repl(sb, SOCKETS, setup), question) == answer


@pytest.mark.parametrize("ends", ["os.pipe()", "[s.detach() for s in socket.socketpair()]"])
def test_signal_driven_input(sb, restore, ends):
    repl = Repl(
        sb,
        SOCKETS,
        f"out, into = {ends}; signal.pthread_sigmask(signal.SIG_BLOCK, [40])",
        "fcntl.fcntl(out, fcntl.F_SETOWN, os.getpid()); fcntl.fcntl(out, 10, 40);"
        " fcntl.fcntl(out, fcntl.F_SETFL, os.O_ASYNC)",
    )
    saved = sb.checkpoint()
    repl("fcntl.fcntl(out, fcntl.F_SETOWN, 0); fcntl.fcntl(out, 10, 41)")
    repl = repl.inside(restore(sb, saved))
    question = "[list(signal.sigpending()), os.write(into, b'x'), list(signal.sigpending())]"
    assert repl(question) == [[], 1, [40]]


@by_rewind_when_quick
def test_a_server_under_load_with_slow_readers(workspace, restore):
    sb = Sandbox.create(workspace)
    sh(sb, "head -c 6M /dev/urandom > large; head -c 3000 /dev/urandom > small")
    sb.spawn(f"exec {PYTHON} -m http.server -b 127.0.0.1 8000 2>/dev/null")
    until(sb, "curl -so /dev/null 127.0.0.1:8000/small")
    repl = Repl(sb, program("http_load"))
    saved = [sb.checkpoint() for _ in range(30)][-1]
    assert repl("outcome()") == []
    assert repl.inside(restore(sb, saved, changed=True))("outcome()") == []
