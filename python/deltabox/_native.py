"""libdeltabox, as declared in deltabox.h."""

import ctypes
import errno
import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_bool, c_char, c_char_p, c_double, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from types import CoroutineType
from typing import Any

from ._errors import BY_ERRNO, Error
from ._results import ExecResult

StrPath = str | bytes | os.PathLike[str]

ID_SIZE = 16
FORKS_MAX = 4096
DISCARD, REBUILD, FILES_ONLY = 1, 2, 4


class Options(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("workspace", c_char_p),
        ("store_limit", c_size_t),
        ("policy", c_char_p),
        ("config", c_char_p),
    )


class CheckpointOptions(ctypes.Structure):
    _fields_ = (
        ("message", c_char_p),
        ("tag", c_char_p),
        ("files_only", c_bool),
        ("durable", c_bool),
    )


class RollbackResult(ctypes.Structure):
    _fields_ = (
        ("id", c_char * ID_SIZE),
        ("undo", c_char * ID_SIZE),
        ("warning", c_char * 512),
        ("rebuilt", c_int),
        ("remounted", c_bool),
    )


class Command(ctypes.Structure):
    _fields_ = (
        ("argv", ctypes.POINTER(c_char_p)),
        ("env", ctypes.POINTER(c_char_p)),
        ("cwd", c_char_p),
        ("timeout", c_double),
        ("rows", ctypes.c_ushort),
        ("columns", ctypes.c_ushort),
        ("pin", c_bool),
        ("user", c_char_p),
        ("agent", c_bool),
    )


class Io(ctypes.Structure):
    _fields_ = (
        ("input", c_char_p),
        ("input_size", c_size_t),
        ("forward_stdin", c_bool),
        ("output", c_void_p),
        ("context", c_void_p),
        ("limit", c_size_t),
    )


class Review(ctypes.Structure):
    _fields_ = (
        ("paths", ctypes.POINTER(c_char_p)),
        ("exclude", ctypes.POINTER(c_char_p)),
        ("ignored", c_bool),
        ("dry_run", c_bool),
        ("undo", c_bool),
        ("start", c_char_p),
        ("end", c_char_p),
        ("branch", c_char_p),
        ("conflicts", c_char_p),
    )


class Output(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t), ("truncated", c_bool))

    def take(self) -> bytes:
        data = bytes((c_char * self.size).from_address(self.data))
        free(self.data)
        return data


class Result(ctypes.Structure):
    _fields_ = (
        ("exit_code", c_int),
        ("timed_out", c_bool),
        ("out_of_memory", c_bool),
        ("out", Output),
        ("err", Output),
    )

    def take(
        self, duration: float, cpu_time: float | None = None, peak_memory: int | None = None
    ) -> ExecResult:
        truncated = self.out.truncated or self.err.truncated
        out, err = self.out.take(), self.err.take()
        cost = duration, cpu_time, peak_memory
        return ExecResult(
            self.exit_code, out, err, self.timed_out, truncated, self.out_of_memory, *cost
        )


class ReplOptions(ctypes.Structure):
    _fields_ = (
        ("cwd", c_char_p),
        ("user", c_char_p),
        ("env", ctypes.POINTER(c_char_p)),
        ("program", c_char_p),
        ("keep_seeds", c_bool),
    )


class Cell(ctypes.Structure):
    _fields_ = (
        ("code", c_char_p),
        ("env", ctypes.POINTER(c_char_p)),
        ("timeout", c_double),
        ("keep_seeds", c_bool),
        ("event", c_void_p),
        ("context", c_void_p),
        ("limit", c_size_t),
    )


class PollFd(ctypes.Structure):
    _fields_ = (("fd", c_int), ("events", ctypes.c_short), ("revents", ctypes.c_short))


class Wait(ctypes.Structure):
    _fields_ = (("fds", ctypes.POINTER(PollFd)), ("count", c_size_t), ("timeout", c_double))


class Call(ctypes.Structure):
    _fields_ = (("function", c_void_p), ("words", c_size_t * 10), ("doubles", c_double * 2))


INTEGERS = c_bool | c_int | c_uint | c_size_t | c_void_p


class Cost(ctypes.Structure):
    _fields_ = (("duration", c_double), ("cpu_time", c_double), ("peak_memory", c_size_t))


