"""What kernels use, with the real compilers: the figures, the gate on spills, and kernels that are too large."""

import random

import cubins
import pytest
from dry import DRY, needs_linux, outcomes
from installed import needs, needs_cuda

from pytest_compiletime.record import _cubin

pytestmark = [needs_linux, needs_cuda, needs("triton")]

TRITON = """
    import triton, triton.language as tl

    class Pointer:
        dtype = tl.float32
        def data_ptr(self): return 4096
"""
COMPILERS = (
    TRITON
    + """
    from pathlib import Path
    import cupy
    from numba import cuda, int32
    from pytest_compiletime.kernels import KernelCompiler

    SOURCE = '''extern "C" __global__ void NAME(int *x) {
        __shared__ int shared[100]; int local[200];
        shared[x[0]] = local[x[1]] = x[2]; __syncthreads(); x[3] = shared[x[4]] + local[x[5]];
    }'''

    def by_numba(x):
        shared, local = cuda.shared.array(100, int32), cuda.local.array(300, int32)
        shared[x[0]] = local[x[1]] = x[2]
        x[3] = shared[x[4]] + local[x[5]]

    def by_bundled(x):
        local = cuda.local.array(500, int32)
        local[x[0]], local[x[4]] = x[1], x[5]
        x[2] = local[x[3]]

    def by_triton(x):
        at = x + tl.arange(0, 2048)
        value = tl.load(at)
        tl.store(at, value / tl.sum(value))

    def keep(name, cubin):
        # CuPy cuts a cubin's last byte off, as if it ended a text.
        Path(f"{name}.cubin").write_bytes(getattr(cubin, "code", cubin) + bytes(1))

    def test_all(tmp_path):
        for _ in range(2):  # the second time, from each disk cache
            [kernel] = cuda.jit("void(int32[::1])", cache=True)(by_numba).overloads.values()
            cupy.cuda.compiler._compile_module_with_cache(SOURCE.replace("NAME", "by_cupy"))
            compiled = triton.jit(by_triton).warmup(Pointer(), grid=(1,), num_warps=1, maxnreg=32)
            compiler = KernelCompiler(tmp_path)
            keep("by_source", compiler.compile_source(SOURCE.replace("NAME", "by_source"), "by_source").cubin)
        keep("by_bundled", compiler.compile(by_bundled, "void(int32[::1])").cubin)
        keep("by_numba", kernel.library.get_cubin())
        keep("by_triton", compiled.asm["cubin"])
        keep("by_cupy", cupy.cuda.compiler.compile_using_nvrtc(SOURCE.replace("NAME", "by_cupy"))[0])
        compiled._init_handles()
        print("Triton says", compiled.n_regs, compiled.n_spills * 4, compiled.n_max_threads)
"""
)


@pytest.mark.parametrize("arch", cubins.ARCHITECTURES)
def test_resources_are_those_that_cuobjdump_shows(project, arch):
    project.write(test_it=COMPILERS)
    result = project.run(DRY, f"--compile-timing-arch={arch}", "-s")
    assert outcomes(result) == {"test_all": "passed"}
    for name in ("by_numba", "by_cupy", "by_triton", "by_source", "by_bundled"):
        expected = cubins.resources(project.path / f"{name}.cubin")
        found = [each for each in result.report["compilations"] if each["kernel"].endswith(name)]
        assert expected["spill_bytes"] > 0, name
        if name == "by_bundled":  # its second record is the link step
            assert [each["resources"] for each in found] == [None, expected]
        else:
            assert [(each["cache"], each["resources"]) for each in found[:2]] == [
                ("miss", expected),
                ("disk", expected),
            ]
        if name == "by_triton":
            assert f"Triton says {expected['registers']} {expected['spill_bytes']} 32" in result.text


def test_the_reader_stays_within_a_damaged_cubin():
    from pytest_compiletime.kernels import KernelCompiler

    cubin = KernelCompiler(arch="sm_90").compile_source('extern "C" __global__ void f() {}', "f").cubin
    assert [row[0] for row in _cubin.kernels(cubin)] == ["f"]
    assert _cubin.kernels(b"") == _cubin.kernels(b".version 8.0" * 20) == _cubin.kernels(cubin[:100]) == []
    draw = random.Random(0)
    for _ in range(2000):
        damaged = bytearray(cubin)
        for _ in range(20):
            damaged[draw.randrange(len(damaged))] = draw.randrange(256)
        assert all(len(row) == 5 for row in _cubin.kernels(bytes(damaged)))


