"""Ordinary launching tests of the real compilers, in a dry run."""

import shutil
import subprocess

import pytest
from dry import DRY, kernels, needs_linux, outcomes
from installed import has_device, needs, needs_cuda

pytestmark = needs_linux

ONLY = "compiled-only"
NUMBA = """
    import numpy as np, pytest
    from numba import cuda

    pytestmark = pytest.mark.skipif(not cuda.is_available(), reason="no GPU")

    @cuda.jit
    def first(x):
        x[0] = 1

    @cuda.jit
    def second(x):
        x[0] = x[1] * 2  # body

    def test_two_kernels():
        x = cuda.to_device(np.zeros(4))
        first[1, 1](x)
        assert x[0] == 1
        second.forall(4)(x)
"""
CUPY = """
    import cupy, numpy as np, pytest

    first = cupy.RawKernel('extern "C" __global__ void first(float *x) { x[0] = 1; }', "first")
    second = cupy.ElementwiseKernel("T x", "T y", '''
        y = x * 2;  // body
    ''', "second")

    def test_two_kernels():
        x = cupy.zeros(4, "float32")
        first((1,), (1,), (x,))
        cupy.testing.assert_array_equal(x, [1, 0, 0, 0])
        second(x)
"""
TRITON = """
    import pytest, triton, triton.language as tl

    class Pointer:
        dtype = tl.float32
        def data_ptr(self): return 4096

    @triton.jit
    def first(x):
        tl.store(x, 1.0)

    @triton.jit
    def second(x):
        at = x + tl.arange(0, 128)
        value = tl.load(at)
        value = value * 2  # body
        tl.store(at, value)

    def test_two_kernels():
        first[(1,)](Pointer())
        assert False
        second[(1,)](Pointer())
"""


def repeated(source, statement):
    """The source with its body line replaced by many statements."""
    [line] = [line for line in source.splitlines() if line.endswith(" body")]
    indent = line[: len(line) - len(line.lstrip())]
    return source.replace(line, "\n".join(indent + statement.format(number) for number in range(60)))


@pytest.mark.parametrize(
    ("source", "statement"),
    [
        pytest.param(NUMBA, "x[{0}] = x[{0} + 1] / x[0]", id="numba-cuda", marks=needs_cuda),
        pytest.param(CUPY, "y += pow(x, y + {});", id="cupy", marks=needs_cuda),
        pytest.param(TRITON, "value = tl.exp(value) + tl.sum(value) * {}", id="triton", marks=needs("triton")),
    ],
)
def test_launching_tests_are_saved_and_gated(project, source, statement):
    project.write(test_it=source)
    saved = project.run(DRY, "--compile-timing-save=base.json")
    assert (saved.ret, outcomes(saved)) == (0, {"test_two_kernels": ONLY})
    assert kernels(saved) == {"first", "second"}
    assert "sm_90, dry run" in (project.path / "base.json").read_text()

    gate = (DRY, "--compile-timing-baseline=base.json", "--compile-timing-min-delta=1ms")
    same = project.run(*gate, "-p", "xdist", "-n", "1")
    assert (same.ret, same.report["verdict"]) == (0, "pass")

    project.write(test_it=repeated(source, statement))
    edited = project.run(*gate)
    blamed = [each["name"] for each in edited.report["findings"] if each["scope"] == "kernel"]
    assert (edited.ret, [name.rpartition(".")[2] for name in blamed]) == (1, ["second"])


@pytest.mark.parametrize(
    ("source", "calls"),
    [
        pytest.param(
            NUMBA, ['cuda.jit("int32(int32)")(lambda x: x)', "first[1, 1](object())"], id="numba-cuda", marks=needs_cuda
        ),
        pytest.param(
            CUPY,
            [
                'cupy.RawKernel("__global__ void f() {}", "f")((1,), (1,), ())',
                'cupy.ElementwiseKernel("T x, T y", "T z", "z = x")(cupy.zeros(1), cupy.zeros(1, int))',
                "cupy.fuse(lambda x: x.nothing)(cupy.zeros(1))",
                "cupy.testing.numpy_cupy_allclose()(lambda xp: xp.zeros(1) if xp is np else "
                'cupy.ElementwiseKernel("T x", "T y", "oops")(cupy.zeros(1)))()',
            ],
            id="cupy",
            marks=needs_cuda,
        ),
        pytest.param(
            TRITON,
            ["first[(1,)](Pointer(), num_warps=3)", "first[(1,)]()", "first[(1,)](Pointer(), unknown=1)"],
            id="triton",
            marks=needs("triton"),
        ),
    ],
)
def test_a_kernel_that_is_rejected_after_a_launch_fails_its_test(project, source, calls):
    tests = "".join(f"\n    def test_{n}(): test_two_kernels(); {call}" for n, call in enumerate(calls))
    project.write(test_it=source + tests)
    assert list(outcomes(project.run(DRY)).values()) == [ONLY, *["failed"] * len(calls)]


