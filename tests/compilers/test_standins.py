"""`--compile-timing-arch`, which stands in for a missing GPU."""

import pytest
from installed import has_device, needs_cuda

no_device = pytest.mark.skipif(has_device(), reason="is about a machine with no CUDA device")

KERNELS = """
    import cupy, numpy as np, pytest
    from numba import cuda
    from numba.cuda.types import float16

    @cuda.jit(device=True)
    def twice(x):
        return 2 * x

    @cuda.jit("void(float32[::1])", cache=True)
    def eager(a):
        a[0] = twice(a[0])

    @cuda.jit(lto=False)
    def lazy(a):
        a[0] = a[0] / float16(3)

    def plain(a):
        a[1] = twice(a[1])

    SOURCE = 'extern "C" __global__ void fill(float* a) { a[threadIdx.x] = 1; }'
    HEADERS = "#include <cuda_fp16.h>\\n#include <cupy/complex.cuh>\\n"
    TEMPLATE = HEADERS + "template<class T> __global__ void zero(T* a) { a[0] = 0; }"
"""


@no_device
@needs_cuda
def test_a_gpu_project_compiles_and_gates_with_no_driver_but_launches_nothing(project):
    project.write(
        lib=KERNELS,
        test_lib="""
        from lib import *
        import pickle

        def test_compiles():
            assert ".target sm_86" in eager.inspect_asm(eager.signatures[0])
            assert lazy.compile("void(float16[::1])")._codelibrary.get_cubin().code[:4] == b"\\x7fELF"
            for compile in (cuda.compile_ptx, cuda.compile_ptx_for_current_device):
                assert ".target sm_86" in compile(plain, "void(float64[::1])")[0]
            assert ".target sm_80" in cuda.compile_ptx(plain, "void(float64[::1])", cc=(8, 0))[0]
            for _ in range(2):
                cupy.RawKernel(SOURCE, "fill").compile()
            cupy.RawModule(code=TEMPLATE, name_expressions=["zero<int>"]).compile()
            with pytest.raises(cupy.cuda.compiler.CompileException, match="nonsense"):
                cupy.RawKernel("__global__ void bad() { nonsense; }", "bad").compile()
            assert isinstance(pickle.loads(pickle.dumps(cupy.RawKernel(SOURCE, "fill"))), cupy.RawKernel)

        def test_launches_fail():
            with pytest.raises(cuda.CudaSupportError):
                eager[128, 1](np.ones(1, np.float32))
            with pytest.raises(cuda.CudaSupportError):
                cuda.get_current_device()
            with pytest.raises(cupy.cuda.runtime.CUDARuntimeError):
                cupy.RawKernel(SOURCE, "fill")((1,), (1,), (0,))
        """,
    )
    project.run("--compile-timing-arch=sm_86", "--compile-timing-save=main").assert_outcomes(passed=2)
    result = project.run("--compile-timing-arch=sm_86", "--compile-timing-baseline=main", "--compile-timing-confirm=0")
    assert [f for f in result.report["findings"] if f["basis"] != "time"] == []
    assert result.report["reasons"] == []
    assert result.report["compared"] == result.report["kernels"]
    seen = [(c["kernel"], c["cache"], c["failed"]) for c in result.report["compilations"] if not c["internal"]]
    assert seen[:3] == [("lib.eager", "miss", False), ("lib.twice", "off", False), ("lib.lazy", "off", False)]
    assert seen[-3:] == [("fill", "miss", False), ("zero<int>", "miss", False), ("bad", "miss", True)]
    assert {"typing", "codegen", "link"} <= set(result.report["compilations"][0]["phases"])


@no_device
def test_with_a_device_nothing_is_stood_in_for(project):
    project.write(
        test_device="""
        import pytest
        from numba import cuda

        def test_the_driver_is_asked(monkeypatch):
            monkeypatch.setattr(cuda, "is_available", lambda: True)
            with pytest.raises(cuda.CudaSupportError):
                cuda.jit("void(int32[:])")(lambda a: None)
        """
    )
    assert project.run("--compile-timing-arch=sm_90").ret == 0


def test_a_bad_arch_is_a_usage_error(project):
    result = project.run("--compile-timing-arch=9.0")
    assert result.ret == 4
    assert "write it like sm_90" in result.text
