import os
import subprocess
import tempfile

from helpers import OFFLINE, PYTHON, SOURCE


def test_a_thousand_rollouts_while_a_node_is_lost(sb, tmp_path, use_store):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:
        code = subprocess.call(
            [*OFFLINE, PYTHON, SOURCE / "tests/adapters/ray_cluster.py", sb.name, tmp_path],
            env=os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": short},
        )
    for store in tmp_path.glob("node-*"):
        use_store(store.name)
    assert code == 0
