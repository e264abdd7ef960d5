"""The DaCe adapter, against the real compiler: `python3 scripts/matrix.py dace`."""

import os
import sys
from pathlib import Path

import pytest
from checks import every_hook_is_there, files, passed

CONFTEST = """
    import os

    def pytest_collection_modifyitems(items):
        if os.environ.get("REVERSE"):
            items.reverse()
"""
KERNELS = """
    import dace

    N = dace.symbol("N")

    @dace.program
    def double(a: dace.float64[N]):
        a[:] = a * 2

    @dace.program
    def running(a: dace.float64[N], b: dace.float64[N]):
        double(a)
        for i in range(1, N):
            b[i] = a[i - 1] + b[i]

    @dace.program
    def smooth(a, weight: dace.compiletime):
        a[1:-1, 1:-1] = (a[2:, 1:-1] + a[:-2, 1:-1]) * weight

    def by_hand():
        sdfg = dace.SDFG("fill")
        sdfg.add_array("out", [4], dace.int32)
        outputs = {"x": dace.Memlet("out[i]")}
        sdfg.add_state().add_mapped_tasklet("set", {"i": "0:4"}, {}, "x = i", outputs, external_edges=True)
        return sdfg
"""
PARSING = """
    import os

    import numpy as np
    from kernels import running, smooth

    def test_running():
        running.to_sdfg()

    def test_smooth():
        for dtype in os.environ.get("DTYPES", "float32").split():
            smooth.to_sdfg(np.ones((8, 8), dtype), 2)
"""
BUILDING = """
    import numpy as np
    from kernels import by_hand, double

    def test_double(compile_timer):
        a = np.ones(4)
        double(a)
        with compile_timer.no_compiles():
            double(a)
        assert a[0] == 4

    def test_by_hand():
        out = np.zeros(4, np.int32)
        by_hand().compile()(out=out)
        assert list(out) == [0, 1, 2, 3]
"""


