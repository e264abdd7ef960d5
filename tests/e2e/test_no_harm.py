"""The user's commits, baselines and secrets come to no harm, and a past commit is run as it was."""

import os
import shutil
import subprocess
import sys

import pytest
from installed import needs, needs_counter
from programs import cli
from sized import FILE, GATED, SAVE, commit, findings, set_up, write_lib

from pytest_compiletime.store import baseline_files

TEST = "def test_a(): call(lib.a)\n"


@pytest.fixture
def saved(project):
    set_up(project, TEST, a=1000)
    project.pytest(SAVE)
    commit(project)
    return project


@pytest.mark.parametrize("command", ["ab --base HEAD --basis work", "backfill HEAD", "bisect --good HEAD~"])
def test_a_command_in_a_git_hook_leaves_the_commit_whole(saved, command):
    commit(saved)
    hook = saved.path / ".git" / "hooks" / "pre-commit"
    hook.write_text(f"#!/bin/sh\n'{sys.executable}' -m pytest_compiletime {command} > .git/log 2>&1\nexit 0\n")
    hook.chmod(0o755)
    write_lib(saved, a=1001)
    (saved.path / "new.txt").write_text("new")
    saved.git("add", "new.txt")
    saved.git("commit", "-qam", "Change")
    assert saved.git("show", "--name-only", "--format=").split() == ["lib.py", "new.txt"]
    assert "Error" not in (saved.path / ".git" / "log").read_text()


