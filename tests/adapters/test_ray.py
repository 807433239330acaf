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


def test_the_manuals_example_with_no_cluster(sb, tmp_path):
    example = (SOURCE / "docs/search.md").read_text().split("```python")[1].split("```")[0]
    (tmp_path / "example.py").write_text(f"""
import deltabox
sandbox, seeds = deltabox.Sandbox.connect({sb.name!r}), range(8)
checkpoint = sandbox.checkpoint()
def rollout(fork, seed):
    return fork.exec(f"echo {{seed}} >> a; cat a").stdout
{example}
assert rewards == [f"first\\n{{seed}}\\n" for seed in seeds], rewards
""")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:
        variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": short}
        subprocess.run(
            [*OFFLINE, PYTHON, tmp_path / "example.py"], env=os.environ | variables, check=True
        )
