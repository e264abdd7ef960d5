"""Runs that measure again. A build that sleeps for half a second longer is far from every limit."""

import json
import re
import sys

import pytest
from installed import needs_counter
from programs import cli

SCENE = """
    import os, pathlib, time

    def load():
        log = pathlib.Path(os.environ["VISITS"])
        seen = len(log.read_text()) if log.exists() else 0
        log.write_text("x" * (seen + 1))
        time.sleep(0.55 if seen < {slow_visits} else 0.05)
"""
TESTS = """
    import scene

    def test_scene(compile_timer):
        with compile_timer.build("scene"):
            scene.load()

    def test_idle():
        pass
"""
GATED = "--compile-timing-baseline=main", "--compile-timing-min-delta=200ms"


@pytest.fixture
def visits(project, monkeypatch, tmp_path):
    path = tmp_path / "visits"
    monkeypatch.setenv("VISITS", str(path))
    project.write(scene=SCENE.format(slow_visits=0), test_scene=TESTS)
    return path


def slow_for(project, visits, number):
    visits.unlink(missing_ok=True)
    project.write(scene=SCENE.format(slow_visits=number))


@pytest.mark.timed
def test_suspects_are_confirmed_refuted_or_left_open(project, visits):
    project.run("--compile-timing-save=main")
    for number, flags, verdict, runs, text in [
        (0, [], "pass", 1, "PASSED"),
        (1, [], "pass", 2, "measuring 1 possible slowdown again, in 1 test (round 1"),
        (9, ["-p", "xdist", "-n", "2"], "regressed", 4, "confirmed in fresh processes"),
        (9, ["--compile-timing-confirm=0"], "inconclusive", 1, "re-measuring is off"),
    ]:
        slow_for(project, visits, number)
        result = project.run(*GATED, *flags)
        assert result.report["verdict"] == verdict
        assert result.ret == (verdict != "pass")
        assert len(visits.read_text()) == runs
        assert text in result.text
    slow_for(project, visits, 9)
    result = project.run(*GATED, "--compile-timing-confirm=50ms")
    assert result.report["verdict"] == "inconclusive"
    assert "of --compile-timing-confirm ran out" in result.text
    assert project.sql("SELECT count(*) FROM runs") == [(6,)]
    assert cli("accept", "scene", "--run", "4", "--reason", "waits for a server").ret == 0
    assert cli("compare", "main", "4", "--min-delta=200ms").stdout.startswith("PASSED")


@pytest.mark.timed
def test_re_measuring_leaves_the_first_runs_files_alone(project, visits, monkeypatch):
    project.run("--compile-timing-save=main")
    slow_for(project, visits, 9)
    project.write(test_broken="def test_broken():\n    assert False")
    project.write_ini("[pytest]\naddopts = --junitxml junit.xml --cov=. --cov-report=json\nlog_file = log.txt")
    project.write(conftest="import logging\ndef pytest_runtest_call(item):\n    logging.error(item.name)")
    result = project.run(*GATED, "-p", "pytest_cov", "--basetemp=base")
    assert result.report["verdict"] == "regressed"
    assert len(result.report["tests"]) == 3
    junit = (project.path / "junit.xml").read_text()
    assert all(f'name="{name}"' in junit for name in ("test_scene", "test_idle", "test_broken", "gate"))
    assert json.loads((project.path / "coverage.json").read_text())["totals"]["missing_lines"] == 0
    assert list(json.loads((project.path / ".pytest_cache/v/cache/lastfailed").read_text())) == [
        "test_broken.py::test_broken"
    ]
    assert (project.path / "log.txt").read_text().count("ERROR") == 3


@pytest.fixture
def repository(project, visits):
    (project.path / ".gitignore").write_text("report.json\n.pytest_cache\n")
    project.git("init", "-q", "-b", "main")
    project.git("add", "-A")
    project.git("commit", "-qm", "first")
    return project


