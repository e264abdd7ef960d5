"""Work is the same from run to run, and the gate says so where it cannot be compared."""

import pytest

NUMBA = """
    import os, signal, numba

    @numba.njit(cache=True)
    def total(n):
        s = 0
        for i in range(n):
            s += i
        return s

    def test_total():
        assert total(4) == 6

    def test_last():
        if os.environ.get("INTERRUPT"):
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
            signal.raise_signal(signal.SIGINT)
"""


def test_it_never_passes_blind_and_coverage_is_no_regression(project, monkeypatch):
    project.write(test_lib=NUMBA, test_other="import numba\ndef test_other():\n    numba.njit(lambda: 1)()")
    project.run("test_lib.py", "--compile-timing-save=main", "--compile-timing-cache=keep")

    def gated(*args, **env):
        with monkeypatch.context() as patch:
            for name, value in env.items():
                patch.setenv(name, value)
            return project.run("--compile-timing-baseline=main", "--compile-timing-confirm=0", *args).report

    for report, reason in [
        (gated("test_other.py"), "no compilation in common"),
        (gated("test_lib.py", NUMBA_ENABLE_CUDASIM="1"), "simulator"),
        (gated("test_lib.py", "--compile-timing-cache=keep"), "loaded here but built in the baseline"),
        (gated("test_lib.py", INTERRUPT="1"), "cut short"),
    ]:
        assert report["verdict"] == "inconclusive"
        assert reason in " ".join(report["reasons"])
    covered = gated("test_lib.py", "-p", "pytest_cov", "--cov=.")
    assert covered["verdict"] == "inconclusive"
    assert covered["findings"] == []
    assert 0 < covered["compared_share"] < 0.9  # the native phases
    assert "allocations could not be compared" in " ".join(covered["notes"])


@pytest.mark.new_interpreter
def test_work_is_the_same_in_any_order_hash_seed_and_environment(project, monkeypatch):
    project.write(
        test_lib="""
        import numba, numpy as np, pytest
        from numba import cuda

        @numba.njit
        def shared(x):
            return abs(x[0]) ** 2

        @numba.njit
        def first(x):
            return shared(x) + max(x[0], x[1])

        @numba.njit
        def second(x):
            return shared(x) + max(x[1], 2.0)

        def fill(a):
            a[cuda.grid(1)] = abs(a[0]) ** 2

        def test_first():
            first(np.ones(2))

        def test_second():
            second(np.ones(2))

        @pytest.mark.parametrize("dtype", ["float32", "float64"])
        def test_gpu(dtype):
            cuda.compile_ptx(fill, f"void({dtype}[::1])", cc=(9, 0))
        """
    )
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    one = project.run().report["compilations"]
    project.write(conftest="def pytest_collection_modifyitems(items):\n    items.reverse()")
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    for i in range(500):
        monkeypatch.setenv(f"UNRELATED_{i}", "some value")
    other = {each["kernel_id"]: each for each in project.run().report["compilations"]}
    assert {each["kernel_id"] for each in one} == other.keys()
    for each in one:
        assert other[each["kernel_id"]]["input_size"] == each["input_size"]
        # The first kernel of a process fills many tiny caches, worth under a millisecond together.
        assert other[each["kernel_id"]]["allocations"] == pytest.approx(each["allocations"], abs=2000), each["kernel"]


@pytest.mark.new_interpreter
def test_a_counter_that_tracemalloc_displaced_is_not_passed_over(project, monkeypatch):
    project.write(
        test_stop="""
        import tracemalloc

        def test_stop(compile_timer):
            tracemalloc.stop()
            with compile_timer.build("scene"):
                pass
        """
    )
    project.run("--compile-timing-save=main")
    monkeypatch.setenv("PYTHONTRACEMALLOC", "1")
    report = project.run("--compile-timing-baseline=main").report
    assert report["builds"][0]["allocations"] is None
    assert "displaced the counter" in " ".join(report["notes"])
