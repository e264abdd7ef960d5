"""Cost by line for JAX. No step works line by line, so time is shared by the operations that each line traced."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_compiletime.compilers.jax import equinox, internals, names
from pytest_compiletime.model.constructs import CONSTANT_FOLDING
from pytest_compiletime.record import identity, lines
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder

# XLA works an operation on constants out while it compiles. That takes about as long for this many elements as
# compiling one operation does.
_ELEMENTS_PER_OPERATION = 100
_XLA = ("codegen",)

_static_objects: list[object] = []  # kept alive, so that no two of them get the same id


def install(hooks: CompilerHooks) -> None:
    """Hook tracing and lowering. These wrappers must go inside the adapter's, so that its span is open."""
    internals.observe_tracing(hooks, _note_arguments, _weigh_traced)
    hooks.observe(internals.LOWER, _weigh_lowered)


def _note_arguments(call: internals.Call) -> None:
    span = recorder.current
    if span is None or span.subject is not call.function:
        return
    if equinox.is_filtered(call):
        lines.add_arguments(span, equinox.argument_texts(span.identify(), call))
        return
    _, info, debug, avals, args, kwargs = call
    values = []
    for path, aval in zip(debug.arg_names or (), avals, strict=False):
        weak = "weak " if getattr(aval, "weak_type", False) else ""
        values.append((path, weak + aval.str_short().removeprefix("~")))
    parameters = list(info.fun_signature.parameters) if info.fun_signature else []
    for position in info.static_argnums:
        if 0 <= position < min(len(args), len(parameters)):
            values.append((parameters[position], _static_text(args[position])))
    values += [(name, _static_text(kwargs[name])) for name in sorted(kwargs) if name in info.static_argnames]
    lines.add_arguments(span, values)


def _static_text(value: Any) -> str:
    """Spell a static argument. One that is equal only to itself gets an address, which tells it from its twins."""
    text = names.static_text(value)
    kind = type(value)
    if value is None or kind.__eq__ is not object.__eq__ or isinstance(value, type):  # type: ignore[comparison-overlap]
        return text
    _static_objects.append(value)
    return f"{identity.stable(text)} at {id(value):#x}"


def _weigh_traced(jaxpr: Any, call: internals.Call) -> None:
    span = recorder.current
    if span is not None and span.subject is call.function:
        _weigh(jaxpr.jaxpr, ("frontend",))


def _weigh_lowered(name: str, jaxpr: Any, **kwargs: Any) -> None:
    _weigh(jaxpr.jaxpr, ())
    arguments = jaxpr.jaxpr.invars[kwargs.get("num_const_args", 0) :]
    for equation, frame, folded in _operations(jaxpr.jaxpr, set(arguments)):
        if folded:
            elements = max(math.prod(getattr(each.aval, "shape", ())) for each in equation.invars)
            where = lines.place(frame.file_name, frame.start_line, CONSTANT_FOLDING)
            lines.weigh(where, elements // _ELEMENTS_PER_OPERATION, _XLA)
        lines.weigh(lines.place(frame.file_name, frame.start_line), _size(equation), _XLA)


def _weigh(jaxpr: Any, phases: tuple[str, ...]) -> None:
    for equation, frame, _ in _operations(jaxpr, None):
        lines.weigh(lines.place(frame.file_name, frame.start_line), _size(equation), phases)


def _operations(jaxpr: Any, varying: set[Any] | None) -> Iterator[tuple[Any, Any, bool]]:
    """Yield each of the user's operations, its frame, and whether it reads only constants.

    `varying` are the variables that depend on an argument. With None, all are taken to.
    """
    for equation in jaxpr.eqns:
        variables = [each for each in equation.invars if not hasattr(each, "val")]
        folded = varying is not None and bool(variables) and varying.isdisjoint(variables)
        if varying is not None and variables and not folded:
            varying.update(equation.outvars)
        frame = next(iter(internals.user_frames(equation)), None)
        if frame is not None:
            yield equation, frame, folded
        if not _is_jaxs_own(equation):
            for inner in names.nested_jaxprs(equation):
                yield from _operations(inner, None)


def _size(equation: Any) -> int:
    """Return the number of operations that an equation stands for."""
    if not _is_jaxs_own(equation):
        return 1
    inner: Sequence[Any] = list(names.nested_jaxprs(equation))
    return max(1, sum(1 for jaxpr in inner for _ in names.equations(jaxpr)))


def _is_jaxs_own(equation: Any) -> bool:
    """Say whether this calls one of jax.numpy's jitted functions, whose lines are those of its very first caller."""
    if not internals.is_jit(equation):
        return False
    jax_folder = os.path.dirname(str(sys.modules["jax"].__file__)) + os.sep
    return any(jax_folder in str(each.debug_info.func_src_info) for each in names.nested_jaxprs(equation))
