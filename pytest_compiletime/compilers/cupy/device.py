"""Keeps the driver's part of a CuPy compile out of the kernel's cost: making the context, and loading the module."""

from __future__ import annotations

import functools
from typing import Any

from pytest_compiletime.record.hooks import CompilerHooks, begin_device_setup
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.wrappers import with_callbacks

_COMPILER = "cupy.cuda.compiler"
# The methods that wait for the driver, by class of `cupy.cuda.function`.
_DRIVER_CALLS = {"Module": ("__init__", "load", "get_function"), "LinkState": ("__init__",)}


def install(hooks: CompilerHooks) -> None:
    """Hook the calls of the driver that CuPy's compiler module makes."""
    hooks.device_setup(f"{_COMPILER}:_get_arch")
    hooks.device_setup(f"{_COMPILER}:_get_arch_for_options_for_nvrtc")  # its answers are kept by current device
    targets.replace_value(f"{_COMPILER}:function", _Functions)


class _Functions:
    """`cupy.cuda.function`, as CuPy's compiler sees it. Its classes are immutable, so subclasses carry the hooks."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        if name in _DRIVER_CALLS and isinstance(found, type):
            return _hooked(found, _DRIVER_CALLS[name])
        return found


@functools.cache
def _hooked(real: type, methods: tuple[str, ...]) -> type:
    members: dict[str, Any] = {"__module__": real.__module__, "__doc__": real.__doc__, "__slots__": ()}
    for name in methods:
        if hasattr(real, name):
            members[name] = with_callbacks(getattr(real, name), "the cupy adapter", begin_device_setup, None)
    return type(real.__name__, (real,), members)
