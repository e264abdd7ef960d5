"""Compiles Python to PTX and links it. The rest of the bundled compiler reaches numba-cuda through here."""

from __future__ import annotations

import inspect
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pytest_compiletime.kernels import spans
from pytest_compiletime.kernels.cache.artifact import Artifact
from pytest_compiletime.kernels.errors import ToolchainError
from pytest_compiletime.kernels.frontend import linking
from pytest_compiletime.kernels.job import FunctionJob
from pytest_compiletime.kernels.launch import parameters
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.record.patching import targets

try:
    from numba import cuda
except ImportError as error:
    raise ToolchainError.missing("numba-cuda", error) from error
if getattr(cuda, "implementation", None) != "NVIDIA":
    raise ToolchainError.missing("numba-cuda", "found only the CUDA target built into numba")
if [int(number) for number in targets.find("numba_cuda:__version__").split(".")[:2]] < [0, 30]:
    raise ToolchainError.missing("numba-cuda 0.30", f"found {targets.find('numba_cuda:__version__')}")
if cuda.config.ENABLE_CUDASIM:
    raise ToolchainError("numba's CUDA simulator cannot compile kernels; unset NUMBA_ENABLE_CUDASIM")

from numba.cuda import compiler, dispatcher, types
from numba.cuda.core import sigutils
from numba.cuda.core.errors import NumbaNotImplementedError
from numba.cuda.cudadrv import driver, libs, nvrtc
from numba.cuda.descriptor import cuda_target
from numba.cuda.np import numpy_support

from pytest_compiletime.kernels.frontend import isolation, positions, validation

_SIGNATURE_HINT = "write it like 'void(float32[::1], int32)'"


def build(job: FunctionJob, share: bool) -> tuple[Artifact, str | None]:
    """Compile a job to PTX. Also return a description of anything that it used and that no key can hold.

    With ``share``, device functions are typed once for all jobs.
    """
    job.arch.check(_supported_capabilities())
    arguments = _arguments(job)
    options = job.options
    with (
        positions.mode(job.positions) as lineinfo,
        validation.mode(job.validate),
        isolation.compiling(job, lineinfo, share) as attempt,
    ):
        # Looked up on the module, so that whoever wraps compiler.compile sees this call.
        ptx, _ = compiler.compile(
            job.function,
            types.void(*arguments.values()),
            device=False,
            abi="numba",
            cc=_capability(job.arch),
            fastmath=options.fastmath,
            opt=options.opt,
            debug=False,
            lineinfo=lineinfo,
            launch_bounds=options.launch_bounds,
        )
    [symbol] = parameters.entries(ptx)
    described = tuple(_describe(name, type_) for name, type_ in arguments.items())
    files = [*options.link, *attempt.library._linking_files]
    # This adds numba's runtime, if the kernel allocates. The method needs no more of a kernel than its class has.
    dispatcher._Kernel.maybe_link_nrt(dispatcher._Kernel, files, cuda_target.target_context, ptx)
    inputs = tuple(linking.snapshot(files))
    signature = spans.signature_text(tuple(arguments.values()))
    cooperative = attempt.library.use_cooperative
    built = Artifact(ptx, symbol, described, signature, cooperative, inputs, callbacks=linking.callbacks(files, inputs))
    return built, attempt.opaque


def link(job: FunctionJob, built: Artifact) -> bytes:
    """Link a job's PTX, with the files and libraries that it needs, into a cubin."""
    ptx = built.ptx
    options = job.options
    # lto only has C++ files compiled to LTO-IR: compiling them to PTX would ask the driver for its version.
    linker = driver._Linker(cc=_capability(job.arch), max_registers=options.max_registers, lto=True)
    linker.add_ptx(ptx.encode(), job.name)
    for name, kind, data in built.link:
        if kind == "cu" and b"__global__" in data:
            linker.add_cubin(_relocatable_cubin(data, name, linker.cc), name)
        elif kind == "cu":
            linker.add_cu(data, name)
        elif kind in driver.FILE_EXTENSION_MAP:
            linker.add_data(data, driver.FILE_EXTENSION_MAP[kind], name)
        else:
            raise ValueError(f"cannot link {name}: its ending is none of cu, {', '.join(driver.FILE_EXTENSION_MAP)}")
    # Two libraries that numba-cuda adds only on its jit path.
    if built.cooperative:
        linker.add_file_guess_ext(libs.get_cudalib("cudadevrt", static=True))
    if any(name in ptx for name in dispatcher.reshape_funcs):
        linker.add_file_guess_ext(str(Path(dispatcher.__file__).with_name("reshape_funcs.cu")))
    return bytes(linker.complete().code)


