"""The disk cache of numba and of the compilers that are derived from it: keeping it cold, and what it can hold."""

from __future__ import annotations

import ctypes
import dis
import functools
import os
import sys
from typing import Any

from pytest_compiletime.api import Hooks
from pytest_compiletime.record.recorder import recorder

_VARIABLE = "NUMBA_CACHE_DIR"
# numba copies a global array of up to this many bytes into the code. Of a larger one, it builds in the address.
_LARGEST_CONSTANT = 10**6


def install(hooks: Hooks, package: str) -> None:
    """Hook the cache in one compiler's copy of `numba.core`."""
    hooks.phase(f"{package}.caching:Cache.load_overload", "cache", "load", after=functools.partial(_loaded, hooks))
    hooks.phase(f"{package}.caching:Cache.save_overload", "cache", "save", after=functools.partial(_saved, hooks))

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
        hooks.explain_miss(_why_missed(cache))


def _why_missed(cache: Any) -> str:
    """Say why a look-up has missed, for a kernel in which `_saved` finds no fault."""
    if not os.path.exists(cache._cache_file._index_path):
        return "numba never saved it; see numba's warning"
    if not cache._cache_file._load_index():
        return "its source file has changed since it was saved"
    if cache._py_func.__closure__:
        return "a value that it closes over differs between processes"
    return "the type of an argument is new in each process"


def _saved(hooks: Hooks, result: None, cache: Any, signature: Any, compiled: Any) -> None:
    """Say whether a second process can load what numba has just been asked to save."""
    if not cache._enabled:
        return
    function = cache._py_func
    library = getattr(compiled, "library", compiled)  # a ufunc's loop is only a library
    if any(not each.can_cache for each in getattr(compiled, "lifted", ())):
        reason = "numba never saved it, since part of it runs in object mode"
        hooks.set_not_cached(reason, cure="do that part outside the compiled function")
    elif getattr(library, "_dynamic_globals", None):
        _explain_address(hooks, function)
    elif "Dispatcher(" in str(signature):
        reason = "it takes a jitted function as an argument, whose type is new in each process"
        hooks.set_not_cached(reason, cure="call that function as a global")
    elif "jitclass." in str(signature):
        reason = "it takes an instance of a jitclass, whose type is new in each process"
        hooks.set_not_cached(reason, cure="pass the fields, or a named tuple of them")
    elif name := next((name for name, value in _cells(function).items() if _is_dispatcher(value)), None):
        reason = f"it closes over the jitted function {name}, which is new in each process"
        file = function.__code__.co_filename
        hooks.set_not_cached(reason, file=file, line=_reads(function).get(name), cure="call it as a global")
    else:
        hooks.set_cached()


def _explain_address(hooks: Hooks, function: Any) -> None:
    """Name the value whose address is part of a function's code, which holds in no other process."""
    values = {**function.__globals__, **_cells(function)}
    cure = "pass it as an argument"
    for name, line in _reads(function).items():
        what = _kind_with_address(values.get(name))
        if what:
            reason = f"numba never saved it, since it reads {name}, which is {what}"
            hooks.set_not_cached(reason, file=function.__code__.co_filename, line=line, cure=cure)
            return
    reason = "numba never saved it, since it or a callee reads an address, as of a large global array or a C function"
    hooks.set_not_cached(reason, cure=cure)


def _kind_with_address(value: Any) -> str:
    """Say what a value is, if numba builds its address into the code that reads it."""
    if issubclass(type(value), ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return "a ctypes function"
    if type(value) is not sys.modules["numpy"].ndarray:
        return ""
    if value.nbytes > _LARGEST_CONSTANT:
        return "an array of more than 1 MB"
    return "" if value.flags.forc else "an array that is not contiguous"


def _is_dispatcher(value: Any) -> bool:
    """Say whether a value is a function that was jitted for the CPU. numba pickles those with a random id."""
    dispatcher = getattr(sys.modules.get("numba.core.registry"), "CPUDispatcher", ())
    return issubclass(type(value), dispatcher)


def _cells(function: Any) -> dict[str, Any]:
    """Return the values that a function closes over, by name."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells}


def _reads(function: Any) -> dict[str, int | None]:
    """Return the first line at which a function reads each global, and each value that it closes over."""
    lines: dict[str, int | None] = {}
    for instruction in dis.get_instructions(function):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and instruction.positions is not None:
            lines.setdefault(instruction.argval, instruction.positions.lineno)
    return lines
