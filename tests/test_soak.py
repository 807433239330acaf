"""A short soak. `make soak` runs the long one."""

import json

import pytest

from helpers import BUILD, SOURCE, python_client


@pytest.mark.long
def test_mixed_operations_are_right_and_leave_nothing():
    size = "--operations 900 --clients 3 --stages 3"
    with python_client(SOURCE / "bench/soak.py", "--build", BUILD, *size.split()) as soak:
        first, _, last = map(json.loads, soak.stdout)
    assert soak.returncode == 0
    assert (first["processes"], first["mounts"]) == (last["processes"], last["mounts"])
    # A keeper's threads start at their first need, each with a descriptor.
    assert last["descriptors"] <= first["descriptors"] + 12
    assert last["disk_mb"] <= first["disk_mb"] * 1.5


def test_episodes_through_the_server_are_right_and_leave_nothing():
    size = "--episodes 32 --clients 8 --stages 2"
    with python_client(SOURCE / "bench/episodes.py", "--build", BUILD, *size.split()) as run:
        first, last = map(json.loads, run.stdout)
    assert run.returncode == 0
    assert first["server_threads"] == last["server_threads"]
    # The shared sandbox keeps a template for each of its last few checkpoints.
    assert last["processes"] <= first["processes"] + 4
    assert last["descriptors"] <= first["descriptors"] + 12
