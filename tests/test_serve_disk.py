"""Long searches through `deltabox serve`, whose clients never ask for a `gc`."""

import json

import pytest

from helpers import PYTHON, ok
from test_serve import serve  # noqa: F401

STEP = 8 << 20
# Each step also leaves a little that lasts, so that no pack is all garbage.
STEPPER = f"""import os, sys, zlib
data, kept = bytearray({STEP}), []
for line in sys.stdin:
    if line.strip(): open('/dev/urandom', 'rb').readinto(data); kept.append(os.urandom(9000))
    sys.stdout.write(str(zlib.crc32(b''.join(kept), zlib.crc32(data))) + '\\n')"""


def beside_a_fork(guest, forks):
    forks.append(guest.fork())
    if len(forks) > 1:
        forks.pop(0).kill()
    return guest


def as_a_fork(guest, _):
    fork = guest.fork()
    guest.kill()
    return fork


def after_a_pause(guest, _):
    guest.control("pause")
    guest.control("connect")
    return guest


def from_a_snapshot(guest, _):
    snapshot = guest.control("snapshots")["snapshotID"]
    successor = guest.server.create(snapshot)
    guest.kill()
    guest.server.succeed("DELETE", f"/templates/{snapshot}")
    return successor


@pytest.mark.plain
@pytest.mark.parametrize("go_on", [beside_a_fork, as_a_fork, after_a_pause, from_a_snapshot])
def test_expired_checkpoints_give_their_disk_back(serve, go_on):  # noqa: F811
    guest = serve().create()
    pid = guest.leave_running([PYTHON, "-uc", STEPPER])
    states, forks, state_at = [], [], {}

    def taken():
        (row,) = (row for row in json.loads(ok("ls", "--json")) if row["name"] == guest.name)
        return max(row["disk"], row["size"])

    while not states or taken() > len(states) * STEP * 0.7:
        assert len(states) < 150
        states.append(guest.converse(pid, "step"))
        guest = go_on(guest, forks)
        for checkpoint in guest.control("checkpoints", "GET"):
            state_at.setdefault(checkpoint["id"], states[-1])

    assert all(each.converse(pid) == states[-1] for each in (guest, *forks))
    for kept in guest.control("checkpoints", "GET")[-9:]:
        guest.control("rollback", checkpointID=kept["id"], discard=True)
        assert guest.converse(pid) == state_at[kept["id"]]
