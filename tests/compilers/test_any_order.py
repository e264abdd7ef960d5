"""Triton, JAX, loopy, and numba together with numba-cuda, are gated with no configuration, in any order."""

import json
import re
import shutil
from pathlib import Path

import pytest
from installed import needs, needs_cuda
from reading import regressions

SUITES = Path(__file__).parents[2] / "benchmarks" / "suites"
REVERSED = """
    import json, os

    from pytest_compiletime.compilers import registry

    def pytest_collection_modifyitems(items):
        if "REVERSE" in os.environ:
            items.reverse()

    def pytest_sessionfinish():
        with open("hooks.json", "w") as file:
            json.dump({name: hooks.missing for name, hooks in registry.hooked.items()}, file)
"""
ARCH = "--compile-timing-arch=sm_90"
CPU_AND_GPU = """
    import numba, numpy as np, pytest
    from numba import cuda

    def fill(a):
        a[:, :] = np.ones((3, 2))

    def test_gpu():
        with pytest.raises(Exception, match="ones"):
            cuda.compile_ptx(fill, (numba.float64[:, ::1],))

    def test_cpu():
        assert numba.njit(lambda x: x + 1)(1) == 2
"""
PHASES = {
    "triton": {"frontend", "optimize", "lowering", "codegen", "link", "cache"},
    "jax": {"frontend", "lowering", "codegen"},
    "loopy": {"frontend", "optimize", "codegen", "validate", "link", "cache"},
}


@pytest.fixture(autouse=True)
def own_caches(project, monkeypatch):
    """Where each compiler would keep the user's cache."""
    for name in ("TRITON_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(project.path / "own-cache"))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    return project.path / "own-cache"


@pytest.mark.parametrize("compiler", [pytest.param(name, marks=needs(name)) for name in PHASES])
def test_any_order_passes_and_two_more_specialisations_fail(project, monkeypatch, own_caches, compiler):
    shutil.copy(SUITES / f"test_on_{compiler}.py", project.path)
    project.write(conftest=REVERSED)
    result = project.run("--compile-timing-save=base.json")
    compilations = result.report["compilations"]
    assert json.loads((project.path / "hooks.json").read_text())[compiler] == []
    assert result.ret == 0
    assert " WARNING " not in result.text
    assert not own_caches.exists()
    assert {each["compiler"] for each in compilations} == {compiler}
    assert {phase for each in compilations for phase in each["phases"]} >= PHASES[compiler]
    assert {each["file"] for each in compilations} == {f"test_on_{compiler}.py"}
    assert compiler in result.report["versions"]
    assert project.sql("SELECT count(*) > 0 FROM phase_times WHERE input_size > 0") == [(1,)]

    monkeypatch.setenv("REVERSE", "1")
    strict = "--compile-timing-baseline=base.json", "--compile-timing-threshold=3%", "--compile-timing-min-delta=10ms"
    report = project.run(*strict, "-pxdist", "-n2").report
    assert report["verdict"] == "pass"
    assert report["findings"] == []
    assert report["compared"] == report["kernels"]

    # In one process and still reversed, so any other regression here would be the order's doing.
    monkeypatch.setenv("EXTRA_SPECIALISATIONS", "1")
    result = project.run(*strict)
    assert result.ret == 1
    assert regressions(result) == {("softmax", "new-signature")}
    assert re.search(r"from \d+ signatures? to \d+: (argument \d+|\w+) is ", result.text)


@needs_cuda
def test_the_cpu_helpers_that_numba_cuda_tries_after_numba_has_compiled_are_no_finding(project, monkeypatch):
    project.write(conftest=REVERSED, test_both=CPU_AND_GPU)
    gpu_first = project.run(ARCH, "--compile-timing-save=gpu-first.json")
    assert gpu_first.ret == 0

    monkeypatch.setenv("REVERSE", "1")
    cpu_first = project.run(ARCH, "--compile-timing-baseline=gpu-first.json", "--compile-timing-confirm=0")
    if len(cpu_first.report["compilations"]) == len(gpu_first.report["compilations"]):
        pytest.skip("this numba-cuda tries the same helpers in each order")
    assert cpu_first.ret == 0
    assert cpu_first.report["compared_share"] == 1
    assert [each for each in cpu_first.report["findings"] if each["basis"] != "time"] == []
