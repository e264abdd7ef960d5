"""Spells the arguments of a function under equinox's `filter_jit`, as its caller gave them.

JAX sees only three arguments there: two that hold all arrays, and a static one that holds all other leaves and the
trees' shapes. Putting the trees together again would run the user's code, so this walks their shapes.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from pytest_compiletime.compilers.jax import internals, names
from pytest_compiletime.record import identity
from pytest_compiletime.record.identity import Identity

_LONGEST_WORD = 24


class _Argument(NamedTuple):
    kind: str  # the class of a module or another object of the user's; empty for a leaf, a tuple or a dict
    avals: list[Any]
    statics: list[str]
    classes: list[str]  # of the objects inside it


def is_filtered(call: internals.Call) -> bool:
    """Say whether a call comes from `filter_jit`, and has the arguments that this module knows."""
    function = call.function
    if type(function) is not FunctionType or function.__globals__.get("__name__") != "equinox._jit":
        return False
    return function.__code__.co_varnames[:3] == ("dynamic_donate", "dynamic_nodonate", "static")


def with_arguments(who: Identity, call: internals.Call) -> Identity:
    """Return an identity whose signature has the caller's arguments, such as `(float32[8], solver=GMRES)`."""
    shown = []
    for name, argument in _arguments(call):
        is_one_array = not argument.kind and len(argument.avals) == 1 and not argument.statics
        if is_one_array:
            shown.append(_text(argument))
        elif argument.kind or argument.avals or argument.statics:  # None is usually just a default
            shown.append(f"{name}={names.shortened(_text(argument))}")
    signature, formerly = identity.stable(f"({', '.join(shown)})"), (who.kernel, who.signature)
    method = _modules_call(call)
    if method is not None:
        who = identity.of_function(method, "")
    return who._replace(signature=signature, formerly=formerly)


def argument_texts(call: internals.Call) -> list[tuple[str, str]]:
    """Return the name and the whole text of each argument."""
    return [(name, _text(argument)) for name, argument in _arguments(call)]


def _modules_call(call: internals.Call) -> FunctionType | None:
    """Return the `__call__` of a module of the user's that has been jitted as a whole."""
    (_, shape), *_ = call.args[2]
    if not _own_class(shape):
        return None
    method = inspect.unwrap(inspect.getattr_static(shape.node_data()[0], "__call__", len))
    is_users = type(method) is FunctionType and not method.__module__.startswith("equinox._")
    return method if is_users else None


def _parameters(call: internals.Call) -> Sequence[str]:
    """Return the names of the positional arguments, or none where a partial or a transformation may have moved them."""
    (leaves, shape), *_ = call.args[2]
    method = _modules_call(call)
    function = method or (leaves[0] if len(leaves) == 1 and not _own_class(shape) else None)
    if type(function) is not FunctionType:
        return ()
    code = getattr(inspect.unwrap(function), "__code__", function.__code__)
    return tuple(code.co_varnames[1 if method else 0 : code.co_argcount])


def _arguments(call: internals.Call) -> Iterator[tuple[str, _Argument]]:
    donated, kept, (own, first, rest) = call.args
    arrays = {**donated, **kept}
    # A module that is called is an argument like any other. A plain function is a leaf.
    called = _argument(own[1], zip(arrays["fun"], own[0], strict=True))
    if called.kind:
        yield "self", called

    leaves = zip((*arrays["first"], *arrays["rest"]), (*first[0], *rest[0]), strict=True)
    positional, keywords = rest[1].children()
    shapes = [first[1], *positional.children()][:-1]  # equinox adds a None
    parameters = _parameters(call)
    for position, shape in enumerate(shapes):
        yield parameters[position] if position < len(parameters) else f"args[{position}]", _argument(shape, leaves)
    for name, shape in zip(keywords.node_data()[1], keywords.children(), strict=True):
        yield name, _argument(shape, leaves)


def _argument(shape: Any, leaves: Iterator[tuple[Any, Any]]) -> _Argument:
    """Describe one tree. Each leaf is an array and a static value, of which one is None."""
    classes = list(_classes(shape))
    argument = _Argument(classes.pop(0) if _own_class(shape) else "", [], [], classes)
    for _ in range(shape.num_leaves):
        array, static = next(leaves)
        if array is None:
            argument.statics.append(_leaf_text(static))
        else:
            argument.avals.append(sys.modules["jax._src.core"].shaped_abstractify(array))
    return argument


def _leaf_text(value: Any) -> str:
    """Spell a static leaf. Every string is one here, so any but a short word is more likely data than an option."""
    if type(value) is str and not (value.isidentifier() and len(value) <= _LONGEST_WORD):
        return "str"
    return names.static_text(value)


def _own_class(shape: Any) -> str:
    node = shape.node_data()
    return "" if node is None or node[0].__module__ == "builtins" else str(node[0].__name__)


def _classes(shape: Any) -> Iterator[str]:
    if _own_class(shape):
        yield _own_class(shape)
    for child in shape.children():
        yield from _classes(child)


def _text(argument: _Argument) -> str:
    parts = [names.arrays_text(argument.avals)] if argument.avals else []
    parts += [*dict.fromkeys(argument.classes), *argument.statics]
    if not parts or (len(parts) == 1 and not argument.kind and len(argument.avals) <= 1):
        return argument.kind or "".join(parts) or "None"
    return f"{argument.kind}[{', '.join(parts)}]"
