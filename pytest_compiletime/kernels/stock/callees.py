"""Keeps track of which compiled callees a function's code contains.

numba compiles a callee once, with options such as `fastmath` that it takes over from whichever caller comes first. So a
hit has its callees compiled or loaded as its compilation would have, and counts only if they come out the same.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from numba.core import targetconfig
from numba.core.types.misc import Omitted

from pytest_compiletime.kernels.fingerprint.bytecode import digest


class Built(NamedTuple):
    """One signature of a function, as this process has it."""

    function: FunctionType
    arguments: tuple[Any, ...]
    options: str  # a digest of its flags, and of those of all its callees
    callees: Sequence[Built]


class Callee(NamedTuple):
    """What an entry holds of one of its callees."""

    dispatcher: Any
    arguments: tuple[Any, ...]
    options: str


built: WeakKeyDictionary[Any, Built] = WeakKeyDictionary()  # by library


def note_compiled(function: FunctionType, result: Any, flags: str) -> Built:
    """Remember a compilation's callees, which may lie behind numba's own helpers."""
    found, seen, pending = [], set(), list(result.library._linking_libraries)
    while pending:
        library = pending.pop()
        if library in seen:
            continue
        seen.add(library)
        if library in built:
            found.append(built[library])
        else:
            pending += library._linking_libraries
    options = digest(repr((flags, sorted({each.options for each in found}))))
    built[result.library] = Built(function, tuple(result.signature.args), options, found[::-1])
    return built[result.library]


def among(caller: Built, dispatchers: Sequence[Any]) -> Iterator[Callee]:
    """Yield the nearest callees that belong to one of these dispatchers."""
    for callee in caller.callees:
        owner = next((each for each in dispatchers if _has(each, callee)), None)
        if owner is None:  # such as an overload's implementation
            yield from among(callee, dispatchers)
        else:
            yield Callee(owner, callee.arguments, callee.options)


def ask_for(callees: Sequence[Callee], flags: Any) -> list[Built] | None:
    """Have the callees compiled for a caller with these flags. Return None if one has other options than it had."""
    found = []
    for dispatcher, stored, options in callees:
        # An omitted argument's type is equal only to that of the very same default.
        defaults = [each.default for each in dispatcher._compiler.pysig.parameters.values()]
        pairs = zip(stored, defaults, strict=True)
        arguments = tuple(Omitted(value) if isinstance(each, Omitted) else each for each, value in pairs)
        if dispatcher._can_compile:
            with targetconfig.ConfigStack().enter(flags.copy()):
                dispatcher.compile(arguments)
        result = dispatcher.overloads.get(arguments)
        now = result and built.get(result.library)
        if not now or now.options != options:
            return None
        found.append(now)
    return found


def _has(dispatcher: Any, callee: Built) -> bool:
    result = dispatcher.overloads.get(callee.arguments)
    return result is not None and built.get(result.library) is callee
