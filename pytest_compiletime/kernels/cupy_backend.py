"""Compiles CUDA C++ through NVRTC, and loads cubins on a device. This is the only module here that knows CuPy."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from pytest_compiletime.kernels.cache.artifact import Artifact
from pytest_compiletime.kernels.errors import NoDeviceError, ToolchainError
from pytest_compiletime.kernels.fingerprint.toolchain import device_arch
from pytest_compiletime.kernels.job import SourceJob
from pytest_compiletime.kernels.launch import parameters
from pytest_compiletime.model.arch import Arch

try:
    import cupy
    from cupy._core import core
    from cupy.cuda import compiler, driver, function, nvrtc, runtime
except ImportError as error:
    raise ToolchainError.missing("CuPy", error) from error

_NO_BINARY_FOR_GPU = 209


def build(job: SourceJob) -> Artifact:
    """Compile one kernel of a C++ source to PTX and a cubin."""
    job.arch.check(_supported_capabilities())
    # The name expression finds the mangled symbol, instantiates a template, and fails on a wrong name.
    program = compiler._NVRTCProgram(job.source, f"{job.name}.cu", name_expressions=(job.name,), method="cubin")
    options = _with_headers(tuple(f"-I{folder}" for folder in job.include_dirs))
    cubin, symbols = program.compile((*options, f"-arch={job.arch}"))
    # One run of NVRTC leaves both forms, so there is nothing left to link.
    ptx = nvrtc.getPTX(program.ptr).decode().rstrip("\0")
    symbol = symbols[job.name]
    slots = parameters.entries(ptx).get(symbol)
    if slots is None:
        raise ValueError(f"{job.name} is not a kernel: name a __global__ function")
    return Artifact(ptx, symbol, slots, cubin=bytes(cubin))


def _with_headers(options: tuple[str, ...]) -> tuple[str, ...]:
    """Add CuPy's own options, which put its headers and CUDA's on the include path."""
    options = core.assemble_cupy_compiler_options(options)
    if hasattr(core, "add_cupy_include_dirs"):  # a step of its own since CuPy 14.3
        options = core.add_runtime_include_dirs(core.add_cupy_include_dirs(options))
    # CUDA 12's wheels keep the crt headers, which mma.h needs, where CuPy does not look.
    folders = [Path(option[2:]) for option in options if option.startswith("-I")]
    crt = [each.parents[1] / "cuda_nvcc/include" for each in folders if each.match("nvidia/cuda_runtime/include")]
    return (*options, *(f"-I{folder}" for folder in crt))


def _supported_capabilities() -> list[tuple[int, int]]:
    try:
        return [divmod(number, 10) for number in nvrtc.getSupportedArchs()]
    except RuntimeError as error:  # CuPy was installed without NVIDIA's compiler wheels
        raise ToolchainError.missing("NVRTC", error) from error


def current_device(kernel_name: str) -> int:
    """Return the number of CuPy's current device, or say that the kernel cannot be launched."""
    try:
        return int(runtime.getDevice())
    except runtime.CUDARuntimeError as error:
        raise NoDeviceError(
            f"cannot launch {kernel_name}: no usable CUDA device ({error}). "
            "Only launch needs one; skip this call where there is no GPU."
        ) from None


def adopt(argument: object) -> object:
    """View another library's device array as CuPy's, which waits for the stream that is writing it."""
    if not isinstance(argument, cupy.ndarray) and hasattr(argument, "__cuda_array_interface__"):
        return cupy.asarray(argument)
    return argument


def load(cubin: bytes, symbol: str, arch: Arch) -> Callable[..., None]:
    """Load on the current device. The result is a ``cupy.cuda.Function``."""
    module = function.Module()
    try:
        module.load(cubin)
        loaded: Callable[..., None] = module.get_function(symbol)
    except driver.CUDADriverError as error:
        if error.status != _NO_BINARY_FOR_GPU:
            raise
        raise NoDeviceError(
            f"the kernel was compiled for {arch}, and this device is {device_arch()}; "
            "use KernelCompiler(arch=None) to compile for the device"
        ) from None
    return loaded
