"""CuTe DSL itself, with no GPU. `make heavy` runs this in an environment of its own."""

import os
import shutil

import cubins
import pytest
from checks import every_hook_is_there, files, findings, passed

from pytest_compiletime.compilers.cute import ADAPTER
from pytest_compiletime.runner import self_check
from pytest_compiletime.runner.rerun import PytestCommand

DRY = "--compile-timing-dry-run"
SAVE = "--compile-timing-save=main"
GATE = "--compile-timing-baseline=main"
KEEP = "--compile-timing-cache=keep"
CONFTEST = """
    import os

    def pytest_collection_modifyitems(items):
        if os.environ.get("REVERSE"):
            items.reverse()
"""
KERNELS = """
    import cutlass
    from cuda.bindings import driver
    from cutlass import cute

    def memory(dtype=cutlass.Float32):
        driver.cuInit(0)
        return cute.runtime.make_ptr(dtype, int(driver.cuMemAlloc(4096)[1]), cutlass.AddressSpace.gmem)

    @cute.kernel
    def fill_kernel(p: cute.Pointer, value: cutlass.Float32):
        cute.make_tensor(p, 1024)[cute.arch.thread_idx()[0]] = value

    @cute.jit
    def fill(p: cute.Pointer, value: cutlass.Float32, threads: cutlass.Constexpr = 32, shared: cutlass.Constexpr = 0):
        fill_kernel(p, value).launch(grid=(1, 1, 1), block=(threads, 1, 1), smem=shared)

    class Smooth:
        def __init__(self, steps):
            self.steps = steps

        @cute.jit
        def __call__(self, p: cute.Pointer):
            self.threads = 32
            self.kernel(cute.make_tensor(p, 1024)).launch(grid=(1, 1, 1), block=(self.threads, 1, 1))

        @cute.kernel
        def kernel(self, x: cute.Tensor):
            at = cute.arch.thread_idx()[0]
            for step in cutlass.range_constexpr(self.steps):
                x[at] += x[at + step] * 0.5
"""
TESTS = """
    from cutlass import cute
    from kernels import Smooth, fill, memory

    def test_direct():
        for _ in range(2):
            fill(memory(), 1.0)

    def test_object():
        cute.compile(Smooth(8), memory())(memory())

    def test_method():
        cute.compile(Smooth(16).__call__, memory(), options="--enable-tvm-ffi")(memory())
"""
FILL = "kernels.fill(*Float32, float, threads=32, shared=0)"
OBJECT = "kernels.Smooth.__call__(Smooth(steps=8), *Float32)"
METHOD = "kernels.Smooth.__call__(Smooth(steps=16), *Float32, --enable-tvm-ffi)"


@pytest.fixture
def suite(project):
    project.write(conftest=CONFTEST, kernels=KERNELS, test_kernels=TESTS)
    return project


def states(compilations):
    return sorted((each["kernel"] + each["signature"], each["cache"]) for each in compilations)


def flat(result):
    return " ".join(result.text.split())


def outcomes(project):
    return dict(project.sql("SELECT replace(test, 'test_kernels.py::test_', ''), outcome FROM tests"))


def test_every_private_name_that_we_hook_is_still_there(project):
    every_hook_is_there(project, "cute")


def test_the_adapter_passes_its_self_check(project):
    assert self_check.find_fault(ADAPTER, PytestCommand([], project.path, os.environ)) == ""