@pytest.fixture(autouse=True)
def _setup(project, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # cmake and ninja
    monkeypatch.setenv("DACE_BUILD_CACHE_DIR", str(project.path / "shared"))
    project.write(conftest=CONFTEST, kernels=KERNELS)


def work(project, run):
    """The most of each phase: DaCe need not simplify a callee that it has compiled by itself already."""
    query = """
        SELECT kernel_id, phase, max(input_size) FROM phase_times
        WHERE run_id = ? AND phase NOT IN ('startup', 'gc', 'other') GROUP BY 1, 2
    """
    return project.sql(query, run)


def test_records_each_build_once_and_passes_in_any_order(project, monkeypatch):
    project.write(test_building=BUILDING, test_parsing=PARSING)
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    records = passed(project.run("--compile-timing-save=main"))
    assert [(c["test"].partition("::")[2], c["kernel"], c["signature"]) for c in records] == [
        ("test_double", "kernels.double", "(float64[N])"),
        ("test_by_hand", "fill", "(int32[4])"),
        ("test_running", "kernels.running", "(float64[N], float64[N])"),
        ("test_running", "kernels.double", "(float64[N])"),
        ("test_smooth", "kernels.smooth", "(float32[8, 8], weight=2)"),
    ]
    double, fill, running, callee, _ = records
    assert {c["compiler"] for c in records} == {"dace"}
    assert double["file"] == "kernels.py"
    assert double["line"] == 6
    assert double["cache"] == "off"
    assert {"frontend", "optimize", "validate", "codegen", "link"} <= set(double["phases"])
    assert {"validate", "codegen", "link"} <= set(fill["phases"])
    assert "frontend" not in fill["phases"]
    assert callee["parent_id"] == running["id"]
    assert all(size for *_, size in work(project, 1))
    assert not (project.path / ".dacecache").exists()
    assert not (project.path / "shared").exists()

    monkeypatch.setenv("REVERSE", "1")
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    result = project.run("--compile-timing-baseline=main", "--compile-timing-min-delta=1ms")
    assert passed(result)[0]["kernel"] == "kernels.smooth"
    assert result.report["verdict"] == "pass"
    assert work(project, 2) == work(project, 1)


def test_gates_specialisations_and_growth(project, monkeypatch):
    project.write(test_parsing=PARSING)
    passed(project.run("--compile-timing-save=main"))
    result = project.run("--compile-timing-baseline=main", "-p", "xdist.plugin", "-n", "2")
    passed(result)
    assert result.report["verdict"] == "pass"
    assert work(project, 2) == work(project, 1)

    monkeypatch.setenv("DTYPES", "float32 float64 int32 int64")
    line = "            b[i] = a[i - 1] + b[i]\n"
    project.write(kernels=KERNELS.replace(line, line * 6))
    result = project.run("--compile-timing-baseline=main", "--compile-timing-min-delta=1ms")
    assert result.ret == 1
    causes = {f["name"]: f["cause"] for f in result.report["findings"] if f["scope"] == "kernel"}
    assert causes == {"kernels.smooth": "new-signature", "kernels.running": "more-work"}


def test_caches(project, monkeypatch):
    project.write(test_building=BUILDING)
    monkeypatch.setenv("DACE_compiler_use_cache", "1")
    assert project.pytest("-k", "double").ret == 0
    theirs = project.path / ".dacecache", project.path / "shared"
    before = files(*theirs)
    (source,) = theirs[0].glob("*/src/cpu/*.cpp")

    # A test may clear the environment, and what it then generates must be what it would without us.
    project.write(
        test_cold=f"""
        import os
        from pathlib import Path

        from kernels import double

        def test_cold(monkeypatch):
            for name in [name for name in os.environ if name.startswith("COMPILETIME_")]:
                monkeypatch.delenv(name)
            (source,) = Path(double.compile().sdfg.build_folder).glob("src/cpu/*.cpp")
            assert source.read_text() == Path({str(source)!r}).read_text()
        """
    )
    assert [c["cache"] for c in passed(project.run("test_cold.py", "-p", "dace"))] == ["miss"]
    assert files(*theirs) == before

    (loaded,) = passed(project.run("-k", "double", "--compile-timing-cache=keep"))
    assert loaded["cache"] == "disk"
    assert "link" not in loaded["phases"]


def test_changes_no_outcome(project):
    project.write(
        test_outcomes="""
        import dace
        import pytest
        from dace.transformation.auto.auto_optimize import auto_optimize
        from kernels import by_hand, double, smooth

        def test_too_few_arguments():
            with pytest.raises(SyntaxError, match="Not enough arguments"):
                smooth.to_sdfg()

        def test_a_folder_of_its_own():
            with dace.config.set_temporary("default_build_folder", value="mine"):
                assert by_hand().build_folder.startswith("mine")

        def test_optimised():
            sdfg = double.to_sdfg()
            assert auto_optimize(sdfg, dace.DeviceType.CPU) is sdfg
        """
    )
    failed, optimised = passed(project.run())
    assert failed["failed"]
    assert {"frontend", "lowering"} <= set(optimised["phases"])


def test_every_hook_is_there(project):
    every_hook_is_there(project, "dace")


def test_a_missing_hook_warns_and_the_rest_go_on(project):
    project.write(
        test_parsing=PARSING, moved="import dace.codegen.compiler\ndel dace.codegen.compiler.configure_and_compile"
    )
    result = project.run("-p", "moved", "-k", "smooth")
    assert result.ret == 0
    assert "has no dace.codegen.compiler:configure_and_compile" in result.text
    assert [c["kernel"] for c in result.report["compilations"]] == ["kernels.smooth"]


def test_imports_nothing_early(project):
    project.write(
        test_imports="""
        import sys

        import dace

        def test_imports():
            print("loaded:", *sorted(name for name in sys.modules if name.partition(".")[0] == "dace"))
        """
    )
    on, off = ([line for line in run("-s").outlines if "loaded: dace" in line] for run in (project.run, project.pytest))
    assert on == off != []