@needs_cuda
def test_a_kernel_behind_an_early_stop_is_no_gain(project):
    project.write(test_it=NUMBA)
    project.run(DRY, "--compile-timing-save=main")
    project.write(test_it=NUMBA.replace("assert x[0] == 1", "1 / int(x[0])"))
    result = project.run(DRY, "--compile-timing-baseline=main")
    assert result.report["verdict"] == "inconclusive"
    assert "not reached by a test that stopped early" in result.text


@needs_cuda
def test_a_dry_run_is_a_setup_of_its_own(project):
    project.write(test_it="from numba import cuda\ndef test_it(): cuda.jit('void(int32)')(lambda x: None)")
    for flag in (DRY, "--compile-timing-arch=sm_90"):
        assert project.run(flag, "--compile-timing-save=base.json").ret == 0
    assert "sm_90, dry run. It keeps these too: Python" in project.run(DRY, "--compile-timing-save=base.json").text


@needs_cuda
@pytest.mark.parametrize("capability", [(8, 6), (9, 0)])
def test_the_device_as_numba_cuda_sees_it(project, capability):
    arch = "sm_{}{}".format(*capability)
    project.write(
        test_it=NUMBA
        + """
    import multiprocessing

    def test_device():
        assert cuda.get_current_device().compute_capability == CAPABILITY
        assert len(cuda.gpus) == 1

    def test_copies_streams_and_events():
        stream, start, end = cuda.stream(), cuda.event(), cuda.event()
        start.record(stream)
        x = cuda.to_device(np.arange(6.0), stream)
        y = cuda.device_array_like(x)
        y.copy_to_device(x)
        end.record(stream)
        stream.synchronize()
        assert y[2:4].copy_to_host().tolist() == [2, 3]
        assert start.elapsed_time(end) > 0

    def test_other_memory():
        for make in (cuda.pinned_array, cuda.mapped_array, cuda.managed_array):
            make(4)[:] = 1
        with cuda.pinned(np.ones(8)):
            pass
        assert cuda.device_array(2**33, np.uint8)[-1] == 0

    def test_a_bad_copy_is_an_error():
        x = cuda.device_array(4)
        with pytest.raises(Exception, match="INVALID_VALUE"):
            cuda.driver.host_to_device(x, np.zeros(9000), 72000)

    def test_resources():
        table = np.arange(32.0)

        @cuda.jit("void(int32[::1])")
        def kernel(x):
            shared, local = cuda.shared.array(100, np.int32), cuda.local.array(1000, np.int32)
            shared[x[0]] = local[x[1]] = cuda.const.array_like(table)[x[2]]
            x[3] = shared[x[4]] + local[x[5]]

        used = kernel.get_shared_mem_per_block(), kernel.get_local_mem_per_thread(), kernel.get_const_mem_size()
        assert used == (400, 4000, 256)

    def test_too_many_threads(): first[1, 2048](np.zeros(1))
    def test_no_such_type(): first[1, 1](np.zeros(1)); second[1, 1](3)
    def test_sharing_memory(): cuda.device_array(4).get_ipc_handle()
    def test_debug(): cuda.jit(debug=True, opt=False)(first.py_func)[1, 1](np.zeros(1))

    def test_polling():
        flag = cuda.device_array(1)
        first[1, 1](flag)
        while not flag.copy_to_host()[0]:
            pass

    def child():
        cuda.jit(lambda x: None)[1, 1](np.zeros(1))

    def test_child():
        process = multiprocessing.get_context("spawn").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0
""".replace("CAPABILITY", str(capability))
    )
    result = project.run(DRY, f"--compile-timing-arch={arch}")
    found = outcomes(result)
    assert "does not stand in for cuIpcGetMemHandle; then" in found.pop("test_sharing_memory")
    assert "limit of 100,000 reads" in found.pop("test_polling")
    assert found == {
        **dict.fromkeys(["test_two_kernels", "test_debug", "test_child"], ONLY),
        **dict.fromkeys(["test_device", "test_copies_streams_and_events", "test_other_memory"], "passed"),
        **dict.fromkeys(["test_a_bad_copy_is_an_error", "test_resources"], "passed"),
        **dict.fromkeys(["test_too_many_threads", "test_no_such_type"], "failed"),
    }
    assert "<lambda>" in kernels(result)
    assert project.sql("SELECT DISTINCT target FROM phase_times WHERE phase = 'link'") == [(arch,)]


