"""A program that stays running in a sandbox."""

from __future__ import annotations

import ctypes
import time

from ._errors import Timeout
from ._native import Handle, lib
from ._steps import Steps, blocking, call, wait

_CHUNK = 65536


class Deadline:
    """Stands in a call for the seconds that are left, or -1 for no end."""

    def __init__(self, timeout: float | None) -> None:
        self._end = None if timeout is None else time.monotonic() + timeout

    @property
    def _as_parameter_(self) -> ctypes.c_double:
        left = -1.0 if self._end is None else max(0.0, self._end - time.monotonic())
        return ctypes.c_double(left)


class Process:
    """A handle by pid, which stays good across rollbacks.

    Output waits in a pipe until it is read, and is saved and restored with the process. A method
    with a `timeout` raises `Timeout` when that runs out.
    """

    def __init__(self, handle: Handle, pid: int) -> None:
        self._handle = handle
        self.pid = pid

    @blocking
    def write(self, data: bytes, timeout: float | None = None) -> Steps[None]:
        """Writes all of `data` to its stdin."""
        deadline, done = Deadline(timeout), 0
        while part := bytes(data[done : done + _CHUNK]):
            done += yield from wait(
                lib.deltabox_process_write, self._handle, self.pid, part, len(part), deadline
            )

    def _read(self, size: int, line: bool, stderr: bool, deadline: Deadline) -> Steps[bytes]:
        into, stream = ctypes.create_string_buffer(size), 2 if stderr else 1
        count = yield from wait(
            lib.deltabox_process_read, self._handle, self.pid, stream, into, size, line, deadline
        )
        return ctypes.string_at(into, count)

    @blocking
    def read(
        self, size: int = _CHUNK, timeout: float | None = None, *, stderr: bool = False
    ) -> Steps[bytes]:
        """Returns up to `size` bytes as soon as there are any, and b"" at the end."""
        return self._read(size, False, stderr, Deadline(timeout))

    @blocking
    def readline(self, timeout: float | None = None, *, stderr: bool = False) -> Steps[bytes]:
        """Returns a line. It lacks its newline if the output ends or time runs out within it."""
        deadline = Deadline(timeout)
        parts = [(yield from self._read(_CHUNK, True, stderr, deadline))]
        try:
            while parts[-1] and not parts[-1].endswith(b"\n"):
                parts.append((yield from self._read(_CHUNK, True, stderr, deadline)))
        except Timeout:
            pass
        return b"".join(parts)

    @blocking
    def close_stdin(self) -> Steps[None]:
        yield from call(lib.deltabox_process_close_input, self._handle, self.pid)

    @blocking
    def resize(self, rows: int, columns: int) -> Steps[None]:
        yield from call(lib.deltabox_process_resize, self._handle, self.pid, rows, columns)

    @blocking
    def wait(self, timeout: float | None = None) -> Steps[int]:
        """Returns the exit code."""
        return wait(lib.deltabox_process_wait, self._handle, self.pid, Deadline(timeout))

    @blocking
    def signal(self, number: int, *, group: bool = False) -> Steps[None]:
        """Sends a signal to it, or to its whole process group as a terminal would."""
        yield from call(
            lib.deltabox_process_signal, self._handle, -self.pid if group else self.pid, number
        )

    @blocking
    def kill(self) -> Steps[None]:
        """Kills it and all its descendants."""
        yield from call(lib.deltabox_process_kill, self._handle, self.pid)