def test_a_suite_passes_in_another_order_and_fails_for_a_new_line_in_a_kernel(suite, monkeypatch):
    saved = passed(suite.run(DRY, SAVE))
    assert states(saved) == [(METHOD, "off"), (OBJECT, "off"), (FILL, "memory"), (FILL, "miss")]
    assert set(outcomes(suite).values()) == {"compiled-only"}
    first, _, _, last = saved
    assert (first["compiler"], first["file"], first["line"], first["target"]) == ("cute", "kernels.py", 14, "sm_90")
    assert {"frontend", "validate", "codegen", "lowering", "link"} <= set(last["phases"])
    assert last["native_allocations"] > 10_000

    monkeypatch.setenv("REVERSE", "1")
    result = suite.run(DRY, GATE)
    assert states(passed(result)) == states(saved)
    assert result.report["verdict"] == "pass"

    line = "x[at] += sum(cute.math.sin(x[at + 2 * other]) for other in range(8))"
    suite.write(kernels=f"{KERNELS}                {line}\n")
    result = suite.run(DRY, GATE, "--compile-timing-explain=5min", "--compile-timing-min-delta=10ms")
    assert findings(result) == {("kernels.Smooth.__call__", "more-work")}
    assert "kernels.py:32 | x[at] += sum(" in flat(result)


def test_signatures_hold_what_is_compiled_in_and_no_run_time_value(project):
    project.write(
        test_kernels="""
        from __future__ import annotations
        from typing import NamedTuple
        import cutlass, numpy
        from cutlass import cute

        class Pair(NamedTuple):
            size: cutlass.Int32
            mode: cutlass.Constexpr[int]

        @cute.jit
        def host(x, count: cutlass.Int32, compiler: cutlass.Constexpr = None):
            pass

        def test_it():
            fake = cute.runtime.make_fake_compact_tensor(cutlass.Float16, (cute.sym_int(), 8), stride_order=(1, 0))
            cute.compile[cute.OptLevel(1)](host, fake, 3, compiler=lambda x: x)
            cute.compile(host, cute.runtime.from_dlpack(numpy.ones((2, 3))), 4, Pair(5, 6))
            host(numpy.ones((2, 3)), 7, cutlass.Int8)
        """
    )
    assert [each["signature"] for each in passed(project.run())] == [
        "(Float16(?,8):(8,1), int, compiler=test_kernels.test_it.<locals>.<lambda>, OptLevel=1)",
        "(Float64(2,3):(3,1), int, compiler=Pair(size=5, mode=6))",
        "(float64[2d], int, compiler=Int8)",
    ]


def test_recording_changes_neither_the_code_nor_an_errors_place(suite, monkeypatch):
    suite.write(
        test_kernels="""
        import os, pathlib
        import cutlass, pytest
        from cutlass import cute
        from kernels import Smooth, fill

        def test_it():
            pointer = cute.runtime.make_ptr(cutlass.Float32, 0, cutlass.AddressSpace.gmem)
            compiled = cute.compile(Smooth(2), pointer, options="--generate-line-info --keep-cubin")
            pathlib.Path("kernel.cubin").write_bytes(compiled.__cubin__)
            with pytest.raises(Exception) as error:
                fill(pointer, "no number")
            code = compiled.ir_module.operation.get_asm(enable_debug_info=True)
            pathlib.Path("seen.txt").write_text(code + str(error.value))
        """
    )
    with monkeypatch.context() as plain:
        plain.setenv("CUTE_DSL_ARCH", "sm_80")
        suite.pytest().assert_outcomes(passed=1)
    seen = (suite.path / "seen.txt").read_text()
    assert 'fill(pointer, "no number")' in seen
    compiled, rejected = passed(suite.run("--compile-timing-arch=sm_80"))
    assert (suite.path / "seen.txt").read_text() == seen
    assert (compiled["target"], rejected["failed"]) == ("sm_80", True)
    assert compiled["resources"] == cubins.resources(suite.path / "kernel.cubin")


def test_the_cache_is_cold_and_the_users_own_is_untouched(suite, monkeypatch):
    own = suite.path / "own"
    monkeypatch.setenv("CUTE_DSL_CACHE_DIR", str(own))

    def state(*args):
        return passed(suite.run(DRY, "-k", "direct", *args))[0]["cache"]

    assert [state(KEEP), state(KEEP)] == ["miss", "disk"]
    before = files(own)
    assert state() == "miss"
    assert files(own) == before


