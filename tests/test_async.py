"""The API for asyncio: equal to the blocking one, with no threads, and safe to cancel."""

import asyncio
import ctypes
import gc
import inspect
import json
import os
import resource
import signal
import threading
from contextlib import contextmanager

import pytest

import deltabox
from deltabox import AsyncSandbox, Sandbox, aio
from helpers import eventually, keeper_of, ok

# What waits for nothing, and so is the same plain call in both.
IMMEDIATE = {"process", "speculate"}
RENAMED = {"sync": "sync_from_host", "__enter__": "__aenter__", "__exit__": "__aexit__"}
PUBLIC = {name: getattr(deltabox, name) for name in deltabox.__all__}
TWINS = [name for name in PUBLIC if f"Async{name}" in PUBLIC]


def methods(kind):
    return {
        name: getattr(kind, name)
        for name in dir(kind)
        if (name[0] != "_" or name in {*RENAMED, *RENAMED.values()})
        and callable(getattr(kind, name))
    }


def assert_equal(blocking, asynchronous):
    assert {RENAMED.get(name, name) for name in blocking} == set(asynchronous)
    for name, function in blocking.items():
        twin = asynchronous[RENAMED.get(name, name)]
        expected = str(inspect.signature(function))
        for kind in TWINS:
            expected = expected.replace(kind, f"Async{kind}")
        found = str(inspect.signature(twin))
        if name == "speculate":
            found = found.replace("AsyncIterator", "Iterator")
        assert found == expected, name
        assert inspect.iscoroutinefunction(twin) == (name not in IMMEDIATE), name
        # Only what is written as steps can wait on the loop.
        assert name in IMMEDIATE or hasattr(function, "__wrapped__") or name[0] == "_", name


@pytest.mark.parametrize("name", TWINS)
def test_a_class_equals_its_twin(name):
    assert_equal(methods(PUBLIC[name]), methods(PUBLIC[f"Async{name}"]))


def test_the_functions_equal_their_twins():
    twins = {name: each for name, each in vars(aio).items() if hasattr(each, "__wrapped__")}
    assert_equal({name: each for name, each in PUBLIC.items() if inspect.isfunction(each)}, twins)


def test_every_class_that_waits_has_a_twin():
    for name, kind in PUBLIC.items():
        if inspect.isclass(kind) and not name.startswith("Async"):
            waits = any(hasattr(each, "__wrapped__") for each in methods(kind).values())
            assert waits == (name in TWINS), name


def test_asyncio(workspace):
    async def main():
        async with await deltabox.AsyncSandbox.create(workspace) as sb:
            shell = await sb.spawn(["sh"])
            async with sb.speculate():
                await shell.write(b"n=1; rm a; echo done\n")
                assert await shell.readline() == b"done\n"
            for slow in (shell.readline(), sb.exec(["sleep", "300"])):
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(slow, 0.05)
            assert [row["command"] for row in await sb.ps()] == ["sh"]
            for each in (sb, *await sb.fork(2)):
                await each.process(shell.pid).write(b"echo $n $(cat a)\n")
                assert await each.process(shell.pid).readline() == b"first\n"
            meet = "touch /tmp/$$; until [ $(ls /tmp | grep -c '^[0-9]') = 20 ]; do sleep .05; done"
            assert not any(
                each.exit_code for each in await asyncio.gather(*(sb.exec(meet) for _ in range(20)))
            )

    asyncio.run(main())


def test_arguments_results_and_errors(sb):
    async def main(box):
        result = await box.exec("cat; echo $X >&2; exit 3", input="in", env={"X": "é"}, timeout=60)
        assert (result.stdout, result.stderr, result.exit_code) == ("in", "é\n", 3)
        data = os.urandom(3 << 20)
        await box.write_file("big", data)
        assert await box.read_file("big") == data
        # This request is larger than a socket's buffer.
        assert (await box.exec(["sh", "-c", "echo $#", *["x" * 99999] * 8])).stdout == "7\n"
        assert await box.diff(paths="big") == sb.diff(paths="big") != b""
        assert await aio.gc_undo(days=1.5) == deltabox.gc_undo(days=1.5)
        process = await box.spawn("printf part; sleep 300")
        assert await process.read(2) == b"pa" and await process.readline(0.01) == b"rt"
        with pytest.raises(deltabox.Timeout):
            await process.wait(timeout=0.01)
        with pytest.raises(ctypes.ArgumentError):
            await box.process(1.5).kill()
        failures = await asyncio.gather(
            *(box.read_file(f"missing{n}") for n in range(5)), return_exceptions=True
        )
        for n, failure in enumerate(failures):
            assert isinstance(failure, deltabox.NotFound) and f"missing{n}" in str(failure)

    asyncio.run(main(AsyncSandbox(sb)))


@contextmanager
def descriptors_up_to(count):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def count(what):
    gc.collect()
    return len(os.listdir(f"/proc/self/{what}"))


def test_a_thousand_waiting_calls_take_no_thread(sb):
    async def main(box):
        threads, descriptors = count("task"), count("fd")
        cat = await box.spawn(["cat"])
        waits = [asyncio.ensure_future(cat.wait()) for _ in range(1000)]
        flood = asyncio.ensure_future(box.exec(["yes"], max_output=1))
        assert (await box.exec("echo on")).stdout == "on\n"
        assert count("task") == threads and not any(each.done() for each in (flood, *waits))
        await cat.close_stdin()
        assert await asyncio.gather(*waits) == [0] * 1000
        assert count("fd") < descriptors + 50

    with descriptors_up_to(2048):
        asyncio.run(main(AsyncSandbox(sb)))
    assert sb.ps() == []


