"""What `compiletime advise` suggests. `report/advice/text.py` has the words for each kind."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.model.notes import Place
from pytest_compiletime.model.signatures import Arguments
from pytest_compiletime.report.profile.generated import Variation


class Difference(enum.Enum):
    """A way in which two signatures differ although one would serve both calls."""

    INT_OR_FLOAT = enum.auto()
    LAYOUT = enum.auto()
    READ_ONLY = enum.auto()
    OMITTED = enum.auto()
    LITERAL = enum.auto()
    WEAK_TYPE = enum.auto()
    SPECIALISED = enum.auto()


class NeedlessSignatures(NamedTuple):
    """A function was compiled for these signatures, where `needed` of them would do."""

    function: str
    signatures: int
    needed: int
    arguments: Sequence[tuple[str, Sequence[str], Sequence[Difference]]]  # each one's name, types and kinds


class UncalledSignatures(NamedTuple):
    """Of the signatures that a function's decorator lists, no test called these."""

    function: str
    uncalled: Sequence[str]
    declared: int
    at_import: bool


class Rebuilt(NamedTuple):
    """One process built a function this many times for one signature."""

    function: str
    times: int
    same_code: bool  # if not, it closes over other values each time
    first: Arguments
    repeat: Arguments
    is_local: bool  # it is defined inside another function


class BakedNumber(NamedTuple):
    """One process built a kernel this many times, from sources that differ only in numbers."""

    function: str
    times: int
    variation: Variation


class InlinedOften(NamedTuple):
    """A function has these callees inlined into it, each with its number of copies."""

    function: str
    copies: Mapping[str, int]


class Autotuned(NamedTuple):
    """An autotuner compiled a kernel in this many configurations for one signature."""

    function: str
    configurations: int


class FailingGuard(NamedTuple):
    """A function was compiled again this many times for a reason that has a cure, as its adapter words both."""

    function: str
    times: int
    reason: str
    cure: str


class CostlyConstruct(NamedTuple):
    """A construct pulls in this many of the compiler's helpers. Its name is empty if it has none."""

    construct: str
    helpers: int


class Uncached(NamedTuple):
    """A function does not use its compiler's disk cache. With no name, that holds for the whole compiler."""

    function: str
    compiler: str
    cure: str  # as its adapter words it


class CompiledAtImport(NamedTuple):
    """Importing a module compiles these functions, the slowest first."""

    module: str
    functions: Sequence[str]


Change = (
    NeedlessSignatures
    | UncalledSignatures
    | Rebuilt
    | BakedNumber
    | InlinedOften
    | Autotuned
    | FailingGuard
    | CostlyConstruct
    | Uncached
    | CompiledAtImport
)


class Advice(NamedTuple):
    """One thing to change, and about how much that saves."""

    change: Change
    seconds: float
    definition: Place  # of the function; empty for a change that is about no one function
    lines: Sequence[Place] = ()  # the calls or the constructs to change, the costliest first


class Advised(NamedTuple):
    """All advice for one run. Each list has the largest saving first."""

    seconds: float  # the run's compile time, without startup
    less_work: Sequence[Advice]  # these savings add up
    later_work: Sequence[Advice]  # these save nothing in a cold run of the same tests
