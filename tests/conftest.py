import faulthandler
import os
import subprocess
import time
import zlib
from ctypes import byref, c_char_p

import pytest
from hypothesis import HealthCheck, Phase, settings

pytest.register_assert_rewrite("helpers")

import quick  # noqa: E402
from deltabox import Sandbox, gc_bases  # noqa: E402
from deltabox._native import check, lib, take_json  # noqa: E402
from helpers import IS_ROOT, PATIENCE, QUICK, eventually, how_many, ok, on_host, sh  # noqa: E402
from progress import Progress  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    max_examples=how_many("EXAMPLES", quick=4, full=15),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    if descriptor := os.environ.pop("DELTABOX_TEST_PROGRESS_FD", None):
        config.pluginmanager.register(Progress(int(descriptor)))


def is_our_turn(item):
    """In CI, root and rootless share out the cases, but for those that one of them may skip."""
    return item.get_closest_marker("skipif") or zlib.crc32(item.nodeid.encode()) % 2 == IS_ROOT


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    ours, chosen = set(filter(is_our_turn, items)), quick.chosen(items)
    for item in set(items) - (ours & quick.representative(items)):
        item.add_marker("plain")
    for item in set(items) - (ours | chosen):
        item.add_marker("repeat")
    kept = chosen if QUICK else set(items)
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


def sandbox_names():
    """Fixtures tidy up through the library: a sanitized command is slow to start and to end."""
    text = c_char_p()
    check(lib.deltabox_list(byref(text)))
    return [row["name"] for row in take_json(text)]


def wait_until_deleted(store):
    """Deleting many files can take long, so this gives up only when none goes any more."""

    def count():
        return sum(
            len(dirs + files) for top in store.glob("[fs]*") for _, dirs, files in os.walk(top)
        )

    def left():
        return list(store.glob("[fs]*/*"))

    while before := left():
        many = count()
        time.sleep(min(many / 10_000, 0.5))
        eventually(lambda many=many: not left() or count() < many, f"the deletion of {before}")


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


@pytest.fixture
def tmp_path(tmp_path):
    """It goes with its test. Otherwise HOME grows, and with it the cost of showing HOME inside."""
    yield tmp_path
    subprocess.run(["rm", "-rf", "--one-file-system", tmp_path], stderr=subprocess.DEVNULL)


@pytest.fixture(autouse=True)
def store(shared_store, real_stderr, tmp_path):
    """After each test, nothing is left on disk, and no rewind fell back to a rebuild."""
    faulthandler.dump_traceback_later(PATIENCE, exit=True, file=real_stderr)
    yield shared_store
    for name in sandbox_names():
        check(lib.deltabox_remove(name.encode()))
    log = (shared_store / "daemon.log").read_text()
    (shared_store / "daemon.log").write_text("")
    assert log == ""
    wait_until_deleted(shared_store)
    if list(shared_store.glob("bases/[!.]*")):
        gc_bases()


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
            lib.deltabox_remove(sandbox.name.encode())
        check(lib.deltabox_daemon_stop())
    monkeypatch.undo()


@pytest.fixture
def workspace(request, tmp_path):
    """It lies below HOME and shares its mount, unless a test is marked `in_and_out_of_home`."""
    if getattr(request, "param", None) == "out of home":
        (elsewhere := tmp_path / "elsewhere").mkdir()
        request.getfixturevalue("monkeypatch").setenv("HOME", str(elsewhere))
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
