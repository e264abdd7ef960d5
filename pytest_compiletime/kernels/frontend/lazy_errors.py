"""Formats an error's source line and caret when the error is shown.

numba-cuda formats them when it is made, and most are made only to be caught: one for every index that turns
out not to be a constant.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from numba.cuda.core.errors import NumbaError

from pytest_compiletime.kernels.frontend import source_text
from pytest_compiletime.kernels.frontend.ownership import Function, around, function_types, hook


class _Text:
    """Stands in for an attribute of an error, and acts as the string that numba-cuda would have put there."""

    def __init__(self, message: _Message, attribute: str) -> None:
        self._message = message
        self._attribute = attribute

    def __str__(self) -> str:
        error = self._message.error
        return str(error.args[0] if self._attribute == "args" else error.msg)

    def __repr__(self) -> str:
        return repr(str(self))

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)

    def __getattr__(self, name: str) -> Any:
        return getattr(str(self), name)

    def __add__(self, other: str) -> str:
        return str(self) + other

    def __radd__(self, other: str) -> str:
        return other + str(self)

    def __contains__(self, part: str) -> bool:
        return part in str(self)


class _Message:
    def __init__(self, initialize: Function, *arguments: Any) -> None:
        self._initialize = initialize
        self._arguments = arguments

    @cached_property
    def error(self) -> Any:
        """Made by numba-cuda's own code, so the wording is its own."""
        error = NumbaError.__new__(NumbaError)
        self._initialize(error, *self._arguments)
        return error


@hook("numba.cuda.core.errors:NumbaError.__init__")
def _defer(stock: Function, error: Any, msg: Any, loc: Any = None, highlighting: bool = True) -> None:
    if not loc and not isinstance(msg, _Text):
        stock(error, msg, loc, highlighting)
        return
    message = _Message(stock, msg, loc, highlighting)
    error.args = (_Text(message, "args"),)
    error.msg = _Text(message, "msg")
    error.loc = None  # as numba-cuda leaves it, once the position is in the text


def _settle(error: BaseException) -> None:
    """An error that leaves the compiler holds plain strings, read before the file can change."""
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        each = pending.pop()
        if each is None or id(each) in seen:
            continue
        seen.add(id(each))
        pending += each.__cause__, each.__context__
        if any(isinstance(argument, _Text) for argument in each.args):
            each.args = tuple(str(argument) if isinstance(argument, _Text) else argument for argument in each.args)
        if isinstance(vars(each).get("msg"), _Text):
            vars(each)["msg"] = str(vars(each)["msg"])


@contextmanager
def _reporting() -> Iterator[None]:
    # numba indents a function's errors further, and in the end cuts them short, for each earlier one in the process.
    depths = [(each, each._depth) for each in function_types()]
    for each, _ in depths:
        each._depth = 0
    try:
        yield
    except BaseException as error:
        _settle(error)
        raise
    finally:
        for each, depth in depths:
            each._depth = depth


around.append(_reporting)


@hook("numba.cuda.core.ir:Loc.get_lines")
def _current_lines(stock: Function, loc: Any) -> list[str]:
    """numba-cuda shows a file as it first saw it, and nothing from a zip archive."""
    return source_text.lines(loc.filename)
