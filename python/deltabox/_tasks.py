"""Runs the steps of a call on asyncio's loop, each as a task of the library.

Cancelling is like a signal in the blocking API: it is raised in the steps where a wait for a command
is interrupted. A request is always finished, and what it made is then undone.
"""

from __future__ import annotations

import asyncio
import errno
import select
from collections.abc import Callable, Coroutine
from contextlib import suppress
from ctypes import byref, c_double, c_int, c_void_p
from functools import wraps
from itertools import zip_longest
from typing import Any

from . import _native as native
from ._errors import Error
from ._native import check, lib
from ._steps import Call, P, Steps, T, steps_of


def _pack(function: Any, arguments: tuple[Any, ...]) -> native.Call:
    """Converts the arguments as ctypes would."""
    words, doubles = [], []
    for argument, kind in zip_longest(arguments, function.argtypes or ()):
        value = getattr(argument, "_as_parameter_", argument)
        if kind:
            kind.from_param(value)  # raises if it does not fit
        if isinstance(value, c_double):
            doubles.append(value.value)
        elif kind is c_double:
            doubles.append(value)
        elif isinstance(value, native.INTEGERS):
            words.append(value.value or 0)
        else:
            words.append(value if isinstance(value, int) else native.address(value))
    return native.Call(native.address(function), tuple(words), tuple(doubles))


async def _until(wanted: native.Wait) -> None:
    loop = asyncio.get_running_loop()
    ready = loop.create_future()

    def wake() -> None:
        if not ready.done():
            ready.set_result(None)

    fds = [(each.fd, each.events) for each in wanted.fds[: wanted.count] if each.fd >= 0]
    timer = None if wanted.timeout < 0 else loop.call_later(wanted.timeout, wake)
    try:
        for fd, events in fds:
            if events != select.POLLOUT:
                loop.add_reader(fd, wake)
            if events & select.POLLOUT:
                loop.add_writer(fd, wake)
        await ready
    finally:
        if timer:
            timer.cancel()
        for fd, events in fds:
            if events != select.POLLOUT:
                loop.remove_reader(fd)
            if events & select.POLLOUT:
                loop.remove_writer(fd)


class _Caller:
    """Makes the calls of one method, and holds its cancellation until that can be raised."""

    cancelled: asyncio.CancelledError | None = None
    cleaning_up = False

    async def call(self, call: Call) -> int:
        task, wanted, result = c_void_p(), native.Wait(), c_int()
        check(lib.deltabox_task_new_call(byref(_pack(*call)), byref(task)))
        try:
            while True:
                if self.cancelled and not self.cleaning_up:
                    lib.deltabox_task_cancel(task)
                if lib.deltabox_task_step(task, byref(wanted), byref(result)):
                    break
                try:
                    await _until(wanted)
                except asyncio.CancelledError as cancelled:
                    self.cancelled = cancelled
        finally:
            lib.deltabox_task_free(task)
        if self.cancelled and not self.cleaning_up and result.value == -errno.EINTR:
            self.cleaning_up = True
            raise self.cancelled
        return result.value


async def run(steps: Steps[T], undo: Callable[[T], Steps[object]] | None = None) -> T:
    """A cancelled call is over when this raises, and what it made has been given to `undo`."""
    caller = _Caller()
    try:
        call = next(steps)
        while True:
            try:
                result = await caller.call(call)
            except GeneratorExit:
                steps.close()
                raise
            except BaseException as failure:
                call = steps.throw(failure)
            else:
                call = steps.send(result)
    except StopIteration as end:
        made: T = end.value
    except Error:
        if not caller.cancelled:
            raise
        raise caller.cancelled from None
    if not caller.cancelled:
        return made
    if undo:
        with suppress(Error):
            await run(undo(made))
    raise caller.cancelled


def awaitable(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The twin of a `blocking` function."""

    @wraps(function)
    async def twin(*arguments: P.args, **keywords: P.kwargs) -> T:
        return await run(steps_of(function, *arguments, **keywords))

    return twin
