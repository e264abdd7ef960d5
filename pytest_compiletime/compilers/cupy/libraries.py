"""Takes the place of the compiled libraries that CuPy calls, such as cuBLAS. They need not be installed."""

from __future__ import annotations

import contextlib
import functools
import sys
import types
import zlib
from collections.abc import Callable
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.cupy import fft
from pytest_compiletime.compilers.device import tally
from pytest_compiletime.record.patching import imports, targets

_LIBRARIES = "cupy_backends.cuda.libs"
# CuPy allocates the results of these, so the test can go on when they do nothing.
_IDLE = (f"{_LIBRARIES}.cublas", f"{_LIBRARIES}.curand", f"{_LIBRARIES}.cusolver", f"{_LIBRARIES}.cusparse")
# This asks NVIDIA's runtime about the device.
_REFUSED = {"cupy.cuda.jitify": "Jitify"}
_SORTS = ("sort", "lexsort", "argsort")
_BOOKKEEPING = ("create", "destroy", "get", "set")  # how the names begin of the functions that launch nothing
_NEWEST_VERSION = 999_999


def install() -> None:
    """Put a module of ours in the place of each library's."""
    for name in _IDLE:
        _replace_module(name, _idle_function)
    solver = "cupyx._cusolver" if imports.exists("cupyx._cusolver") else "cupyx.cusolver"  # as up to CuPy 14.0
    for name, library in (_REFUSED | {solver: "this part of cuSOLVER"}).items():
        _replace_module(name, functools.partial(_refused_class, library))
    _replace_module("cupy.cuda.cufft", _fft_member)
    with contextlib.suppress(AttributeError):  # CuPy 14.3 prefers to reach cuFFT through nvmath-python
        targets.replace_value("cupy.fft._fft:_use_nvmath", lambda original: lambda: False)
    for name in _SORTS:
        targets.replace_value(f"cupy.cuda.thrust:{name}", lambda original: _idle_function("sort"))


def _replace_module(name: str, make_callable: Callable[[str], Any]) -> None:
    module = types.ModuleType(name)

    @functools.cache
    def member(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        if attribute in fft.CONSTANTS:
            return fft.CONSTANTS[attribute]
        if attribute.startswith("CU") and "_" in attribute:  # a constant, of which only its identity matters
            return zlib.crc32(attribute.encode()) // 2
        if attribute.endswith("Error"):
            return type(attribute, (RuntimeError,), {})
        return make_callable(attribute)

    vars(module).update(__getattr__=member, available=True)
    sys.modules[name] = module
    package, _, last = name.rpartition(".")
    if package in sys.modules:  # as an import would have
        vars(sys.modules[package])[last] = module


def _idle_function(name: str) -> Function:
    # Worked out now, since CuPy destroys its handles when Python has cleared this module's globals.
    launches = not name.startswith(_BOOKKEEPING) or name.startswith("getr")  # getrf and its kin are LAPACK's
    answer: object = 1  # this serves as a handle, and as the size of a buffer
    if "version" in name.lower():
        launches, answer = False, _NEWEST_VERSION
    elif name.startswith("x") and name.endswith("_bufferSize"):
        answer = (1, 1)  # on the device and on the host

    def function(*args: Any, **kwargs: Any) -> object:
        if launches:
            tally.count_launch()
        return answer

    return function


def _fft_member(name: str) -> Any:
    if name in fft.MEMBERS:
        return fft.MEMBERS[name]
    if name.startswith(("exec", "XtExec", "getVersion", "get_version")):
        return _idle_function(name)
    return _refused_class(f"cuFFT's {name}", name)


def _refused_class(library: str, name: str) -> type:
    """Return what refuses to be called. It is a class, since CuPy passes some of these to `isinstance`."""

    def refuse(*args: Any, **kwargs: Any) -> None:
        raise tally.refusal(library)

    return type(name, (), {"__new__": refuse})
