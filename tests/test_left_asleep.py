"""A group that has not run is not stopped, and its checkpoints are as if it had been."""

import random
import signal
from pathlib import Path

import pytest

from helpers import PYTHON, Repl, eventually, how_many, program, sh

SLEEPER = """
import ctypes, fcntl, mmap, resource, select, socket, subprocess, termios
os.makedirs('home'); os.chdir('home')
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
private = ctypes.create_string_buffer(b'own', 8)
file = open('../file', 'w+'); file.write('text'); file.flush(); fcntl.flock(file, fcntl.LOCK_EX)
with open('../mapped', 'w+') as source:
    source.truncate(4096)
    mapped = mmap.mmap(source.fileno(), 4096)
out, into = os.pipe()
pair = socket.socketpair()
tcp = socket.create_server(('127.0.0.1', 4000))
unix = socket.socket(socket.AF_UNIX); unix.bind(os.path.abspath('../socket')); unix.listen()
thread = threading.Thread(target=threading.Event().wait, daemon=True); thread.start()
child = subprocess.Popen(['sleep', 'infinity'], close_fds=True)
def address(area): return ctypes.addressof(ctypes.c_char.from_buffer(area))
def field(task, name):
    return [line for line in open(f'/proc/self/task/{task}/status') if line.startswith(name)]
def state():
    tasks = os.getpid(), thread.native_id
    return repr([
        private.value, mapped[:3], os.readlink(f'/proc/self/fd/{file.fileno()}'), file.tell(),
        os.getcwd(), [len(select.select([each], [], [], 0)[0]) for each in (out, tcp, unix)],
        [field(task, ('SigPnd', 'ShdPnd')) for task in tasks], child.poll(),
        [(os.getpriority(0, task), len(os.sched_getaffinity(task))) for task in tasks],
        resource.getrlimit(resource.RLIMIT_NOFILE), open('/proc/self/oom_score_adj').read(),
        [line.split('/')[-1] for line in open('/proc/self/maps') if 'mapped' in line],
        [each[:3] for each in nameless]])
nameless = []
"""
NAMELESS = """
memfd = os.memfd_create('memory'); os.ftruncate(memfd, 4096)
nameless += [mmap.mmap(-1, 4096), mmap.mmap(memfd, 4096)]
"""


def poke(place):
    return f"printf new | dd of=/proc/{{pid}}/mem bs=1 seek={{address({place})}} conv=notrunc"


def call(family, address):
    source = f"from socket import *; s = socket({family}); s.connect({address}); s.send(b'x')"
    return f'{PYTHON} -IS -c "{source}"'


MEDDLING = [
    "kill -USR1 {pid}",
    f'{PYTHON} -IS -c "import ctypes; ctypes.CDLL(None).tgkill({{pid}}, {{thread.native_id}}, 10)"',
    "prlimit --pid {pid} --nofile=200:",
    "renice -n 19 -p {thread.native_id}",
    "echo 900 > /proc/{pid}/oom_score_adj",
    "echo text > /proc/{pid}/fd/{into}",
    "kill {child.pid}; until grep -q zombie /proc/{child.pid}/status; do sleep 0.01; done",
    "mv file moved",
    "mv home moved",
    "mv mapped remapped",
    poke("private"),
    poke("mapped"),
    call("AF_INET", "('127.0.0.1', 4000)"),
    call("AF_UNIX", "'socket'"),
]
MEDDLING_IN_NAMELESS = [poke("nameless[0]"), "printf new 1<> /proc/{pid}/fd/{memfd}"]


def on_the_host(repl):
    """The directory in the host's /proc, where a look runs nothing inside."""
    namespace = repl("os.readlink('/proc/self/ns/pid')")
    for each in Path("/proc").glob("[0-9]*"):
        try:
            if str((each / "ns/pid").readlink()) == namespace and f"\t{repl.pid}\nNSpgid" in (
                (each / "status").read_text()
            ):
                return each
        except OSError:
            pass
    raise AssertionError("it is not on the host")


def leaves_alone(process, action):
    def switches():
        texts = [each.read_text() for each in process.glob("task/*/status")]
        return [text[text.index("voluntary_ctxt") :] for text in texts]

    before = switches()
    action()
    return switches() == before


def checkpoint_asleep(sb, process):
    taken = []
    eventually(lambda: leaves_alone(process, lambda: taken.append(sb.checkpoint())))
    return taken[-1]


