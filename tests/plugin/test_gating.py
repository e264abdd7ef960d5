"""Gating and saving from pytest."""

import json
from xml.etree import ElementTree

import pytest
from installed import needs_counter
from toys import EXACT, GATED, SAVE, XDIST, blamed, both_ways, section, write_suite


@needs_counter
def test_doubling_one_kernel_blames_it_alone(project):
    def write(lines, order):
        body = "".join(f"    a[{i}] = shared(a[{i + 1}]) * {i}.5 + a[0]\n" for i in range(lines))
        project.write(
            lib="from numba import njit\n@njit\ndef shared(x): return x + 1\n"
            f"@njit\ndef steady(a): return shared(a[0])\n@njit\ndef grown(a):\n{body}",
            test_lib="import lib, numpy\n" + "".join(f"def test_{n}(): lib.{n}(numpy.ones(99))\n" for n in order),
        )

    write(12, ["steady", "grown"])
    assert project.pytest(SAVE).ret == 0
    write(12, ["grown", "steady"])
    same = project.run(GATED, EXACT, *XDIST)
    assert same.ret == 0
    assert same.report["verdict"] == "pass"
    assert same.report["findings"] == []
    assert section(same)[0].startswith("PASSED compile time") and len(section(same)) <= 3

    write(24, ["grown", "steady"])
    result = project.run(GATED, EXACT, "--junitxml=junit.xml")
    (finding,) = result.report["findings"]
    assert result.ret == 1
    assert result.report["verdict"] == "regressed"
    assert [finding[key] for key in ("scope", "name", "status", "basis", "cause")] == [
        "kernel",
        "lib.grown",
        "regressed",
        "work",
        "more-work",
    ]
    assert {"kernel_id", "baseline_seconds", "seconds", "estimated_seconds"} <= set(finding)
    (failure,) = ElementTree.parse(project.path / "junit.xml").iter("failure")
    assert "lib.grown: " in result.text and "most of it in" not in result.text
    assert "lib.grown(float64[::1])" in failure.text and f"most of it in {finding['phase']}" in failure.text
    assert max(map(len, section(result))) <= 80


@both_ways
def test_a_failed_gate_is_one_junit_failure_and_no_test(project, workers):
    write_suite(project)
    project.pytest(SAVE, *workers)
    write_suite(project, size=3000)
    result = project.run(GATED, EXACT, "--junitxml=junit.xml", *workers)
    assert result.ret == 1
    assert blamed(result) == [("lib.a", "more-work")]
    assert "2 passed, 1 compile-time failure" in result.outlines[-1]
    suite = ElementTree.parse(project.path / "junit.xml").find("testsuite")
    assert suite.get("tests") == "3"
    assert suite.get("failures") == "1"
    assert len(suite.findall("testcase")) == 3
    lastfailed = project.path / ".pytest_cache" / "v" / "cache" / "lastfailed"
    assert not lastfailed.exists() or json.loads(lastfailed.read_text()) == {}


def test_a_new_test_fails_only_on_request_and_a_run_with_no_verdict_by_default(project):
    write_suite(project)
    project.pytest(SAVE)
    write_suite(project, more="def test_new(): build('lib.new')\ndef test_idle(): pass")
    assert project.pytest(GATED, EXACT).ret == 0
    assert project.pytest(GATED, "--compile-timing-fail-on=new-test").ret == 1
    result = project.run(GATED, "-k", "idle")
    assert (result.ret, result.report["verdict"]) == (1, "inconclusive")
    assert project.pytest(GATED, "-k", "idle", "--compile-timing-fail-on=regressed").ret == 0
    assert project.pytest(GATED, "-k", "nothing").ret == 5


def test_save_refusals(project):
    write_suite(project)
    save = "--compile-timing-save=base.json"
    project.pytest(save)
    saved = (project.path / "base.json").read_bytes()
    for more, flags, code, words in (
        ("def test_c(): assert 0", (), 1, "tests failed"),
        ("def test_c(): raise KeyboardInterrupt", (), 2, "cut short"),
        ("def test_c(): pytest.exit('enough', 0)", (), 1, "cut short"),
        ("def test_c(): import os; os._exit(1)", XDIST, 1, "lost a process"),
    ):
        write_suite(project, more=more)
        result = project.pytest(save, *flags)
        assert result.ret == code, (more, flags)
        assert "REFUSED" in result.text, (more, flags)
        assert words in result.text, (more, flags)
    assert (project.path / "base.json").read_bytes() == saved
    assert project.sql("SELECT count(*) FROM runs") == [(5,)]


def test_a_run_that_runs_no_test_is_not_stored(project):
    write_suite(project)
    listed = project.pytest("--compile-timing", "--collect-only")
    assert listed.ret == 0
    assert "compile time" not in listed.text
    # Exit 0 would say that the baseline is saved.
    result = project.pytest(SAVE, "--collect-only")
    assert result.ret == 4
    assert "runs no test" in result.text
    assert not (project.path / ".compiletime").exists()


@needs_counter
def test_with_no_compiler_installed_it_gates_builds(project):
    suite = "def test_it(compile_timer):\n    with compile_timer.build('scene'): [[] for _ in range({})]"
    project.write(absent="import sys; sys.modules.update(numba=None, cupy=None)", test_it=suite.format(50_000))
    assert project.pytest("-p", "absent", SAVE).ret == 0
    project.write(test_it=suite.format(150_000))
    result = project.run("-p", "absent", GATED, EXACT)
    assert result.ret == 1
    assert blamed(result) == [("scene", "more-work")]


SKIPS = "@pytest.mark.skip"


@pytest.mark.parametrize("baseline", ["main", "base.json"])
def test_a_skipped_test_takes_the_verdict_away_and_keeps_its_figures_when_saved(project, baseline):
    save, gated = f"--compile-timing-save={baseline}", f"--compile-timing-baseline={baseline}"
    write_suite(project)
    project.pytest(save)
    write_suite(project, mark=SKIPS)
    result = project.run(gated)
    assert result.report["verdict"] == "inconclusive"
    assert result.report["compared_share"] < 0.9
    assert "not compared: tests were skipped, such as test_lib.py::test_a" in result.text

    assert "Kept the figures of 1 test that did not run here" in project.pytest(save).text
    write_suite(project, size=3000)
    assert blamed(project.run(gated, EXACT)) == [("lib.a", "more-work")]


@both_ways
def test_a_test_that_is_left_out_or_deleted_does_not_count_against_the_share(project, workers):
    write_suite(project, more="def test_c(): build('lib.c')")
    project.pytest(SAVE)
    write_suite(project)
    for selection in ([], ["-k", "test_a"], ["--deselect", "test_lib.py::test_b"], ["test_lib.py::test_b"]):
        report = project.run(GATED, *selection, *workers).report
        assert report["verdict"] == "pass", selection
        assert report["compared_share"] == 1, selection


def test_a_moved_test_is_gated_as_before(project):
    write_suite(project)
    project.pytest(SAVE)
    suite = "from toy import build\nclass TestAll:\n    def test_a(self): build('lib.a'); build('lib.more')\n"
    (project.path / "test_lib.py").unlink()
    project.write(test_moved=suite)
    result = project.run(GATED, EXACT)
    assert blamed(result) == [("lib.more", "new-kernel")]
    assert "test_lib.py::test_a -> test_moved.py::TestAll::test_a" in result.text
