"""The same classes for asyncio. Each method runs the steps of its blocking twin."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import wraps
from inspect import signature
from typing import Any, Concatenate, Generic, TypeVar

from ._errors import NotFound
from ._native import StrPath
from ._process import Process
from ._repl import Kernel, Shell
from ._results import Checkpoint, ExecResult
from ._sandbox import CommandLine, Listed, Sandbox
from ._steps import P, Steps, T, steps_of
from ._tasks import run

S = TypeVar("S")
S_co = TypeVar("S_co", covariant=True)
U = TypeVar("U")


class _Twin(Generic[S_co]):
    def __init__(self, sync: S_co) -> None:
        self.sync = sync


def _making(
    method: Callable[Concatenate[S, P], T],
    wrap: Callable[[T], U],
    undo: Callable[[T], Steps[object]] | None,
) -> Callable[Concatenate[_Twin[S], P], Coroutine[Any, Any, U]]:
    """The twin of a method whose result has a twin too, or is to be undone after cancelling."""

    async def twin(self: _Twin[S], /, *arguments: P.args, **keywords: P.kwargs) -> U:
        return wrap(await run(steps_of(method, self.sync, *arguments, **keywords), undo))

    wrapped: Any = wraps(method)(twin)
    if isinstance(wrap, type):
        wrapped.__signature__ = signature(method).replace(return_annotation=wrap.__name__)
    return twin


def _twin(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[_Twin[S], P], Coroutine[Any, Any, T]]:
    return _making(method, lambda result: result, None)


def _kill(process: Process) -> Steps[None]:
    yield from steps_of(process.kill)
    yield from steps_of(process.wait)


def _destroy(sandbox: Sandbox) -> Steps[None]:
    return steps_of(sandbox.destroy)


def _destroy_all(sandboxes: Iterable[Sandbox]) -> Steps[None]:
    for sandbox in sandboxes:
        with suppress(NotFound):
            yield from _destroy(sandbox)


class AsyncProcess(_Twin[Process]):
    """Like Process, which is its `sync`."""

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.pid = process.pid

    write = _twin(Process.write)
    read = _twin(Process.read)
    readline = _twin(Process.readline)
    wait = _twin(Process.wait)
    close_stdin = _twin(Process.close_stdin)
    resize = _twin(Process.resize)
    signal = _twin(Process.signal)
    kill = _twin(Process.kill)


class AsyncShell(_Twin[Shell]):
    """Like Shell, which is its `sync`. Cancelling `run` interrupts the command."""

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.name = shell.name

    run = _twin(Shell.run)
    interrupt = _twin(Shell.interrupt)
    restart = _twin(Shell.restart)
    remove = _twin(Shell.remove)


class AsyncKernel(_Twin[Kernel]):
    """Like Kernel, which is its `sync`. Cancelling `run` interrupts the cell."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.name = kernel.name

    run = _twin(Kernel.run)
    interrupt = _twin(Kernel.interrupt)
    restart = _twin(Kernel.restart)
    remove = _twin(Kernel.remove)


class AsyncSandbox(_Twin[Sandbox]):
    """Like Sandbox, which is its `sync`. Cancelling `exec` kills the command."""

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox)
        self.name = sandbox.name

    @classmethod
    async def create(
        cls, workspace: StrPath | None = None, *, name: str | None = None, **policy: Any
    ) -> AsyncSandbox:
        return cls(await run(steps_of(Sandbox.create, workspace, name=name, **policy), _destroy))

    @classmethod
    async def connect(cls, name: str) -> AsyncSandbox:
        return cls(await run(steps_of(Sandbox.connect, name)))

    @classmethod
    async def import_archive(
        cls, path: StrPath, *, name: str | None = None, **policy: Any
    ) -> AsyncSandbox:
        return cls(await run(steps_of(Sandbox.import_archive, path, name=name, **policy), _destroy))

    async def __aenter__(self) -> AsyncSandbox:
        await run(steps_of(self.sync.__enter__))
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(NotFound):
            await self.destroy()

    def __repr__(self) -> str:
        return f"AsyncSandbox({self.name!r})"

    async def exec(
        self,
        command: CommandLine,
        *,
        timeout: float | None = None,
        input: bytes | str = b"",
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        max_output: int = 16 << 20,
        on_output: Callable[[int, bytes], object] | None = None,
        on_start: Callable[[AsyncProcess], object] | None = None,
    ) -> ExecResult:
        """`on_output` and `on_start` are ordinary functions, and are called on the loop."""
        steps = steps_of(
            self.sync.exec,
            command,
            timeout=timeout,
            input=input,
            cwd=cwd,
            env=env,
            user=user,
            max_output=max_output,
            on_output=on_output,
            on_start=on_start and (lambda process: on_start(AsyncProcess(process))),
        )
        return await run(steps)

    def process(self, pid: int) -> AsyncProcess:
        return AsyncProcess(self.sync.process(pid))

    async def fork(
        self,
        count: int = 1,
        checkpoint: Checkpoint | str | None = None,
        *,
        name: str | None = None,
        **policy: Any,
    ) -> list[AsyncSandbox]:
        steps = steps_of(self.sync.fork, count, checkpoint, name=name, **policy)
        forks = await run(steps, _destroy_all)
        return [type(self)(fork) for fork in forks]

    @asynccontextmanager
    async def speculate(self) -> AsyncIterator[Checkpoint]:
        checkpoint = await self.checkpoint()
        try:
            yield checkpoint
        finally:
            await self.rollback(checkpoint, discard=True)

    spawn = _making(Sandbox.spawn, AsyncProcess, _kill)
    shell = _making(Sandbox.shell, AsyncShell, None)
    kernel = _making(Sandbox.kernel, AsyncKernel, None)
    run_code = _twin(Sandbox.run_code)
    repls = _twin(Sandbox.repls)
    checkpoint = _twin(Sandbox.checkpoint)
    rollback = _twin(Sandbox.rollback)
    save_template = _twin(Sandbox.save_template)
    commit_image = _twin(Sandbox.commit_image)
    renew = _twin(Sandbox.renew)
    own = _twin(Sandbox.own)
    info = _twin(Sandbox.info)
    tag = _twin(Sandbox.tag)
    gc = _twin(Sandbox.gc)
    log = _twin(Sandbox.log)
    ps = _twin(Sandbox.ps)
    hidden = _twin(Sandbox.hidden)
    request = _twin(Sandbox.request)
    policy = _twin(Sandbox.policy)
    refusals = _twin(Sandbox.refusals)
    read_file = _twin(Sandbox.read_file)
    write_file = _twin(Sandbox.write_file)
    stat = _twin(Sandbox.stat)
    list_dir = _twin(Sandbox.list_dir)
    copy_in = _twin(Sandbox.copy_in)
    copy_out = _twin(Sandbox.copy_out)
    status = _twin(Sandbox.status)
    sync_from_host = _twin(Sandbox.sync)
    diff = _twin(Sandbox.diff)
    commit = _twin(Sandbox.commit)
    export = _twin(Sandbox.export)
    destroy = _twin(Sandbox.destroy)

    @staticmethod
    async def list(*, labels: Mapping[str, str | None] | None = None) -> list[Listed]:
        return await run(steps_of(Sandbox.list, labels=labels))
