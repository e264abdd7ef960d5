"""Names an operation in a numba function as its author would, such as `np.sort` or `comparing strings`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from pytest_compiletime.model import constructs

_ARRAY_ARITHMETIC = "arithmetic on whole arrays"
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge, operator.contains)
_STRING_TYPES = ("UnicodeType", "StringLiteral", "UnicodeCharSeq", "CharSeq")
_NUMPY_SUBPACKAGES = ("linalg", "random", "fft", "polynomial")


def of_call(callee: Any, argument_types: Sequence[Any]) -> str:
    """Name a call, given the operator or the type of what is called. Return nothing for a call of a jitted function."""
    kind = type(callee).__name__
    if kind == "BoundFunction":
        key = callee.typing_key  # such as "array.sum", or a type and a name
        method = key[-1] if isinstance(key, tuple) else str(key).rpartition(".")[2]
        return f".{method}()"
    if "Dispatcher" in kind:
        return ""
    function = getattr(callee, "typing_key", None) or getattr(callee, "instance_type", callee)
    module = str(getattr(function, "__module__", None) or type(function).__module__)
    name = getattr(function, "__name__", None)
    if module == "_operator":
        return _of_operator(function, argument_types)
    if not isinstance(name, str):
        return ""
    if module == "builtins" and type(getattr(function, "__self__", None)).__name__ != "RandomState":
        return f"{name}()"
    return _spelling(module, name, function)


def of_instruction(instruction: Any, types: Any) -> str:
    """Name what an instruction of numba's IR does. `types` gives the type of each variable."""
    kind = type(instruction).__name__
    if kind in ("SetItem", "StaticSetItem"):
        return of_call(operator.setitem, [types[instruction.target.name], None, types[instruction.value.name]])
    value = getattr(instruction, "value", None)
    operation = getattr(value, "op", None)
    if value is None or operation is None:
        return ""
    operands = [types[variable.name] for variable in value.list_vars()]
    if operation == "call":
        return of_call(types[value.func.name], operands)
    if operation in ("binop", "inplace_binop", "unary"):
        return of_call(value.fn, operands)
    if operation in ("getitem", "static_getitem"):
        return of_call(operator.getitem, operands)
    if operation == "getattr":
        return f".{value.attr}"
    if operation == "arrayexpr":
        return _ARRAY_ARITHMETIC
    return ""


def _of_operator(function: Any, argument_types: Sequence[Any]) -> str:
    first, *others = argument_types or [None]
    if function is operator.setitem and _is_array(first):
        return constructs.SLICE_ASSIGNMENT if others and _is_sequence(others[-1]) else constructs.INDEXING
    if function is operator.getitem and _is_array(first):
        return "indexing with an array" if any(map(_holds_array, others)) else constructs.INDEXING
    if function in (operator.getitem, operator.setitem, operator.delitem):
        return "slicing a list" if any(type(each).__name__ == "SliceType" for each in others) else constructs.INDEXING
    if any(type(each).__name__ in _STRING_TYPES for each in argument_types):
        return constructs.STRING_COMPARISON if function in _COMPARISONS else "working with strings"
    if any(map(_is_array, argument_types)):
        return "the operator @" if function is operator.matmul else _ARRAY_ARITHMETIC
    return ""


def _spelling(module: str, name: str, function: Any) -> str:
    """Spell a library's function as people import it."""
    if type(getattr(function, "__self__", None)).__name__ == "RandomState":
        return f"np.random.{name}"
    package, _, rest = module.partition(".")
    if package != "numpy":
        return f"{package}.{name}" if package in ("math", "cmath", "random", "heapq") else name
    subpackage = rest.partition(".")[0]
    return f"np.{subpackage}.{name}" if subpackage in _NUMPY_SUBPACKAGES else f"np.{name}"


def _is_array(numba_type: Any) -> bool:
    return hasattr(numba_type, "layout") and hasattr(numba_type, "ndim")


def _is_sequence(numba_type: Any) -> bool:
    return _is_array(numba_type) or type(numba_type).__name__ in ("Tuple", "UniTuple", "List")


def _holds_array(numba_type: Any) -> bool:
    return _is_array(numba_type) or any(map(_is_array, getattr(numba_type, "types", ())))
