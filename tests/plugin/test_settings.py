"""Flags, ini keys and markers."""

import os

import pytest
from programs import cli
from toys import EXACT, GATED, SAVE, XDIST, blamed, both_ways, write_suite


@pytest.mark.new_interpreter
def test_switched_off_it_prints_writes_and_imports_nothing(project):
    project.write(
        test_it="""
        import os, sys, pytest

        @pytest.mark.compile_timing(max_compilations=0)
        def test_it():
            assert not {"numba", "cupy", "numpy", "sqlite_utils", "sqlite3", "click"} & set(sys.modules)
            assert [name for name in sys.modules if name.startswith("pytest_compiletime.")] == [
                "pytest_compiletime.plugin"
            ]
            assert "compiletime" not in os.environ.get("NUMBA_CACHE_DIR", "")
        """
    )
    for ini, flags in (("", ()), ("compile_timing = true", ("--no-compile-timing", SAVE))):
        project.write_ini(f"[pytest]\n{ini}")
        result = project.pytest("--strict-markers", "-p", "no:cacheprovider", *flags)
        result.assert_outcomes(passed=1)
        assert "compile time" not in result.text
    assert set(os.listdir(project.path)) == {"test_it.py", "tox.ini"}


def test_ini_keys_and_the_flags_that_override_them(project):
    write_suite(project)
    project.write_ini(
        """
        [pytest]
        compile_timing = true
        compile_timing_db = times/own.db
        compile_timing_baseline = base.json
        compile_timing_threshold = 500%
        compile_timing_min_delta = 0
        compile_timing_report =
            one.json
            two.json
        """
    )
    assert project.pytest("--compile-timing-save=base.json").ret == 0  # it sets the missing baseline aside
    assert all((project.path / name).exists() for name in ("times/own.db", "base.json", "one.json", "two.json"))
    assert not (project.path / ".compiletime").exists()
    write_suite(project, size=3000)
    strict = "--compile-timing-threshold=10%"
    for flags, code, words in (
        ((), 0, "PASSED compile time"),
        ((strict,), 1, "--db times/own.db"),
        ((strict, "--compile-timing-min-delta=1h"), 0, "PASSED compile time"),
        ((strict, "--compile-timing-fail-on=never"), 0, "WARNING compile time: "),
        ((strict, "--compile-timing-baseline=none"), 0, "Nothing was gated"),
        ((strict, "--compile-timing-baseline=run:2"), 0, "(+0%) against run:2"),
    ):
        result = project.pytest(*flags)
        assert result.ret == code, flags
        assert words in result.text, flags


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="[tool.pytest] came with pytest 9")
def test_native_toml_values(project):
    write_suite(project)
    (project.path / "tox.ini").unlink()
    toml = "[tool.pytest]\ncompile_timing = true\ncompile_timing_min_delta = 0\n"
    (project.path / "pyproject.toml").write_text(toml + 'compile_timing_fail_on = ["no-baseline", "regressed"]')
    result = project.pytest()
    assert result.ret == 1
    assert "nothing to compare with" in result.text
    (project.path / "pyproject.toml").write_text(toml + "compile_timing_threshold = 10")
    result = project.pytest()
    assert result.ret == 4
    assert "compile_timing_threshold: 10 is ambiguous" in result.text


def test_bad_input_exits_4_before_any_test_runs(project):
    write_suite(project)
    project.pytest(SAVE)
    project.write(test_lib="def test_it(): open('ran', 'w')")
    (project.path / "cut.json").write_text('{"format": 1, "entries": [')
    for flags, words in (
        (["--compile-timing-threshold=ten"], "write it like 10%"),
        (["--compile-timing-min-delta=20"], "write 20ms or 20s"),
        (["--compile-timing-fail-on=slow"], "give any of regressed"),
        (["--compile-timing-net-threshold=3"], "3 is ambiguous"),
        (["--compile-timing-basis=speed"], "count, work"),
        (["--compile-timing-basis="], "count, work"),
        (["--compile-timing-cache=warm"], "write cold or keep"),
        (["--compile-timing-report=out.txt"], ".json"),
        (["--compile-timing-db=toy.py"], "toy.py"),
        (["--compile-timing-save=run:1"], "give a name such as main"),
        (["--compile-timing-baseline=mian", *XDIST], "These exist: main"),
        (["--compile-timing-baseline=run:9"], "there is no run"),
        (["--compile-timing-baseline=cut.json"], "the file is cut off"),
        ([GATED, SAVE], "compiletime accept"),
        (["--compile-timing-save=b.json", "--compile-timing-report=b.json"], "would overwrite"),
    ):
        result = project.pytest(*flags)
        assert result.ret == 4, flags
        assert words in result.text, flags
        assert "Traceback" not in result.text, flags
    assert not (project.path / "ran").exists()
    assert project.sql("SELECT count(*) FROM runs") == [(1,)]


