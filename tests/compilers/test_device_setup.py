"""What a driver costs is nobody's work. The compilers are real, and the calls beneath our hooks are mocks."""

import pytest
from installed import needs, needs_counter, needs_cuda
from reading import KEEP_SPANS, record

from pytest_compiletime.model.phases import DEVICE_PASS

pytestmark = needs_counter

# More than any of these kernels allocates, so one call that is counted shows.
DRIVER_ALLOCATIONS = 500_000
DRIVER = f"""
import importlib, sys

calls = set()

def costly(name, result=None):
    def call(*args, **kwargs):
        calls.add(name)
        sys.modules.pop("lazily_imported", None)
        importlib.import_module("lazily_imported")
        for _ in range({DRIVER_ALLOCATIONS}):
            pass
        return result
    return call
"""

NUMBA_CUDA = """
from types import SimpleNamespace

from driver import calls, costly
from numba import cuda
from numba.cuda.cudadrv import devices, driver

def fill(a):
    a[0] = 1

def test_kernel(monkeypatch, compile_timer):
    module = object.__new__(driver.CudaPythonModule)
    module.handle, module.initialized, module.setup_functions = 1, False, [costly("callback")]
    module.object_code = SimpleNamespace(get_kernel=costly("function"))
    context = object.__new__(driver.Context)
    context.modules, context.device = {}, SimpleNamespace(id=0, compute_capability=(8, 0))
    monkeypatch.setattr(devices._runtime, "_get_or_create_context_uncached", costly("context", context))
    monkeypatch.setattr(driver, "load_module_image", costly("module", module))
    monkeypatch.setattr(driver, "Function", lambda module, kernel, name: SimpleNamespace(module=module))
    monkeypatch.setitem(vars(driver.driver), "cuInit", costly("start"))
    monkeypatch.setattr(driver.driver, "is_initialized", False)
    with compile_timer.build("scene"):
        driver.driver.ensure_initialized()
        cuda.jit("void(float32[::1])")(fill)
    assert calls == {"start", "context", "module", "function", "callback"}
"""

CUPY = """
from unittest import mock

import cupy
from cupy.cuda import compiler
from driver import calls, costly
from pytest_compiletime.kernels import KernelCompiler, cupy_backend
from pytest_compiletime.kernels.fingerprint import toolchain
from pytest_compiletime.kernels.launch import device
from pytest_compiletime.model.arch import Arch

class Module:
    load = costly("module")
    get_function = costly("function")

    def _set_mapping(self, mapping):
        pass

def test_kernel(monkeypatch, compile_timer):
    monkeypatch.setattr(cupy.cuda.function, "Module", Module)
    # CuPy's memo asks for the current device from C.
    monkeypatch.setattr(compiler, "_get_arch_for_options_for_nvrtc", lambda arch: (f"-arch=sm_{arch}", "cubin"))
    with compile_timer.build("scene"):
        compiler._compile_module_with_cache("__global__ void fill() {}", arch="80").get_function("fill")
    assert calls >= {"module", "function"}

def test_bundled_compiler(monkeypatch, compile_timer):
    monkeypatch.setattr(toolchain, "device_arch", costly("start", Arch(8, 0)))
    monkeypatch.setattr(cupy_backend, "current_device", costly("device", 0))
    monkeypatch.setattr(cupy_backend, "current_stream", lambda: 0)
    monkeypatch.setattr(device, "LoadedKernel", costly("load", mock.Mock()))
    with compile_timer.build("bundled"):
        KernelCompiler().compile_source("__global__ void launched() {}", "launched").launch(1, 1)
    assert calls >= {"start", "device", "load"}
"""

TRITON = """
from types import SimpleNamespace

import triton
import triton.language as tl
from driver import calls, costly
from triton.backends.nvidia.driver import CudaDriver

@triton.jit
def fill(x):
    tl.store(x, 1)

def test_kernel(compile_timer):
    active = object.__new__(CudaDriver)
    active.get_current_device = costly("context", 0)
    active.get_device_capability = lambda device: (8, 0)
    active.launcher_cls = costly("launcher")
    active.utils = SimpleNamespace(
        load_binary=costly("module", (None, None, 0, 0, 1024)),
        get_device_properties=lambda device: {"max_shared_mem": 2**16},
    )
    triton.runtime.driver.set_active(active)
    with compile_timer.build("scene"):
        triton.compile(triton.compiler.ASTSource(fill, {"x": "*fp32"})).run
    assert calls == {"context", "launcher", "module"}
"""


@pytest.mark.parametrize(
    "tests",
    [
        pytest.param(NUMBA_CUDA, id="numba-cuda", marks=needs_cuda),
        pytest.param(CUPY, id="cupy", marks=needs_cuda),
        pytest.param(TRITON, id="triton", marks=needs("triton")),
    ],
)
def test_the_driver_is_charged_to_no_kernel_build_or_import(project, tests):
    project.write(conftest=KEEP_SPANS, driver=DRIVER, lazily_imported="", test_driver=tests)
    spans = record(project)
    assert spans["fill"].target == "sm_80"
    for name in spans.keys() & {"fill", "scene", "bundled"}:
        passes = {each.name: each for each in spans[name].passes}
        assert passes[DEVICE_PASS].phase == "startup"
        assert passes[DEVICE_PASS].allocations == 0
        assert "import lazily_imported" not in passes
        assert spans[name].allocations < 0.9 * DRIVER_ALLOCATIONS
