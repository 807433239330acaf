"""The functions of the store, for asyncio."""

from . import _images, _store
from ._tasks import awaitable

gc_bases = awaitable(_store.gc_bases)
gc_undo = awaitable(_store.gc_undo)
remove_template = awaitable(_store.remove_template)
templates = awaitable(_store.templates)
usage = awaitable(_store.usage)

build_image = awaitable(_images.build_image)
export_image = awaitable(_images.export_image)
images = awaitable(_images.images)
import_image = awaitable(_images.import_image)
remove_image = awaitable(_images.remove_image)