def test_a_projects_own_warm_cache_shows_and_cannot_pass(suite):
    suite.write(
        test_kernels="""
        import os
        from cutlass import cute
        from kernels import Smooth, fill, memory

        def test_compile():
            cute.compile(fill, memory(), 1.0)
            if not os.path.exists("kept.o"):
                cute.compile(Smooth(8), memory(), options="--enable-tvm-ffi").export_to_c("kept.o", "smooth")

        def test_load():
            cute.runtime.load_module("kept.o", enable_tvm_ffi=True).smooth(memory())
        """
    )
    assert ("cutlass.load_module", "disk") in states(passed(suite.run(DRY, SAVE)))
    assert outcomes(suite) == {"compile": "passed", "load": "compiled-only"}
    assert suite.run(DRY, GATE).report["verdict"] == "inconclusive"


def test_outcomes_in_a_dry_run(suite):
    suite.write(
        test_kernels="""
        import cutlass, numpy, pytest
        from cutlass import cute
        from kernels import fill, memory

        FFI = "--enable-tvm-ffi"

        def test_host_only():
            @cute.jit
            def count(x: cute.Tensor):
                x[0] = 7
            x = numpy.zeros(1, dtype="int32")
            count(cute.runtime.from_dlpack(x))
            assert x[0] == 7

        def test_wrong_argument():
            with pytest.raises(TypeError):
                cute.compile(fill, memory(), 1.0, options=FFI)(memory(), "no number")

        def test_clusters():
            assert cutlass.utils.HardwareInfo().get_max_active_clusters(2) == 66

        def test_large_clusters():
            cutlass.utils.HardwareInfo().get_max_active_clusters(4)

        def test_broken():
            fill(memory(), 1.0)
            @cute.jit
            def broken():
                nothing()
            broken()

        @pytest.mark.parametrize("options", ["", FFI], ids=["plain", "ffi"])
        @pytest.mark.parametrize("kilobytes", [200, 300])
        def test_shared(kilobytes, options):
            fill(memory(), 1.0)
            cute.compile(fill, memory(), 1.0, 32, kilobytes * 1024, options=options)(memory(), 1.0)
        """
    )
    result = suite.run(DRY)
    assert " WARNING " not in result.text
    assert outcomes(suite) == {
        "host_only": "passed",
        "wrong_argument": "passed",
        "clusters": "passed",
        "large_clusters": "compiled-only",
        "broken": "failed",
        "shared[200-plain]": "compiled-only",
        "shared[200-ffi]": "compiled-only",
        "shared[300-plain]": "failed",
        "shared[300-ffi]": "failed",
    }
    assert "of which 1 stopped early" in flat(result)
    assert "clusters of over two blocks" in flat(result)


def test_precompiled_kernels_are_the_same_code_in_another_checkout_until_they_are_edited(suite, monkeypatch):
    suite.write(
        test_code="""
        import pathlib
        from cutlass import cute
        from kernels import Smooth, memory

        def test_code(tmp_path):
            compiled = cute.compile(Smooth(3), memory(), options=f"--enable-tvm-ffi --keep-cubin --dump-dir={tmp_path}")
            pathlib.Path("code").write_bytes(compiled.__cubin__ + compiled.dump_to_object("smooth"))
        """
    )
    assert suite.compiletime("precompile", "kept").ret == 0
    code = (suite.path / "code").read_bytes()
    suite.path = shutil.copytree(suite.path, suite.path.with_name(f"{suite.path.name}-moved"))
    monkeypatch.chdir(suite.path)
    result = suite.run(DRY, "--compile-timing-precompiled=kept")
    assert not any("codegen" in each["phases"] for each in passed(result))
    assert result.report["precompiled"]["misses"] == []
    assert (suite.path / "code").read_bytes() == code

    suite.write(kernels=KERNELS.replace("0.5", "0.25"))
    misses = suite.run(DRY, "--compile-timing-precompiled=kept").report["precompiled"]["misses"]
    assert [each["kernel"] for each in misses] == ["kernels.Smooth.__call__"] * 3
