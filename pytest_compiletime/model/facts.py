"""The facts that explain a verdict. Most are a `Message`, and `report/facts.py` turns the others into sentences.

A `Detail` belongs to one finding. A `Reason` says why a verdict is inconclusive, or why there is no baseline. A `Note`
is worth knowing and changes no verdict.

A fact that code inspects has a tag, and a stored verdict keeps it as data. Databases hold its tag and the names of its
fields, so those must stay. Any other fact is only ever shown, and is stored as its sentence.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from pytest_compiletime.model.signatures import Arguments


class Upgrade(NamedTuple):
    """A package whose version differs between two runs."""

    package: str
    before: str
    after: str


class Ratio(NamedTuple):
    """The working tree's time over the base's, with the ends of its confidence interval."""

    middle: float
    low: float
    high: float
    confidence: float


class _Fact(msgspec.Struct, frozen=True):
    """A struct, since defining this many dataclasses would slow the start of every run."""


class Message(_Fact, frozen=True):
    """A fact that is only ever shown, and so is just its sentence."""

    text: str


class VersionsCompared(_Fact, frozen=True, tag="versions-compared"):
    """These compiler packages have another version than in the baseline. There may be none."""

    upgrades: Sequence[Upgrade]


# Details of a finding


class SourceCompared(_Fact, frozen=True, tag="source-compared"):
    """The kernel's own code is, or is not, different from the baseline's."""

    changed: bool


class Renamed(_Fact, frozen=True, tag="renamed"):
    """The kernel had this other name or signature in the baseline."""

    name: str
    signature: str
    new_signature: str


class ReadChanged(_Fact, frozen=True, tag="read-changed"):
    """A global, a constant or a header that the kernel reads differs. Values are spelt as in `model/outlines.py`."""

    name: str
    before: str | None  # None if it did not read it
    after: str


class OptionChanged(_Fact, frozen=True, tag="option-changed"):
    """An option of the function's decorator differs, or one of a `callee` that either side has inlined."""

    name: str
    before: str | None  # None if it was not given
    after: str | None
    callee: str = ""
    file: str = ""  # with `line`, where a line profile has found it in a decorator
    line: int = 0


class ConstructShare(_Fact, frozen=True, tag="construct-share"):
    """This share of the function's compile time goes into a construct that belongs to no line."""

    construct: str
    share: float


class MoreSignatures(_Fact, frozen=True, tag="more-signatures"):
    """The function had `before` signatures and has `after`. `new` are those that are none of the baseline's."""

    before: int
    after: int
    new: Sequence[Arguments]
    known: Sequence[Arguments]


class Recompiled(_Fact, frozen=True, tag="recompiled"):
    """One process built the kernel this many times more than the baseline explains."""

    times: int


class GuardFailed(_Fact, frozen=True, tag="guard-failed"):
    """The compiler gave these reasons for compiling the function again, with this cure for the first."""

    reasons: Sequence[str]
    cure: str


class FellBack(_Fact, frozen=True, tag="fell-back"):
    """The compiler has given up on the function, which runs uncompiled."""

    reason: str


class NotCached(_Fact, frozen=True, tag="not-cached"):
    """A second process cannot load the function from a disk cache for this reason, which has this cure."""

    reason: str
    cure: str


class DroppedSignatures(_Fact, frozen=True):
    """The function is no longer compiled for these signatures, out of the `total` that the baseline has."""

    signatures: Sequence[str]
    total: int


class PooledOperation(_Fact, frozen=True, tag="pooled-operation"):
    """The kernel is one of a compiler's own operations, which are judged together."""

    compiler: str


class MeasuredInTurn(_Fact, frozen=True):
    """`compiletime ab` measured this ratio over this many rounds."""

    ratio: Ratio
    rounds: int


class BudgetedKernel(_Fact, frozen=True):
    """One of the compilations that used up a test's budget."""

    name: str
    signature: str


Detail = (
    Message
    | VersionsCompared
    | SourceCompared
    | Renamed
    | ReadChanged
    | OptionChanged
    | ConstructShare
    | MoreSignatures
    | Recompiled
    | GuardFailed
    | FellBack
    | NotCached
    | DroppedSignatures
    | PooledOperation
    | MeasuredInTurn
    | BudgetedKernel
)


# Reasons for an inconclusive verdict


class NothingInCommon(_Fact, frozen=True, tag="nothing-in-common"):
    """The run and the baseline share no compilation."""


class TooLittleCompared(_Fact, frozen=True, tag="too-little-compared"):
    """Less of the baseline's compile time was compared than this share, which a pass needs."""

    needed: float


class GapCause(enum.StrEnum):
    """Why a part of the baseline was not compared. Stored verdicts hold these names, in lower case."""

    SKIPPED = enum.auto()
    FAILED = enum.auto()
    RECORDS_LOST = enum.auto()
    JIT_DISABLED = enum.auto()
    NOT_REACHED = enum.auto()
    DRAWN = enum.auto()
    STOPPED_EARLY = enum.auto()
    # With any of the rest, both sides have the kernel, but their figures are not comparable.
    CACHE = enum.auto()
    PYTHON = enum.auto()
    PROCESS_MODE = enum.auto()
    INTERFERENCE = enum.auto()
    COUNTER = enum.auto()
    CLOCKS = enum.auto()
    SETTINGS = enum.auto()
    TARGET = enum.auto()
    INHERITED_OPTIONS = enum.auto()
    DOES_NOT_COMPILE = enum.auto()


class Gap(_Fact, frozen=True, tag="gap"):
    """This share of the baseline's compile time was not compared. It is a reason or a note, by the sum of all gaps."""

    cause: GapCause
    share: float
    example: str  # the test, kernel or variable that stands for most of it


class NeedsUnknown(_Fact, frozen=True, tag="needs-unknown"):
    """New tests compiled these kernels first, and it is not known whether older tests need them too."""

    names: Sequence[str]
    kernel_ids: Sequence[str]  # with those of their helpers
    tests: Sequence[str]  # the older tests that may need them
    error: str = ""  # why the older tests could not be run alone


Reason = Message | NothingInCommon | TooLittleCompared | Gap | NeedsUnknown


Note = Message | VersionsCompared | Gap

Fact = Detail | Reason | Note

Tagged = (
    VersionsCompared
    | SourceCompared
    | Renamed
    | ReadChanged
    | OptionChanged
    | ConstructShare
    | MoreSignatures
    | Recompiled
    | GuardFailed
    | FellBack
    | NotCached
    | PooledOperation
    | NothingInCommon
    | TooLittleCompared
    | Gap
    | NeedsUnknown
)
