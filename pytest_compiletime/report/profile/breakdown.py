"""Sums a function's compilations up by line, and sets two such sums against each other."""

from __future__ import annotations

import difflib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_compiletime.model.notes import Place
from pytest_compiletime.report.profile import tree
from pytest_compiletime.report.profile.tree import Charge, Compilation


class Pull(NamedTuple):
    """What one construct or one callee adds to a line."""

    name: str  # empty for helpers whose construct has no name
    seconds: float
    helpers: int = 0  # how many of the compiler's own it had compiled
    is_callee: bool = False


class LineCost(NamedTuple):
    """The cost of one line with all that it pulls in, or of a construct that has no line."""

    place: Place
    seconds: float
    native_seconds: float  # the part of it that went into optimising and generating native code
    pulls: Sequence[Pull] = ()  # the largest first


class FunctionCost(NamedTuple):
    """The cost of all compilations of one function, with its callees. Its lines add up to it."""

    name: str
    compilations: int
    seconds: float
    lines: Sequence[LineCost]  # in the order of the source, and then those that have no line


class Frame(NamedTuple):
    """One step on the way from a kernel to a cost."""

    function: str
    place: Place


class Breakdown(NamedTuple):
    """Where one function's compile time goes."""

    function: FunctionCost
    callees: Sequence[FunctionCost]  # the user's own, at any depth, the slowest first
    stacks: Mapping[tuple[Frame, ...], float]  # seconds that add up to the function's

    @property
    def placed_seconds(self) -> float:
        """The time that is on a line or on a named construct."""
        return sum(line.seconds for line in self.function.lines if line.place != Place())


class LineChange(NamedTuple):
    """One line on both sides of a comparison. A side is None if it lacks the line."""

    before: LineCost | None
    after: LineCost | None

    @property
    def added_seconds(self) -> float:
        """How much more the line costs now."""
        return (self.after.seconds if self.after else 0.0) - (self.before.seconds if self.before else 0.0)


class FunctionChange(NamedTuple):
    """One function on both sides of a comparison."""

    name: str
    lines: Sequence[LineChange]

    @property
    def added_seconds(self) -> float:
        """How much more the function costs now, with its callees."""
        return sum(line.added_seconds for line in self.lines)


@dataclass
class _PullSum:
    seconds: float = 0.0
    helpers: set[str] = field(default_factory=set)


@dataclass
class _LineSum:
    seconds: float = 0.0
    native_seconds: float = 0.0
    pulls: dict[tuple[str, bool], _PullSum] = field(default_factory=lambda: defaultdict(_PullSum))


@dataclass
class _FunctionSum:
    compilations: set[Compilation] = field(default_factory=set)
    lines: dict[Place, _LineSum] = field(default_factory=lambda: defaultdict(_LineSum))


def of_function(compilations: Sequence[Compilation], name: str) -> Breakdown | None:
    """Return where the time of all compilations of one function goes, or None if there is none."""
    roots = tree.outermost(each for each in compilations if each.span.kernel == name)
    if not roots:
        return None
    sums: dict[str, _FunctionSum] = defaultdict(_FunctionSum)
    stacks: dict[tuple[Frame, ...], float] = defaultdict(float)
    for root in roots:
        for charge in tree.charges(root):
            _add(charge, sums)
            stack = tuple(Frame(step.compilation.span.kernel, step.place) for step in charge.steps)
            stacks[stack] += charge.seconds
    function = _function_cost(name, sums.pop(name, _FunctionSum()))
    callees = [_function_cost(callee, each) for callee, each in sums.items()]
    return Breakdown(function, sorted(callees, key=lambda callee: -callee.seconds), stacks)


def pulled_in_at(charge: Charge, position: int) -> tuple[str, bool] | None:
    """Say what a charge is for, as seen from one of its steps: a name, and whether that is a callee's.

    Returns None for the line's own cost.
    """
    place = charge.steps[position].place
    if position + 1 == len(charge.steps):
        return (place.construct, False) if place.construct and place.line else None
    inner = charge.steps[position + 1].compilation.span
    if inner.internal:
        return place.construct, False
    return inner.kernel, True


def changes(base: Breakdown, head: Breakdown) -> list[FunctionChange]:
    """Pair the lines of the function and of its callees. The function comes first, then the callee that moved most."""
    before = {each.name: each.lines for each in (base.function, *base.callees)}
    after = {each.name: each.lines for each in (head.function, *head.callees)}
    found = []
    for name in {**after, **before}:
        found.append(FunctionChange(name, list(_paired(before.get(name, ()), after.get(name, ())))))
    function, *callees = found
    return [function, *sorted(callees, key=lambda callee: -abs(callee.added_seconds))]


def _add(charge: Charge, sums: dict[str, _FunctionSum]) -> None:
    """Add a charge to one line of each of the user's functions that it passes through."""
    seen = set()  # a function can call itself
    for position, (compilation, place) in enumerate(charge.steps):
        name = compilation.span.kernel
        if name in seen or (position and compilation.span.internal):
            continue
        seen.add(name)
        pulled_in = pulled_in_at(charge, position)
        if place == Place() and pulled_in is not None and pulled_in[1]:
            place = Place(construct=f"its callee {pulled_in[0]}")
            pulled_in = None
        sums[name].compilations.add(compilation)
        line = sums[name].lines[place.whole_line]
        line.seconds += charge.seconds
        line.native_seconds += charge.native_seconds
        if pulled_in is not None:
            line.pulls[pulled_in].seconds += charge.seconds
            last = charge.steps[-1].compilation
            if last is not compilation and last.span.internal:
                line.pulls[pulled_in].helpers.add(last.span.kernel_id)


def _function_cost(name: str, total: _FunctionSum) -> FunctionCost:
    lines = []
    for place in sorted(total.lines, key=lambda place: (not place.line, place == Place(), place)):
        line = total.lines[place]
        pulls = [Pull(what, each.seconds, len(each.helpers), callee) for (what, callee), each in line.pulls.items()]
        pulls.sort(key=lambda pull: -pull.seconds)
        lines.append(LineCost(place, line.seconds, line.native_seconds, pulls))
    return FunctionCost(name, len(total.compilations), sum(line.seconds for line in lines), lines)


def _paired(before: Sequence[LineCost], after: Sequence[LineCost]) -> Iterator[LineChange]:
    """Pair lines by their text, since an edit moves all later ones."""

    def texts(lines: Sequence[LineCost]) -> list[tuple[str, str]]:
        return [(line.place.source.strip(), line.place.construct) for line in lines]

    matcher = difflib.SequenceMatcher(None, texts(before), texts(after), autojunk=False)
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old, new = before[old_start:old_end], after[new_start:new_end]
        if operation == "equal":
            yield from itertools.starmap(LineChange, zip(old, new, strict=True))
        else:
            yield from (LineChange(line, None) for line in old)
            yield from (LineChange(None, line) for line in new)
