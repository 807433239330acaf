"""The same calls for asyncio. Each runs in a thread."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from ._errors import Error, NotFound, Timeout
from ._native import StrPath
from ._process import Process
from ._results import Checkpoint, ExecResult
from ._sandbox import CommandLine, Sandbox

P = ParamSpec("P")
T = TypeVar("T")


@cache
def _threads(_pid: int) -> ThreadPoolExecutor:
    """asyncio's own has too few for commands that wait. Threads do not pass to a forked child."""
    return ThreadPoolExecutor(4096, "deltabox")


async def _call(
    work: Callable[[], T],
    undo: Callable[[T], object] | None = None,
    stop: Callable[[], object] | None = None,
) -> T:
    """A cancelled call is over when this raises, and what it made is given to `undo`."""
    future = asyncio.wrap_future(_threads(os.getpid()).submit(work))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        if stop:
            stop()
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        if not future.exception() and undo:
            undo(future.result())
        raise


def _in_thread(
    method: Callable[Concatenate[Sandbox, P], T],
) -> Callable[Concatenate[AsyncSandbox, P], Coroutine[Any, Any, T]]:
    async def call(self: AsyncSandbox, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await _call(lambda: method(self.sync, *arguments, **keywords))

    wraps(method)(call)
    return call


async def _poll(attempt: Callable[[], T]) -> T:
    """A thread that was left waiting by a cancelled call would swallow the next output."""
    pause = 0.0001
    while True:
        with suppress(Timeout):
            return attempt()
        await asyncio.sleep(pause := min(pause * 1.5, 0.01))


class AsyncProcess:
    """Like Process. Use `asyncio.wait_for` for a timeout."""

    def __init__(self, process: Process) -> None:
        self.sync, self.pid = process, process.pid

    async def write(self, data: bytes) -> None:
        async def write_part(part: bytes) -> None:
            await _poll(lambda: self.sync.write(part, 0))

        for start in range(0, len(data), 4096):  # a pipe takes so much whole or not at all
            await write_part(data[start : start + 4096])

    async def read(self, size: int = 65536, *, stderr: bool = False) -> bytes:
        return await _poll(lambda: self.sync.read(size, 0, stderr=stderr))

    async def readline(self, *, stderr: bool = False) -> bytes:
        parts = [b"\0"]
        while parts[-1] and not parts[-1].endswith(b"\n"):
            parts.append(await _poll(lambda: self.sync.readline(0, stderr=stderr)))
        return b"".join(parts[1:])

    async def wait(self) -> int:
        return await _poll(lambda: self.sync.wait(0))

    async def close_stdin(self) -> None:
        await _call(self.sync.close_stdin)

    async def resize(self, rows: int, columns: int) -> None:
        await _call(lambda: self.sync.resize(rows, columns))

    async def kill(self) -> None:
        await _call(self.sync.kill)


class AsyncSandbox:
    """Like Sandbox, which is its `sync`. Cancelling `exec` kills the command."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sync, self.name = sandbox, sandbox.name

    @classmethod
    async def create(cls, workspace: StrPath | None = None, **options: Any) -> AsyncSandbox:
        return cls(await _call(lambda: Sandbox.create(workspace, **options), Sandbox.destroy))

    @classmethod
    async def connect(cls, name: str) -> AsyncSandbox:
        return cls(await _call(lambda: Sandbox.connect(name)))

    @classmethod
    async def import_archive(cls, path: StrPath, **options: Any) -> AsyncSandbox:
        return cls(await _call(lambda: Sandbox.import_archive(path, **options), Sandbox.destroy))

    async def __aenter__(self) -> AsyncSandbox:
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(NotFound):
            await self.destroy()

    async def exec(self, command: CommandLine, **options: Any) -> ExecResult:
        """`on_output` is called in another thread."""
        started: list[Process] = []
        cancelled = threading.Event()

        def stop() -> None:
            cancelled.set()
            for process in started:
                with suppress(Error):
                    process.kill()

        def note(process: Process) -> None:
            started.append(process)
            if cancelled.is_set():
                stop()

        return await _call(lambda: self.sync.exec(command, on_start=note, **options), stop=stop)

    async def spawn(self, command: CommandLine, **options: Any) -> AsyncProcess:
        return AsyncProcess(await _call(lambda: self.sync.spawn(command, **options), Process.kill))

    def process(self, pid: int) -> AsyncProcess:
        return AsyncProcess(self.sync.process(pid))

    async def fork(
        self, count: int = 1, checkpoint: Checkpoint | str | None = None
    ) -> list[AsyncSandbox]:
        def destroy(forks: list[Sandbox]) -> None:
            for fork in forks:
                fork.destroy()

        return [
            type(self)(fork)
            for fork in await _call(lambda: self.sync.fork(count, checkpoint), destroy)
        ]

    @asynccontextmanager
    async def speculate(self) -> AsyncIterator[Checkpoint]:
        checkpoint = await self.checkpoint()
        try:
            yield checkpoint
        finally:
            await self.rollback(checkpoint, discard=True)

    checkpoint = _in_thread(Sandbox.checkpoint)
    rollback = _in_thread(Sandbox.rollback)
    tag = _in_thread(Sandbox.tag)
    gc = _in_thread(Sandbox.gc)
    log = _in_thread(Sandbox.log)
    ps = _in_thread(Sandbox.ps)
    hidden = _in_thread(Sandbox.hidden)
    request = _in_thread(Sandbox.request)
    policy = _in_thread(Sandbox.policy)
    refusals = _in_thread(Sandbox.refusals)
    read_file = _in_thread(Sandbox.read_file)
    write_file = _in_thread(Sandbox.write_file)
    copy_in = _in_thread(Sandbox.copy_in)
    copy_out = _in_thread(Sandbox.copy_out)
    status = _in_thread(Sandbox.status)
    sync_from_host = _in_thread(Sandbox.sync)
    diff = _in_thread(Sandbox.diff)
    commit = _in_thread(Sandbox.commit)
    export = _in_thread(Sandbox.export)
    destroy = _in_thread(Sandbox.destroy)
