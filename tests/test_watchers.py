"""File watchers see each edit, in their own sandbox only, and nothing of our work."""

import pytest

import deltabox
from helpers import Repl, sh

INOTIFY = """
import ctypes, struct
libc = ctypes.CDLL(None); queue = libc.inotify_init1(os.O_NONBLOCK)
watch = lambda path: libc.inotify_add_watch(queue, path.encode(), 0xfff)
def events():
    try:
        data = os.read(queue, 65536)
    except BlockingIOError:
        return []
    found = []
    while data:
        number, mask, _, size = struct.unpack('iIII', data[:16])
        found.append([number, mask, data[16 : 16 + size].rstrip(b'\\0').decode()])
        data = data[16 + size :]
    return found
"""
ATTRIBUTES, DIRECTORY = 4, 1 << 30


@pytest.mark.parametrize("change", ["echo x >> a; echo x > dir/b", "rm -r a moved dir"])
def test_watches_keep_their_numbers_and_stay_quiet(sb, restore, change):
    sh(sb, "mkdir -p new/inner; echo more >> a")
    repl = Repl(sb, INOTIFY, "libc.inotify_rm_watch(queue, watch('/tmp'))")
    assert repl("[watch(path) for path in ('a', 'dir', 'new/inner')]") == [2, 3, 4]
    repl("os.rename('new', 'moved'); events()")
    saved = sb.checkpoint()
    assert repl("events()") == []
    sh(sb, change)
    sb = restore(sb, saved)
    repl = repl.inside(sb)
    assert repl("events()") == []
    sh(sb, "chmod 700 a moved/inner")
    assert repl("events()") == [[2, ATTRIBUTES, ""], [4, ATTRIBUTES | DIRECTORY, ""]]
    assert repl("watch('/tmp')") == 5
    sb.checkpoint()


def test_unread_events_are_refused_and_kept(sb):
    repl = Repl(sb, INOTIFY, "watch('a'); os.chmod('a', 0o600)")
    with pytest.raises(deltabox.Unsupported, match="events wait"):
        sb.checkpoint()
    assert repl("events()") == [[1, ATTRIBUTES, ""]]


def test_node_and_tail(sb):
    script = "fs.watch('dir', (_, name) => console.log(name)); console.log('up')"
    node, tail = sb.spawn(["node", "-e", script]), sb.spawn(["tail", "-F", "-s", "0.02", "a"])
    assert (node.readline(), tail.readline()) == (b"up\n", b"first\n")

    def edit(sandbox, word):
        sh(sandbox, f"mkdir dir/{word}; echo {word} >> a")
        for process in (node, tail):
            assert sandbox.process(process.pid).readline(timeout=30) == f"{word}\n".encode()

    saved = sb.checkpoint()
    edit(sb, "one")
    sb.rollback(saved)
    edit(sb, "two")
    fork = sb.fork()[0]
    edit(fork, "three")
    edit(sb, "four")
    edit(fork, "five")
