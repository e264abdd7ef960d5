"""Warp with no device: each module that is loaded on the CPU, or asked for on "cuda", is built for the target."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any

from pytest_compiletime.api import Function, Hooks
from pytest_compiletime.compilers.standins import answered_by
from pytest_compiletime.compilers.warp import modules
from pytest_compiletime.model.arch import Arch

_FIRST_DEVICE = ("cuda", "cuda:0")

_built: set[tuple[bytes, str, Arch]] = set()


def install(hooks: Hooks) -> None:
    """Hook the functions that load or build a module."""
    hooks.replace(modules.LOAD, answered_by(_load, _has_device))
    hooks.replace(f"{modules.CONTEXT}:force_load", answered_by(_force_load, _has_device))
    hooks.replace(f"{modules.CONTEXT}:compile_aot_module", answered_by(_compile_ahead_of_time, _has_device))


@functools.cache
def _has_device() -> bool:
    return bool(modules.context().is_cuda_available())


def _number(arch: Arch) -> int:
    return 10 * arch.major + arch.minor


def _load(arch: Arch, load: Function, module: Any, *args: Any, **kwargs: Any) -> Any:
    """Load a module on the CPU, and build its CUDA code too if the load was new."""
    __tracebackhide__ = True
    known = list(module.execs.values())
    loaded = load(module, *args, **kwargs)
    if loaded not in known:
        # The test has not asked for this code, so an error is only recorded, as a failed compilation.
        with contextlib.suppress(Exception):
            _build_once(module, arch, None)
    return loaded


def _force_load(arch: Arch, force_load: Function, *args: Any, **kwargs: Any) -> None:
    arguments = inspect.signature(force_load).bind(*args, **kwargs).arguments
    if _take_out_cuda(arguments):
        chosen = arguments.get("modules")
        if chosen is None:
            chosen = list(modules.context().user_modules.values())
        for module in chosen:
            _build_once(module, arch, arguments.get("block_dim"))
    force_load(**arguments)


def _compile_ahead_of_time(arch: Arch, compile_module: Function, *args: Any, **kwargs: Any) -> Any:
    arguments = inspect.signature(compile_module).bind(*args, **kwargs).arguments
    if _take_out_cuda(arguments):
        others = arguments.get("arch") or []
        if isinstance(others, int | str):
            others = [others]
        arguments["arch"] = [_number(arch), *others]
    return compile_module(**arguments)


def _take_out_cuda(arguments: dict[str, Any]) -> bool:
    """Remove the missing device from a call's argument `device`, and say whether it was there."""
    devices = arguments.get("device")
    if not isinstance(devices, list):
        devices = [devices]
    others = [each for each in devices if not (isinstance(each, str) and each in _FIRST_DEVICE)]
    if len(others) == len(devices):
        return False
    arguments["device"] = others
    return True


def _build_once(module: Any, arch: Arch, block_dim: int | None) -> None:
    """Build a module's CUDA code, unless this process has done so. A device would have kept it loaded."""
    block_dim = modules.block_dim_of(module, block_dim)
    key = (modules.hash_of(module, block_dim), module.name, arch)
    if key not in _built:
        modules.build_without_device(module, _number(arch), block_dim)
        _built.add(key)
