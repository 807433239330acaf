"""Shells and Python kernels that keep their state."""

from __future__ import annotations

import ctypes
import json
from asyncio import CancelledError
from collections.abc import Callable, Mapping
from ctypes import byref, c_char_p, c_void_p
from typing import Any, ClassVar

from . import _native as native
from ._errors import Error
from ._native import Handle, StrPath, lib, string
from ._results import CodeError, CodeResult, ExecResult, RichResult
from ._steps import Steps, blocking, call, wait


class Repl:
    """A handle by name, which stays good across rollbacks. All state is in the sandbox."""

    _kind: ClassVar[int]

    def __init__(self, handle: Handle, name: str) -> None:
        self._handle = handle
        self.name = name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def _call(self, function: Callable[..., int], *arguments: object) -> Steps[None]:
        yield from call(function, self._handle, self._kind, string(self.name), *arguments)

    def _open(
        self,
        cwd: StrPath | None,
        env: Mapping[str, str] | None,
        user: str | None,
        program: StrPath | None,
        reseed: bool = True,
    ) -> Steps[None]:
        options = native.ReplOptions(
            string(cwd), string(user), native.settings(env), string(program), not reseed
        )
        return self._call(lib.deltabox_repl_open, byref(options))

    def _evaluate(
        self,
        start: Callable[..., int],
        arguments: tuple[object, ...],
        finish: Callable[..., int],
        into: object,
        discard: Callable[[], object],
        failures: list[BaseException],
    ) -> Steps[native.Cost]:
        running, cost = c_void_p(), native.Cost()
        try:
            yield from call(start, self._handle, string(self.name), *arguments, byref(running))
            yield from wait(finish, running, into)
            lib.deltabox_eval_cost(running, byref(cost))
            return cost
        except Error:
            if failures:
                raise failures[0] from None
            raise
        except (CancelledError, KeyboardInterrupt):
            if running:
                lib.deltabox_eval_interrupt(running)
                yield finish, (running, into)
                discard()
            raise
        finally:
            lib.deltabox_eval_free(running)

    @blocking
    def interrupt(self) -> Steps[None]:
        """Ends the command that it runs, if any, and keeps its state."""
        return self._call(lib.deltabox_repl_interrupt)

    @blocking
    def restart(self) -> Steps[None]:
        """Replaces it with a new one that has the same options, also if it has ended."""
        return self._call(lib.deltabox_repl_restart)

    @blocking
    def remove(self) -> Steps[None]:
        """Kills it and its descendants, and frees its name."""
        return self._call(lib.deltabox_repl_remove)


class Shell(Repl):
    """A shell that keeps its directory, variables and functions."""

    _kind = 0

    @blocking
    def run(
        self,
        command: str | bytes,
        timeout: float | None = 60,
        *,
        max_output: int = 16 << 20,
        on_output: Callable[[int, bytes], object] | None = None,
    ) -> Steps[ExecResult]:
        """Runs text until it is done. A timeout ends the command, and the shell lives on.

        `on_output` gets the stream, 1 or 2, and the bytes as they come, in place of the result.
        """
        io, result = native.Io(limit=native.output_limit(max_output)), native.Result()
        failures: list[BaseException] = []
        if on_output:
            handler = native.streaming(on_output, failures)
            io.output = ctypes.cast(handler, c_void_p)
        cost = yield from self._evaluate(
            lib.deltabox_shell_start,
            (string(command), ctypes.c_double(native.seconds(timeout)), byref(io)),
            lib.deltabox_shell_finish,
            byref(result),
            lambda: lib.deltabox_result_free(byref(result)),
            failures,
        )
        return result.take(cost.duration, cost.cpu_time)


class Kernel(Repl):
    """An IPython kernel that keeps its variables."""

    _kind = 1

    @blocking
    def run(
        self,
        code: str,
        timeout: float | None = None,
        *,
        env: Mapping[str, str] | None = None,
        reseed: bool = True,
        max_output: int = 16 << 20,
        on_event: Callable[[dict[str, Any]], object] | None = None,
    ) -> Steps[CodeResult]:
        """Runs a cell. A timeout interrupts it, and the kernel lives on.

        `env` is for this cell alone. Without `reseed`, a fork's first cell leaves `random` and
        numpy as they were. `on_event` gets output and results as they come, in place of the result.
        """
        cell = native.Cell(string(code), native.settings(env), native.seconds(timeout), not reseed)
        cell.limit = native.output_limit(max_output)
        failures: list[BaseException] = []
        if on_event:
            deliver = native.guarded(lambda _, event: on_event(json.loads(event)), failures)
            handler = native.EventHandler(deliver)
            cell.event = ctypes.cast(handler, c_void_p)
        text = c_char_p()
        yield from self._evaluate(
            lib.deltabox_code_start,
            (byref(cell),),
            lib.deltabox_code_finish,
            byref(text),
            lambda: native.free(text),
            failures,
        )
        fields = native.take_json(text)
        fields["results"] = [RichResult(**each) for each in fields["results"]]
        fields["error"] = fields["error"] and CodeError(**fields["error"])
        return CodeResult(**fields)
