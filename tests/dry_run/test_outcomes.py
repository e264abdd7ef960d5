"""How a dry run reports tests. These launch through the tally, and have a toy compiler, so they need no CUDA."""

import xml.etree.ElementTree as ET

import pytest
from dry import DRY, needs_linux, outcomes

pytestmark = needs_linux

TOY = """
    import os
    import pytest_compiletime.kernels  # importing a compiler starts the watch for failed compiles
    from pytest_compiletime.compilers.device.tally import count_launch as launch, note_read as read

    def build(name):
        if name == "bad":
            raise AssertionError("it does not compile")
        return [[number] for number in range(20_000)]

    def reached(what):
        os.system(f"echo {what} >> reached")  # Python would be refused this after a launch
"""
WRAP = "--compile-timing-wrap=compile=toy:build"
ONLY = "compiled-only"


@pytest.fixture
def suite(project):
    def run(tests, *args):
        project.write(toy=TOY, test_it="\n    import pytest, unittest\n    from toy import *\n" + _indented(tests))
        return project.run(DRY, WRAP, *args)

    return run


def _indented(text):
    return "\n".join(line.removeprefix("    ") for line in text.splitlines())


def reached(project):
    return (project.path / "reached").read_text().split()


@pytest.mark.parametrize("args", [(), ("-p", "xdist", "-n", "2")], ids=["alone", "xdist"])
def test_a_test_that_launched_is_never_passed(suite, project, args):
    result = suite(
        """
        def test_plain(): pass
        def test_wrong(): assert False
        def test_wrong_before_launching(): assert False; launch()
        def test_launches(): launch()
        def test_raises(): launch(); raise KeyError("no result")
        def test_skips(): launch(); pytest.skip()
        def test_skips_first(): pytest.skip(); launch()
        @pytest.mark.xfail(strict=True)
        def test_expected_to_fail(): launch(); assert False
        """,
        "--junitxml=junit.xml",
        *args,
    )
    assert outcomes(result) == {
        "test_plain": "passed",
        "test_wrong": "failed",
        "test_wrong_before_launching": "failed",
        "test_launches": ONLY,
        "test_raises": "stopped: KeyError: 'no result'",
        "test_skips": "stopped: it skipped the rest",
        "test_skips_first": "skipped",
        "test_expected_to_fail": ONLY,
    }
    result.assert_outcomes(passed=1, failed=2, skipped=5)
    assert "4 tests compiled only, of which 2 stopped early" in result.text
    assert "test_it.py::test_raises: KeyError: 'no result'" in result.text
    cases = {case.get("name"): case for case in ET.parse(project.path / "junit.xml").iter("testcase")}
    assert cases["test_launches"].find("skipped").get("message") == ONLY
    assert project.sql("SELECT outcome FROM test_times WHERE test LIKE '%launches'") == [(ONLY,)]


def test_a_fixture_that_launched_counts_for_each_of_its_users(suite):
    result = suite(
        """
        @pytest.fixture(scope="module")
        def result():
            launch()
            yield 0
            assert False

        @pytest.fixture(scope="module")
        def checked(result): assert result == 1

        @pytest.fixture(scope="module")
        def broken(): launch(); raise KeyError(1)

        @pytest.fixture
        def late(): yield; launch()

        @pytest.fixture(scope="module")
        def asks_late(request): request.getfixturevalue("result")

        def test_first(result): pass
        def test_asks(asks_late): pass
        def test_asks_again(asks_late): pass
        def test_second(result): pass
        def test_by_way_of_another(checked): pass
        def test_asked_for_late(request): request.getfixturevalue("result")
        def test_broken(broken): pass
        def test_broken_again(broken): pass
        def test_in_teardown(late): pass
        def test_unrelated(): pass

        class TestClass(unittest.TestCase):
            @classmethod
            def setUpClass(cls): launch()
            def test_one(self): pass
            def test_two(self): pass

        def test_last(): pass
        """
    )
    found = outcomes(result)
    assert [name for name in found if found[name] == "passed"] == ["test_unrelated", "test_last"]
    assert found["test_broken"] == found["test_broken_again"] == "stopped: KeyError: 1"
    assert list(found.values()).count(ONLY) == 9
    assert result.ret == 0


def test_a_launch_at_import_counts_for_the_tests_of_that_file(suite, project):
    project.write(test_other="def test_other(): pass")
    result = suite("        launch()\n        def test_result(): assert False")
    assert outcomes(result) == {"test_result": ONLY, "test_other": "passed"}


