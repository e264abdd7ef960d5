"""What a run of pytest records and prints."""

import re
import sys
import sysconfig
import uuid

import pytest
from programs import cli
from toys import EXACT, GATED, SAVE, TOY, blamed, both_ways, section, write_suite


@both_ways
def test_what_a_run_records(project, workers):
    project.write(
        toy=TOY,
        test_lib="""
        import pytest
        from toy import build

        build("lib.imported")

        @pytest.fixture
        def prepared():
            build("lib.setup")
            yield
            build("lib.teardown")

        def test_fixture(prepared):
            build("lib.setup", cache="disk")

        def test_scene(compile_timer):
            with compile_timer.build("scene"):
                build("lib." + "long_" * 30)
                with compile_timer.phase("lowering"), compile_timer.phase("meshing"):
                    pass

        @pytest.mark.skip
        def test_skipped():
            pass
        """,
    )
    (project.path / ".gitignore").write_text("report.json")
    project.git("init", "-b", "trunk")
    project.git("add", ".")
    project.git("commit", "-m", "start")
    result = project.run(*workers)
    report = result.report
    assert result.ret == 0
    assert report["format"] == 1
    assert report["verdict"] == "no-baseline"
    assert report["findings"] == []
    assert uuid.UUID(report["run"])
    assert report["commit"] == project.git("rev-parse", "HEAD")
    assert report["branch"] == "trunk"
    assert not report["dirty"]
    assert project.git("status", "--porcelain") == ""

    fields = "id parent_id test compiler kernel_id kernel signature file line cache seconds self_seconds cpu_seconds"
    for each in report["compilations"]:
        assert set(each) >= {*fields.split(), "allocations", "input_size", "phases"}
        assert each["file"] == "toy.py"
        assert each["input_size"] == 1000
    assert len({each["id"] for each in report["compilations"]}) == len(report["compilations"])
    outside = [each["kernel"] for each in report["compilations"] if each["test"] is None]
    assert outside == ["lib.imported"] * (2 if workers else 1)

    (scene,) = report["builds"]
    (inside,) = [each for each in report["compilations"] if each["test"] == scene["test"]]
    assert scene["name"] == "scene"
    assert scene["test"] == "test_lib.py::test_scene"
    assert scene["self_seconds"] + inside["seconds"] == pytest.approx(scene["seconds"])

    assert project.sql("SELECT run_id, test, compilations, cache_hits, outcome FROM test_times") == [
        (1, "test_lib.py::test_fixture", 3, 1, "passed"),
        (1, "test_lib.py::test_scene", 1, 0, "passed"),
        (1, "test_lib.py::test_skipped", 0, 0, "skipped"),
    ]
    query = "SELECT build_seconds, peak_memory > 0, gc_seconds >= 0, worker FROM test_times WHERE test = ?"
    ((seconds, *measured, worker),) = project.sql(query, scene["test"])
    assert seconds == pytest.approx(scene["seconds"], abs=1e-5)
    assert measured == [1, 1]
    assert worker in (("gw0", "gw1") if workers else ("main",))
    query = "SELECT phase, seconds FROM phase_times WHERE run_id = 1 AND compiler = 'toy' AND kernel = ?"
    assert dict(project.sql(query, inside["kernel"])) == inside["phases"]
    assert project.sql("SELECT phase FROM pass_times WHERE pass = 'meshing'") == [("other",)]

    assert max(map(len, section(result))) <= 80
    for words in ("Compiling took", "slowest functions", "Nothing was gated"):
        assert words in result.text
    for words in ("1 cache hit", "slowest tests", "slowest functions", "The phases account for"):
        assert words in cli("show").text


@pytest.mark.new_interpreter
def test_with_no_counter_it_works_and_says_what_it_lacks(project):
    project.write(absent="import sys; sys.modules['pytest_compiletime.record._counter'] = None")
    write_suite(project)
    assert "allocation counter was not built" in project.pytest("-p", "absent", SAVE).text
    write_suite(project, size=3000)
    result = project.run("-p", "absent", GATED, EXACT)
    assert result.ret == 1
    assert blamed(result) == [("lib.a", "more-work")]
    assert {each["allocations"] for each in result.report["compilations"]} == {None}


def test_the_summary_follows_verbosity_and_colour(project):
    write_suite(project, more="@pytest.mark.parametrize('n', range(8))\ndef test_many(n): build(f'lib.k{n}')")
    quiet, loud = project.pytest(SAVE, "-q"), project.pytest(GATED, "-v", "--color=yes")
    assert "10 compilations" in quiet.text
    assert "slowest" not in quiet.text
    assert "\x1b" not in quiet.text
    assert sum(bool(re.search(r"toy  lib\.", line)) for line in loud.outlines) == 10
    assert re.search(r"\x1b\[32m(\x1b\[1m)?PASSED compile time", loud.text)


def test_only_a_first_attempt_counts_and_a_forked_child_is_followed(project):
    write_suite(project)
    project.pytest(SAVE)
    project.write(
        conftest="""
        from _pytest.runner import runtestprotocol

        def pytest_runtest_protocol(item, nextitem):
            if item.name == "test_a":
                runtestprotocol(item, nextitem=nextitem)
        """,
        test_lib="""
        import multiprocessing
        from toy import build

        def test_a():
            build("lib.a")

        def test_b():
            child = multiprocessing.get_context("fork").Process(target=build, args=["lib.b"])
            child.start()
            child.join()
        """,
    )
    result = project.run(GATED, EXACT)
    assert [each["kernel"] for each in result.report["compilations"]] == ["lib.a", "lib.a", "lib.b"]
    assert result.ret == 0
    assert result.report["compared"] == 2
    assert blamed(result) == []


@pytest.mark.new_interpreter
def test_it_records_and_gates_where_there_is_no_proc(project):
    project.write(
        no_proc="""
        import os, sys

        refused = set()

        def refuse(event, args):
            if event == "open" and str(args[0]).startswith(("/proc/", "/sys/")):
                refused.add(args[0])
                raise FileNotFoundError(2, "No such file or directory", args[0])

        sys.addaudithook(refuse)
        for name in ("sched_getaffinity", "getloadavg"):
            vars(os).pop(name, None)

        def pytest_unconfigure():
            print("refused", *refused)
        """
    )
    write_suite(project)
    saved = project.run("-p", "no_proc", SAVE)
    assert saved.ret == 0
    assert "/proc/thread-self/schedstat" in saved.text
    assert "/proc/cpuinfo" in saved.text or sys.platform == "darwin"
    assert [each["cpu_seconds"] > 0 for each in saved.report["compilations"]] == [True, True]
    write_suite(project, size=3000)
    result = project.run("-p", "no_proc", GATED, EXACT, "--compile-timing-confirm=0")
    assert result.ret == 1
    assert ("lib.a", "more-work") in blamed(result)


@pytest.mark.new_interpreter
@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded Python")
def test_recording_leaves_the_gil_off(project):
    project.write(test_it="import sys\ndef test_it():\n    assert not sys._is_gil_enabled()")
    project.run("-W", "error").assert_outcomes(passed=1)
