"""Spells the arguments of a function under equinox's `filter_jit`, as its caller gave them.

JAX sees only three arguments there: two that hold all arrays, and a static one that holds all other leaves and the
trees' shapes. Putting the trees together again would run the user's code, so this walks their shapes.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any, NamedTuple

from pytest_compiletime.compilers.jax import internals, names
from pytest_compiletime.record import identity
from pytest_compiletime.record.identity import Identity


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
    for name, argument in _arguments(call, who):
        is_one_array = not argument.kind and len(argument.avals) == 1 and not argument.statics
        if is_one_array:
            shown.append(_text(argument))
        elif argument.kind or argument.avals or argument.statics:  # None is usually just a default
            shown.append(f"{name}={names.shortened(_text(argument))}")
    return who._replace(signature=identity.stable(f"({', '.join(shown)})"), formerly=(who.kernel, who.signature))


def argument_texts(who: Identity, call: internals.Call) -> list[tuple[str, str]]:
    """Return the name and the whole text of each argument."""
    return [(name, _text(argument)) for name, argument in _arguments(call, who)]


def _arguments(call: internals.Call, who: Identity) -> Iterator[tuple[str, _Argument]]:
    donated, kept, (own, first, rest) = call.args
    arrays = {**donated, **kept}
    # A module that is called is an argument like any other. A plain function is a leaf.
    called = _argument(own[1], zip(arrays["fun"], own[0], strict=True))
    if called.kind:
        yield "self", called

    leaves = zip((*arrays["first"], *arrays["rest"]), (*first[0], *rest[0]), strict=True)
    positional, keywords = rest[1].children()
    shapes = [first[1], *positional.children()][:-1]  # equinox adds a None
    function = who.function and who.function()
    parameters = inspect.getargs(function.__code__).args if function else []
    parameters = parameters[1:] if called.kind else parameters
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
            argument.statics.append(names.static_text(static))
        else:
            argument.avals.append(sys.modules["jax._src.core"].shaped_abstractify(array))
    return argument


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