@pytest.mark.parametrize("mode", ["rewrite", "plain"])
def test_failed_assertions_after_a_launch_do_not_stop_the_test(suite, project, mode):
    pytest.importorskip("numpy")
    project.write(helpers="def assert_close(): raise AssertionError")
    result = suite(
        """
        import functools
        from numpy.testing import assert_allclose
        from helpers import assert_close

        def hidden(test):
            return functools.wraps(test)(lambda: test())

        def by_numpy():
            assert_allclose(1, 2)
            reached("helper")

        @hidden
        def test_function():
            launch()
            for number in range(2):
                assert number < 0
            assert_close()
            by_numpy()
            with pytest.raises(ValueError):
                pass
            pytest.fail("wrong")
            reached("function")

        class TestCase(unittest.TestCase):
            def check(self):
                assert 1 == 2
                reached("method")

            def test_method(self):
                launch()
                self.assertEqual(1, 2)
                with self.assertRaises(ValueError):
                    pass
                with self.subTest():
                    self.check()
                reached("case")
        """,
        f"--assert={mode}",
    )
    assert outcomes(result) == {"test_function": ONLY, "test_method": ONLY}
    assert reached(project) == ["helper", "function", "method", "case"]
    assert "passed" not in result.outlines[-1]


def test_an_assertion_of_the_code_under_test_stops_it_early(suite, project):
    project.write(library="def solve(): assert False, 'no convergence'")
    result = suite("        import library\n        def test_it(): launch(); library.solve()")
    assert outcomes(result) == {"test_it": "stopped: AssertionError: no convergence"}


def test_a_failure_before_a_launch_is_explained_as_usual(suite):
    result = suite("        def test_it():\n            value = 3\n            assert value + 1 == 5")
    assert "assert (3 + 1) == 5" in result.text
    assert "test_it.py:6: AssertionError" in result.text


