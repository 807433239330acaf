"""Imported first, so that another system gets the reason, and not a missing module or library."""

import sys

if sys.platform != "linux":
    _WAYS = {"darwin": "a virtual machine, such as Lima's", "win32": "WSL 2"}
    raise ImportError(
        f"deltabox runs only on Linux, and this is {sys.platform}. "
        f"Install it in {_WAYS.get(sys.platform, 'a virtual machine')}: see docs/platforms.md"
    )
