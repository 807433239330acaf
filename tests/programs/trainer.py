"""Makes sandboxes in each way, leaves a child with its descriptors, and waits to be killed."""

import os
import sys

from deltabox import Sandbox

workspace = sys.argv[1]
Sandbox.create(workspace, name="plain")
Sandbox.create(workspace, name="adapter", owned=True)
Sandbox.create(workspace, name="claimed").own()
with Sandbox.connect("theirs") as theirs, Sandbox.create(workspace, name="block") as block:
    theirs.fork(name="of-theirs")
    theirs.fork(name="owned-of-theirs", owned=True)
    block.fork(2, name="fork")[0].fork(name="grandchild")
    block.fork(name="rescued", owned=False)
    if not os.fork():
        sys.stdin.read()
        os._exit(0)
    print("ready", flush=True)
    while sys.argv[2:] == ["forking"]:
        block.fork(2)[0].destroy()
    sys.stdin.read()
