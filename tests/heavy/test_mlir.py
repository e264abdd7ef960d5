"""numba-cuda-mlir itself, with no GPU. `make heavy` runs this in an environment of its own."""

import itertools
import json
import re

import pytest
from checks import findings, passed

ARCH = "--compile-timing-arch=sm_90"
GATE = (ARCH, "--compile-timing-baseline=main", "--compile-timing-min-delta=1ms")
CONFTEST = """
    import os

    def pytest_collection_modifyitems(items):
        if os.environ.get("REVERSE"):
            items.reverse()
"""
KERNELS = """
    import math
    from numba_cuda_mlir import cuda

    @cuda.jit(device=True, inline="never")
    def leaf(x):
        return math.sin(x) + 1

    @cuda.jit(device=True, inline="never")
    def branch(x):
        return leaf(x) * leaf(x + x)

    @cuda.jit
    def wave(a):
        i = cuda.grid(1)
        if i < a.size:
            a[i] = branch(a[i])

    @cuda.jit(lineinfo=True)
    def scale(a):
        for i in range(a.size):
            a[i] = a[i] * 2 + leaf(a[0])  # body

    @cuda.jit(debug=True, opt=False)
    def divide(a):
        for i in range(a.size):
            a[i] = a[i] / a[0] + math.exp(a[1])
"""
TESTS = """
    import kernels

    def test_wave():
        kernels.wave.compile("void(float32[::1])")

    def test_scale():
        for element in ["float32"]:
            kernels.scale.compile(f"void({element}[::1])")

    def test_divide():
        kernels.divide.compile("void(float32[::1])")
"""
CACHED = """
    from numba_cuda_mlir import cuda

    def one(a):
        a[0] = 1

    def test_twice():
        for _ in range(2):
            kernel = cuda.jit(cache=True)(one)
            kernel.compile("void(float32[::1])")
            kernel.compile("void(float32[::1])")
"""


@pytest.fixture
def suite(project):
    project.write(conftest=CONFTEST, kernels=KERNELS, test_kernels=TESTS)
    return project


def named(compilations):
    return {each["kernel"].rpartition(".")[2] + each["signature"]: each for each in compilations}


def test_kernels_and_their_device_functions_are_recorded(suite):
    compilations = passed(suite.run(ARCH, "-k", "wave"))
    found = named(compilations)
    wave = found.pop("wave(float32[::1])")
    assert {name: each["parent_id"] for name, each in found.items()} == {
        "branch(float32)": wave["id"],
        "branch(float32) for linking": wave["id"],
        "leaf(float32)": found["branch(float32)"]["id"],
        "leaf(float32) for linking": found["branch(float32)"]["id"],
    }
    assert len(compilations) == 5
    assert wave["compiler"] == "numba-cuda-mlir"
    assert wave["file"] == "kernels.py"
    assert wave["cache"] == "off"
    assert {"frontend", "typing", "lowering", "optimize", "codegen", "link", "startup"} <= set(wave["phases"])
    assert {phase for (phase,) in suite.sql("SELECT phase FROM pass_times WHERE input_size")} == {
        "optimize",
        "codegen",
        "link",
    }
    work = dict(suite.sql("SELECT phase, sum(allocations) FROM phase_times WHERE phase != 'startup' GROUP BY 1"))
    assert work["other"] < 0.05 * sum(work.values())