OutputHandler = ctypes.CFUNCTYPE(c_int, c_void_p, c_int, c_void_p, c_size_t)
EventHandler = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p)

LIBRARY = os.environ.get("DELTABOX_LIBRARY") or str(Path(__file__).with_name("libdeltabox.so"))
lib = ctypes.CDLL(LIBRARY)
free = ctypes.CDLL(None).free
free.argtypes, free.restype = [c_void_p], None

lib.deltabox_error.restype = lib.deltabox_name.restype = c_char_p
lib.deltabox_close.restype = lib.deltabox_run_cost.restype = lib.deltabox_run_free.restype = None
lib.deltabox_task_cancel.restype = lib.deltabox_task_free.restype = None
lib.deltabox_eval_interrupt.restype = lib.deltabox_eval_free.restype = None
lib.deltabox_eval_cost.restype = None
lib.deltabox_task_step.restype = c_bool
lib.deltabox_rollback_with.argtypes = [c_void_p, c_char_p, c_uint, c_void_p, c_void_p]
lib.deltabox_write_file.argtypes = [c_void_p, c_char_p, c_char_p, c_size_t]
lib.deltabox_process_write.argtypes = [c_void_p, c_int, c_char_p, c_size_t, c_double]
lib.deltabox_process_read.argtypes = [c_void_p, c_int, c_int, c_void_p, c_size_t, c_bool, c_double]
lib.deltabox_process_wait.argtypes = [c_void_p, c_int, c_double]


def _log_notice(text: bytes) -> None:
    logging.getLogger("deltabox").warning("%s", text.decode(errors="replace"))


_notice_handler = ctypes.CFUNCTYPE(None, c_char_p)(_log_notice)
lib.deltabox_on_notice(_notice_handler)


class Handle:
    """Owns a `deltabox *`, and stands for it in calls."""

    def __init__(self, pointer: int | None) -> None:
        self._as_parameter_ = c_void_p(pointer)
        self._close = lib.deltabox_close

    def __del__(self) -> None:
        self._close(self._as_parameter_)


def address(argument: Any) -> int:
    """What C gets for a pointer. Unlike ctypes.cast, this makes no cycle of references."""
    return ctypes.memmove(argument, argument, 0) or 0


def last_error() -> str:
    return str(lib.deltabox_error().decode(errors="replace"))


def take_json(text: c_char_p) -> Any:
    value = json.loads(text.value or b"")
    free(text)
    return value


def check(result: int) -> int:
    if result < 0:
        raise BY_ERRNO.get(-result, Error)(last_error())
    return result


def string(text: StrPath | None) -> bytes | None:
    if text is None:
        return None
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise Error(f"{encoded[:80]!r} holds a NUL byte")
    return encoded


def strings(texts: Sequence[StrPath]) -> "ctypes.Array[c_char_p]":
    return (c_char_p * (len(texts) + 1))(*map(string, texts))


def settings(env: Mapping[str, str] | None) -> "ctypes.Array[c_char_p]":
    return strings([f"{key}={value}" for key, value in (env or {}).items()])


def seconds(timeout: float | None) -> float:
    if timeout is not None and not timeout > 0:
        raise Error("a timeout must be more than 0 seconds")
    return timeout or 0


def output_limit(max_output: int) -> int:
    if max_output < 1:
        raise Error("max_output must be at least 1")
    return max_output


def check_called(returned: object) -> None:
    """Nothing would await what an `async def` handler returns, and the output would be lost."""
    if isinstance(returned, CoroutineType):
        returned.close()
        raise TypeError("a handler is an ordinary function; it may fill a queue or create a task")


def guarded(handler: Callable[..., object], failures: list[BaseException]) -> Callable[..., int]:
    """An exception cannot pass through C, so it ends the command and waits in `failures`."""

    def deliver(*arguments: object) -> int:
        try:
            check_called(handler(*arguments))
        except BaseException as failure:
            failures.append(failure)
        return -errno.EPIPE if failures else 0

    return deliver


def streaming(handler: Callable[[int, bytes], object], failures: list[BaseException]) -> Any:
    def deliver(_: int, stream: int, data: int, size: int) -> object:
        return handler(stream, ctypes.string_at(data, size))

    return OutputHandler(guarded(deliver, failures))