@needs_cuda
@pytest.mark.new_interpreter
@pytest.mark.parametrize("early", [(), ("-p", "cupy")], ids=["imported late", "imported before the plugin"])
def test_the_device_as_cupy_sees_it(project, early):
    if early and has_device():
        pytest.skip("importing CuPy loads the real driver")
    project.write(
        test_it=CUPY
        + """
    from cupyx import jit

    def test_copies_streams_and_events():
        with cupy.cuda.Stream(non_blocking=True) as stream:
            x = cupy.asarray(np.arange(6.0))
            event = stream.record()
        event.synchronize()
        called = []
        stream.launch_host_func(called.append, "done")
        assert (x[2:4].get().tolist(), called) == ([2, 3], ["done"])
        assert cupy.cuda.Device().compute_capability == "90"
        assert cupy.cuda.runtime.getDeviceProperties(0)["maxThreadsDim"] == (1024, 1024, 64)

    def test_memory_that_is_used_again_is_zeros():
        cupy.asarray(np.ones(4))
        assert not cupy.empty(4).get().any()

    @pytest.mark.parametrize(
        "call", ["x @ x", "cupy.linalg.eigh(x)", "x.sum()", "x.sort()", "cupy.random.default_rng().random(3)"]
    )
    def test_library(call):
        eval(call, {"cupy": cupy, "x": cupy.zeros((3, 3))})

    def test_fft(): cupy.fft.fft(cupy.zeros(4, complex))
    def test_jitify(): cupy.RawKernel(first.code, "first", jitify=True).compile()
    def test_second_device(): cupy.cuda.Device(1).use()

    def test_runtime():
        from cuda.bindings import runtime
        assert runtime.cudaMalloc(8)[0] == runtime.cudaError_t.cudaSuccess

    def test_error_check_after_a_launch():
        from cuda.bindings import runtime
        cupy.ones(1) + 1
        assert runtime.cudaPeekAtLastError() == runtime.cudaGetLastError() == (runtime.cudaError_t.cudaSuccess,)

    def test_graph(): cupy.cuda.Stream().begin_capture()
    def test_bad_source(): cupy.ones(1); cupy.RawKernel("not C++", "f")((1,), (1,), ())
    def test_bad_name(): cupy.RawKernel(first.code, "other")((1,), (1,), ())

    @jit.rawkernel()
    def in_python(x):
        x[0] = 1

    @jit.rawkernel()
    def bad_python(x):
        x[0] = "text"

    def test_python(): in_python((1,), (1,), (cupy.zeros(1),))
    def test_bad_python(): cupy.ones(1); bad_python((1,), (1,), (cupy.zeros(1),))
"""
    )
    result = project.run(DRY, *early)
    found = outcomes(result)
    assert result.stderr == ""  # nothing goes wrong while Python shuts down
    assert found.pop("test_graph").endswith("does not stand in for cupy.cuda.runtime.streamBeginCapture")
    assert found.pop("test_jitify").endswith("does not stand in for Jitify")
    assert "cudaErrorInvalidDevice" in found.pop("test_second_device")
    assert "does not stand in for cuda.bindings.runtime.cudaMalloc" in found.pop("test_runtime")
    for name, outcome in found.items():
        is_host_only = name.startswith(("test_copies", "test_memory"))
        assert outcome == ("passed" if is_host_only else "failed" if "bad" in name else ONLY), name
    phases = project.sql("SELECT kernel FROM phase_times WHERE kernel LIKE '%in_python' AND phase = 'frontend'")
    assert phases == [("test_it.in_python",)]