def test_every_way_to_compile_is_one_compilation(project):
    project.write(
        test_ways="""
        import numpy as np, pytest
        from numba_cuda_mlir import cuda
        from numba_cuda_mlir.cuda.experimental import consteval

        ARRAY = "void(float32[::1])"

        def eager(a): a[0] = 1
        def ptx(x, y): return x + y
        def mlir(a): a[0] = 2
        def lto(a): a[0] = 3
        def newer(a): a[0] = 4
        def launched(a, n): a[0] = n
        def rewritten(a): a[0] = consteval(2 + 3)
        def broken(a): a[0] = a.nothing

        def test_ways():
            cuda.jit(ARRAY, shared_memory_carveout=50)(eager)
            assert ".target sm_90a" in cuda.compile_ptx(ptx, "int32(int32, int32)", device=True)[0]
            cuda.compile_mlir(mlir, ARRAY)
            cuda.jit(ARRAY, lto=True)(lto)
            cuda.jit(ARRAY, chip="sm_100")(newer)
            cuda.jit(launched)._compile([np.zeros(2), 1])  # what a launch calls, once it has a device
            cuda.jit(ARRAY, experimental_ast_transforms=True)(rewritten)
            with pytest.raises(Exception, match="nothing"):
                cuda.jit(ARRAY)(broken)
        """
    )
    compilations = passed(project.run(ARCH))
    assert [each["kernel"].removeprefix("test_ways.") + each["signature"] for each in compilations] == [
        "eager(float32[::1])",
        "ptx(int32, int32)",
        "mlir(float32[::1])",
        "lto(float32[::1])",
        "newer(float32[::1])",
        "launched(float64[::1], int64)",
        "rewritten(float32[::1])",
        "broken(float32[::1])",
    ]
    assert [each["kernel"] for each in compilations if each["failed"]] == ["test_ways.broken"]
    linked = project.sql("SELECT kernel FROM pass_times WHERE phase = 'link' AND input_size")
    assert {"test_ways.lto", "test_ways.newer"} <= {kernel for (kernel,) in linked}


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n", "2")], ids=["alone", "workers"])
def test_unchanged_code_passes_in_reverse_order(suite, monkeypatch, workers):
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    before = named(passed(suite.run(ARCH, "--compile-timing-save=main")))
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    monkeypatch.setenv("REVERSE", "1")
    suite.write(kernels="\n" * 100 + KERNELS)
    result = suite.run(*GATE, *workers)
    after = named(passed(result))
    assert result.report["verdict"] == "pass"
    assert set(after) == set(before)
    for name, was in before.items():
        assert after[name]["kernel_id"] == was["kernel_id"]
        assert after[name]["input_size"] == was["input_size"]
        assert after[name]["allocations"] == pytest.approx(was["allocations"], abs=2000), name


def test_extra_specialisations_and_more_work_fail(suite):
    passed(suite.run(ARCH, "--compile-timing-save=main"))
    suite.write(test_kernels=TESTS.replace('["float32"]', '["float32", "float64", "int32"]'))
    assert ("kernels.scale", "new-signature") in findings(suite.run(*GATE))
    longer = KERNELS.replace("  # body", "; a[i] += math.cos(a[i - 1])" * 20)
    suite.write(test_kernels=TESTS, kernels=longer)
    assert findings(suite.run(*GATE)) == {("kernels.scale", "more-work")}


def test_threads_do_not_count_each_other(suite):
    suite.write(
        test_kernels="""
        from concurrent.futures import ThreadPoolExecutor
        import kernels

        def test_threads():
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(kernels.divide.compile, ["void(float32[::1])", "void(float64[::1])", "void(float32[:])"]))
        """
    )
    passed(suite.run(ARCH))
    spans = suite.sql("SELECT start, seconds FROM spans ORDER BY start")
    assert len(spans) == 3
    assert all(start + seconds < following + 1e-4 for (start, seconds), (following, _) in itertools.pairwise(spans))


def test_the_cache_is_cold_and_the_users_own_is_untouched(project, monkeypatch):
    own = project.path / "own"
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(own))
    project.write(test_cached=CACHED)

    def states(*args):
        return [each["cache"] for each in passed(project.run(ARCH, *args))]

    assert states("--compile-timing-cache=keep") == ["miss", "disk"]
    assert states("--compile-timing-cache=keep") == ["disk", "disk"]
    files = {path: path.stat().st_mtime_ns for path in own.rglob("*")}
    assert files
    assert states() == ["miss", "disk"]
    project.write(
        test_cached=CACHED.replace("    def one", "    import os; del os.environ['NUMBA_CACHE_DIR']\n    def one")
    )
    assert states() == ["miss", "disk"]
    assert {path: path.stat().st_mtime_ns for path in own.rglob("*")} == files
    assert not list(project.path.glob("__pycache__/*.nb?"))


def test_the_audit_finds_a_kernel_that_never_hits(project):
    project.write(test_cached=CACHED)
    done = project.compiletime("audit-cache", "--", ARCH)
    assert done.ret == 0 and "PASSED cache audit: 0 of 1 kernel" in done.text, done.text
    project.write(
        test_cached="""
        import os
        from numba_cuda_mlir import cuda

        def test_closure():
            pid = os.getpid()

            @cuda.jit("void(int64[::1])", cache=True)
            def mark(a):
                a[0] = pid
        """
    )
    done = project.compiletime("audit-cache", "--", ARCH)
    assert done.ret == 1 and "a value that it closes over differs" in done.text, done.text