@pytest.mark.timed
def test_ab_measures_a_ref_against_the_tree_and_leaves_no_trace(repository, visits):
    slow_for(repository, visits, 99)
    before = sorted(repository.path.rglob("*.py*")), repository.git("status", "--porcelain", "--ignored")
    done = repository.compiletime("ab", "--base", "main", "--min-delta=200ms", "--max-time=5min", "--", "-k", "scene")
    assert done.ret == 1
    assert "build scene" in done.text
    assert "99% interval" in done.text
    assert (sorted(repository.path.rglob("*.py*")), repository.git("status", "--porcelain", "--ignored")) == before
    assert len(repository.git("worktree", "list").splitlines()) == 1


SCAN = """
    import os, time

    def look():
        pass

    def load():
        for _ in range({calls}):
            look()
        time.sleep({seconds})
"""
BYSTANDER = """
    import os

    def test_bystander():
        with open(os.environ["VISITS"], "a") as log:
            log.write("x")
"""


@needs_counter
@pytest.mark.timed
def test_ab_counts_the_calls_of_what_is_in_doubt_and_reruns_nothing_else(repository, visits):
    repository.write(scene=SCAN.format(calls=50, seconds=0.05), test_bystander=BYSTANDER)
    repository.git("add", "-A")
    repository.git("commit", "-qm", "second")
    repository.write(scene=SCAN.format(calls=950, seconds=0.55))
    done = repository.compiletime("ab", "--base", "main", "--min-delta=200ms", "--max-time=5min")
    assert done.ret == 1
    before, after = map(int, re.search(r"Python calls: (\d+) -> (\d+)", done.text).groups())
    assert after - before == 900
    assert len(visits.read_text()) == 4  # two rounds of two sides


@pytest.mark.timed
def test_ab_takes_another_interpreter(repository):
    done = repository.compiletime("ab", "--base", sys.executable, "--min-delta=200ms", "--max-time=5min")
    assert done.ret == 0
    assert "PASSED" in done.text


@pytest.mark.timed
def test_ab_refuses_a_base_that_imports_the_working_tree(repository):
    repository.write(conftest=f"import sys\nsys.path.insert(0, {str(repository.path)!r})\nimport scene")
    repository.git("add", "-A")
    repository.git("commit", "-qm", "second")
    done = repository.compiletime("ab", "--base", "HEAD")
    assert done.ret == 2
    assert "scene.py, which is not the code of HEAD" in done.text
    done = repository.compiletime("ab", "--base", "nowhere")
    assert done.ret == 2
    assert "neither a Python interpreter nor a commit" in done.text


def test_a_git_baseline_is_the_newest_clean_run_at_or_before_the_merge_base(repository, tmp_path):
    def against(branch="main"):
        return repository.run(f"--compile-timing-baseline=git:{branch}", "--compile-timing-min-delta=1s")

    first = repository.git("rev-parse", "--short=7", "HEAD")
    result = against()
    assert result.ret == 0
    assert result.report["verdict"] == "no-baseline"
    repository.git("commit", "-qm", "second", "--allow-empty")
    repository.write(scene=SCENE.format(slow_visits=-1))
    assert against().report["dirty"]
    repository.git("checkout", "-q", "--detach")
    repository.git("commit", "-qam", "a change")
    repository.git("update-ref", "refs/remotes/origin/main", "main")
    repository.git("branch", "-qD", "main")
    assert f"against git:main ({first})" in against().text
    (repository.path / ".git" / "shallow").write_text(repository.git("rev-parse", "HEAD") + "\n")
    for branch, text in (("main", "fetch-depth: 0"), ("mian", "git knows neither mian nor origin/mian")):
        result = against(branch)
        assert result.ret == 4
        assert text in result.text


def test_a_commit_is_never_its_own_git_baseline(repository):
    repository.pytest("--compile-timing")
    first = repository.git("rev-parse", "--short=7", "HEAD")
    repository.git("commit", "-qm", "second", "--allow-empty")
    for _ in range(2):
        result = repository.pytest("--compile-timing-baseline=git:main", "--compile-timing-min-delta=1s")
        assert f"against git:main ({first})" in result.text
