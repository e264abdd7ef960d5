import compileall
import gc
import os
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("programs", "checks", "browsing")

from browsing import BROWSERS  # noqa: E402
from installed import has_device  # noqa: E402
from programs import ForkServer, in_new_interpreter  # noqa: E402
from projects import Project  # noqa: E402

import pytest_compiletime  # noqa: E402
from pytest_compiletime.gate.rules.margins import MARGINS  # noqa: E402

INNER_PLUGINS = Path(__file__).with_name("inner_plugins")
# Other plugins load only where a test asks for them with -p, which saves a second a run.
TIMED = "pytest_compiletime.plugin,short_lived"
UNTIMED = f"{TIMED},untimed"


def pytest_configure():
    gc.set_threshold(100_000)  # with the compilers loaded, the default spends a fifth of the time collecting


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_device():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    """The function that starts a Python program quickly."""
    write_bytecode(tmp_path_factory.mktemp("empty"))
    if sys.platform != "linux":  # forking is unsafe on macOS, and Windows has none
        yield in_new_interpreter
        return
    server = ForkServer()
    yield server.run
    server.close()


def write_bytecode(folder):
    """Give the package and the plugins their .pyc files, which the projects' processes read but never write."""
    compileall.compile_dir(Path(pytest_compiletime.__file__).parent, quiet=2)
    variables = {"PYTHONDONTWRITEBYTECODE": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    args = ["-p", "pytest_compiletime.plugin", "-p", "xdist", "--compile-timing", "--collect-only"]
    in_new_interpreter("pytest", args, folder, os.environ | variables)


@pytest.fixture(scope="session")
def browser_named():
    """The function that returns a running browser. Each is started on first use, and only once."""
    running = {}

    def get(name):
        if name not in running:
            running[name] = BROWSERS[name]()
        return running[name]

    yield get
    for browser in running.values():
        browser.driver.quit()


@pytest.fixture(params=BROWSERS)
def browse(request, browser_named):
    """`Browser.open` of each browser in turn."""
    return browser_named(request.param).open


@pytest.fixture
def project(request, start, tmp_path_factory, monkeypatch):
    """An empty project, which is the current folder. No verdict in it depends on the clock, unless it is `timed`."""
    path = tmp_path_factory.mktemp("project")
    monkeypatch.chdir(path)
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "CI", "PYTEST_ADDOPTS", "PY_COLORS", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    for name in ("PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("PYTEST_DEBUG_TEMPROOT", str(tmp_path_factory.mktemp("temporary")))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", str(INNER_PLUGINS), prepend=os.pathsep)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    # Tests rewrite a module within one second, and a .pyc would hide that.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    if request.node.get_closest_marker("timed"):
        monkeypatch.setenv("PYTEST_PLUGINS", TIMED)
    else:
        monkeypatch.setenv("PYTEST_PLUGINS", UNTIMED)
        for scope in MARGINS:
            monkeypatch.setitem(MARGINS, scope, 1e12)

    if request.node.get_closest_marker("new_interpreter"):
        start = in_new_interpreter
    project = Project(path, start)
    project.write_ini("[pytest]")
    return project
