"""Each method is written once, for both the blocking API and asyncio.

It is a generator that yields each call of the library that may wait, and is sent its result.
`blocking` makes an ordinary function of it, and `_tasks` runs the same steps on an event loop.
"""

import errno
from collections.abc import Callable, Generator
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from ._native import check

P = ParamSpec("P")
T = TypeVar("T")

Call = tuple[Callable[..., int], tuple[Any, ...]]
Steps = Generator[Call, int, T]


def call(function: Callable[..., int], *arguments: object) -> Steps[int]:
    """Calls a function of the library, and raises if that fails."""
    return check((yield function, arguments))


def wait(function: Callable[..., int], *arguments: object) -> Steps[int]:
    """The same for one that a signal interrupts. Python's handlers run, and it is repeated."""
    while (result := (yield function, arguments)) == -errno.EINTR:
        pass
    return check(result)


def _run(steps: Steps[T]) -> T:
    try:
        function, arguments = next(steps)
        while True:
            try:
                result = function(*arguments)
            except BaseException as failure:  # such as KeyboardInterrupt
                function, arguments = steps.throw(failure)
            else:
                function, arguments = steps.send(result)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


def blocking(define: Callable[P, Steps[T]]) -> Callable[P, T]:
    @wraps(define)
    def function(*arguments: P.args, **keywords: P.kwargs) -> T:
        return _run(define(*arguments, **keywords))

    # For help(), which shows the signature of `define`.
    define.__annotations__["return"] = define.__annotations__["return"][len("Steps[") : -1]
    return function


def steps_of(function: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> Steps[T]:
    """The steps of a call of a `blocking` function or method."""
    bound = (function.__self__,) if hasattr(function, "__self__") else ()
    return function.__wrapped__(*bound, *arguments, **keywords)  # type: ignore[attr-defined, no-any-return]
