"""Files of the host that the library writes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from ._native import StrPath


@contextmanager
def replacing(path: StrPath) -> Iterator[int]:
    """Gives the descriptor of a private file, which takes that name once it is whole."""
    directory = os.path.dirname(os.path.abspath(os.fsdecode(path)))
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        draft = os.path.join(scratch, "draft")
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file.fileno()
        os.replace(draft, path)
