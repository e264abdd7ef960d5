"""The same suite in every arrangement of processes, on real numba."""

import importlib.util
import json
import socket
import subprocess
import sys
import time
from collections import Counter

import pytest
from programs import cli

XDIST, FORKED = ("-p", "xdist", "-n", "2"), ("-p", "pytest_forked", "--forked")
EXACT = ("--compile-timing-min-delta=5ms",)
needs_forked = pytest.mark.skipif(
    importlib.util.find_spec("pytest_forked") is None or pytest.version_tuple >= (9, 2),
    reason="needs pytest-forked, which needs pytest 9.1 or older: see `make matrix`",
)
LIB = """
    import numba

    @numba.njit("int64(int64)")
    def eager(x):
        return x + 1

    @numba.njit
    def shared(x):
        return 2 * x

    @numba.njit
    def left(x):
        return shared(x) + 1

    @numba.njit
    def right(x):
        {more}
        return shared(x) - 1
"""
KERNELS = {"lib.eager", "lib.shared", "lib.left", "lib.right"}


@pytest.fixture
def suite(project):
    project.write(
        lib=LIB.format(more="pass"),
        test_left="import lib\ndef test_left():\n    assert lib.left(1) == 3\ndef test_idle():\n    pass",
        test_right="import lib\ndef test_right():\n    assert lib.right(1) == 1",
    )
    return project


def grow(project):
    project.write(lib=LIB.format(more="; ".join(["x = x * 3 - 2 * x"] * 20)))


def exact(report):
    assert [reason for reason in report["reasons"] if "suspect" not in reason] == []
    assert {each["kernel"] for each in report["compilations"]} == KERNELS
    assert report["compared"] == 4
    assert len(report["tests"]) == 3
    return [(each["name"], each["cause"]) for each in report["findings"] if each["basis"] != "time"]


@pytest.mark.parametrize(
    ("saving", "gating"),
    [
        pytest.param((), XDIST, id="plain then xdist"),
        pytest.param(XDIST, (), id="xdist then plain"),
        pytest.param(FORKED, FORKED + XDIST, id="forked then forked xdist", marks=needs_forked),
        pytest.param(FORKED + XDIST, FORKED, id="forked xdist then forked", marks=needs_forked),
    ],
)
@pytest.mark.new_interpreter  # as xdist's workers are, so that both sides import the same on first use
def test_in_every_arrangement_only_the_edited_kernel_has_a_finding(suite, saving, gating):
    saved = suite.run(*saving, "--compile-timing-save=main").report
    assert all(each["peak_memory"] > 0 and each["gc_seconds"] is not None for each in saved["tests"])
    grow(suite)
    result = suite.run(*gating, *EXACT, "--compile-timing-baseline=main")
    assert result.ret == 1
    assert exact(result.report) == [("lib.right", "more-work")]


