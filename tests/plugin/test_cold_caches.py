"""Suites that change a cache variable while they are collected."""

import pytest

TESTS = """
    import os, subprocess, sys

    import numba

    {change}

    @numba.njit(cache=True)
    def one():
        return 1

    def test_here():
        assert one() == 1

    def test_child():
        subprocess.run([sys.executable, "-c", "import kernel; kernel.two()"], check=True)
"""
KERNEL = "import numba\n\n@numba.njit(cache=True)\ndef two():\n    return 2"


@pytest.mark.parametrize(
    "change",
    ["del os.environ['NUMBA_CACHE_DIR']", "os.environ.clear()", "os.environ.setdefault('NUMBA_CACHE_DIR', 'own')"],
)
def test_the_cache_stays_cold_with_no_warning(project, change):
    project.write(test_it=TESTS.format(change=change), kernel=KERNEL)
    result = project.run()
    result.assert_outcomes(passed=2)
    assert "WARNING" not in result.text
    assert {each["kernel"] for each in result.report["compilations"]} == {"test_it.one", "kernel.two"}
    assert not list(project.path.rglob("*.nbi"))


def test_a_suite_that_overwrites_a_variable_is_told(project):
    project.write(test_it=TESTS.format(change="os.environ['NUMBA_CACHE_DIR'] = 'own'"), kernel=KERNEL)
    assert "the suite sets NUMBA_CACHE_DIR itself, so its cache is not cold" in project.run("-k", "here").text
    assert "WARNING" not in project.run("--compile-timing-cache=keep", "-k", "here").text


def test_a_module_that_a_test_writes_is_cached_beside_itself_and_no_other_is(project):
    project.write(
        kernel=KERNEL,
        test_it="""
        import pathlib, shutil, subprocess, sys

        def test_here(tmp_path, monkeypatch):
            shutil.copy("kernel.py", tmp_path / "copied.py")
            monkeypatch.syspath_prepend(tmp_path)
            import copied, kernel
            assert copied.two() == kernel.two()
            assert len(list(tmp_path.glob("__pycache__/*.nbi"))) == 1

        def test_child(tmp_path):
            shutil.copy("kernel.py", tmp_path)
            subprocess.run([sys.executable, "-c", "import kernel; kernel.two()"], cwd=tmp_path, check=True)
            assert len(list(tmp_path.glob("__pycache__/*.nbi"))) == 1
        """,
    )
    result = project.run()
    result.assert_outcomes(passed=2)
    assert [each["cache"] for each in result.report["compilations"]] == ["miss"] * 3
    assert not list(project.path.rglob("*.nbi"))
