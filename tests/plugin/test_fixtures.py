"""The fixtures `compile_timer` and `compile_benchmark`."""

import json

import pytest
from installed import needs_cuda
from toys import TOY


@pytest.mark.parametrize("flags", [(), ("--compile-timing",)], ids=["off", "on"])
def test_compile_timer(project, flags):
    project.write(
        toy=TOY,
        test_it="""
        import pytest
        from numba import njit
        from toy import build

        def double(x):
            return 2 * x

        def test_compilations(compile_timer):
            kernel = njit(double)
            with compile_timer.build("scene"), compile_timer.phase("lowering"):
                kernel(1)
            with compile_timer.no_compiles(), compile_timer.phase("alone"):
                kernel(2)
                build("loaded", cache="disk")
            assert [each.kernel for each in compile_timer.compilations] == ["test_it.double", "loaded"]
            assert compile_timer.compilations[0].phases["typing"]
            with pytest.raises(pytest.fail.Exception, match=r"double\\(float64\\)"), compile_timer.no_compiles():
                kernel(1.0)

        def test_each_test_starts_afresh(compile_timer):
            assert compile_timer.compilations == []
            with pytest.raises(TypeError, match="needs a name"):
                compile_timer.build("")
        """,
    )
    result = project.pytest(*flags)
    result.assert_outcomes(passed=2)
    assert (
        ("build" in result.text.partition("= compile time =")[2] and "took" in result.text)
        == (project.path / ".compiletime").exists()
        == bool(flags)
    )


@needs_cuda
def test_compile_benchmark_compiles_cold_each_round_and_counts_once(project):
    project.write(
        test_bench="""
        from numba import cuda

        @cuda.jit(device=True)
        def twice(x):
            return 2 * x

        def scale(a):
            a[0] = twice(a[0])

        def test_scale(compile_benchmark):
            assert ".entry" in compile_benchmark(scale, "void(float32[::1])").ptx
        """
    )
    plugin = ("-p", "pytest_benchmark.plugin")
    first = project.run(*plugin, "--benchmark-min-rounds=2", "--benchmark-save=a", "--compile-timing-save=main")
    assert [c["kernel"] for c in first.report["compilations"]] == ["test_bench.scale", "test_bench.twice"] * 3
    options = "--benchmark-only", "--benchmark-compare", "--benchmark-json=b.json", "--compile-timing-confirm=0"
    second = project.run(*plugin, *options, "--compile-timing-baseline=main")
    second.assert_outcomes(passed=1)
    assert [f for f in second.report["findings"] if f["basis"] != "time"] == []
    assert "test_scale (0001_a)" in second.text
    [benchmark] = json.loads((project.path / "b.json").read_text())["benchmarks"]
    assert benchmark["stats"]["rounds"] == 5
    assert {"frontend", "typing", "lowering", "codegen"} <= set(benchmark["extra_info"]["phases"])
    assert benchmark["extra_info"]["allocations"] > 1000
    assert "compile_benchmark needs pytest-benchmark" in project.pytest().text
