"""The functions of the store, for asyncio."""

from . import _store
from ._tasks import awaitable

gc_bases = awaitable(_store.gc_bases)
gc_undo = awaitable(_store.gc_undo)
remove_template = awaitable(_store.remove_template)
templates = awaitable(_store.templates)
usage = awaitable(_store.usage)