def test_output_is_never_lost_for_want_of_descriptors(sb):
    sb.exec("true")
    held = [os.open("/", os.O_RDONLY)]
    with descriptors_up_to(held[0] + 2), pytest.raises(deltabox.Error, match="ulimit -n"):
        sb.exec("echo lost")
    os.close(held[0])


def test_no_call_blocks_the_loop(sb):
    """The keeper is stopped, and only the loop can continue it."""
    keeper = keeper_of(sb)

    async def main(box):
        os.kill(keeper, signal.SIGSTOP)
        try:
            calls = box.checkpoint(), box.status(), box.exec(["true", *["x" * 99999] * 8])
            done, pending = await asyncio.wait(map(asyncio.ensure_future, calls), timeout=0.05)
        finally:
            os.kill(keeper, signal.SIGCONT)
        assert not done and len(await asyncio.gather(*pending)) == 3

    asyncio.run(main(AsyncSandbox(sb)))


def test_callbacks_run_on_the_loop(sb):
    seen = []

    def note(*what):
        # A blocking call within a callback is an ordinary one.
        seen.append((asyncio.current_task(), threading.get_ident(), sb.read_file("a"), *what))

    async def main(box):
        await box.exec("echo out", on_output=note, on_start=lambda process: note(type(process)))
        here = asyncio.current_task(), threading.get_ident(), b"first\n"
        assert seen == [(*here, deltabox.AsyncProcess), (*here, 1, b"out\n")]
        with pytest.raises(ZeroDivisionError):
            await box.exec("echo; sleep 300", on_output=lambda *_: 1 / 0)
        with pytest.raises(TypeError, match="ordinary function"):
            await box.exec("echo", on_output=lambda *_: asyncio.sleep(0))

    asyncio.run(main(AsyncSandbox(sb)))


MANY_FILES = "mkdir many; cd many; seq -f %0200g 4000 | xargs touch"


async def beside_blocking_calls(sb, call):
    task = asyncio.ensure_future(call)
    while not task.done():
        await asyncio.sleep(0)
        sb.log()
    return task.result()


def test_large_requests_and_replies_outlast_a_busy_loop(sb):
    box, words = AsyncSandbox(sb), ["x" * 100000] * 8
    echoed = asyncio.run(beside_blocking_calls(sb, box.exec(["echo", *words])))
    assert echoed.stdout.split() == words
    sb.exec(MANY_FILES)
    assert len(asyncio.run(beside_blocking_calls(sb, box.list_dir("many")))) == 4000


@pytest.mark.long
def test_a_reply_that_is_cut_short_fails(workspace, use_store):
    use_store("own")
    sb = Sandbox.create(workspace)
    sb.exec(MANY_FILES)
    resource.prlimit(keeper_of(sb), resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    with pytest.raises(deltabox.Error):
        asyncio.run(beside_blocking_calls(sb, AsyncSandbox(sb).list_dir("many")))
    assert len(sb.list_dir("many")) == 4000


async def cancel_after(turns, call):
    task = asyncio.ensure_future(call)
    for _ in range(turns):
        await asyncio.sleep(0)
    while task.cancel():  # again and again, as anyio does
        await asyncio.sleep(0.001)
    return task


def test_cancelling_leaves_nothing(workspace, use_store):
    use_store("own")

    async def main(box):
        for turns in (1, 2, 30, 300):
            for call in (
                box.exec("sleep 300 & sleep 300"),
                box.spawn(["sleep", "300"]),
                box.fork(2),
                AsyncSandbox.create(workspace),
            ):
                task = await cancel_after(turns, call)
                if task.cancelled():
                    continue
                made = task.result()
                for each in made if isinstance(made, list) else [made]:
                    await (each.destroy() if hasattr(each, "destroy") else each.kill())
            eventually(lambda: box.sync.ps() == [])
            assert [row["name"] for row in json.loads(ok("ls", "--json"))] == [box.name]

    descriptors = count("fd")
    with Sandbox.create(workspace) as sb:
        asyncio.run(main(AsyncSandbox(sb)))
    del sb
    assert count("fd") == descriptors


def test_a_shell_lives_through_cancelling(sb):
    async def main(box):
        shell, started = await box.shell(), asyncio.Event()
        busy = shell.run("x=1; echo; sleep 300", on_output=lambda *_: started.set())
        busy = asyncio.ensure_future(busy)
        await started.wait()
        assert (await cancel_after(10, shell.run("x=2"))).cancelled()
        assert (await cancel_after(0, busy)).cancelled()
        results = await asyncio.gather(*(shell.run(f"echo $x {n}") for n in range(10)))
        assert [each.stdout for each in results] == [f"1 {n}\n" for n in range(10)]

    asyncio.run(main(AsyncSandbox(sb)))


def test_a_cancelled_read_takes_no_output(sb):
    async def main(box):
        cat = await box.spawn(["cat"])
        for turns in range(1, 20):
            await cat.write(b"x")
            task = await cancel_after(turns, cat.read())
            assert (await cat.read(timeout=20) if task.cancelled() else task.result()) == b"x"

    asyncio.run(main(AsyncSandbox(sb)))


def test_a_cancelled_write_is_finished_unless_it_is_stuck(sb):
    async def main(box):
        assert (await cancel_after(1, box.write_file("a", b"x" * 999999))).cancelled()
        assert await box.read_file("a") == b"x" * 999999
        await box.exec("mkfifo stuck")
        assert (await cancel_after(1, box.write_file("stuck", b"x"))).cancelled()

    asyncio.run(main(AsyncSandbox(sb)))
    eventually(lambda: sb.ps() == [])
