"""Cost by line for JAX. No step works line by line, so time is shared by the operations that each line traced."""

from __future__ import annotations

import functools
import math
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_compiletime.api import Function
from pytest_compiletime.compilers.jax import equinox, explanations, internals, names
from pytest_compiletime.model.constructs import CONSTANT_FOLDING
from pytest_compiletime.record import identity, lines
from pytest_compiletime.record.hooks import CompilerHooks
from pytest_compiletime.record.recorder import recorder

# XLA works an operation on constants out while it compiles. That takes about as long for this many elements as
# compiling one operation does.
_ELEMENTS_PER_OPERATION = 100
_XLA = ("codegen",)
_MAX_CALLERS = 8

_static_objects: list[object] = []  # kept alive, so that no two of them get the same id
_rules_begun: list[None] = []  # has an item from the start of a custom primitive's rule until its jaxpr is lowered


def install(hooks: CompilerHooks) -> None:
    """Hook tracing and lowering. These wrappers must go inside the adapter's, so that its span is open."""
    internals.observe_tracing(hooks, _note_arguments, _weigh_traced)
    hooks.observe(internals.LOWER, _weigh_lowered)
    with hooks.optional():
        hooks.replace(internals.LOWER_FUNCTION, functools.partial(_following_lines, hooks))
        hooks.observe("jax._src.interpreters.mlir:jaxpr_subcomp", _weigh_rule)
    explanations.install()


def _note_arguments(call: internals.Call) -> None:
    span = recorder.current
    if span is None or span.subject is not call.function:
        return
    if equinox.is_filtered(call):
        lines.add_arguments(span, equinox.argument_texts(call))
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
    _weigh(jaxpr.jaxpr, (), _XLA)
    constants = {*jaxpr.jaxpr.constvars, *jaxpr.jaxpr.invars[: kwargs.get("num_const_args", 0)]}
    for equation in _folded(jaxpr.jaxpr, constants):
        for frame in internals.user_frames(equation)[:1]:
            elements = max(math.prod(getattr(each.aval, "shape", ())) for each in equation.invars)
            where = lines.place(frame.file_name, frame.start_line, CONSTANT_FOLDING)
            lines.weigh(where, elements // _ELEMENTS_PER_OPERATION, _XLA)


def _folded(jaxpr: Any, constants: set[Any]) -> Iterator[Any]:
    """Yield the equations that read an array which is part of the code, and nothing that depends on an argument."""
    varying = set(jaxpr.invars) - constants
    for equation in jaxpr.eqns:
        variables = [each for each in equation.invars if not hasattr(each, "val")]
        has_table = any(hasattr(each, "val") and getattr(each.aval, "shape", ()) for each in equation.invars)
        if not varying.isdisjoint(variables):
            varying.update(equation.outvars)
        elif has_table or not constants.isdisjoint(variables):
            constants.update(equation.outvars)
            yield equation


def _following_lines(hooks: CompilerHooks, lower_fun: Function) -> Function:
    """Have the operations behind a custom primitive keep their own lines. JAX gives them all the primitive's."""

    @functools.wraps(lower_fun)
    def make_rule(fun: Any, *args: Any, **kwargs: Any) -> Any:
        if names.users_function(fun) is None:
            return lower_fun(fun, *args, **kwargs)

        @functools.wraps(fun)
        def with_own_lines(*args: Any, **kwargs: Any) -> Any:
            with internals.own_source_lines():
                return fun(*args, **kwargs)

        rule = lower_fun(with_own_lines, *args, **kwargs)
        return hooks.observed(rule, lambda *args, **kwargs: _rules_begun.append(None))

    return make_rule


def _weigh_rule(context: Any, jaxpr: Any, *args: Any, **kwargs: Any) -> None:
    if _rules_begun:
        _rules_begun.clear()
        _weigh(getattr(jaxpr, "jaxpr", jaxpr), (), _XLA)


def _weigh(jaxpr: Any, *sets_of_phases: tuple[str, ...]) -> None:
    for equation, frames in _operations(jaxpr):
        where, *callers = (lines.place(frame.file_name, frame.start_line) for frame in frames[: _MAX_CALLERS + 1])
        for phases in sets_of_phases:
            lines.weigh(where, _size(equation), phases, tuple(callers))


def _operations(jaxpr: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Yield each of the user's operations, with its frames from the innermost on."""
    for equation in jaxpr.eqns:
        frames = internals.user_frames(equation)
        if frames:
            yield equation, frames
        if not _is_jaxs_own(equation):
            for inner in names.nested_jaxprs(equation):
                yield from _operations(inner)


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
