"""Stock programs come back with their state."""

import glob
import os
import random
import time

import pytest

from helpers import IS_ROOT, PYTHON, SOURCE, Repl, by_rewind_when_quick, eventually, ok, sh, until


def test_tmux_with_a_variable_a_repl_and_a_stopped_job(sb, restore):
    def type_in(sandbox, pane, keys, expected):
        sandbox.exec(["tmux", "send-keys", "-t", pane, *keys])
        eventually(lambda: expected in sh(sandbox, f"tmux capture-pane -p -t {pane}"))

    sh(sb, f"tmux -f /dev/null new -d 'bash --norc'; tmux new-window -d {PYTHON}")
    type_in(sb, ":1", ["n = 6 * 7; n", "Enter"], "42")
    type_in(sb, ":0", ["x=kept; sh -c 'echo up$$; exec sleep 300' | tr u U", "Enter"], "sleep")
    eventually(lambda: "sleep 300" in [row["command"] for row in sb.ps()])
    type_in(sb, ":0", ["C-z"], "Stopped")
    saved = sb.checkpoint()
    sh(sb, "tmux kill-server")
    sb = restore(sb, saved, changed=True)
    type_in(sb, ":1", ["n + 1", "Enter"], "43")
    sb.exec("tmux send-keys -t :0 fg Enter")
    eventually(lambda: "T" not in [row["state"] for row in sb.ps()])
    type_in(sb, ":0", ["C-c"], "^C")
    sh(sb, "tmux resize-window -t :0 -x 66 -y 22")
    type_in(sb, ":0", ["echo $x $(stty size </dev/tty) $(jobs | wc -l)", "Enter"], "kept 22 66 0")


@by_rewind_when_quick
def test_postgres(sb, restore):
    tools = sorted(glob.glob("/usr/lib/postgresql/*/bin"))[-1]
    user = "cd /tmp; " + (
        "setpriv --reuid nobody --regid nogroup --clear-groups " if IS_ROOT else ""
    )

    def sql(sandbox, query):
        return sh(sandbox, f"{user}psql -h /tmp -tA postgres -c '{query}'")

    control = f"{user}{tools}/pg_ctl -D /tmp/db -l /tmp/log"
    sh(sb, f"{user}{tools}/initdb -N /tmp/db; {control} -o '-k /tmp -c shared_buffers=4MB' start")
    sql(sb, "create table t as select generate_series(1, 100)")
    saved = sb.checkpoint()
    sql(sb, "drop table t")
    sh(sb, f"{control} stop")
    sb = restore(sb, saved, changed=True)
    one, other = sb.fork(2)
    sql(one, "insert into t values (101)")
    counts = [sql(each, "select count(*) from t") for each in (sb, one, other)]
    assert counts == ["100", "101", "100"]
    assert b"recovery" not in sb.read_file("/tmp/log")


def test_kernel_randomness_differs_between_forks(sb):
    source = (
        "import os, sys, uuid\nfor _ in sys.stdin: print(os.urandom(9), uuid.uuid4(), flush=True)"
    )
    process = sb.spawn([PYTHON, "-c", source])
    process.write(b"\n")
    lines = {process.readline()}
    for fork in sb.fork(3):
        fork.process(process.pid).write(b"\n")
        lines.add(fork.process(process.pid).readline())
    assert len(lines) == 4


@by_rewind_when_quick
def test_a_node_server(sb, restore):
    server = "let n = 0; http.createServer((_, r) => r.end(String(++n))).listen(8000)"
    ask = """node -e 'fetch("http://127.0.0.1:8000").then(r => r.text()).then(console.log)'"""
    ok("exec", sb.name, "--detach", "--", "node", "-e", server)
    eventually(lambda: sb.exec(ask).exit_code == 0)
    saved = sb.checkpoint()
    assert [sh(sb, ask), sh(sb, ask)] == ["2", "3"]
    assert sh(restore(sb, saved), ask) == "2"


@by_rewind_when_quick
def test_redis_and_its_client_under_load(sb, restore):
    ok(
        "exec",
        sb.name,
        "--detach",
        "--",
        "redis-server",
        "--save",
        "",
        "--unixsocket",
        "/tmp/redis",
    )
    eventually(lambda: sb.exec("redis-cli ping").stdout == "PONG\n")
    client = """import socket, itertools
s = socket.create_connection(("127.0.0.1", 6379)).makefile("rwb", buffering=0)
for n in itertools.count(1):
    s.write(b"incr n\\r\\n")
    assert s.readline() == b":%d\\r\\n" % n"""
    counting = sb.spawn(["python3", "-c", client])
    eventually(lambda: sh(sb, "redis-cli get n"))
    for checkpoint in [sb.checkpoint() for _ in range(60)][::-7]:
        there = restore(sb, checkpoint)
        start = int(sh(there, "redis-cli -s /tmp/redis get n") or 0)
        eventually(lambda: int(sh(there, "redis-cli get n") or 0) > start + 50)  # noqa: B023
        assert counting.pid in [row["pid"] for row in there.ps()]
        if there is not sb:
            there.destroy()


