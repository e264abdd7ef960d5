"""The disk cache of numba and of the compilers that are derived from it: its state, keeping it cold, and its misses."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from pytest_compiletime.api import Hooks
from pytest_compiletime.record.recorder import recorder

_VARIABLE = "NUMBA_CACHE_DIR"


def install(hooks: Hooks, package: str) -> None:
    """Hook the cache in one compiler's copy of `numba.core`."""
    hooks.phase(f"{package}.caching:Cache.load_overload", "cache", "load", after=functools.partial(_loaded, hooks))
    hooks.phase(f"{package}.caching:Cache.save_overload", "cache", "save")

    # If numba was imported before the plugin was, it has not seen the cold cache yet.
    config: Any = sys.modules[f"{package}.config"]
    config.reload_config()

    hooks.observe(f"{package}.caching:CacheImpl.__init__", functools.partial(_choose_folder, hooks, config))


def _choose_folder(hooks: Hooks, config: Any, cache: Any, py_func: Any) -> None:
    """Set the folder for one function's cache. It is set each time, since a test may have cleared the environment."""
    cold = hooks.cold_folder(_VARIABLE)
    if cold is None or config.CACHE_DIR not in ("", cold):
        return
    # A module that a test has just written has a cold cache anyway, and the test may look for it beside the module.
    is_new_module = hooks.cold_folder(_VARIABLE, os.path.dirname(py_func.__code__.co_filename)) is None
    config.CACHE_DIR = "" if is_new_module else cold


def _loaded(hooks: Hooks, result: Any, cache: Any, signature: Any, *args: Any, **kwargs: Any) -> None:
    span = recorder.current
    if span is None or span.compiler is None or not cache._enabled:
        return
    if result is not None:
        span.cache = "disk"
        span.tentative = False
        return
    span.cache = "miss"
    if hooks.auditing:
        hooks.explain_miss(_why_missed(cache, signature))


def _why_missed(cache: Any, signature: Any) -> str:
    function = cache._py_func
    if not os.path.exists(cache._cache_file._index_path):
        return "numba never saved it, as when it uses ctypes, a large global array or object mode; see numba's warning"
    saved = cache._cache_file._load_index()
    if not saved:
        return "its source file has changed since it was saved"
    if "Dispatcher" in str(signature):
        return "it takes a jitted function as an argument, whose type is new in each process; call it as a global"
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if hasattr(cell.cell_contents, "py_func"):
            return f"it closes over the jitted function {name}, which is new in each process; call it as a global"
    if function.__closure__ and any(key[0] == signature for key in saved):
        return "a value that it closes over differs between processes"
    return "the type of an argument, such as a jitclass, is new in each process"
