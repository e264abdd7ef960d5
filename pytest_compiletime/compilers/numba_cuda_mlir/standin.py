"""numba-cuda-mlir with no driver: everything up to the cubin is real, and loading it is left out."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.standins import answered_by
from pytest_compiletime.model.arch import Arch
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder

_MLIR = "numba_cuda_mlir"


@functools.cache
def _has_device() -> bool:
    # Asked at the first compile, not at import: starting the driver early would break a later fork.
    with recorder.phase("startup", "find the device"):
        return bool(sys.modules[f"{_MLIR}.numba_cuda"].is_available())


def install(hooks: CompilerHooks) -> None:
    """Answer each of numba-cuda-mlir's questions to the driver that comes before loading a kernel."""

    def stand_in(target: str, answer: Callable[..., Any]) -> None:
        hooks.replace(f"{_MLIR}.{target}", answered_by(answer, _has_device))

    # A launch asks for a context by another way, and so goes on failing.
    stand_in("tools:get_gpu_compute_capability", _capability)
    stand_in("tools:resolve_gpu_target", _with_suffix)
    stand_in("caching:MLIRCache._index_key", _cache_key)
    stand_in("descriptor:MLIRDispatcher._apply_shared_memory_carveout", lambda *args: None)


@functools.cache
def _check(arch: Arch) -> None:
    with recorder.phase("startup", "load NVRTC"):
        arch.check(importlib.import_module(f"{_MLIR}.numba_cuda.cudadrv.nvrtc").get_supported_ccs())


def _capability(arch: Arch, original: Function, as_type: type = str) -> str | tuple[int, int]:
    _check(arch)
    if as_type is tuple:
        return arch.major, arch.minor
    return str(arch.with_own_instructions())


def _with_suffix(arch: Arch, original: Function, targetoptions: dict[str, Any] | None = None) -> Any:
    # No device reports a suffix, so it has to come as an option.
    options = targetoptions or {}
    if arch.suffix and not options.get("chip"):
        return original({**options, "chip": str(arch)})
    return original(targetoptions)


def _cache_key(arch: Arch, original: Function, *args: Any) -> tuple[Any, ...]:
    # Unlike any real device's, so that a machine with a GPU never loads what was built here.
    return (*original(*args), f"stand-in {arch}")
