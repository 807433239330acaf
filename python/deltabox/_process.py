"""A program that stays running in a sandbox."""

import ctypes
import time

from ._errors import Timeout
from ._native import Handle, check, lib, wait

_CHUNK = 65536


class _Deadline:
    def __init__(self, timeout: float | None) -> None:
        self._end = None if timeout is None else time.monotonic() + timeout

    def left(self) -> float:
        return -1.0 if self._end is None else max(0.0, self._end - time.monotonic())


class Process:
    """A handle by pid, which stays good across rollbacks.

    Output waits in a pipe until it is read, and is saved and restored with the process. A method
    with a `timeout` raises `Timeout` when that runs out.
    """

    def __init__(self, handle: Handle, pid: int) -> None:
        self._handle = handle
        self.pid = pid

    def write(self, data: bytes, timeout: float | None = None) -> None:
        """Writes all of `data` to its stdin."""
        deadline = _Deadline(timeout)
        for start in range(0, len(data), _CHUNK):
            self._write(bytes(data[start : start + _CHUNK]), deadline)

    def _write(self, rest: bytes, deadline: _Deadline) -> None:
        def attempt() -> int:
            return int(
                lib.deltabox_process_write(self._handle, self.pid, rest, len(rest), deadline.left())
            )

        while rest:
            rest = rest[wait(attempt) :]

    def _read(self, size: int, line: bool, stderr: bool, deadline: _Deadline) -> bytes:
        into = ctypes.create_string_buffer(size)
        count = wait(
            lambda: lib.deltabox_process_read(
                self._handle, self.pid, 2 if stderr else 1, into, size, line, deadline.left()
            )
        )
        return ctypes.string_at(into, count)

    def read(
        self, size: int = _CHUNK, timeout: float | None = None, *, stderr: bool = False
    ) -> bytes:
        """Returns up to `size` bytes as soon as there are any, and b"" at the end."""
        return self._read(size, False, stderr, _Deadline(timeout))

    def readline(self, timeout: float | None = None, *, stderr: bool = False) -> bytes:
        """Returns a line. It lacks its newline if the output ends or time runs out within it."""
        deadline = _Deadline(timeout)
        parts = [self._read(_CHUNK, True, stderr, deadline)]
        try:
            while parts[-1] and not parts[-1].endswith(b"\n"):
                parts.append(self._read(_CHUNK, True, stderr, deadline))
        except Timeout:
            pass
        return b"".join(parts)

    def close_stdin(self) -> None:
        check(lib.deltabox_process_close_input(self._handle, self.pid))

    def resize(self, rows: int, columns: int) -> None:
        check(lib.deltabox_process_resize(self._handle, self.pid, rows, columns))

    def wait(self, timeout: float | None = None) -> int:
        """Returns the exit code."""
        deadline = _Deadline(timeout)
        return wait(lambda: lib.deltabox_process_wait(self._handle, self.pid, deadline.left()))

    def signal(self, number: int, *, group: bool = False) -> None:
        """Sends a signal to it, or to its whole process group as a terminal would."""
        check(lib.deltabox_process_signal(self._handle, -self.pid if group else self.pid, number))

    def kill(self) -> None:
        """Kills it and all its descendants."""
        check(lib.deltabox_process_kill(self._handle, self.pid))