SPILLING = """
    from numba import cuda, int32

    @cuda.jit("void(int32[::1])")
    def pick(x):
        local = cuda.local.array(1000, int32)
        local[0], local[{0}] = x[0], x[1]
        x[2] = local[{0}] + local[{1}]

    def test_pick():
        pick[1, 1](cuda.device_array(8, "int32"))
"""


def test_a_new_spill_is_reported_fails_on_request_and_is_accepted(project):
    project.write(test_it=SPILLING.format(1, 0))
    assert project.run(DRY, "--compile-timing-save=base.json").ret == 0
    project.write(test_it=SPILLING.format("x[4]", "x[3]"))
    project.write_ini("[pytest]\ncompile_timing_fail_on = regressed,inconclusive,spill")
    gate = (DRY, "--compile-timing-baseline=base.json", "--compile-timing-threshold=1000%")
    failed = project.run(*gate, "--compile-timing-report=r.md", "--compile-timing-report=r.html")
    [finding] = failed.report["findings"]
    assert (failed.ret, finding["cause"], finding["name"], finding["line"]) == (1, "spill", "test_it.pick", 4)
    reports = [(project.path / name).read_text(encoding="utf-8") for name in ("r.md", "r.html")]
    for text in (failed.text, " ".join(finding["details"]), *reports):
        assert "starts to spill: 4,000 bytes" in text
        assert "spilled bytes 0 -" in text
    assert project.compiletime("accept", "--reason", "It needs the table").ret == 0
    assert project.run(*gate).ret == 0


LARGE = (
    TRITON
    + """
    import cupy
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def small(x):
        tl.store(x, 1.0)

    @triton.jit
    def transpose(x):
        rows, columns = tl.arange(0, 128), tl.arange(0, 256)
        a = tl.load(x + rows[:, None] * 256 + columns[None, :]).to(tl.float16)
        b = tl.load(x + columns[:, None] * 128 + rows[None, :] + 1).to(tl.float16)
        tl.store(x + rows[:, None] * 128 + rows[None, :], tl.dot(a, b))

    @triton.jit
    def through(descriptor):
        descriptor.store([0, 0], descriptor.load([0, 0]) + 1)

    def test_triton():
        small[(1,)](Pointer())
        transpose[(1,)](Pointer(), num_warps=16)

    def test_driver():
        kernel = cupy.RawKernel('extern "C" __global__ void k() {}', "k")
        kernel((1,), (1,), ())
        kernel.max_dynamic_shared_size_bytes = 200_000
        kernel((1,), (1,), (), shared_mem=200_000)

    def test_grid(): small[(1, 65536)](Pointer())
    def test_empty_grid(): small[(0,)](Pointer())

    def test_descriptor():
        triton.runtime.driver.active.utils.fill_tma_descriptor(4096)
        through[(1,)](TensorDescriptor(Pointer(), [64, 64], [64, 1], [16, 16]))
"""
)


@pytest.mark.parametrize(("arch", "outcome"), [("sm_90", "compiled-only"), ("sm_86", "failed")])
def test_a_kernel_that_is_too_large_fails_on_the_smaller_gpu_even_after_a_launch(project, arch, outcome):
    project.write(test_it=LARGE)
    result = project.run(DRY, f"--compile-timing-arch={arch}")
    assert outcomes(result) == {
        "test_triton": outcome,
        "test_driver": outcome,
        "test_grid": "failed",
        "test_empty_grid": "passed",
        "test_descriptor": "compiled-only",
    }
    assert "Triton Error [CUDA]: invalid argument" in result.text
    assert ("out of resource: shared memory" in result.text) == (outcome == "failed")


def test_cupys_cache_hit_has_resources_where_only_compiling_is_stood_in_for(project, monkeypatch):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(project.path / "cache"))
    project.write(test_it="import cupy\ndef test_it(): cupy.RawModule(code='__global__ void k() {}').compile()")
    args = ("--compile-timing-arch=sm_80", "--compile-timing-cache=keep")
    [built], [loaded] = (project.run(*args).report["compilations"] for _ in range(2))
    assert built["resources"]["registers"] > 0
    assert (loaded["cache"], loaded["resources"]) == ("disk", built["resources"])
