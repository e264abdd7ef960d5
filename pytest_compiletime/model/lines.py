"""Cost by line of the user's source, as `explain` shows it. Times are without waiting for a CPU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.model.notes import Place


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