@pytest.mark.gpu
@pytest.mark.new_interpreter
def test_a_real_driver_that_is_loaded_before_the_plugin_is_a_usage_error(project):
    result = project.run(DRY, "-p", "cupy")
    assert result.ret == 4
    assert "NVIDIA's driver was loaded before the stand-in" in result.stderr


@needs("jax")
@pytest.mark.new_interpreter
def test_jax_stays_on_the_cpu(project, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    project.write(test_it="import jax\ndef test_sum(): assert jax.numpy.ones(2).sum() == 2")
    assert outcomes(project.run(DRY)) == {"test_sum": "passed"}


@needs_cuda
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_cupys_nvcc_is_recorded_with_its_own_cpu_time(project):
    project.write(test_it=CUPY.replace('"first")', '"first", backend="nvcc")'))
    assert outcomes(project.run(DRY)) == {"test_two_kernels": ONLY}
    query = "SELECT target, cpu_seconds / seconds FROM phase_times WHERE kernel = 'first' AND phase = 'codegen'"
    [(target, share)] = project.sql(query)
    assert target == "sm_90"
    assert share > 0.05  # waiting for it would cost next to nothing


@needs_cuda
def test_a_load_that_cupy_cannot_use_is_no_hit(project):
    project.write(
        test_it="""
        import cupy
        from cupy.cuda import compiler

        def compile():
            source = "template <class T> __global__ void f(T *x) {}"
            compiler._compile_module_with_cache(source, name_expressions=("f<int>",))

        def test_it(monkeypatch):
            compile()
            compile()
            monkeypatch.setattr(compiler, "_decode_cache_payload", lambda *args: None)
            compile()
        """
    )
    assert [each["cache"] for each in project.run(DRY).report["compilations"]] == ["miss", "disk", "miss"]


@needs("triton")
def test_an_autotuner_compiles_every_candidate_and_keeps_no_result(project, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    project.write(
        test_it=TRITON
        + """
    import random

    @triton.autotune(
        [triton.Config({"SIZE": size}) for size in (16, 32, 64, 128)],
        key=[],
        cache_results=True,
        do_bench=lambda launch, quantiles: [random.random()],
    )
    @triton.jit
    def tuned(x, SIZE: tl.constexpr):
        tl.static_assert(SIZE > 16)
        tl.store(x + tl.arange(0, SIZE), 1.0)

    @triton.jit
    def bad(x):
        tl.store(x + tl.arange(0, 3), 1.0)

    def test_tuned():
        tuned[(1,)](Pointer())
        assert False
        print("best:", tuned.best_config.kwargs)

    def test_bad():
        first[(1,)](Pointer())
        bad[(1,)](Pointer())
"""
    )
    result = project.run(DRY, "--compile-timing-cache=keep", "-k", "not two", "-s")
    assert outcomes(result) == {"test_tuned": ONLY, "test_bad": "failed"}
    assert sum(each["kernel"].endswith("tuned") for each in result.report["compilations"]) == 4
    assert "best: {'SIZE': 32}" in result.text
    assert not list(tmp_path.rglob("*.autotune.json"))


@needs_cuda
@pytest.mark.new_interpreter
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_it_stands_in_where_another_driver_is_installed(project, monkeypatch):
    (project.path / "driver.c").write_text("#include <stdlib.h>\nint cuInit(void) { abort(); }")
    subprocess.run(["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "driver.c", "-o", "libcuda.so.1"], check=True)
    shutil.copy("libcuda.so.1", "libcuda.so")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(project.path))
    project.write(test_numba=NUMBA, test_cupy=CUPY, early="import ctypes; ctypes.CDLL('libcuda.so.1')")
    project.run(DRY).assert_outcomes(skipped=2)

    too_late = project.run(DRY, "-p", "early")
    assert too_late.ret == pytest.ExitCode.USAGE_ERROR
    assert "NVIDIA's driver was loaded before the stand-in" in too_late.text
