"""A child's records arrive, or the run says why they did not."""

import errno
import os
import sys

import pytest
from toys import GATED, SAVE, both_ways

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and /dev/full")

SUITE = """
import os, resource, shutil, subprocess, sys
import mc

def spool():
    return os.environ["COMPILETIME_FOLLOW"].split(";", 2)[2]

def work():
    exec(os.environ.get("FAULT", ""))
    mc.compile("child")

def test_here():
    mc.compile("here")

def test_child():
    if os.environ.get("FORK"):
        if os.fork() == 0:
            work()
            os._exit(0)
        assert os.wait()[1] == 0
    else:
        subprocess.run([sys.executable, "-c", "import test_a; test_a.work()"], check=True, capture_output=True)
"""
# Only the child's descriptors lead to /dev/full, since the parent would read zeros from it for ever.
FULL_DISK = """
from pytest_compiletime.record.meters import Real
Real.open = lambda path, *args: os.open("/dev/full", os.O_WRONLY) if spool() in path else os.open(path, *args)
"""
FAULTS = {
    "full disk": (FULL_DISK, f"({os.strerror(errno.ENOSPC)}); make room there, or set TMPDIR"),
    "nothing fits": ("resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))", "ulimit -f"),
    "half fits": ("resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))", "ulimit -f"),
    "no descriptors": ("resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))", "ulimit -n"),
    "spool deleted": ("os.unlink(spool())", "temporary files were deleted; keep the tests from"),
    "folder deleted": ("shutil.rmtree(os.path.dirname(spool()))", "temporary files were deleted; keep the tests from"),
    "records deleted": ("shutil.rmtree(spool() + '.records')", "temporary files were deleted; keep the tests from"),
    "cut off": (
        "open(spool() + '.records/0', 'w').write('[\"span\", ['); os._exit(0)",
        "stopped while it wrote a record",
    ),
    "another release": (
        "from pytest_compiletime.record import wire; wire.__version__ = '99.0'",
        "it has pytest-compiletime 99.0, and this run has",
    ),
    "problem and no span": (
        "from pytest_compiletime.record.recorder import recorder; recorder.report('a hook is missing'); os._exit(0)",
        "a hook is missing",
    ),
}


@pytest.fixture
def suite(project):
    project.write_ini("[pytest]\ncompile_timing_wrap = compile=mc:compile")
    project.write(mc="def compile(name): return [str(i) for i in range(1000)]", test_a=SUITE)
    return project


def check(result, words):
    result.assert_outcomes(passed=2)
    [problem] = [line for line in result.outlines if line.startswith("WARNING")]
    assert "child process" in problem or "hook" in problem
    assert words in result.text


@pytest.mark.parametrize("fork", ["", "1"], ids=["started", "forked"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_loss_is_reported_once_with_its_cause(suite, monkeypatch, fault, fork):
    code, words = FAULTS[fault]
    monkeypatch.setenv("FAULT", code)
    monkeypatch.setenv("FORK", fork)
    check(suite.run(), words)


@both_ways
def test_a_loss_makes_the_verdict_inconclusive(suite, monkeypatch, workers):
    saved = suite.run(SAVE, *workers)
    assert "WARNING" not in saved.text
    assert len(saved.report["compilations"]) == 2
    code, words = FAULTS["full disk"]
    monkeypatch.setenv("FAULT", code)
    result = suite.run(GATED, *workers)
    assert result.report["verdict"] == "inconclusive"
    assert words in result.sentences


def test_a_worker_of_another_release_makes_the_verdict_inconclusive(suite):
    suite.run(SAVE)
    suite.write(
        conftest="""
        import os
        from pytest_compiletime.record import wire

        if "PYTEST_XDIST_WORKER" in os.environ:
            wire.__version__ = "99.0"
        """
    )
    result = suite.run(GATED, "-p", "xdist", "-n", "1", "-k", "here")
    assert result.report["verdict"] == "inconclusive"
    assert "what an xdist worker compiled is missing, since it has pytest-compiletime 99.0" in result.text
