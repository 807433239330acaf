"""The fuzzers' seeds and findings harm no reader."""

import os
import subprocess

import pytest

from helpers import BUILD, SOURCE


@pytest.mark.parametrize("target", sorted(os.listdir(SOURCE / "tests/fuzz/inputs")))
def test_replay(target, tmp_path):
    inputs = sorted((SOURCE / "tests/fuzz/inputs" / target).iterdir())
    environment = os.environ | {"DELTABOX_HOME": str(tmp_path)}
    assert subprocess.run([BUILD / f"fuzz-{target}", *inputs], env=environment).returncode == 0
