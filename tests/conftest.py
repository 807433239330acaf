import faulthandler
import json
import os

import pytest
from hypothesis import HealthCheck, Phase, settings

pytest.register_assert_rewrite("helpers")

from deltabox import Sandbox  # noqa: E402
from helpers import PATIENCE, cli, eventually, ok, on_host, sh  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    max_examples=int(os.environ.get("DELTABOX_TEST_EXAMPLES", "15")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    store = tmp_path_factory.mktemp("home") / "a store: odd, but legal"
    os.environ["DELTABOX_HOME"] = str(store)
    ok("ls")
    yield store
    ok("daemon", "stop")


@pytest.fixture(scope="session")
def real_stderr(pytestconfig):
    with pytestconfig.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        return os.dup(2)


@pytest.fixture(autouse=True)
def store(shared_store, real_stderr):
    """After each test, nothing is left on disk, and no rewind fell back to a rebuild."""
    faulthandler.dump_traceback_later(PATIENCE, exit=True, file=real_stderr)
    yield shared_store
    for row in json.loads(ok("ls", "--json")):
        ok("rm", row["name"])
    log = (shared_store / "daemon.log").read_text()
    (shared_store / "daemon.log").write_text("")
    assert log == ""
    eventually(lambda: not list(shared_store.glob("[fs]*/*")))


@pytest.fixture
def use_store(monkeypatch, tmp_path):
    """Switches to a store of the test's own, whose daemon has the given variables."""
    used = set()

    def use(name, **variables):
        monkeypatch.setenv("DELTABOX_HOME", str(tmp_path / name))
        used.add(name)
        if variables:
            ok("daemon", "stop")
            ok("ls", env=os.environ | variables)
        return tmp_path / name

    yield use
    for name in used:
        store = use(name)
        for sandbox in store.glob("sandboxes/[!.]*"):
            cli("rm", sandbox.name)
        ok("daemon", "stop")
    monkeypatch.undo()


@pytest.fixture
def workspace(tmp_path):
    path = tmp_path / "project"
    (path / "dir").mkdir(parents=True)
    (path / "a").write_text("first\n")
    (path / "dir/b").write_text("second\n")
    return path


@pytest.fixture
def sb(workspace):
    return Sandbox.create(workspace)


@pytest.fixture(params=["rewind", "rebuild", "fork"])
def restore(request):
    """Goes to a checkpoint by one of the three paths, and returns the sandbox that is there.

    A rewind must rebuild no process, unless the test says that some have `changed` beyond one.
    """

    def go(sandbox, checkpoint, changed=False):
        if request.param == "fork":
            return sandbox.fork(1, checkpoint)[0]
        result = sandbox.rollback(checkpoint, discard=True, rebuild=request.param == "rebuild")
        assert result.remounted == (request.param == "rebuild")
        assert request.param == "rebuild" or changed or result.rebuilt == 0
        return sandbox

    return go


@pytest.fixture(params=["host", "inside", "layer", "fork"])
def made(request, workspace):
    """Gives a sandbox whose files a script made, in each of the places that files can lie."""

    def make(script):
        if request.param == "host":
            on_host(workspace, script)
            return Sandbox.create(workspace)
        sandbox = Sandbox.create(workspace)
        sh(sandbox, script)
        if request.param == "layer":
            sh(sandbox, "mkdir /tmp/many; cd /tmp/many; touch $(seq 300)")
        sandbox.checkpoint()
        return sandbox.fork()[0] if request.param == "fork" else sandbox

    make.place = request.param
    return make
