"""First calls and imports, with the real compilers."""

import pytest

SAVE, GATE = "--compile-timing-save=base.json", "--compile-timing-baseline=base.json"
LINES = "--compile-timing-explain=2min"
LIB = """
import numpy as np
from numba import njit

@njit
def rare(x):
    return np.sort(x)[0] + np.median(x)

@njit
def total(x):
    s = 0.0
    for v in x:
        s += v
    return s
"""
TESTS = """
import numpy as np, lib

def test_rare():
    lib.rare(np.ones(3))

def test_total():
    lib.total(np.ones(3))
"""
IN_A_CHILD = "import subprocess, sys\n" + TESTS.replace(
    "lib.total(np.ones(3))",
    'subprocess.run([sys.executable, "-c", "import numpy, lib; lib.total(numpy.ones(3))"], check=True)',
)
SORTING = LIB.replace("in x:", "in np.sort(x):")
DECLARED = LIB.replace("@njit\ndef rare", '@njit("f8(f8[::1])")\ndef rare')


def regressions(result):
    return [(each["name"], each["cause"]) for each in result.report["findings"] if each["status"] == "regressed"]


def first_calls(result):
    return {each["kernel"]: each for each in result.report["first_calls"]}


def needs(project):
    return dict(project.sql("SELECT kernel_id, needs FROM spans WHERE run_id = (SELECT max(run_id) FROM spans)"))


@pytest.mark.parametrize("tests", [TESTS, IN_A_CHILD], ids=["in the test", "in a child"])
def test_a_function_that_starts_to_need_a_shared_helper_fails_at_its_line(project, tests):
    project.write(lib=LIB, test_lib=tests)
    before = first_calls(project.run(SAVE))["lib.total"]
    project.write(lib=SORTING)
    result = project.run(GATE, LINES, "--compile-timing-min-delta=150ms")
    assert regressions(result) == [("lib.total", "first-call")]
    assert result.report["findings"][0]["lines"][0]["source"] == "for v in np.sort(x):"
    assert first_calls(result)["lib.total"]["needs"] > before["needs"] + 5
    assert project.compiletime("accept", "lib.total", "--reason", "it must sort").ret == 0
    assert project.run(GATE).report["findings"] == []


def test_needs_do_not_follow_the_order_of_the_tests(project):
    project.write(lib=SORTING, test_lib=TESTS)
    together = first_calls(project.run("--compile-timing"))["lib.total"]
    in_suite = needs(project)
    alone = project.run("--compile-timing", "-k", "total")
    assert needs(project).items() <= in_suite.items()
    assert together["needs"] == len(needs(project)) - 1 > 5
    assert first_calls(alone)["lib.total"]["seconds"] == pytest.approx(alone.report["totals"]["steady_seconds"], 0.05)


def test_explain_and_the_reports_show_the_first_call(project):
    project.write(lib=SORTING, test_lib=TESTS)
    result = project.pytest("-v", "--compile-timing-report=r.md", "--compile-timing-report=r.html")
    assert "import or first call, in a fresh process" in result.stdout
    for name in ("r.md", "r.html"):
        assert "lib.total" in (project.path / name).read_text().partition("Waits in a fresh process")[2][:1500]
    assert "In a fresh process, its first call compiles for" in project.compiletime("explain", "lib.total").stdout


def test_the_signatures_of_one_decorator_are_one_first_call(project):
    project.write(
        test_lib="""
        import numba

        def double(x):
            return 2 * x

        def test_it():
            numba.vectorize(["f8(f8)", "f4(f4)", "i8(i8)"])(double)(1.0)
        """
    )
    result = project.run("--compile-timing")
    assert first_calls(result)["test_lib.double"]["needs"] == 2


def test_jax_needs_a_function_that_another_has_traced(project):
    project.write(
        test_lib="""
        import jax

        @jax.jit
        def inner(x):
            return x + 1

        @jax.jit
        def one(x):
            return inner(x)

        @jax.jit
        def two(x):
            return 2 * inner(x)

        def test_it():
            one(1.0), two(1.0)
        """
    )
    calls = first_calls(project.run("--compile-timing"))
    assert {name: each["needs"] for name, each in calls.items()} == {"test_lib.one": 1, "test_lib.two": 1}


@pytest.mark.parametrize("is_late", [False, True], ids=["at collection", "in a test"])
def test_a_signature_that_moves_work_to_the_import_fails_at_its_decorator(project, is_late):
    tests = TESTS.replace(", lib", "").replace("():\n", "():\n    import lib\n") if is_late else TESTS
    project.write(lib=LIB, test_lib=tests)
    assert project.run(SAVE).report["imports"] == []
    project.write(lib=DECLARED)
    result = project.run(GATE, LINES, "--compile-timing-net-threshold=50%")
    assert regressions(result) == [("lib", "import")]
    assert '@njit("f8(f8[::1])")' in result.stdout
    assert [each["module"] for each in result.report["imports"]] == ["lib"]
    assert project.compiletime("accept", "lib", "--reason", "wanted").ret == 0
    assert regressions(project.run(GATE)) == []


def test_a_doctest_is_no_import(project):
    project.write(lib=LIB.replace("    s = 0.0", '    """\n    >>> total(np.ones(2))\n    2.0\n    """\n    s = 0.0'))
    result = project.run("--compile-timing", "--doctest-modules", "lib.py")
    assert (list(first_calls(result)), result.report["imports"]) == (["lib.total"], [])


@pytest.mark.parametrize("edited", [SORTING, DECLARED], ids=["first call", "import"])
def test_bisect_finds_the_commit_of_a_wait(project, edited):
    project.git("init", "-q")
    commits = []
    for number, lib in enumerate([LIB, LIB, edited, edited]):
        project.write(lib=f"{lib}# {number}\n", test_lib=TESTS)
        project.git("add", "lib.py", "test_lib.py")
        project.git("commit", "-qm", f"number {number}")
        commits.append(project.git("rev-parse", "HEAD"))
    result = project.compiletime("bisect", "--good", commits[0], "--bad", commits[-1], "--min-delta", "150ms")
    assert result.ret == 0
    assert f"{commits[2][:7]}" in result.stdout.partition("first bad commit")[2][:80]