def test_gits_refusal_is_passed_on(saved, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for result, code in (
        (cli("ab", "--base", "HEAD"), 2),
        (cli("bisect", "--good", "HEAD"), 2),
        (cli("backfill", "main"), 2),
        (saved.pytest("--compile-timing-baseline=git:main"), 4),
        (saved.pytest(GATED), 0),
    ):
        assert result.ret == code
        assert "dubious ownership" in result.text
        assert "safe.directory" in result.text


def test_accept_refuses_a_run_of_another_branch_unless_it_is_named(saved):
    saved.git("checkout", "-qb", "experiment")
    write_lib(saved, a=5000)
    commit(saved)
    saved.pytest(GATED)
    saved.git("checkout", "-q", "main")
    for database in ([], ["--db", ".compiletime/timings.db"]):
        refused = cli("accept", "--reason", "refresh", *database)
        assert refused.ret == 2
        assert "other code than your working tree has" in refused.text
    assert saved.git("status", "--porcelain") == ""
    assert cli("accept", "--reason", "refresh", "--run", "2").ret == 0


def test_accept_finds_a_project_that_is_installed_and_has_its_baseline_elsewhere(saved, tmp_path_factory, monkeypatch):
    monkeypatch.syspath_prepend(saved.path)
    monkeypatch.setenv("PYTHONPATH", str(saved.path), prepend=os.pathsep)
    elsewhere = tmp_path_factory.mktemp("baselines") / "b.json"
    saved.pytest(f"--compile-timing-save={elsewhere}")
    write_lib(saved, a=5000)
    assert saved.pytest(f"--compile-timing-baseline={elsewhere}").ret == 1
    assert cli("accept", "--reason", "needed").ret == 0
    assert saved.pytest(f"--compile-timing-baseline={elsewhere}").ret == 0


@pytest.mark.parametrize("in_git", [True, False])
def test_accept_goes_by_the_code_and_not_by_the_commit(saved, in_git):
    if not in_git:
        shutil.rmtree(saved.path / ".git")
    write_lib(saved, a=5000)
    saved.pytest(GATED)
    write_lib(saved, a=1000)
    assert cli("accept", "--reason", "undone").ret == 2
    write_lib(saved, a=5000)
    (saved.path / "README.md").write_text("words")
    if in_git:
        commit(saved)
        saved.write(sized=(saved.path / "sized.py").read_text() + "# a file with no kernel")
        assert cli("accept", "--reason", "edited since").ret == 2
        saved.git("checkout", "sized.py")
    assert cli("accept", "--reason", "committed since").ret == 0


@needs("jax")
@needs("numba")
def test_no_private_value_is_written_and_such_kernels_match_between_machines(project, monkeypatch, tmp_path):
    project.write(
        test_it="""
        import os, jax, numba, numpy as np, pytest

        TOKEN, KEY = os.environ["API_TOKEN"], int(os.environ["CIPHER_KEY"], 16)

        @numba.njit
        def size(text): return len(text)

        @numba.njit
        def sign(x, key=KEY): return (x ^ KEY) + size(TOKEN)

        @pytest.mark.parametrize("setting", [TOKEN, os.path.expanduser("~/data")])
        def test_numba(setting): sign(1)

        def test_jax():
            for static in (os.path.expanduser("~/data"), (KEY, f"https://host.invalid/?token={TOKEN}")):
                jax.jit(lambda x, settings: x + 1, static_argnums=1)(np.ones(2), static)
        """
    )
    for token, key, flag in (("hunter2-token", "0xDEADBEEF12", SAVE), ("swordfish" * 9, "0x1234567890", GATED)):
        home = tmp_path / f"home-of-{token[:7]}"
        for name, value in {"API_TOKEN": token, "CIPHER_KEY": key, "HOME": str(home)}.items():
            monkeypatch.setenv(name, value)
        result = project.run(flag, "--compile-timing-report=r.html", "--compile-timing-report=r.md")
        files = (FILE, "r.html", "r.md", "report.json", ".compiletime/timings.db")
        written = "".join((project.path / file).read_text(errors="replace") for file in files)
        for private in (token[:9], str(int(key, 16)), home.name):
            assert private not in written
    assert result.report["verdict"] == "pass"
    assert result.report["compared"] == result.report["kernels"]
    [setup] = baseline_files.read(project.path / FILE).values()
    assert {each["kernel_id"] for each in result.report["compilations"]} == setup.entries.keys() - {"startup"}
    assert "'~/data'" in (project.path / FILE).read_text()


@needs("memray")
@needs("numba")
@needs_counter
def test_memray_is_a_setup_and_never_a_regression(project):
    body = "".join(f"    x[{number}] = x[0] * {number}\n" for number in range(20))
    project.write(test_it=f"import numba, numpy\n@numba.njit\ndef k(x):\n{body}\ndef test_k(): k(numpy.ones(20))")
    project.pytest(SAVE)
    project.write(
        profiled="""
        import memray, pytest

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_call():
            with memray.Tracker(destination=memray.FileDestination("memray.bin", overwrite=True)):
                return (yield)
        """
    )
    result = project.run(GATED, "-p", "profiled")
    assert (result.report["verdict"], findings(result)) == ("inconclusive", [])
    assert "profiler" in project.pytest(SAVE, "-p", "profiled").text


def test_an_installed_copy_of_a_file_that_is_only_read_is_refused(project, monkeypatch, tmp_path):
    package = project.path / "python" / "pk"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("")
    project.write(test_it="import pk\ndef test_it(compile_timer):\n    with compile_timer.build('x'): pass")
    installed = tmp_path / "site-packages" / "pk"
    monkeypatch.setenv("PYTHONPATH", str(installed.parent), prepend=":")
    for text in ("old", "new"):
        (package / "k.cu").write_text(text)
        commit(project)
        shutil.copytree(package, installed, dirs_exist_ok=True)
    for command in (["ab", "--base", "HEAD~"], ["bisect", "--good", "HEAD~"]):
        assert f"imported {installed / 'k.cu'}, which is not" in project.compiletime(*command).text
    (installed / "k.cu").write_text("old")
    assert "k.cu, which is out of date" in project.compiletime("ab", "--base", "HEAD~").text


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in driver is for Linux")
def test_commits_from_before_the_settings_are_run_with_todays(project):
    set_up(project, TEST, a=1000)
    settings = (project.path / "tox.ini").read_text()
    project.write_ini("[pytest]\npythonpath = .")
    good = commit(project)
    write_lib(project, a=5000)
    culprit = commit(project)
    project.write_ini(settings + "compile_timing_dry_run = true")
    commit(project)
    assert f"first bad commit: {culprit}" in project.compiletime("bisect", "--good", good, "--min-delta=0").text
    assert project.compiletime("backfill", "main").ret == 0
    assert [environment.count("dry run") for (environment,) in project.sql("SELECT environment FROM run_info")] == [
        1
    ] * 3
    assert "Dry run" not in project.pytest("--no-compile-timing-dry-run").text


@pytest.mark.parametrize("plugin", ["cacheprovider", "logging"])
def test_fresh_runs_work_without_pytests_own_plugins(saved, plugin):
    write_lib(saved, a=5000)
    result = saved.run(GATED, "-p", f"no:{plugin}", "--strict-config", "--compile-timing-explain=1min")
    assert findings(result) == [("lib.a", "regressed")]
    assert "finding the lines" in result.text
    assert "not found" not in result.text


@pytest.mark.parametrize("target", ["store.runs.mark_duplicates", "store.files.os.replace", "baselines.finish.judge"])
def test_ctrl_c_at_the_end_of_a_run_gives_no_traceback_and_loses_nothing(saved, target):
    before = (saved.path / FILE).read_bytes()
    saved.write(
        conftest=f"""
        import pytest, signal

        def pytest_runtest_teardown():
            interrupt = lambda *args: signal.raise_signal(signal.SIGINT)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            pytest.MonkeyPatch().setattr("pytest_compiletime.{target}", interrupt)
        """
    )
    result = saved.pytest(SAVE, "-p", "no:cacheprovider")
    assert result.ret == 2
    assert "INTERRUPTED" in result.text
    assert "Traceback" not in result.text
    assert (saved.path / FILE).read_bytes() == before
    saved.write(conftest="")
    assert saved.pytest(GATED).ret == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it limits memory as Linux does")
@pytest.mark.parametrize("junk", ["[],", "0,"])
def test_a_large_junk_baseline_is_refused_before_it_is_parsed(project, junk):
    (project.path / FILE).write_text('{"format": 2, "entries": [' + junk * (90_000_000 // len(junk)) + "0]}")
    command = f"ulimit -v 1000000; '{sys.executable}' -m pytest_compiletime setups {FILE}"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    (project.path / FILE).unlink()
    assert done.returncode == 2
    assert "too many for a baseline" in done.stderr