def test_timers_and_signals_get_through_constant_checkpoints(sb):
    node = sb.spawn(["node", "-e", "setTimeout(() => console.log('fired'), 500)"])
    source = """import ctypes, os, select, signal
libc, epoll, event = ctypes.CDLL(None), select.epoll(), ctypes.create_string_buffer(12)
print(libc.poll(0, 0, 200), libc.usleep(200000), libc.epoll_wait(epoll.fileno(), event, 1, 200))
signal.signal(signal.SIGALRM, lambda *_: None); signal.alarm(1)
print(libc.epoll_wait(epoll.fileno(), event, 1, -1))"""
    python = sb.spawn([PYTHON, "-c", source])
    eventually(lambda: sb.checkpoint() and not sb.ps())
    assert (node.read(), python.read().split()) == (b"fired\n", [b"0", b"0", b"0", b"-1"])


def every_way(sandbox, checkpoint):
    """For programs that take too long to start three times."""
    sandbox.rollback(checkpoint)
    yield sandbox
    sandbox.rollback(checkpoint, rebuild=True)
    yield sandbox
    yield sandbox.fork(1, checkpoint)[0]


@pytest.mark.parametrize(
    ("source", "command"),
    [
        ("server.go", "go build server.go && exec ./server"),
        pytest.param("Server.java", "exec java Server.java", marks=pytest.mark.long),
    ],
)
def test_go_and_java_servers(sb, source, command):
    def ask(sandbox):
        return int(sh(sandbox, "curl -s 127.0.0.1:8000"))

    sb.copy_in(SOURCE / "tests/programs" / source, ".")
    server = sb.spawn(command)
    assert server.readline(timeout=120) == b"up\n", server.read(stderr=True)
    assert [ask(sb) for _ in range(3)] == [1, 2, 3]
    saved = sb.checkpoint()
    ask(sb)
    for each in every_way(sb, saved):
        assert [ask(each), ask(each)] == [4, 5]


@pytest.mark.long
def test_a_jupyter_kernel_with_a_large_array(sb):
    client = Repl(
        sb,
        "from jupyter_client.manager import start_new_kernel; manager, kernel = start_new_kernel()",
        "def run(code):\n"
        " reply = kernel.execute_interactive(code, user_expressions={'sum': 'int(array.sum())'})\n"
        " return int(reply['content']['user_expressions']['sum']['data']['text/plain'])",
    )
    assert client("run('import numpy; array = numpy.ones(25_000_000)')") == 25_000_000
    saved = sb.checkpoint()
    assert client("run('array[::2] = 0')") == 12_500_000
    for each in every_way(sb, saved):
        assert client.inside(each)("run('array[:9] += 1')") == 25_000_009


@by_rewind_when_quick
def test_clocks_go_on_after_a_rollback(sb, restore):
    script = "setInterval(() => console.log(Number(process.hrtime.bigint()) / 1e9, Date.now() / 1e3), 100)"
    ticker = sb.spawn(["node", "-e", script])
    ticker.readline()
    saved = sb.checkpoint()
    seen = [float(ticker.readline().split()[0]) for _ in range(10)]
    start = time.time()
    ticker = restore(sb, saved).process(ticker.pid)
    ticks = [[float(word) for word in ticker.readline().split()] for _ in range(12)]
    fresh = [monotonic for monotonic, wall in ticks if wall >= start]
    assert fresh and fresh[0] > seen[-1] and ticks[-1][1] <= time.time()
    assert fresh[-1] - fresh[0] > 0.09 * (len(fresh) - 2), "it caught up in a burst"


@pytest.mark.long
def test_a_stack_under_load_survives_at_random_moments(sb):
    """DELTABOX_TEST_OPERATIONS sets how long."""
    rng = random.Random(1)
    sb.spawn('exec redis-server --save "" >/dev/null')
    sb.spawn(
        ["node", "-e", "let n = 0; http.createServer((_, r) => r.end(String(++n))).listen(8000)"]
    )
    sb.spawn(["bash"])
    until(sb, "redis-cli ping && (: </dev/tcp/127.0.0.1/8000)")
    client = Repl(
        sb,
        """
import http.client, socket
redis = socket.create_connection(('127.0.0.1', 6379)).makefile('rwb', buffering=0)
web, n = http.client.HTTPConnection('127.0.0.1', 8000), 0
def load():
    global n
    while True:
        n += 1; redis.write(b'incr n\\r\\n'); assert redis.readline() == b':%d\\r\\n' % n
        web.request('GET', '/'); assert int(web.getresponse().read()) == n
(thread := threading.Thread(target=load)).start()
""",
    )
    saved = [sb.checkpoint()]
    for step in range(int(os.environ.get("DELTABOX_TEST_OPERATIONS", "200"))):
        time.sleep(rng.random() / 500)
        if rng.random() < 0.5:
            saved = [*saved[-20:], sb.checkpoint()]
        else:
            sb.rollback(rng.choice(saved), discard=True)
        if step % 100 == 99:
            goal = client("n") + 3
            eventually(lambda: client("n") > goal)  # noqa: B023
            sb.gc(saved)
