"""Says which code may run while compiling, as that of an overload or an intrinsic does, without spoiling a key.

Unlike a kernel, such code is ordinary Python and could read a file, the clock or the device. So it may use only what is
listed here as depending on its arguments alone.
"""

from __future__ import annotations

import functools
import sys
from types import FunctionType
from typing import Any

from pytest_compiletime.kernels.errors import Opaque
from pytest_compiletime.kernels.fingerprint import bytecode
from pytest_compiletime.kernels.frontend import numba_state

_PURE_FUNCTIONS = {
    "builtins": {"abs", "all", "any", "bin", "callable", "chr", "divmod", "format", "getattr", "hasattr", "hex"}
    | {"isinstance", "issubclass", "iter", "len", "max", "min", "next", "ord", "pow", "round", "sorted", "sum"},
    "numpy": {"arange", "array", "asarray", "dtype", "finfo", "full", "iinfo", "ones", "prod", "result_type", "zeros"},
}
_PURE_PACKAGES = ("math", "cmath", "operator", "_operator")
# A module of numba's or llvmlite's with one of these in its name builds types or IR, or only names device code.
_PURE_PARTS = frozenset(
    {"types", "typing", "errors", "numpy_support", "ir", "cgutils", "imputils", "arrayobj", "nvvmutils", "unsafe"}
    | {"stubs", "libdevice", "intrinsics", "intrinsic_wrapper"}
)
# These lead from a value that is in the key to one that is not: a file, or the insides of a class or a function.
_WAYS_OUT = frozenset(["add_linking_file", "add_linking_library", "instance_class", "metadata", "py_func"])
_OF_NAMED_TUPLES = ("_fields", "_field_defaults", "_make", "_replace", "_asdict")


def check_function(function: FunctionType) -> None:
    """Raise ``Opaque`` if a function can reach anything but through the names that it reads."""
    code = bytecode.summary(function.__code__)
    if code.imports:
        raise Opaque("an import inside the function; move it to the top of the module")
    if vars(function):
        raise Opaque("a function with attributes")
    for name in sorted(code.names):
        if name in _WAYS_OUT or (name.startswith("__") and name != "__name__"):
            raise Opaque(f"its use of .{name}, which could read anything")


def check_value(value: Any) -> None:
    """Raise ``Opaque`` if code could get more out of a value than its description holds."""
    kind = value if isinstance(value, type) else type(value)
    if not numba_state.is_toolchain(kind.__module__):
        _check_class(kind)
        for instance in (value, *getattr(kind, "__members__", {}).values()):
            _check_attributes(instance)
    elif any(numba_state.is_a(value, each) for each in ("CUDADispatcher", "Intrinsic", "Extern")):
        _check_attributes(value)  # only kernels can call these
    elif callable(value) and not _is_pure(value):
        raise Opaque("a call that could read anything")


def llvm_type(value: Any) -> str | None:
    """Describe a type of llvmlite's, or return None for another value. A named structure's text lacks its fields."""
    ir = sys.modules.get("llvmlite.ir")
    if ir is not None and isinstance(value, ir.Type) and "%" not in str(value):
        return f"LLVM type {value}"
    return None


def _check_class(kind: type) -> None:
    """An enum or a named tuple is described by its members, so it must have nothing else of the user's."""
    members = {*getattr(kind, "__members__", ()), *getattr(kind, "_fields", ())}
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] in sys.stdlib_module_names or numba_state.is_toolchain(base.__module__):
            continue
        for name, member in vars(base).items():
            is_own_method = isinstance(member, FunctionType) and numba_state.home(member) == base.__module__
            if is_own_method or not (name in members or name in _OF_NAMED_TUPLES or _is_reserved(name)):
                raise Opaque(f"{kind.__qualname__}.{name}, which could read anything")


def _check_attributes(value: Any) -> None:
    """Refuse an object on which someone has set an attribute that its class knows nothing of."""
    if isinstance(value, type):
        return
    for name in getattr(value, "__dict__", ()):
        if not _is_reserved(name) and name not in _names_used_by(value.__class__):
            raise Opaque(f"the attribute {name} that was set on a {type(value).__name__}")


@functools.cache
def _names_used_by(kind: type) -> set[str]:
    names = set(dir(kind))
    for base in kind.__mro__:
        for member in vars(base).values():
            if isinstance(member, FunctionType):
                names.update(member.__code__.co_names)
    return names


def _is_reserved(name: str) -> bool:
    """Say whether a name is one of Python's own, such as `__doc__`, or of its enums', such as `_value_`."""
    return name.startswith("_") and name.endswith("_")


def _is_pure(value: Any) -> bool:
    if numba_state.is_a(value, "Type"):
        return True
    package, *parts = str(numba_state.home(value)).split(".")
    if package in _PURE_PACKAGES or (package == "builtins" and isinstance(value, type)):
        return True
    if package == "numpy":
        numpy = sys.modules["numpy"]
        if isinstance(value, numpy.ufunc) or (isinstance(value, type) and issubclass(value, numpy.generic)):
            return True
    if package in _PURE_FUNCTIONS:
        return getattr(value, "__name__", None) in _PURE_FUNCTIONS[package]
    return numba_state.is_toolchain(package) and not _PURE_PARTS.isdisjoint(parts)
