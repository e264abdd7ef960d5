"""Finds the line of a function's decorators that holds each option. Most runs never load this."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType

from pytest_compiletime.model import notes
from pytest_compiletime.model.notes import Place
from pytest_compiletime.record import lines, outlines
from pytest_compiletime.record.values import MISSING, attribute


def notes_for(function: FunctionType) -> Iterator[notes.OptionAt]:
    """Yield a note for each option in the decorators of a kernel, and of the functions that are inlined into it."""
    for callee, each in {"": function, **outlines.inlined_functions(function)}.items():
        for name, place in option_places(each).items():
            yield notes.OptionAt(callee, name, place)


def option_places(function: FunctionType) -> dict[str, Place]:
    """Return the line of each argument of a function's decorators, by its name."""
    code = function.__code__
    places = {}
    for call in _decorator_calls(code.co_filename).get(code.co_firstlineno, ()):
        for name, argument in zip(_parameters(call.func, function.__globals__), call.args, strict=False):
            places[name] = lines.place(code.co_filename, argument.lineno)
        for keyword in call.keywords:
            if keyword.arg is not None:
                places[keyword.arg] = lines.place(code.co_filename, keyword.lineno)
    return places


@functools.cache
def _decorator_calls(file: str) -> Mapping[int, Sequence[ast.Call]]:
    """Return the decorators with arguments of each function in a file, by the line at which its code begins."""
    try:
        module = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return {}
    calls = {}
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            calls[node.decorator_list[0].lineno] = [each for each in node.decorator_list if isinstance(each, ast.Call)]
    return calls


def _parameters(decorator: ast.expr, namespace: Mapping[str, object]) -> Sequence[str]:
    """Return the names of a decorator's positional parameters, or none if it is no plain function."""
    first, *attributes = ast.unparse(decorator).split(".")
    found = namespace.get(first, MISSING)
    for name in attributes:
        found = attribute(found, name)
    if type(found) is not FunctionType:
        return ()
    return found.__code__.co_varnames[: found.__code__.co_argcount]
