"""Compiles CUDA C++ through NVRTC, and finds the current device and stream. No other module here knows CuPy."""

from __future__ import annotations

from pathlib import Path

from pytest_compiletime.kernels.cache.artifact import Artifact
from pytest_compiletime.kernels.errors import NoDeviceError, ToolchainError
from pytest_compiletime.kernels.job import SourceJob
from pytest_compiletime.kernels.launch import parameters

try:
    import cupy
    from cupy._core import core
    from cupy.cuda import compiler, nvrtc, runtime
except ImportError as error:
    raise ToolchainError.missing("CuPy", error) from error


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
    return Artifact(ptx, symbol, slots, cooperative=parameters.synchronises_grid(ptx, symbol), cubin=bytes(cubin))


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
    """Return CuPy's current device and make its context current, or say that the kernel cannot be launched."""
    try:
        device = int(runtime.getDevice())
        runtime.setDevice(device)
    except runtime.CUDARuntimeError as error:
        raise NoDeviceError(
            f"cannot launch {kernel_name}: no usable CUDA device ({error}). "
            "Only launch needs one; skip this call where there is no GPU."
        ) from None
    return device


def current_stream() -> int:
    """Return the handle of CuPy's current stream."""
    return int(cupy.cuda.get_current_stream().ptr)