def test_only_compiling_is_stood_in_for(project):
    project.write(
        test_device="""
        import subprocess, sys
        import numpy as np, pytest
        from numba_cuda_mlir import cuda

        def one(a):
            a[0] = 1

        def test_launch():
            kernel = cuda.jit("void(float32[::1])")(one)
            assert kernel.overloads[kernel.signatures[0]].cubin.startswith(b"\\x7fELF")
            assert not cuda.is_available()
            with pytest.raises(Exception, match="driver|device"):
                kernel[1, 1](np.zeros(1, np.float32))

        def test_child():
            code = "from test_device import *; cuda.jit('void(int32[::1])')(one)"
            subprocess.run([sys.executable, "-c", code], check=True)
        """,
        test_present="""
        from types import SimpleNamespace
        from numba_cuda_mlir import cuda, numba_cuda
        from numba_cuda_mlir.numba_cuda.cudadrv import devices

        def test_a_device_has_the_last_word(monkeypatch):
            context = SimpleNamespace(device=SimpleNamespace(compute_capability=(8, 0)))
            monkeypatch.setattr(numba_cuda, "is_available", lambda: True)
            monkeypatch.setattr(devices, "get_context", lambda: context)
            assert ".target sm_80" in cuda.compile_ptx(lambda x: x, "int32(int32)", device=True)[0]
        """,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        assert set(named(passed(project.run(ARCH, "test_device.py")))) == {"one(float32[::1])", "one(int32[::1])"}
        project.run("test_device.py").assert_outcomes(failed=2)
        assert "do not support sm_19" in project.run("--compile-timing-arch=sm_19", "test_device.py").text
    passed(project.run(ARCH, "test_present.py"))


def test_observing_changes_no_generated_code(suite):
    suite.write(
        test_kernels="""
        import pathlib
        from numba_cuda_mlir import tools
        import kernels

        def test_ptx(monkeypatch):
            answers = {str: "sm_80", tuple: (8, 0)}
            monkeypatch.setattr(tools, "get_gpu_compute_capability", lambda kind=str: answers[kind])
            pathlib.Path("wave.ptx").write_text(kernels.wave.compile("void(float32[::1])").ptx)
        """
    )

    def ptx():
        return re.sub(r"_\d{9,}", "", (suite.path / "wave.ptx").read_text())  # a callee's symbol holds an address

    suite.pytest().assert_outcomes(passed=1)
    plain = ptx()
    assert passed(suite.run())
    assert ".entry" in plain and ptx() == plain


def test_every_private_name_that_we_hook_is_still_there(suite):
    suite.write(
        test_zz="""
        import json, pathlib, sys
        from pytest_compiletime.compilers import registry

        def test_hooks():
            hooks = registry.hooked["numba-cuda-mlir"]
            waiting = [target for target in hooks.installed if target.partition(":")[0] not in sys.modules]
            pathlib.Path("hooks.json").write_text(json.dumps(hooks.missing + waiting))
        """
    )
    result = suite.run(ARCH)
    passed(result)
    missing = json.loads((suite.path / "hooks.json").read_text())
    assert not missing, f"numba-cuda-mlir has moved {missing}: point compilers/numba_cuda_mlir/ at the new names"
    assert "this version of" not in result.text and "recording failed" not in result.text, result.text


def test_a_missing_hook_warns_and_the_tests_go_on(suite, monkeypatch):
    suite.write(early="from numba_cuda_mlir import mlir_optimization\ndel mlir_optimization._compile_to_ltoir")
    monkeypatch.setenv("PYTEST_PLUGINS", "early,pytest_compiletime.plugin,untimed")
    result = suite.run(ARCH)
    result.assert_outcomes(passed=3)
    assert "has no numba_cuda_mlir.mlir_optimization:_compile_to_ltoir" in result.text
    assert "wave(float32[::1])" in named(result.report["compilations"])


def test_a_dry_run_reaches_the_kernels_that_tests_launch(project):
    project.write(
        kernels=KERNELS,
        test_it="""
        import kernels, numpy as np
        from numba_cuda_mlir import cuda

        def test_launches():
            assert cuda.is_available()
            a = cuda.to_device(np.zeros(4, np.float32))
            kernels.wave[1, 4](a)
            assert a.copy_to_host().all()
            kernels.scale[1, 1](np.zeros(4))
        """,
    )
    result = project.run("--compile-timing-dry-run")
    assert {"kernels.wave", "kernels.scale"} <= {each["kernel"] for each in passed(result)}
    assert [(test["outcome"], test["stopped_early"]) for test in result.report["tests"]] == [("compiled-only", None)]


def test_a_kernel_has_resources_and_a_device_function_has_none(project):
    project.write(kernels=KERNELS, test_kernels=TESTS)
    found = {each["kernel"]: each["resources"] for each in project.run(ARCH, "-k", "wave").report["compilations"]}
    assert found["kernels.wave"]["registers"] > 0
    assert found["kernels.wave"]["code_bytes"] > 0
    assert found["kernels.leaf"] is None
