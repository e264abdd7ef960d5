"""The `compiletime` command, on runs that pytest has stored."""

import json
import re

import pytest
from installed import needs_counter
from programs import cli

from pytest_compiletime import __version__

SUITE = """
from pytest_compiletime.record.identity import Identity
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.stack import OpenSpan

def build(name, work):
    with recorder.span(OpenSpan("toy", lambda: Identity(name, "(int)"))), recorder.phase("typing"):
        for _ in range(work):
            object()

def test_a():
    build("lib.first", {work})

def test_b():
    build("lib.second", {work})

def test_c():
    build("lib.steady", 50_000)
"""
EXACT = "--compile-timing-min-delta=0"  # so that the size of a toy kernel does not decide


def assert_error(args, message):
    result = cli(*args)
    assert result.ret == 2, args
    assert result.stdout == "", args
    assert message in result.text


@needs_counter
def test_from_a_regression_to_its_acceptance(project, monkeypatch):
    project.write(test_lib=SUITE.format(work=50_000))
    first = project.run("--compile-timing-save=main")
    project.pytest("--compile-timing-save=base.json").assert_outcomes(passed=3)
    project.write(test_lib=SUITE.format(work=100_000))
    assert project.pytest("--compile-timing-baseline=main", EXACT).ret == 1

    heading, *rows = cli("runs").stdout.splitlines()
    assert [row.split()[0] for row in (heading, *rows)] == ["run", "3", "2", "1"]
    assert "regressed" in rows[0]
    assert "= main" in rows[2]
    assert len(cli("runs", "--limit=1").stdout.splitlines()) == 2

    shown = cli("show")
    assert shown.ret == 0
    assert "3 compilations of 3 kernels" in shown.text
    assert re.search(r"FAILED compile time: .* -> .* against main", shown.text)
    too_long = [line for line in shown.stdout.splitlines() if len(line) > 80]
    assert [line for line in too_long if not line.startswith("  accept: ")] == []  # a command stays whole, to be copied
    for reference in ("1", "run:1", first.report["run"], first.report["run"][:8]):
        assert cli("show", reference).text.startswith("run 1,")

    for args, code in {
        ("1", "2"): 0,
        ("main", "base.json"): 0,
        ("main", "3"): 1,
        ("base.json", "run:3"): 1,
        ("3", "1"): 0,
        ("1", "3", "--threshold=500%"): 0,
        ("1", "3", "--min-delta=1h"): 0,
        ("1", "3", "--fail-on=never"): 0,
    }.items():
        result = cli("compare", "--min-delta=0", "-v", *args)
        assert result.ret == code, args
        assert "3 of 3 kernels compared" in result.text, args
    cli("compare", "main", "3", "--min-delta=0", "--report=out/compared.json")
    findings = json.loads((project.path / "out" / "compared.json").read_text())["findings"]
    assert {finding["name"] for finding in findings} == {"lib.first", "lib.second"}

    saved = (project.path / "base.json").read_bytes()
    assert_error(["show", "9"], "run:1 to run:3")
    assert_error(["show", "9" * 30], "there is no run")
    assert_error(["compare", "mian", "3"], "These exist: main, base.json")
    assert_error(["compare", "1", "3", "--threshold=10"], "write 10%")
    assert_error(["compare", "1", "3", "--report=out.txt"], ".json")
    assert_error(["compare", "base.json", "3", "--report=base.json"], "would overwrite")
    assert_error(["compare", "1", "3", "--db=test_lib.py"], "test_lib.py")
    assert_error(["accept"], "--reason")
    assert_error(["accept", "--reason=..."], "--reason is empty")
    assert_error(["accept", "nothing", "--reason=why"], "choose from")
    assert_error(["accept", "--run=1", "--reason=why"], "not gated against a baseline")
    assert_error(["accept", "--baseline=run:1", "--reason=why"], "cannot be changed")

    # The database and the baseline are found from a subfolder too.
    monkeypatch.chdir(project.path / "out")
    assert_error(["compare", "base.json", "3", "--report=../base.json"], "would overwrite")
    assert (project.path / "base.json").read_bytes() == saved
    accepted = cli("accept", "first", "--reason=unrolled").stdout.splitlines()
    assert accepted[0] == "Accepted into main, from run 3: lib.first"
    assert accepted[-1] == "  not taken, still a regression: lib.second(int)"
    remaining = cli("compare", "main", "3", "--min-delta=0")
    assert remaining.ret == 1
    assert "lib.first" not in remaining.text
    assert "lib.second" in remaining.text
    assert cli("accept", "--baseline=base.json", "--reason=unrolled").ret == 0
    assert "unrolled" in (project.path / "base.json").read_text()
    assert_error(["accept", "--baseline=base.json", "--reason=again"], "nothing to accept")
    monkeypatch.chdir(project.path)
    assert project.run("--compile-timing-baseline=base.json", EXACT).report["verdict"] == "pass"

    linked = project.path / "copy.json"
    linked.symlink_to(project.path / ".compiletime" / "timings.db")
    assert_error(["compare", "1", "3", "--report=copy.json"], "would overwrite")


@pytest.mark.parametrize("args", [["runs"], ["show"], ["compare", "1", "2"], ["accept", "--reason=why"]])
def test_with_no_database_it_says_how_to_get_one_and_makes_none(project, args):
    assert_error(args, "pytest --compile-timing")
    assert not (project.path / ".compiletime").exists()


@pytest.mark.new_interpreter
@pytest.mark.timed
def test_as_a_program(project):
    assert __version__ in project.compiletime("--version").text
    done = project.compiletime("show")
    assert done.ret == 2
    assert done.stdout == ""
    assert done.stderr.startswith("Error: there is no database")


def test_a_folder_that_may_not_be_read_gets_a_message(project):
    # Root may read anything, so the refusal is made here.
    refuse = """
        import os

        def stat(path, *args, real=os.stat, **kwargs):
            if "locked" in str(path) and not str(path).endswith("locked"):
                raise PermissionError(13, "Permission denied", str(path))
            return real(path, *args, **kwargs)

        os.stat = stat
    """
    project.write(conftest=refuse, test_it="def test_it(): pass")
    (project.path / "locked").mkdir()
    result = project.pytest("--compile-timing-baseline=locked/base.json")
    assert result.ret == 4
    assert "base.json: Permission denied; check its permissions" in result.text

    project.write(untimed="import conftest\ndef widen(): pass")  # the command imports this module first
    result = project.compiletime("runs", "--db=locked/timings.db")
    assert result.ret == 2
    assert "timings.db: Permission denied; check its permissions" in result.text
