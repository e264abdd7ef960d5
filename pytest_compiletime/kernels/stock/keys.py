"""The key of a function that stock numba or numba-cuda is about to compile."""

from __future__ import annotations

import dis
import sys
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from pytest_compiletime.kernels.errors import Opaque
from pytest_compiletime.kernels.fingerprint import bytecode, keys, values
from pytest_compiletime.kernels.fingerprint.reads import UNBOUND, resolve
from pytest_compiletime.kernels.fingerprint.walk import Fingerprint, Role, Walk
from pytest_compiletime.kernels.frontend import numba_state
from pytest_compiletime.kernels.frontend.extensions import extensions

_LARGEST_ARRAY = 10**6  # bytes; numba refers to a larger global by its address
_RAISE = dis.opmap["RAISE_VARARGS"]

# The return types that a function has been compiled for on request, which its callers get too.
declared: WeakKeyDictionary[FunctionType, list[object]] = WeakKeyDictionary()
# What each function read when it was first met. numba keeps those values, whatever happens to the names.
_first_reads: WeakKeyDictionary[FunctionType, dict[str, object]] = WeakKeyDictionary()
# The overloads that no key holds, and that have been used for numba's own types. Any later code may contain them.
_unkeyed: set[str] = set()


def of_function(
    function: FunctionType, signature: object, options: dict[str, Any], parts: Mapping[str, str], positions: bool
) -> Fingerprint:
    """Return the fingerprint of one compilation, with these further parts. Raises ``Opaque``."""
    check_overloads_used()
    _check_rewrites()
    walk = _StockWalk(keys.of_unnamed(positions), positions)
    walk.found.parts.update(parts)
    try:
        walk.subject = "the signature"
        walk.found.parts["the signature"] = walk.describe(signature)
        walk.subject = "the options"
        walk.found.parts["the options"] = values.describe_options(options, walk.callee)
        if is_numbas_own(function):
            walk.found.parts["the function"] = f"{function.__module__}.{function.__qualname__}"
            walk.visit_all()
        else:
            walk.run(function)
    except Opaque as opaque:
        raise Opaque(f"{walk.subject}: {opaque}") from None
    return walk.found


def is_numbas_own(function: FunctionType) -> bool:
    """Say whether a function is one that numba's version stands for, such as a method of a typed list."""
    owner = sys.modules.get(function.__module__)
    held = getattr(getattr(owner, function.__qualname__, None), "py_func", None)
    return numba_state.is_toolchain(numba_state.home(function)) and held is function


def note_overload(result: tuple[Any, Any], template: Any, arguments: Any, keywords: Any) -> None:
    """Note if an overload that no name leads to, such as an operator's, has been chosen and is in no key."""
    author = template._overload_func
    if result[0] is None or author not in extensions.unnamed or author in keys.of_unnamed(False).authors:
        return
    walk = _StockWalk(Fingerprint(), False)
    try:
        walk.describe((*arguments, *keywords.values()))
    except Opaque:  # a function that has a value of such a type is refused for that
        return
    _unkeyed.add(extensions.unnamed[author])


def check_overloads_used() -> None:
    """Raise ``Opaque`` if this process has compiled an overload that no key holds."""
    if _unkeyed:
        raise Opaque(f"{min(_unkeyed)}, which any function might use")


def _check_rewrites() -> None:
    registry = getattr(sys.modules.get("numba.core.rewrites"), "rewrite_registry", None)
    for rewrites in getattr(registry, "rewrites", {}).values():
        for rewrite in rewrites:
            if not numba_state.is_toolchain(rewrite.__module__):
                raise Opaque(f"the rewrite {rewrite.__qualname__}, which any function might use")


class _StockWalk(Walk):
    """Also knows what only the CPU has, and what numba remembers from one compilation to the next."""

    def callee(self, value: Any) -> str | None:
        kind = type(value).__name__
        if isinstance(value, type) and not numba_state.is_toolchain(value.__module__):
            # The code holds a class by its name, and makes or raises whatever has that name when it runs.
            found: object = sys.modules.get(value.__module__)
            for name in value.__qualname__.split("."):
                found = getattr(found, name, None)
            if found is not value:
                raise Opaque("a class that cannot be imported by its name")
            self.found.parts[f"the class {value.__module__}.{value.__qualname__}"] = "is used"
        elif kind == "ndarray" and value.nbytes > _LARGEST_ARRAY:
            raise Opaque("an array of over 1 MB")
        elif numba_state.is_toolchain(type(value).__module__) and (text := self._numbas_object(value, kind)):
            return text
        return super().callee(value)

    def _numbas_object(self, value: Any, kind: str) -> str | None:
        if kind == "_ObjModeContextType":
            raise Opaque("object mode")
        if kind == "DUFunc":
            if not value._frozen:
                raise Opaque("a ufunc with no signatures, whose loops depend on earlier calls")
            inner = value._dispatcher
            options = values.describe_options({**inner.targetoptions, "locals": inner.locals}, self.callee)
            return f"ufunc {self._label(inner.py_func)} {value.types} {self.describe(value.identity)} with {options}"
        if numba_state.is_a(value, "Type") and kind == "Dispatcher":
            return f"the type of {self.describe(value.dispatcher)}"
        if numba_state.is_a(value, "Type") and kind == "Omitted":
            return f"omitted {self.describe(value.value)}"
        return None

    def _plain_callee(self, value: Any) -> str | None:
        if not numba_state.is_a(value, "Dispatcher") or numba_state.is_a(value, "CUDADispatcher"):
            return super()._plain_callee(value)
        function = value.py_func
        if is_numbas_own(function):
            return f"{function.__module__}.{function.__qualname__}"
        options = {name: each for name, each in value.targetoptions.items() if name != "cache"}
        if options.get("forceobj") or options.get("debug") or not options.get("nopython", True):
            raise Opaque("a function in object mode or with debug=True")
        if not numba_state.is_toolchain(value._compiler.pipeline_class.__module__):
            raise Opaque("a function with a pipeline of its own")
        self.found.dispatchers.append(value)
        fixed = declared.get(function, ()) if value._can_compile else value.nopython_signatures
        options |= {"locals": value.locals, "signatures": tuple(fixed), "open": value._can_compile}
        return f"jitted {self._label(function)} with {values.describe_options(options, self.callee)}"

    def _visit(self, label: str, function: FunctionType, role: Role) -> None:
        super()._visit(label, function, role)
        code = bytecode.summary(function.__code__)
        if _raises(function.__code__):  # the line is compiled in, for the traceback
            self.found.parts[f"the line numbers of {label}"] = code.lines
        first = _first_reads.setdefault(function, {})
        for read in code.reads:
            name, value, _ = resolve(function, read)
            if value is UNBOUND:
                continue
            self.subject = f"{name} in {label}"
            is_users_function = callable(value) and not numba_state.is_toolchain(numba_state.home(value))
            now = id(value) if is_users_function else self.found.parts[self.subject]
            if first.setdefault(name, now) != now:
                first[name] = None  # for good, since code with either value may exist now
                raise Opaque("it has changed since numba first compiled with it")


def _raises(code: CodeType) -> bool:
    return _RAISE in code.co_code[::2] or any(_raises(each) for each in code.co_consts if isinstance(each, CodeType))
