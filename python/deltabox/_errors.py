"""The exceptions, and which errno becomes which."""

import errno


class Error(Exception):
    """Something failed. The message says what and why."""


class NotFound(Error):
    """There is no such sandbox, checkpoint, process, file or program."""


class Unsupported(Error):
    """A process holds something that cannot be saved. The sandbox runs on."""


class RolledBack(Error):
    """A rollback ended the command."""


class Ended(Error):
    """A shell or a kernel has ended. It is never restarted unless you ask."""


class Conflict(Error):
    """Both sides changed `paths` in different ways, so a commit or a sync wrote nothing."""

    def __init__(self, message: str, paths: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.paths = paths


class Timeout(Error, TimeoutError):
    """A wait ran out of time."""


BY_ERRNO: dict[int, type[Error]] = {
    errno.ENOENT: NotFound,
    errno.ESRCH: NotFound,
    errno.ELIBACC: NotFound,
    errno.ENOTSUP: Unsupported,
    errno.ECANCELED: RolledBack,
    errno.EOWNERDEAD: Ended,
    errno.ETIMEDOUT: Timeout,
}
