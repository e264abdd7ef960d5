"""Profiles one kernel's compilations, and nothing around them. Only a repeated run loads this, for `explain`."""

from __future__ import annotations

import contextlib
import cProfile
import functools
import os
import sys
import threading
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.record.patching import targets
from pytest_compiletime.record.patching.imports import namespaces
from pytest_compiletime.record.patching.targets import Patch
from pytest_compiletime.record.stack import OpenSpan

KERNEL_VARIABLE = "COMPILETIME_EXPLAIN"  # the name of the kernel or build
OUTPUT_VARIABLE = "COMPILETIME_PROFILE"  # the file for its profile
_RECORDER = "pytest_compiletime.record.recorder:recorder"
# nanobind calls these directly, and must find its own there.
_CONSTRUCTORS = ("__init__", "__new__", "__setstate__")
_revealed: set[int] = set()  # the ids of modules' globals


class _KernelProfiler:
    """Switches a profiler on and off as the recorder's stack grows and shrinks. One thread has it at a time."""

    def __init__(self, kernel: str, output: str) -> None:
        self._kernel = kernel
        self._output = output
        self._profile = cProfile.Profile()
        self._thread: int | None = None  # the one that is being profiled
        self._is_build = False
        self._began_at = 0  # these two are depths of the stack
        self._paused_at: int | None = None

    def open(self, original: Function, span: OpenSpan) -> int:
        wanted = self._thread is None and span.identify().kernel == self._kernel
        if wanted:
            _reveal_nanobind()
        depth: int = original(span)
        if wanted:
            self._thread = threading.get_ident()
            self._began_at = depth
            self._is_build = span.compiler is None
            self._profile.enable()
        elif self._is_build and span.compiler is not None:  # a build is gated without its compilations
            self._pause(depth)
        return depth

    def enter(self, original: Function, phase: str | None, *args: Any, **kwargs: Any) -> int | None:
        depth: int | None = original(phase, *args, **kwargs)
        if phase == "startup" and depth is not None:
            self._pause(depth)
        return depth

    def leave(self, original: Function, depth: int, failed: bool = False) -> None:
        if self._thread == threading.get_ident():
            if depth <= self._began_at:
                self._profile.disable()
                self._thread = self._paused_at = None
                self._profile.dump_stats(self._output)  # at once, since a forked test never gets to the session's end
            elif self._paused_at is not None and depth <= self._paused_at:
                self._paused_at = None
                self._profile.enable()
        original(depth, failed)

    def _pause(self, depth: int) -> None:
        if self._thread == threading.get_ident() and self._paused_at is None:
            self._profile.disable()
            self._paused_at = depth


def start_if_asked() -> None:
    """Put the profiler around the recorder, if the environment names a kernel. Call this before anything compiles."""
    if KERNEL_VARIABLE not in os.environ:
        return
    profiler = _KernelProfiler(os.environ[KERNEL_VARIABLE], os.environ[OUTPUT_VARIABLE])
    targets.replace_value(f"{_RECORDER}.open", lambda original: functools.partial(profiler.open, original))
    targets.replace_value(f"{_RECORDER}.enter", lambda original: functools.partial(profiler.enter, original))
    targets.replace_value(f"{_RECORDER}.leave", lambda original: functools.partial(profiler.leave, original))


# Lets cProfile see functions made with nanobind, whose time it would otherwise charge to their callers.
#
# islpy, jaxlib and Triton are built with it. This patches other packages, so it is only for the process of `explain`.


def _reveal_nanobind() -> None:
    """Put a Python function around each of nanobind's, in all modules that have been imported since the last call."""
    for module, names in namespaces().items():
        if id(names) in _revealed:
            continue
        _revealed.add(id(names))
        for name, value in list(names.items()):
            if _is_hidden(value):
                Patch(sys.modules[module], name, value, _visible(value, value.__module__ or module, name)).apply()
            elif isinstance(value, type) and type(value).__module__ == "nanobind":
                _reveal_methods(value)


def _reveal_methods(cls: type) -> None:
    for name, value in list(vars(cls).items()):
        if _is_hidden(value) and name not in _CONSTRUCTORS:
            wrapper: Any = _visible(value, str(cls.__module__), f"{cls.__name__}.{name}")
            if type(value).__name__ != "nb_method":
                wrapper = staticmethod(wrapper)
            with contextlib.suppress(AttributeError, TypeError):  # some classes cannot be changed
                Patch(cls, name, value, wrapper).apply()


def _is_hidden(value: object) -> bool:
    return type(value).__name__ in ("nb_func", "nb_method")


def _visible(native: Any, module: str, name: str) -> Function:
    """Return a wrapper that the profiler takes for a function of the extension's own file."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return native(*args, **kwargs)

    call.__code__ = call.__code__.replace(co_filename=_file_of(module), co_name=name, co_firstlineno=0)
    call.__name__ = native.__name__
    call.__qualname__ = name
    call.__module__ = module
    call.__doc__ = native.__doc__
    return call


def _file_of(module: str) -> str:
    """Return a module's file. A submodule of an extension has none, and takes that of the module above it."""
    name = module
    while name:
        file: str | None = getattr(sys.modules.get(name), "__file__", None)
        if file:
            return file
        name, _, _ = name.rpartition(".")
    return module