def test_no_bytecode_on_disk_changes(suite, project, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
    assert suite("        def test_it(): launch(); assert False").ret == 0
    [path] = project.path.glob("__pycache__/test_it.*.pyc")
    written = path.read_bytes()
    assert b"compiletime" not in written.replace(str(project.path).encode(), b"")
    project.write(toy="def launch(): pass")
    project.pytest().assert_outcomes(failed=1)
    assert path.read_bytes() == written


def test_a_marked_skip_stays_one_though_its_file_has_launched(suite):
    result = suite("        launch()\n        @pytest.mark.skip\n        def test_skipped(): pass")
    assert outcomes(result) == {"test_skipped": "skipped"}


def test_a_kernel_that_does_not_compile_fails_its_test(suite):
    result = suite(
        """
        import multiprocessing, threading

        def test_after_a_launch(): launch(); build("bad")
        def test_inside_an_assertion(): launch(); assert build("bad")

        def test_as_another_error():
            launch()
            try:
                build("bad")
            except AssertionError as error:
                raise RuntimeError from error

        def test_caught_and_reported():
            launch()
            try:
                build("bad")
            except AssertionError:
                pass
            pytest.fail("only the GPU's version raises")

        def test_falls_back():
            try:
                build("bad")
            except AssertionError:
                launch()
                assert False

        def test_expected():
            launch()
            with pytest.raises(AssertionError):
                build("bad")
            assert False

        @pytest.mark.filterwarnings("ignore")
        @pytest.mark.parametrize("kind", [threading.Thread, multiprocessing.get_context("fork").Process])
        def test_out_of_sight(kind):
            launch()
            other = kind(target=build, args=["bad"])
            other.start()
            other.join()
            assert False
        """
    )
    found = outcomes(result)
    assert found.pop("test_expected") == found.pop("test_falls_back") == ONLY
    assert list(found.values()) == ["failed"] * 6


def test_a_kernel_that_a_made_up_result_may_have_broken_stops_its_test(suite):
    result = suite(
        """
        def test_after_a_read(): launch(); read(); build("bad")
        def test_after_a_check(): launch(); assert read(); build("bad")
        def test_read_before_any_launch(): read(); launch(); build("bad")
        """
    )
    assert outcomes(result) == {
        "test_after_a_read": "stopped: AssertionError: it does not compile",
        "test_after_a_check": "failed",
        "test_read_before_any_launch": "failed",
    }


def test_a_doctest_fails_on_a_kernel_that_does_not_compile(suite):
    result = suite("        def example():\n            '>>> launch(); build(\"bad\")'", "--doctest-modules")
    assert list(outcomes(result).values()) == ["failed"]


def test_anothers_launch_excuses_no_failure(suite):
    result = suite(
        """
        @pytest.fixture(scope="module")
        def result(): launch(); yield; assert False

        @pytest.fixture
        def leaks(): yield; assert False

        class TestCase(unittest.TestCase):
            def tearDown(self): launch()
            def test_wrong_at_once(self): self.assertEqual(1, 2)

        def test_launches(result): pass
        def test_leaks(leaks): pass
        """
    )
    assert outcomes(result) == {"test_wrong_at_once": "failed", "test_launches": ONLY, "test_leaks": "failed"}


def test_an_import_that_fails_after_a_launch_is_skipped(suite, project):
    project.write(test_other="def test_other(): pass")
    result = suite("        launch()\n        assert False, 'wrong'", "-rs")
    result.assert_outcomes(passed=1, skipped=1)
    assert "compiled-only, stopped early: AssertionError: wrong" in result.text


def test_a_loop_that_waits_for_a_result_is_cut_off(suite):
    result = suite(
        """
        @pytest.fixture
        def tidy(): yield; launch()

        def test_launching(tidy):
            while True:
                launch()

        def test_asserting():
            launch()
            while True:
                assert False
        """
    )
    assert outcomes(result) == {
        "test_launching": "stopped: it reached the limit of 10,000 launches",
        "test_asserting": "stopped: it reached the limit of 100,000 reads, waits and failed assertions after a launch",
    }


def test_a_launch_in_a_child_process_counts(suite):
    result = suite(
        """
        import multiprocessing, subprocess, sys

        @pytest.mark.parametrize("method", ["fork", "spawn"])
        def test_process(method):
            child = multiprocessing.get_context(method).Process(target=launch)
            child.start()
            child.join()

        def test_program(): subprocess.run([sys.executable, "-c", "import toy; toy.launch(); assert False"], check=True)
        def test_idle_program(): subprocess.run([sys.executable, "-c", "import toy"], check=True)
        """
    )
    found = outcomes(result)
    assert found.pop("test_program").startswith("stopped: CalledProcessError")
    assert list(found.values()) == [ONLY, ONLY, "passed"]


def test_a_forked_test_is_reported_the_same(suite):
    pytest.importorskip("pytest_forked")
    result = suite(
        "        def test_a(): launch(); assert False\n        def test_b(): pass", "-p", "pytest_forked", "--forked"
    )
    assert outcomes(result) == {"test_a": ONLY, "test_b": "passed"}


def test_each_report_says_that_no_kernel_ran(suite, project):
    pytest.importorskip("jinja2")
    suite("        def test_it(): launch()", "--compile-timing-report=r.md", "--compile-timing-report=r.html")
    for name in ("r.md", "r.html"):
        assert "no kernel ran. 1 test compiled only." in (project.path / name).read_text()


def test_the_ini_key_makes_each_recorded_run_a_dry_run(suite, project):
    suite("        def test_it(): launch()")
    project.write_ini("[pytest]\ncompile_timing_dry_run = true\ncompile_timing_arch = sm_80")
    assert "Dry run for sm_80" in project.run().text
    project.write_ini("[pytest]\ncompile_timing_dry_run = perhaps")
    result = project.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "compile_timing_dry_run: invalid truth value 'perhaps'; write true or false" in result.text


@pytest.mark.parametrize("args", [(), ("--compile-timing", "--compile-timing-arch=sm_90")], ids=["off", "recording"])
def test_without_the_flag_nothing_of_the_stand_in_is_loaded(project, args):
    project.write(
        test_it="""
        import sys

        def test_it():
            assert not [name for name in sys.modules if "dry_run" in name or "compilers.device" in name]
            assert "compilers/device" not in open("/proc/self/maps").read()
        """
    )
    project.pytest(*args).assert_outcomes(passed=1)


def test_a_stand_in_that_was_not_built_is_a_usage_error(project):
    project.write(early="import sys\nsys.modules['pytest_compiletime.compilers.device._stub'] = None")
    project.write(test_it="def test_it(): pass")
    result = project.run(DRY, "-p", "early")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "a C compiler at installation" in result.text
    assert "Traceback" not in result.text


@pytest.mark.parametrize("args", [(), ("-p", "xdist", "-n", "2")], ids=["alone", "xdist"])
@pytest.mark.parametrize(
    "tests", ["import cupy\ndef test_it(): open('ran', 'w')", "def test_it(): import cupy"], ids=["at once", "late"]
)
def test_an_unknown_cupy_is_a_usage_error(project, tests, args):
    project.write(cupy="__version__ = '99.0'", cupy_backends="", test_it=tests)
    result = project.run(DRY, *args)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "cannot stand in for a GPU in cupy 99.0" in result.text
    assert "Traceback" not in result.text
    assert not (project.path / "ran").exists()
