"""Names what JAX compiles: a call of a jitted function, or a jaxpr that no call of the user's explains."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FunctionType, MemberDescriptorType
from typing import Any

from pytest_compiletime.compilers.jax import internals
from pytest_compiletime.record import identity, private
from pytest_compiletime.record.identity import Identity

_PLAIN = (bool, int, float, complex, str, type(None))
_LONGEST = 60  # characters of one argument; a longer one is shortened, and ends in a digest
_LONGEST_PREFIX = 24  # characters of a type's name that such an argument keeps
_DIGEST_LENGTH = 6
# Limits on searches through the user's objects, which can be huge or form cycles. Kernel ids depend on them.
_MAX_VALUES_SEARCHED = 200
_MAX_TUPLE_ITEMS = 16
_MAX_WRAPPERS = 32
_MAX_STATIC_DEPTH = 4
_ARGUMENT = re.compile(r"(?:(?:flat_)?args|kwargs)\[[^]]*\]|\w*")  # the start of a leaf's path

_functions: dict[str, Identity] = {}  # by JAX's own text for a function's name and place


def of_call(call: internals.Call) -> Identity:
    """Identify a call of a jitted function.

    One of JAX's own functions gets only its name here, and the rest from `of_jaxpr`.
    """
    *_, inner = _layers(call.function)
    function = inner if hasattr(inner, "__qualname__") else type(inner).__call__
    args, kwargs = call.args, call.kwargs
    positions = sorted({number + len(args) if number < 0 else number for number in call.info.static_argnums})
    static = [args[at] for at in positions if 0 <= at < len(args)]
    who = _functions[call.debug.func_src_info] = _of_function(function, static)
    if who.internal:
        return who
    shown = [*_dynamic(call.debug.arg_names, call.avals), *(shortened(static_text(value)) for value in static)]
    for name in sorted(kwargs):
        if name in call.info.static_argnames:
            shown.append(f"{name}={shortened(static_text(kwargs[name]))}")
    return who._replace(signature=identity.stable(f"({', '.join(shown)})"))


def known_as_jaxs_own(call: internals.Call) -> Identity | None:
    """Return the identity of one of JAX's own functions that has been traced before. Most calls are of those."""
    who = _functions.get(call.debug.func_src_info)
    return who if who is not None and who.internal else None


def users_function(fun: Any) -> FunctionType | None:
    """Return the Python function behind partials and wrappers, unless it is JAX's own."""
    *_, inner = _layers(fun)
    return inner if type(inner) is FunctionType and _package(inner) != "jax" else None


def is_librarys_closure(who: Identity) -> bool:
    """Say whether an installed package has made a function on the spot, as flax does to check a shape."""
    return "<locals>" in who.kernel and "-packages" in (who.file or "")


def argument_of(path: str) -> str:
    """Return the argument that a leaf's path starts with."""
    return str(_ARGUMENT.findall(path)[0])


def of_jaxpr(fallback: str, jaxpr: Any) -> Identity:
    """Identify an eager operation, or what `grad` or `vmap` made of a jitted function."""
    who = _functions.get(jaxpr.jaxpr.debug_info.func_src_info) or Identity(identity.stable(fallback))
    signature = f"({arrays_text(jaxpr.in_avals)}) -> {arrays_text(jaxpr.out_avals)}"
    top = jaxpr.jaxpr.eqns
    if who.internal:
        file, line = identity.call_site(("jax", "numpy"))
        who = who._replace(file=file, line=line)
        # An eager `scan` or `cond` is the user's code, and is told from another by the functions in it.
        if [each.primitive.name for each in top] in (["scan"], ["while"], ["cond"]):
            bodies = [each.debug_info.func_name for each in nested_jaxprs(top[0])]
            signature += f" with {' and '.join(bodies)}"
            who = who._replace(internal=False)
    # Of closures that share their source, the last to be traced would lend its digest.
    who = who._replace(signature=identity.stable(signature), source="")
    return identity.with_variant(who, primitives_of(jaxpr))


def primitives_of(jaxpr: Any) -> list[str]:
    """Return what a function has traced to, which depends on what it closes over or is wrapped in."""
    return ["jit" if internals.is_jit(each) else each.primitive.name for each in equations(jaxpr.jaxpr)]


def equations(jaxpr: Any, with_callees: bool = True) -> Iterator[Any]:
    """Yield the equations of a jaxpr and of those nested in it, each jaxpr once, as JAX lowers them."""
    seen = {id(jaxpr)}
    pending = [jaxpr]
    while pending:
        for equation in pending.pop().eqns:
            yield equation
            if not equation.params or (not with_callees and internals.is_jit(equation)):
                continue
            for inner in nested_jaxprs(equation):
                if id(inner) not in seen:
                    seen.add(id(inner))
                    pending.append(inner)


def nested_jaxprs(equation: Any) -> Iterable[Any]:
    """Return the jaxprs in an equation, such as the body of a loop."""
    jaxprs: Iterable[Any] = sys.modules["jax._src.core"].jaxprs_in_params(equation.params)
    return jaxprs