@pytest.mark.parametrize("more", ["", NAMELESS], ids=["plain", "nameless"])
def test_a_sleeper_is_left_alone_and_saved_whole(sb, restore, more):
    repl = Repl(sb, SLEEPER, more)
    before, process = repl("state()"), on_the_host(repl)
    checkpoint = checkpoint_asleep(sb, process)
    assert leaves_alone(process, lambda: sb.rollback(checkpoint))
    repl("private.value = b'new'; pair[0].send(b'late'); mapped[:3] = b'new'; file.seek(1)")
    repl = repl.inside(there := restore(sb, checkpoint))
    assert repl("state()") == before
    assert repl("[pair[0].send(b'now'), pair[1].recv(9).decode()]") == [3, "now"]
    assert there.exec(["flock", "-n", "file", "true"]).exit_code == 1
    process = on_the_host(repl)
    there.rollback(checkpoint, discard=True)
    eventually(lambda: leaves_alone(process, lambda: there.rollback(checkpoint, discard=True)))
    assert repl("state()") == before


def test_others_are_saved_and_rewound_beside_a_sleeper(sb):
    sleeper, busy = Repl(sb, SLEEPER), Repl(sb, "out, into = os.pipe(); number = 0")
    before, process = sleeper("state()"), on_the_host(sleeper)
    checkpoint_asleep(sb, process)
    saved = []

    def work():
        for number in range(3):
            busy(
                f"number = {number}; os.write(into, b'{number}'); open('n', 'w').write('{number}')"
            )
            saved.append(sb.checkpoint())
        assert sb.rollback(saved[1]).rebuilt == 0

    assert leaves_alone(process, work)
    question = "[number, os.read(out, 9).decode(), open('n').read()]"
    assert busy(question) == [1, "01", "1"]
    fork = sb.fork(1, saved[2])[0]
    assert busy.inside(fork)(question) == [2, "012", "2"]
    assert sleeper.inside(fork)("state()") == before == sleeper("state()")


@pytest.mark.parametrize(
    "more, scripts", [("", MEDDLING), (NAMELESS, MEDDLING_IN_NAMELESS)], ids=["plain", "nameless"]
)
def test_what_others_do_to_a_sleeper_is_saved_and_undone(sb, more, scripts):
    repl = Repl(sb, SLEEPER, more, "pid = os.getpid()")
    for script in [repl(f"f{script!r}") for script in scripts]:
        before = repl("state()")
        clean = checkpoint_asleep(sb, on_the_host(repl))
        sh(sb, script)
        meddled = sb.checkpoint()
        with sb.fork(1, meddled)[0] as fork:
            assert repl.inside(fork)("state()") == repl("state()") != before, script
        sb.rollback(clean, discard=True)
        process = on_the_host(repl)
        eventually(lambda p=process, c=clean: leaves_alone(p, lambda: sb.rollback(c, discard=True)))
        sh(sb, script)
        sb.rollback(clean, discard=True)
        assert repl("state()") == before, script


def test_a_sleepers_socket_can_lose_its_file(sb):
    repl = Repl(sb, SLEEPER)
    checkpoint_asleep(sb, on_the_host(repl))
    sh(sb, "mv socket moved")
    sh(sb.fork(1, sb.checkpoint())[0], call("AF_UNIX", "'moved'"))


def test_a_pipe_that_another_has_opened_stays_one_pipe(sb):
    sleeper, other = Repl(sb, SLEEPER), Repl(sb)
    into = sleeper("into")
    checkpoint_asleep(sb, on_the_host(sleeper))
    other(f"into = os.open('/proc/{sleeper.pid}/fd/{into}', os.O_WRONLY)")
    fork = sb.fork(1, sb.checkpoint())[0]
    other.inside(fork)("os.write(into, b'text')")
    assert sleeper.inside(fork)("os.read(out, 9).decode()") == "text"


def test_processes_that_wake_at_random_moments_stay_whole(sb):
    chance = random.Random(17)
    wakers = [sb.spawn([PYTHON, "-IS", "-c", program("waker"), f"w{n}", str(n)]) for n in range(3)]
    assert [each.readline() for each in wakers] == [b"ready\n"] * 3
    sent, rebuilt, saved = 0, 0, {sb.checkpoint(): 0}

    def check(sandbox, signals):
        for each in [sandbox.process(waker.pid) for waker in wakers]:
            sh(sandbox, f"kill -{signal.SIGUSR2} {each.pid} || true")
            answer = each.readline(timeout=60).split()
            assert answer, each.read(stderr=True)
        assert int(answer[1]) == signals

    for _ in range(how_many("WAKINGS", quick=300, full=600)):
        roll = chance.random()
        if roll < 0.6:
            saved[sb.checkpoint()] = sent
        elif roll < 0.97:
            target = chance.choice(list(saved)[-2:])
            rebuilt += sb.rollback(target, discard=roll < 0.8).rebuilt
            sent = saved[target]
        else:
            sh(sb, f"kill -{signal.SIGUSR1} {wakers[-1].pid}")
            check(sb, sent := sent + 1)
    # One that wakes amid a rollback may see its files go back and end, before it is restored itself.
    assert rebuilt <= 2
    for target in chance.sample(list(saved), 8):
        with sb.fork(1, target)[0] as fork:
            check(fork, saved[target])
    check(sb, sent)
