"""CuPy's disk cache: its state, and keeping it cold. Before CuPy 14.1, it is part of the function that compiles."""

from __future__ import annotations

import functools
import os
import shutil
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from pytest_compiletime.api import Function, Hooks
from pytest_compiletime.record.patching import targets

_COMPILER = "cupy.cuda.compiler"
_BACKEND = "cupy.cuda._compiler_cache:DiskKernelCacheBackend"
_VARIABLE = "CUPY_CACHE_DIR"


def install(hooks: Hooks) -> None:
    """Hook the cache, and point it at the cold folder."""
    backend = _backend()
    if backend is None:
        hooks.cache(f"{_COMPILER}:_compile_with_cache_cuda", functools.partial(_state_by_phases, hooks))
        hooks.replace(f"{_COMPILER}:get_cache_dir", functools.partial(_keep_cold, hooks))
        return
    hooks.phase(f"{_BACKEND}.load", "cache", "load")
    hooks.cache(f"{_BACKEND}.load", _state_by_payload)
    hooks.phase(f"{_BACKEND}.save", "cache", "save")

    # If CuPy was imported before the plugin was, it has not seen the cold cache yet.
    folder = hooks.cold_folder(_VARIABLE)
    if folder is not None and hasattr(backend, "_cache_dir"):
        backend._cache_dir = os.environ.get(_VARIABLE, folder)
        os.makedirs(backend._cache_dir, exist_ok=True)


def wrap_saving(wrap: Callable[[Function], Function]) -> None:
    """Put `wrap(original)` in place of the call that adds an entry to the cache."""
    if _backend() is not None:
        targets.replace_value(f"{_BACKEND}.save", wrap)
        return
    members = vars(shutil) | {"move": wrap(shutil.move)}
    targets.replace_value(f"{_COMPILER}:shutil", lambda original: SimpleNamespace(**members))


def _backend() -> Any:
    return getattr(sys.modules[_COMPILER], "_kernel_cache_backend", None)


def _state_by_payload(payload: bytes | None, *args: Any, **kwargs: Any) -> str:
    return "miss" if payload is None else "disk"


def _state_by_phases(hooks: Hooks, *args: Any, **kwargs: Any) -> str:
    if not hooks.ran("codegen"):
        return "disk"
    in_memory = sys.modules[_COMPILER]._get_bool_env_variable("CUPY_CACHE_IN_MEMORY", False)
    return "off" if in_memory else "miss"


def _keep_cold(hooks: Hooks, original: Function) -> Function:
    """CuPy reads the variable at each compile, and a test may have cleared the environment."""

    @functools.wraps(original)
    def get_cache_dir() -> Any:
        return os.environ.get(_VARIABLE) or hooks.cold_folder(_VARIABLE) or original()

    return get_cache_dir
