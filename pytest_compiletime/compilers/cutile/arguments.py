"""Writes what a cuTile kernel is specialised on."""

from __future__ import annotations

import inspect
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.texts import shown


def by_name(function: Function, signature: Any) -> dict[str, str]:
    """Return each argument by name, such as `float32[2d]`, `int32` or `TILE=16`."""
    found = {}
    for name, constraint in zip(inspect.signature(function).parameters, signature.parameters, strict=False):
        text = _argument(constraint)
        found[name] = f"{name}={text}" if _kind(constraint) == "Constant" else text
    return found


def _argument(constraint: Any) -> str:
    match _kind(constraint):
        case "Array":
            return f"{constraint.dtype}[{constraint.ndim}d]"
        case "Scalar":
            return str(constraint.dtype)
        case "Constant":
            return shown(constraint.value)
        case "List":
            return f"list[{_argument(constraint.element)}]"
        case "Tuple":
            return f"[{', '.join(map(_argument, constraint.items))}]"
        case "Dataclass":
            return f"{constraint.cls.__name__}[{', '.join(map(_argument, constraint.fields))}]"
        case other:
            return other


def _kind(constraint: Any) -> str:
    return type(constraint).__name__.removesuffix("Constraint")
