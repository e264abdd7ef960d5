"""Lets cProfile see functions made with nanobind, whose time it would otherwise charge to their callers.

islpy, jaxlib and Triton are built with it. This patches other packages, so it is only for the process of `explain`.
"""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.record.patching.imports import namespaces
from pytest_compiletime.record.patching.targets import Patch

# nanobind calls these directly, and must find its own there.
_CONSTRUCTORS = ("__init__", "__new__", "__setstate__")

_revealed: set[int] = set()  # the ids of modules' globals


def reveal() -> None:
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