def _package(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _of_function(function: Any, static: Sequence[Any]) -> Identity:
    module = str(getattr(function, "__module__", "")).replace("._src.", ".").split(".")
    if module[:2] == ["jax", "pmap"]:
        function = _held([function], lambda each: _package(each) != "jax") or function
    elif module[0] != "jax" and type(function) is FunctionType and function.__name__ != function.__code__.co_name:
        # A library's wrapper that has taken the name of the user's function, as equinox's filter_jit does.
        name, code = function.__name__, function.__code__
        behind = _held([function, *static], lambda each: each.__name__ == name and each.__code__ is not code)
        if behind is not None:
            return identity.of_function(behind, "")
        return identity.of_function(function, "")._replace(source="")
    if _package(function) != "jax":
        return identity.of_function(function, "")
    home = "jax.lax" if hasattr(function, "_apply_primitive") else ".".join(module[:2])
    return Identity(f"{home}.{function.__name__}", internal=True)


def _held(values: list[Any], wanted: Callable[[FunctionType], bool]) -> FunctionType | None:
    """Return the nearest wanted function that these values hold, in closures, tuples or wrappers."""
    for value in itertools.islice(values, _MAX_VALUES_SEARCHED):  # it grows meanwhile
        if isinstance(value, tuple):
            values += value[:_MAX_TUPLE_ITEMS]
        elif callable(value) or type(value).__name__ == "WrappedFun":
            *_, function = _layers(value)
            if type(function) is FunctionType and wanted(function):
                return function
            closure = function.__closure__ if type(function) is FunctionType else None
            for cell in closure or ():
                with contextlib.suppress(ValueError):  # not bound yet
                    values.append(cell.cell_contents)
    return None


def _layers(fun: Any) -> Iterator[Any]:
    """Yield partials and wrappers, such as those of `grad` and `vmap`, and last the function behind them."""
    for _ in range(_MAX_WRAPPERS):
        yield fun
        if isinstance(fun, functools.partial):
            fun = fun.func
        elif type(fun).__name__ in ("HashablePartial", "WrappedFun"):
            fun = fun.f
        elif (fun := getattr(fun, "__dict__", {}).get("__wrapped__")) is None:
            return


def arrays_text(avals: Sequence[Any]) -> str:
    """Spell some arrays, or count them if that would be long. `~` marks a weak type, as in JAX's own messages."""
    arrays = []
    for aval in avals:
        mark = "~" if getattr(aval, "weak_type", False) else ""
        arrays.append(mark + aval.str_short().removeprefix("~"))
    text = ", ".join(arrays)
    if len(text) <= _LONGEST or len(avals) == 1:
        return text
    return f"{len(avals)} arrays {_mark(text)}"


def _dynamic(paths: Sequence[str] | None, avals: Sequence[Any]) -> Iterator[str]:
    """Spell each traced argument from the leaves that JAX has found. Flattening again would run the user's code."""
    if not paths or len(paths) != len(avals):
        paths = [""] * len(avals)
    leaves = zip(paths, avals, strict=True)
    for argument, group in itertools.groupby(leaves, lambda leaf: argument_of(leaf[0])):
        leaf_paths, leaf_avals = zip(*group, strict=True)
        is_one_array = leaf_paths == (argument,)
        yield arrays_text(leaf_avals) if is_one_array else f"[{arrays_text(leaf_avals)}]"


def static_text(value: Any, depth: int = _MAX_STATIC_DEPTH) -> str:
    """Spell a static argument: by value where that is safe and the same in every process, else by name or type."""
    kind = type(value)
    if kind in _PLAIN or (_package(kind) == "numpy" and kind.__name__ != "ndarray"):
        return private.hidden(repr(value) if kind in _PLAIN else str(value))  # before its length decides anything
    if isinstance(value, tuple) and depth:
        return f"[{', '.join(static_text(each, depth - 1) for each in value)}]"
    if isinstance(value, type) or kind.__name__ in ("function", "builtin_function_or_method"):
        return str(value.__name__)
    if hasattr(kind, "__dataclass_fields__") and depth:
        return kind.__name__ + static_text(tuple(_field(value, name) for name in kind.__dataclass_fields__), depth)
    name = _field(value, "_name_") or _field(value, "__name__")  # of an enum's member, or of a wrapped function
    return name if isinstance(name, str) else kind.__name__


def _field(value: Any, name: str) -> Any:
    """Read an attribute without running a property or a __getattr__ of the user's."""
    found = inspect.getattr_static(value, name, None)
    with contextlib.suppress(AttributeError):  # an empty slot
        return found.__get__(value) if type(found) is MemberDescriptorType else found
    return None


def shortened(text: str) -> str:
    """Return an argument's text, or its start and a digest if it is long."""
    return text if len(text) <= _LONGEST else f"{text.partition('[')[0][:_LONGEST_PREFIX]}[{_mark(text)}]"


def _mark(text: str) -> str:
    return f"#{identity.digest(identity.stable(text))[:_DIGEST_LENGTH]}"
