"""Commands that have a terminal.

Before its prompt, bash reads the terminal's size and sets it again. So a resize waits for a prompt.
"""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios

from helpers import DELTABOX, Repl, cli, eventually


def expect(read, wanted):
    seen = b""
    while wanted not in seen:
        more = read()
        assert more, seen
        seen += more
    return seen


def test_a_shell_with_job_control_comes_back(sb, restore):
    def type_in(sandbox, keys, wanted):
        process = sandbox.process(shell.pid)
        process.write(keys)
        return expect(lambda: process.read(timeout=30), wanted)

    bystander = Repl(sb)
    shell = sb.spawn(["bash", "--norc"], terminal=(30, 100))
    type_in(sb, b"x=kept; PS1='$x>'; sleep 300\n", b"300")
    eventually(lambda: "sleep 300" in [row["command"] for row in sb.ps()])
    type_in(sb, b"\x1a", b"kept>")
    saved = sb.checkpoint()
    assert sb.rollback(saved).rebuilt == 0 and bystander("1") == 1
    shell.write(b"exit\nexit\n")
    shell.wait(timeout=30)
    sb = restore(sb, saved, changed=True)
    type_in(sb, b'PS1="$x $(stty size) $(jobs | wc -l)>"\n', b"kept 30 100 1>")
    sb.process(shell.pid).resize(40, 50)
    # The first exit is refused if bash has not yet seen its stopped job end.
    type_in(sb, b"kill -9 %1; stty size; exit 3\nexit 3\n", b"40 50")
    assert sb.process(shell.pid).wait(timeout=30) == 3


def test_exec_joins_the_users_terminal_across_a_rollback(sb):
    def type_in(keys, wanted):
        os.write(master, keys)
        expect(lambda: select.select([master], [], [], 30)[0] and os.read(master, 9999), wanted)

    master, slave = pty.openpty()
    modes = termios.tcgetattr(slave)
    command = ["env", "--block-signal=WINCH", "setsid", "-c"]
    command += [DELTABOX, "exec", sb.name, "-t", "--", "bash", "--norc"]
    client = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave)
    eventually(lambda: termios.tcgetattr(slave) != modes)
    type_in(b"n=1; PS1='at$n>'\n", b"at1>")
    saved = sb.checkpoint()
    type_in(b"n=2; sh -c 'echo up$0; exec sleep 300' 1\n", b"up1")
    type_in(b"\x03", b"at2>")
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 33, 77, 0, 0))
    type_in(b"until stty size | grep 33; do :; done; echo is$n\n", b"is2")
    sb.rollback(saved)
    type_in(b"echo is$n $(stty size); exit 7\n", b"is1 33 77")
    assert client.wait() == 7
    assert termios.tcgetattr(slave) == modes


def test_all_output_arrives_and_input_ends(sb):
    result = cli("exec", sb.name, "-t", "--", "sh", "-c", "wc -l; seq 50000", input="a\nb\n")
    assert result.stdout.split() == ["a", "b", "2", *map(str, range(1, 50001))]


def test_unread_text_and_half_a_line(sb, restore):
    repl = Repl(sb, "master, slave = os.openpty(); os.write(slave, b'out\\n')")
    repl("os.write(master, b'one\\ntwo\\x04half'); import fcntl, termios")
    echoed = "int.from_bytes(fcntl.ioctl(master, termios.FIONREAD, bytes(4)), 'little')"
    eventually(lambda: repl(echoed) >= len("out\r\none\r\ntwohalf"))
    question = """[os.read(master, 99).decode(), os.read(slave, 99).decode(), os.read(slave, 99).decode(),
        os.write(master, b'\\n'), os.read(slave, 99).decode()]"""
    expected = ["out\r\none\r\ntwohalf", "one\n", "two", 1, "half\n"]
    saved = sb.checkpoint()
    assert repl(question) == expected
    assert repl.inside(restore(sb, saved))(question) == expected


OWN_TERMINAL = """
import fcntl, struct, termios, tty
master, slave = os.openpty(); fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGHUP, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGWINCH})
os.set_blocking(slave, False); os.write(master, b'typed\\n')
def state():
    os.write(slave, b'printed\\n')
    seen = b''
    while b'printed' not in seen: seen += os.read(master, 99)
    return [seen.decode().split(), os.read(slave, 99).decode(), repr(termios.tcgetattr(slave)),
        termios.tcgetwinsize(slave), len(signal.sigpending()), os.tcgetpgrp(slave) == os.getpid(),
        os.close(os.open('/dev/tty', os.O_RDWR)), os.listdir('/dev/pts')]
"""


def test_a_terminal_is_rewound_in_place_where_it_can_be(sb):
    repl = Repl(sb, OWN_TERMINAL)
    eventually(
        lambda: repl("struct.unpack('i', fcntl.ioctl(master, termios.FIONREAD, bytes(4)))")[0]
    )
    saved, before = sb.checkpoint(), repl("state()")
    for change, rebuilt in [
        ("tty.setraw(slave); termios.tcsetwinsize(slave, (5, 9)); os.write(master, b'late')", 0),
        ("os.write(slave, b'late'); os.write(master, b'\\x13half\\x16')", 0),
        ("termios.tcflow(slave, termios.TCOOFF); os.write(master, b'unechoed')", 0),
        ("more = os.openpty(); os.dup(slave); os.dup2(more[1], slave)", 0),
        ("fcntl.ioctl(slave, termios.TIOCNOTTY)", 1),
        ("fcntl.ioctl(slave, termios.TIOCEXCL)", 1),
        ("os.close(master)", 1),
    ]:
        sb.rollback(saved, discard=True)
        repl(change)
        assert sb.rollback(saved, discard=True).rebuilt == rebuilt, change
        assert repl("state()") == before, change
