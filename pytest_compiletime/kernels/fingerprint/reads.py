"""Finds the value that a function would get now for a name that it reads."""

from __future__ import annotations

import builtins
from types import FunctionType, ModuleType

from pytest_compiletime.kernels.fingerprint import bytecode
from pytest_compiletime.kernels.frontend import numba_state

UNBOUND = object()


def resolve(function: FunctionType, read: bytecode.Read) -> tuple[str, object, str | None]:
    """Return the dotted name that was followed, its value now, and its path if the toolchain holds it."""
    name = read.name
    if read.cell is None:
        value = function.__globals__.get(name, UNBOUND)
        if value is UNBOUND:
            value = vars(builtins).get(name, UNBOUND)
    else:
        try:
            value = (function.__closure__ or ())[read.cell].cell_contents
        except ValueError:
            value = UNBOUND
        name = f"closure variable {name}"
    path = None
    for attribute in read.attributes:
        if isinstance(value, ModuleType):
            path = f"{value.__name__}.{attribute}" if numba_state.is_toolchain(value.__name__) else None
        elif path and isinstance(value, type) and callable(getattr(value, attribute, None)):
            path = f"{path}.{attribute}"  # a namespace such as cuda.atomic
        else:
            break
        name, value = f"{name}.{attribute}", getattr(value, attribute, UNBOUND)
    return name, value, path
