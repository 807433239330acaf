"""What concerns the whole store."""

from __future__ import annotations

from ctypes import byref, c_char_p, c_double
from typing import Any

from ._native import lib, string, take_json
from ._steps import Steps, blocking, call


@blocking
def usage() -> Steps[dict[str, int]]:
    """The store's bytes on disk: `total`, of `sandboxes`, `bases`, `images`, `templates`, `undo`
    and `other`."""
    text = c_char_p()
    yield from call(lib.deltabox_usage, byref(text))
    return dict(take_json(text))


@blocking
def gc_bases() -> Steps[int]:
    """Frees the copies of workspaces that are kept for a later `create`. Returns their bytes."""
    text = c_char_p()
    yield from call(lib.deltabox_gc_bases, byref(text))
    return int(take_json(text)["bytes"])


@blocking
def gc_undo(name: str | None = None, *, days: float = 30) -> Steps[dict[str, int]]:
    """Frees what undoes the commits of at least `days` ago, for one sandbox or all.

    Returns the count of `records` and their `bytes`.
    """
    text = c_char_p()
    yield from call(lib.deltabox_gc_undo, string(name), c_double(days * 86400), byref(text))
    return dict(take_json(text))


@blocking
def templates() -> Steps[list[dict[str, Any]]]:
    """The saved templates, as `deltabox template ls --json` gives them."""
    text = c_char_p()
    yield from call(lib.deltabox_template_list, byref(text))
    return list(take_json(text))


@blocking
def remove_template(name: str) -> Steps[None]:
    """The sandboxes that were made from it stay whole."""
    yield from call(lib.deltabox_template_remove, string(name))
