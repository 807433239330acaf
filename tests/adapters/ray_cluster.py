"""ray_cluster.py SANDBOX DIRECTORY: three Ray nodes on this machine, each with a store of its own."""

import atexit
import os
import sys
import threading
import time
from pathlib import Path

import ray
from ray.cluster_utils import Cluster

from deltabox import Sandbox
from deltabox.ray import Pool

WORKER = "import os\nheap, total = os.urandom(8 << 20), 0\nwhile True: print(total := total + int(input()), flush=True)"
sb, top = Sandbox.connect(sys.argv[1]), Path(sys.argv[2])
pid = sb.spawn(["/usr/bin/python3", "-c", WORKER]).pid


def add(sandbox, amount):
    sandbox.process(pid).write(b"%d\n" % amount)
    if amount == 300:
        (top / "under way").touch()
    return int(sandbox.process(pid).readline()), os.environ["DELTABOX_HOME"]


def lose_a_node():
    while not (top / "under way").exists():
        time.sleep(0.01)
    cluster.remove_node(nodes[-1], allow_graceful=False)


add(sb, 7)
cluster = Cluster()
atexit.register(cluster.shutdown)
nodes = [cluster.add_node(num_cpus=1, include_dashboard=False) for _ in range(3)]
ray.init(cluster.address)
with Pool(sb, store=f"{top}/node-{{node}}") as pool:
    threading.Thread(target=lose_a_node, daemon=True).start()
    start = time.perf_counter()
    totals, stores = zip(*pool.map(add, range(1000)), strict=True)
    assert totals == tuple(range(7, 1007)) and len(set(stores)) == 3 and len(set(stores[-20:])) == 2
    whole, took = pool.bytes_sent, time.perf_counter() - start
    add(sb, 1000)
    assert [total for total, _ in pool.map(add, range(9))] == list(range(1007, 1016))
    assert whole > 3 * (8 << 20) and pool.bytes_sent - whole < 1 << 20
    print(f"{took:.1f} s; whole {whole // 3} bytes, delta {(pool.bytes_sent - whole) // 2}")
ray.shutdown()