def test_a_remote_worker_needs_no_shared_folder(suite, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    serve = f"from execnet.script import socketserver as s; import execnet.gateway_base as g; s.execmodel = g.get_execmodel('thread'); s.startserver(s.bind_and_listen(('127.0.0.1', {port}), s.execmodel), loop=False)"  # noqa: E501

    def remote(*args):
        server = subprocess.Popen([sys.executable, "-u", "-c", serve], cwd=tmp_path, stdout=subprocess.PIPE)
        try:
            server.stdout.readline()
            return suite.run("-p", "xdist", "-d", f"--tx=socket=127.0.0.1:{port}", "--rsyncdir=.", *args)
        finally:
            server.kill()
            server.communicate()

    assert remote("--compile-timing-save=main").ret == 0
    assert list(tmp_path.rglob("lib.py")) != []
    assert list(tmp_path.rglob("timings.db")) == []
    grow(suite)
    report = remote(*EXACT, "--compile-timing-baseline=main").report
    assert exact(report) == [("lib.right", "more-work")]
    assert report["findings"][0]["file"] == "lib.py"


def test_shards_are_gated_as_one_run(suite):
    def shards(*names):
        for name in names:
            suite.run(f"test_{name}.py", f"--compile-timing-db={name}.db")

    def merge(*args):
        done = cli("merge", "--min-delta=5ms", "--report=merged.json", *args)
        return done, json.loads((suite.path / "merged.json").read_text())

    shards("left", "right")
    assert merge("left.db", "right.db", "--save=base.json")[0].ret == 0
    shards("left", "right")
    assert exact(merge("left.db", "right.db", "--baseline=base.json")[1]) == []
    before = suite.sql("SELECT uuid FROM runs")
    assert "Copied 0 runs" in merge("right.db", "left.db", "left.db", "--baseline=base.json")[0].text
    assert suite.sql("SELECT uuid FROM runs") == before
    for args, reason in (([], "a shard seems to be missing"), (["--shards=2"], "only 1 of 2 shards")):
        done, report = merge("left.db", "--baseline=base.json", *args)
        assert done.ret == 1
        assert report["verdict"] == "inconclusive"
        assert reason in done.text
    assert "Kept the figures of 1 test" in merge("left.db", "--save=base.json")[0].text
    grow(suite)
    shards("right")
    done, report = merge("left.db", "right.db", "--baseline=base.json")
    assert done.ret == 1
    assert exact(report) == [("lib.right", "more-work")]


def test_children_and_threads_are_charged_to_their_test_once(project):
    project.write(
        lib="""
        import numba

        def work(name):
            names = {"__name__": "lib"}
            exec(f"def {name}(x): return x + 1", names)
            numba.njit(names[name])(1)
        """,
        test_children="""
        import multiprocessing, subprocess, sys, threading
        import lib, pytest

        lib.work("at_import")

        @pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
        def test_multiprocessing(method):
            child = multiprocessing.get_context(method).Process(target=lib.work, args=[method])
            child.start()
            child.join()
            assert child.exitcode == 0

        def test_subprocess(compile_timer):
            with compile_timer.build("outside"):
                subprocess.run([sys.executable, "-c", "import lib; lib.work('child')"], check=True)

        def test_an_idle_child_loads_little():
            check = "import sys; assert not {'numba', 'json', 'pytest_compiletime.record.recorder'} & set(sys.modules)"
            subprocess.run([sys.executable, "-c", check], check=True)

        def test_threads(compile_timer):
            threads = [threading.Thread(target=lib.work, args=[f"thread{i}"]) for i in range(3)]
            with compile_timer.build("pool"):
                for thread in threads:
                    thread.start()
                for thread in threads:
                    thread.join()
        """,
    )
    result = project.run()
    result.assert_outcomes(passed=6)
    report = result.report
    seen = Counter(((c["test"] or "").partition("::")[2], c["kernel"]) for c in report["compilations"])
    assert seen == Counter(
        [("", "lib.at_import"), ("test_subprocess", "lib.child")]
        + [(f"test_multiprocessing[{method}]", f"lib.{method}") for method in ("fork", "spawn", "forkserver")]
        + [("test_threads", f"lib.thread{i}") for i in range(3)]
    )
    for test in report["tests"]:
        spans = [each for each in report["compilations"] + report["builds"] if each["test"] == test["test"]]
        assert sum(each["self_seconds"] for each in spans) == pytest.approx(test["build_seconds"], rel=0.05)


def test_a_process_outside_a_run_loads_nothing_of_ours(monkeypatch):
    monkeypatch.delenv("COMPILETIME_FOLLOW", raising=False)
    check = "import sys; assert 'pytest_compiletime' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


FRESH = "import numba, os, pathlib, pytest\ndef fresh():\n    numba.njit(lambda x: x + 1)(1)\n"


def test_only_a_tests_first_attempt_counts_and_subtests_lose_nothing(project):
    project.write(
        test_again=FRESH
        + """
attempts = []

def test_flaky():
    fresh()
    attempts.append(1)
    assert len(attempts) > int(os.environ.get("FAILURES", 0))

import unittest

class TestParts(unittest.TestCase):
    def test_parts(self):
        for i in range(2):
            with self.subTest(i):
                fresh()
"""
    )
    project.run("--compile-timing-save=main")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAILURES", "2")
        result = project.run("-p", "rerunfailures", "--reruns=2", *EXACT, "--compile-timing-baseline=main")
    assert result.ret == 0
    assert len(result.report["compilations"]) == 5
    assert result.report["status"] == "complete"
    assert [each for each in result.report["findings"] if each["basis"] != "time"] == []
    assert [(each["outcome"], each["compilations"]) for each in result.report["tests"]] == [
        ("passed", 1),
        ("passed", 2),
    ]


@pytest.mark.parametrize(
    ("mode", "kept"),
    [(("-p", "xdist", "-n", "1"), 2), pytest.param(FORKED, 3, marks=needs_forked)],
    ids=["xdist", "forked"],
)
def test_a_crash_keeps_what_was_measured_and_marks_it(project, mode, kept):
    crash = "def test_a(): fresh()\ndef test_b(): fresh(); os.kill(os.getpid(), 9)\ndef test_c(): fresh()"
    project.write(test_crash=FRESH + crash)
    result = project.run(*mode, "--compile-timing-save=main")
    assert result.ret == 1
    assert result.report["status"] == "partial"
    assert len(result.report["compilations"]) == kept
    assert "REFUSED" in result.text


def test_the_next_run_stores_what_a_killed_one_had_measured(project):
    project.write(test_kill=FRESH + "def test_a():\n    fresh()\ndef test_b():\n    os.kill(os.getpid(), 9)")
    assert project.run().ret == -9
    assert "Stored what 1 killed run had measured" in project.run("-k", "test_a").text
    rows = project.sql("SELECT info ->> 'status', test, compilations FROM runs JOIN tests ON run_id = id ORDER BY id")
    assert rows == [("partial", "test_kill.py::test_a", 1), (None, "test_kill.py::test_a", 1)]
    assert sorted(path.name for path in (project.path / ".compiletime").iterdir()) == [".gitignore", "timings.db"]


def test_tests_that_fake_the_world_neither_break_nor_bend_the_figures(project):
    for module in ("freezegun", "time_machine", "pyfakefs"):
        pytest.importorskip(module)
    project.write(
        test_fakes="""
        import os, tracemalloc
        import freezegun, numba, pytest, time_machine

        def fresh(cache=False):
            def kernel(x):
                return x + 1
            assert numba.njit(cache=cache)(kernel)(1) == 2

        def test_first():
            fresh()

        def test_plain():
            fresh()

        def test_frozen():
            with freezegun.freeze_time("2001-01-01"):
                fresh()

        def test_travelling():
            with time_machine.travel(0, tick=False):
                fresh()

        def test_fake_files(fs, compile_timer):
            with compile_timer.build("in a fake"):
                fresh()

        def test_elsewhere(tmp_path):
            os.chdir(tmp_path)
            fresh()

        def test_tracemalloc():
            tracemalloc.start()
            fresh()
            tracemalloc.stop()

        def test_cleared():
            os.environ.clear()
            fresh()
            fresh(cache=True)

        def test_last():
            fresh()
        """
    )
    began = time.time()
    result = project.run("-p", "fakefs", "--compile-timing-save=base.json")
    result.assert_outcomes(passed=9)
    assert result.ret == 0
    assert (project.path / "base.json").exists()
    assert list(project.path.rglob("*.nbi")) == []
    first = {each["test"].partition("::")[2]: each for each in reversed(result.report["compilations"])}
    assert len(first) == 9
    for name, each in first.items():
        assert 0 < each["cpu_seconds"] <= each["seconds"] * 1.01 < time.time() - began
        if name not in ("test_first", "test_tracemalloc"):
            assert each["allocations"] == pytest.approx(first["test_plain"]["allocations"], rel=0.03), name
    assert project.sql("SELECT min(start) > ? FROM spans", began) == [(1,)]
