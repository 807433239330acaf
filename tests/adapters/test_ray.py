import os
import subprocess
import tempfile

import deltabox
from helpers import OFFLINE, PYTHON, SOURCE
from test_image_workspace import task  # noqa: F401


def run_with_ray(script):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:
        variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": short}
        subprocess.run([*OFFLINE, PYTHON, script], env=os.environ | variables, check=True)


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
    run_with_ray(tmp_path / "example.py")


def test_an_image_is_sent_once_to_a_node_that_lacks_it(task, tmp_path, use_store):  # noqa: F811
    use_store("node")
    deltabox.import_image(task / "top.tar", "task")  # another of that name
    use_store("driver")
    deltabox.import_image(task / "oci", "task")
    (tmp_path / "example.py").write_text(f"""
from deltabox import Sandbox
from deltabox.ray import Pool
sandbox = Sandbox.create(image="task", image_workspace="/testbed")
shell = sandbox.spawn(["sh"])
shell.write(b"n=7; echo up\\n"); shell.readline()
pid, sent = shell.pid, []
def rollout(fork, seed):
    fork.process(pid).write(b"echo $((n + %d)) >> src/a; echo\\n" % seed); fork.process(pid).readline()
    return fork.diff().splitlines()[-1]
for store in "empty", "node", "node":
    with Pool(sandbox, store={str(tmp_path)!r} + "/" + store) as pool:
        assert pool.map(rollout, range(3)) == [b"+7", b"+8", b"+9"]
        sent.append(pool.bytes_sent > 1 << 20)
assert sent == [True, True, False], sent
""")
    try:
        run_with_ray(tmp_path / "example.py")
    finally:
        use_store("empty")
