"""The GT4Py adapter, against the real compiler: `python3 scripts/matrix.py gt4py`."""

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
    import gt4py.next as gtx
    import numpy as np
    from gt4py.next import astype, float64, int32

    X = gtx.Dimension("X")
    Line = gtx.Field[gtx.Dims[X], float64]

    @gtx.field_operator
    def scale(a: Line, k: int32) -> Line:
        return a * astype(k, float64)

    @gtx.program(backend=gtx.gtfn_cpu, static_params=("k",))
    def fixed(a: Line, k: int32, out: Line):
        scale(a, k, out=out)

    @gtx.program(backend=gtx.gtfn_cpu)
    def free(a: Line, k: int32, out: Line):
        scale(a, k, out=out)

    def check(program, k):
        out = gtx.as_field([X], np.zeros(4))
        program(gtx.as_field([X], np.ones(4)), int32(k), out=out, offset_provider={})
        assert out.asnumpy()[0] == k
"""
PROGRAMS = """
    import os

    from kernels import check, fixed, free

    def test_fixed():
        for k in os.environ.get("FACTORS", "2").split():
            check(fixed, int(k))

    def test_free():
        check(free, 2)

    def test_again():
        check(fixed, 2)
        check(free, 3)
"""
STENCILS = """
    import os

    import numpy as np
    from gt4py.cartesian import gtscript
    from gt4py.cartesian.gtscript import PARALLEL, Field, computation, interval

    def gain(a: Field[np.float64], b: Field[np.float64]):
        from __externals__ import GAIN

        with computation(PARALLEL), interval(...):
            b = a * GAIN

    def check(backend, factor):
        stencil = gtscript.stencil(backend, gain, externals={"GAIN": factor})
        b = np.zeros((2, 2, 2))
        stencil(np.ones_like(b), b)
        assert b[0, 0, 0] == factor

    def test_numpy():
        for factor in os.environ.get("FACTORS", "2").split():
            check("numpy", int(factor))
