"""Describes how an overload or a typing template chooses the types that it accepts, apart from what it then builds."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from pytest_compiletime.kernels.errors import Opaque
from pytest_compiletime.kernels.fingerprint import bytecode, values
from pytest_compiletime.kernels.fingerprint.reads import UNBOUND, resolve
from pytest_compiletime.kernels.frontend import numba_state

# The built-in functions whose answer depends on their arguments alone.
_PURE = (isinstance, issubclass, len, all, any, min, max, sum, abs, sorted, hasattr)


def describe(author: Any) -> str:
    """Describe all that an overload or a typing template reads in choosing its types. Raises ``Opaque``."""
    functions: list[FunctionType] = []

    def other(value: Any) -> str | None:
        if isinstance(value, FunctionType) and not numba_state.is_toolchain(numba_state.home(value)):
            if vars(value):
                raise Opaque("a function with attributes")
            if value not in functions:
                functions.append(value)
            return f"function {functions.index(value)}"
        return _users_type(value)

    said: list[object] = []
    if isinstance(author, FunctionType):
        functions.append(author)
    else:
        for base in author.__mro__:
            if not numba_state.is_toolchain(base.__module__) and base.__module__ != "abc":
                members = {name: each for name, each in vars(base).items() if not name.startswith(("__", "_abc"))}
                said.append(values.describe_options(members, other))
    for function in functions:  # which grows
        code = bytecode.summary(function.__code__)
        if code.imports:
            raise Opaque(f"an import inside {function.__qualname__}")
        defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
        said += [code.instructions, values.describe(defaults, other)]
        for read in bytecode.own_reads(function.__code__) if function is author else code.reads:
            name, value, path = resolve(function, read)
            try:
                if _users_type(value) and name.count(".") < len(read.attributes):
                    raise Opaque("an attribute of a type of your own")
                if callable(value) and not (other(value) or _is_pure(value)):
                    raise Opaque("a call that could read anything")
                said.append("unbound" if value is UNBOUND else values.describe(value, other, path))
            except Opaque as opaque:
                raise Opaque(f"{name} in {function.__qualname__}: {opaque}") from None
    return repr(said)


def _users_type(value: Any) -> str | None:
    """The name is enough: a kernel that holds a value of such a type is refused where that is met."""
    kind = value if isinstance(value, type) else type(value)
    if numba_state.is_toolchain(kind.__module__) or not numba_state.is_type_class(kind):
        return None
    return f"type {kind.__qualname__}"


def _is_pure(value: Any) -> bool:
    package = str(numba_state.home(value)).partition(".")[0]
    return isinstance(value, type) or any(value is each for each in _PURE) or package in ("numba", "numba_cuda")