@pytest.mark.parametrize(
    ("key", "tolerant", "strict"),
    [("net-threshold", "10000%", "3%"), ("ignore", "lib.a*", "lib.b"), ("basis", "count,time", "work")],
)
def test_the_policy_as_a_flag_an_ini_key_and_an_option_of_compare(project, key, tolerant, strict):
    write_suite(project)
    project.pytest(SAVE)
    write_suite(project, size=30_000)
    assert blamed(project.run(GATED, EXACT, f"--compile-timing-{key}={strict}")) == [("lib.a", "more-work")]

    project.write_ini(f"[pytest]\ncompile_timing_{key.replace('-', '_')} = {tolerant}")
    result = project.run(GATED, EXACT)
    assert result.ret == 0
    assert result.report["verdict"] == "pass"
    assert [(each["name"], each["status"]) for each in result.report["findings"]] == [("lib.a", "tolerated")]
    assert "Tolerated: lib.a" in result.text
    assert "Tolerated: lib.a" in cli("show").text

    assert cli("compare", "main", "3", "--min-delta=0", f"--{key}={strict}").ret == 1
    assert cli("compare", "main", "2", "--min-delta=0", f"--{key}={tolerant}").ret == 0


def test_markers_bend_the_gate_for_one_test(project):
    write_suite(project)
    project.pytest(SAVE)
    for arguments, code in (("threshold='300%'", 0), ("ignore='a'", 0), ("ignore=['lib.b']", 1)):
        write_suite(project, size=3000, mark=f"@pytest.mark.compile_timing({arguments})")
        assert project.pytest(GATED, EXACT).ret == code, arguments


@both_ways
def test_budgets_need_no_baseline_and_bad_markers_exit_4(project, workers):
    more = (
        "@pytest.mark.compile_timing(max_seconds=0)\ndef test_c(): build('lib.c')\n"
        "@pytest.mark.compile_timing(max_seconds='1h', max_compilations=1)\n"
        "def test_d(): build('lib.d'); build('lib.d', cache='disk')"
    )
    write_suite(project, mark="@pytest.mark.compile_timing(max_compilations=0)", more=more)
    result = project.run(*workers)
    assert result.ret == 1
    assert sorted(blamed(result)) == [("test_lib.py::test_a", "budget"), ("test_lib.py::test_c", "budget")]

    write_suite(project, mark="@pytest.mark.compile_timing(max_second=1)")
    result = project.pytest(SAVE, *workers)
    assert result.ret == 4
    assert "bad compile_timing marker on test_lib.py::test_a: it does not take max_second" in result.text
    assert "passed" not in result.outlines[-1]
    assert project.sql("SELECT name FROM baselines") == []


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ('compile_timing_ignore = "lib.a", "lib.b"', "without quotes"),
        ("compile_timing_ignore = ['lib.a', 'lib.b']", "without quotes"),
        ("compile_timing_db = own.db  # ours", "put a comment on a line of its own"),
    ],
)
def test_a_list_or_a_comment_in_an_ini_value_is_refused_and_not_taken_for_a_name(project, line, fix):
    project.write_ini(f"[pytest]\n{line}")
    result = project.pytest("--compile-timing")
    assert result.ret == 4
    assert fix in result.text


def test_quotes_around_an_ini_value_are_no_part_of_it(project):
    project.write(test_it="def test_it(): pass")
    project.write_ini("[pytest]\ncompile_timing_threshold = \"12%\"\ncompile_timing_db = 'own.db'")
    assert project.pytest("--compile-timing").ret == 0
    assert (project.path / "own.db").exists()