"""
LINE = "Field[[X], float64]"


@pytest.fixture(autouse=True)
def _setup(project, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # cmake and ninja
    monkeypatch.setenv("GT4PY_CMAKE_BUILD_TYPE", "debug")  # the quickest to build
    monkeypatch.setenv("GT4PY_BUILD_JOBS", "1")
    project.write(conftest=CONFTEST, kernels=KERNELS)


def builds(records):
    return [c for c in records if not c["signature"].endswith(("[parse]", "[lower]"))]


def work(project, run):
    query = """
        SELECT kernel || signature || phase, coalesce(input_size, allocations) FROM phase_times
        WHERE run_id = ? AND phase NOT IN ('startup', 'gc', 'other')
    """
    return dict(project.sql(query, run))


def test_records_and_gates(project, monkeypatch):
    project.write(test_programs=PROGRAMS, test_stencils=STENCILS)
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    records = passed(project.run("--compile-timing-save=main"))
    assert {(c["test"] and c["test"].partition("::")[2], c["kernel"], c["signature"]) for c in records} == {
        (None, "kernels.scale", "[parse]"),
        (None, "kernels.fixed", "[parse]"),
        (None, "kernels.free", "[parse]"),
        ("test_fixed", "kernels.fixed", f"({LINE}, int32, {LINE}, k=2) [lower]"),
        ("test_fixed", "kernels.fixed", f"({LINE}, int32, {LINE}, k=2) [gtfn:cpu]"),
        ("test_free", "kernels.free", f"({LINE}, int32, {LINE}) [lower]"),
        ("test_free", "kernels.free", f"({LINE}, int32, {LINE}) [gtfn:cpu]"),
        ("test_numpy", "test_stencils.gain", "(GAIN=2) [numpy]"),
    }
    assert len(records) == 8
    fixed, free, gain = builds(records)
    for each in (fixed, free):
        assert each["compiler"] == "gt4py"
        assert each["file"] == "kernels.py"
        assert each["cache"] == "miss"
        assert {"optimize", "lowering", "codegen", "link", "cache"} <= set(each["phases"])
    assert project.sql("SELECT input_size > 100 FROM phase_times WHERE phase = 'link'") == [(1,), (1,)]
    assert {"frontend", "optimize", "codegen", "cache"} <= set(gain["phases"])

    monkeypatch.setenv("REVERSE", "1")
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    monkeypatch.setenv("GT4PY_BUILD_JOBS_MODE", "thread")
    result = project.run("--compile-timing-baseline=main")
    assert {c["test"] for c in builds(passed(result))} == {
        "test_stencils.py::test_numpy",
        "test_programs.py::test_again",
    }
    assert result.report["verdict"] == "pass"
    assert work(project, 2) == pytest.approx(work(project, 1), rel=0.02, abs=5000)

    monkeypatch.setenv("FACTORS", "2 3")
    monkeypatch.setenv("GT4PY_BUILD_JOBS_MODE", "serial")
    result = project.run("--compile-timing-baseline=main", "--compile-timing-min-delta=1ms", "-k", "fixed or numpy")
    assert result.ret == 1
    found = {f["name"] for f in result.report["findings"] if f["cause"] == "new-signature"}
    assert found == {"kernels.fixed", "test_stencils.gain"}


def test_caches(project, monkeypatch):
    project.write(test_programs=PROGRAMS, test_stencils=STENCILS)
    monkeypatch.setenv("GT4PY_BUILD_CACHE_LIFETIME", "persistent")
    some = "-k", "free or numpy"
    assert project.pytest(*some).ret == 0
    theirs = project.path / ".gt4py_cache", project.path / ".gt_cache"
    before = files(*theirs)

    # Loaded before the plugin, when GT4Py has chosen its folders already.
    cold = builds(passed(project.run(*some, "-p", "gt4py.next", "-p", "gt4py.cartesian")))
    assert [c["cache"] for c in cold] == ["miss", "miss"]
    assert "optimize" in cold[0]["phases"]
    assert files(*theirs) == before

    # A build is found by a hash of its C++, so a hit also shows that observing changed none of it.
    kept = builds(passed(project.run(*some, "--compile-timing-cache=keep")))
    assert [c["cache"] for c in kept] == ["disk", "disk"]
    assert [c["kernel_id"] for c in kept] == [c["kernel_id"] for c in cold]
    assert not any({"optimize", "link"} & set(c["phases"]) for c in kept)


def test_a_stencil_built_as_cpp(project):
    project.write(test_stencils=STENCILS + '\n    def test_cpp():\n        check("gt:cpu_ifirst", 2)\n')
    (record,) = passed(project.run("-k", "cpp"))
    assert record["signature"] == "(GAIN=2) [gt:cpu_ifirst]"
    assert record["cache"] == "miss"
    assert project.sql("SELECT input_size > 100 FROM phase_times WHERE phase = 'link'") == [(1,)]
    assert not (project.path / ".gt_cache").exists()


def test_changes_no_outcome(project):
    """The last two never end if GT4Py finds a wrapper of ours among what it hashes."""
    project.write(
        test_outcomes="""
        import gt4py.next as gtx
        import kernels
        import pytest
        from kernels import Line, check, scale

        def test_a_mistake():
            with pytest.raises(gtx.errors.DSLError, match="nowhere"):

                @gtx.field_operator
                def wrong(a: Line) -> Line:
                    return nowhere

        def test_embedded():
            check(scale, 2)

        def test_interpreted():
            check(scale.with_backend(gtx.itir_python), 2)

        def test_an_operator_that_holds_a_back_end():
            scale = kernels.scale.with_backend(gtx.gtfn_cpu)

            @gtx.program(backend=gtx.itir_python)
            def outer(a: Line, k: gtx.int32, out: Line):
                scale(a, k, out=out)

            check(outer, 2)
        """
    )
    records = [c for c in passed(project.run()) if c["test"]]
    assert [(c["test"].partition("::")[2], c["kernel"], c["failed"]) for c in records] == [
        ("test_a_mistake", "test_outcomes.wrong", True),
        ("test_interpreted", "kernels.scale", False),
        ("test_an_operator_that_holds_a_back_end", "test_outcomes.outer", False),
        ("test_an_operator_that_holds_a_back_end", "test_outcomes.outer", False),
    ]


def test_every_hook_is_there(project):
    every_hook_is_there(project, "gt4py")


def test_a_missing_hook_warns_and_the_rest_go_on(project):
    project.write(
        test_stencils=STENCILS,
        moved="from gt4py.cartesian.backend import base\ndel base.BasePyExtBackend.build_extension_module",
    )
    result = project.run("-p", "moved")
    assert result.ret == 0
    assert "has no gt4py.cartesian.backend.base:BasePyExtBackend.build_extension_module" in result.text
    assert [c["kernel"] for c in result.report["compilations"]] == ["test_stencils.gain"]


def test_imports_nothing_early(project):
    project.write(
        test_imports="""
        import sys

        import gt4py

        def test_imports():
            print("loaded:", *sorted(name for name in sys.modules if name.startswith(("gt4py", "dace", "filelock"))))
        """
    )
    on, off = ([line for line in run("-s").outlines if "loaded: " in line] for run in (project.run, project.pytest))
    assert on == off != []