def _relocatable_cubin(source: bytes, name: str, capability: Any) -> bytes:
    """Compile C++ that has a kernel of its own, as numba's runtime has.

    As LTO-IR it would be taken for the whole program, and lose the functions that only our PTX calls.
    """

    def to_cubin(program: Any) -> Any:
        def make(*args: Any, **kwargs: Any) -> Any:
            real = program(*args, **kwargs)
            return SimpleNamespace(compile=lambda target, **options: real.compile("cubin", **options))

        return make

    with compiler.global_compiler_lock:
        patch = targets.prepare("numba.cuda.cudadrv.nvrtc:Program", to_cubin)
        patch.apply()
        try:
            compiled, _ = nvrtc.compile(source, name, capability)
        finally:
            patch.undo()
    return bytes(compiled.code)


def _supported_capabilities() -> list[tuple[int, int]]:
    try:
        return list(nvrtc.get_supported_ccs())
    except RuntimeError as error:  # numba-cuda was installed without NVIDIA's compiler wheels
        raise ToolchainError.missing("NVRTC", error) from error


def _capability(arch: Arch) -> tuple[int, int] | tuple[int, int, str]:
    return (arch.major, arch.minor, arch.suffix) if arch.suffix else (arch.major, arch.minor)


def _arguments(job: FunctionJob) -> dict[str, Any]:
    """The numba type of each parameter, by name."""
    problem = f"bad signature {job.signature!r} for {job.name}"
    try:
        argument_types, return_type = sigutils.normalize_signature(job.signature)
    except Exception as error:  # a string is evaluated, so it can raise anything
        raise TypeError(f"{problem}: {error}; {_SIGNATURE_HINT}") from None
    if return_type not in (None, types.void):
        raise TypeError(f"{problem}: a kernel returns nothing; {_SIGNATURE_HINT}")
    if inspect.isgeneratorfunction(job.function):
        raise TypeError(f"cannot compile {job.name}: a kernel cannot yield")
    names = list(inspect.signature(job.function, follow_wrapped=False).parameters)
    if len(names) != len(argument_types):
        raise TypeError(f"{problem}: give one type for each of its parameters ({', '.join(names)})")
    return dict(zip(names, argument_types, strict=True))


def _describe(name: str, type_: Any) -> parameters.Parameter:
    try:
        return _describe_supported(name, type_)
    except (NotImplementedError, NumbaNotImplementedError):  # NumPy has no such dtype
        return parameters.Unsupported(name, str(type_))


def _describe_supported(name: str, type_: Any) -> parameters.Parameter:
    if isinstance(type_, types.Number | types.Boolean | types.NPDatetime | types.NPTimedelta | types.EnumMember):
        return parameters.Scalar(name, _dtype(type_))
    if isinstance(type_, types.CPointer):
        return parameters.Scalar(name, "uint64")
    if isinstance(type_, types.Record):
        return parameters.Record(name, _dtype(type_))
    if isinstance(type_, types.Array):
        return parameters.Array(name, _dtype(type_.dtype), type_.ndim, type_.layout, type_.mutable)
    if isinstance(type_, types.BaseTuple):
        members = (_describe(f"{name}[{index}]", member) for index, member in enumerate(type_))
        return parameters.Tuple(name, tuple(members))
    return parameters.Unsupported(name, str(type_))


def _dtype(type_: Any) -> str:
    return str(numpy_support.as_dtype(type_))
