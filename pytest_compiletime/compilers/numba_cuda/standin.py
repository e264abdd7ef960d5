"""numba-cuda with no driver: everything up to the cubin is real, and loading it is left out."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.standins import answered_by
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.patching.targets import Aliases

_CUDA = "numba.cuda"
_DRIVER = "cuda.bindings.driver"


@functools.cache
def _has_device() -> bool:
    # Asked at the first compile, not at import: starting the driver early would break a later fork.
    return bool(sys.modules[_CUDA].is_available())


def _without_device(answer: Callable[..., Any]) -> Callable[[Function], Function]:
    return answered_by(answer, _has_device)


def install(hooks: CompilerHooks) -> None:
    """Answer each of numba-cuda's questions to the driver that comes before loading a kernel."""
    if f"{_CUDA}.core.compiler" not in sys.modules or sys.modules[_CUDA].config.ENABLE_CUDASIM:
        return
    # In these two modules only: the public `cuda.get_current_device` must go on failing.
    for module in ("dispatcher", "compiler"):
        hooks.replace(f"{_CUDA}.{module}:get_current_device", _without_device(_device), Aliases.NONE)
    with hooks.optional():  # numba-cuda 0.20 takes the default from its config, and asks no driver
        hooks.replace(f"{_CUDA}.compiler:_default_cc", _without_device(_default_capability))
    hooks.replace(f"{_CUDA}.codegen:CUDACodeLibrary._ensure_cc", _without_device(_library_capability))
    hooks.replace(f"{_CUDA}.codegen:JITCUDACodegen.magic_tuple", _without_device(_cache_key))
    hooks.replace(f"{_CUDA}.dispatcher:_Kernel.bind", _without_device(_link_only))
    hooks.replace(f"{_CUDA}.cudadrv.driver:_Linker.add_cu", _without_device(_add_source))


def _capability(arch: Arch) -> tuple[int, int]:
    arch.check(sys.modules[f"{_CUDA}.cudadrv.nvrtc"].get_supported_ccs())
    return arch.major, arch.minor


def _device(arch: Arch, original: Function) -> SimpleNamespace:
    return SimpleNamespace(compute_capability=_capability(arch))


def _default_capability(arch: Arch, original: Function, cc: Any) -> Any:
    return cc or _with_suffix(arch, *arch.suffix)


def _library_capability(arch: Arch, original: Function, library: Any, cc: Any) -> Any:
    return cc or _with_suffix(arch, arch.with_own_instructions().suffix)


def _with_suffix(arch: Arch, *suffix: str) -> tuple[int | str, ...]:
    """Return the capability with a suffix such as the `a` of sm_90a, unless this numba-cuda knows none."""
    spell = sys.modules[f"{_CUDA}.cudadrv.nvrtc"].get_arch_option
    if len(inspect.signature(spell).parameters) == 2:
        return _capability(arch)
    return (*_capability(arch), *suffix)


def _cache_key(arch: Arch, original: Function, codegen: Any) -> object:
    # Unlike any real device's, so that a machine with a GPU never loads what was built here.
    return sys.modules[f"{_CUDA}.cudadrv.runtime"].get_version(), f"stand-in {arch}"


def _link_only(arch: Arch, original: Function, kernel: Any) -> None:
    if "cuda.core.experimental._linker" not in sys.modules:
        kernel._codelibrary.get_cubin()
        return
    # cuda-core 0.3, which numba-cuda 0.20 needs, asks the driver for its version before it links.
    patch = targets.prepare(f"{_DRIVER}:cuDriverGetVersion", lambda original: _driver_version)
    patch.apply()
    try:
        kernel._codelibrary.get_cubin()
    finally:
        patch.undo()


def _driver_version() -> tuple[object, int]:
    """Answer as a driver of the same release as its bindings would."""
    driver = sys.modules[_DRIVER]
    return driver.CUresult.CUDA_SUCCESS, driver.CUDA_VERSION


def _add_source(arch: Arch, original: Function, linker: Any, *args: Any, **kwargs: Any) -> None:
    # Compiling C++ to PTX asks the driver for its version; compiling it to LTO-IR does not.
    before, linker.lto = linker.lto, True
    try:
        original(linker, *args, **kwargs)
    finally:
        linker.lto = before
