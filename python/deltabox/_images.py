"""The store's container images. `Sandbox.commit_image` makes one of a sandbox."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from ctypes import byref, c_char_p
from typing import Any

from ._files import replacing
from ._native import StrPath, lib, string, strings, take_json
from ._steps import Steps, blocking, call


class _BuildOptions(ctypes.Structure):
    _fields_ = (
        ("dockerfile", c_char_p),
        ("arguments", ctypes.POINTER(c_char_p)),
        ("target", c_char_p),
        ("verbose", ctypes.c_bool),
    )


@blocking
def build_image(
    directory: StrPath,
    name: str,
    *,
    dockerfile: StrPath | None = None,
    arguments: Mapping[str, str] | None = None,
    target: str | None = None,
    verbose: bool = False,
) -> Steps[None]:
    """Builds a Dockerfile with buildah. `FROM` may name an image of the store.

    `verbose` sends buildah's output to stderr. Without it, an error ends with the last of that.
    """
    settings = strings([f"{key}={value}" for key, value in (arguments or {}).items()])
    options = _BuildOptions(string(dockerfile), settings, string(target), verbose)
    yield from call(lib.deltabox_image_build, string(directory), string(name), byref(options))


@blocking
def import_image(path: StrPath, name: str) -> Steps[None]:
    """Imports an OCI layout or its tar, the tar of `docker save`, or that of a root filesystem."""
    yield from call(lib.deltabox_image_import, string(path), string(name))


@blocking
def export_image(name: str, path: StrPath) -> Steps[None]:
    """Writes the tar of an OCI layout."""
    with replacing(path) as descriptor:
        yield from call(lib.deltabox_image_export, string(name), descriptor)


@blocking
def remove_image(name: str) -> Steps[None]:
    """Its sandboxes and templates stay whole."""
    yield from call(lib.deltabox_image_remove, string(name))


@blocking
def images() -> Steps[list[dict[str, Any]]]:
    """The images, as `deltabox image ls --json` gives them."""
    text = c_char_p()
    yield from call(lib.deltabox_image_list, byref(text))
    return list(take_json(text))
