"""The facts that explain a verdict. The gate states them, and `report/facts.py` turns each into a sentence.

A `Detail` belongs to one finding. A `Reason` says why a verdict is inconclusive, or why there is no baseline. A `Note`
is worth knowing and changes no verdict.

A fact that code inspects has a tag, and a stored verdict keeps it as data. Databases hold its tag and the names of its
fields, so those must stay. Any other fact is only ever shown, and is stored as its sentence.
"""

import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from pytest_compiletime.model.events import Event
from pytest_compiletime.model.runs import Clocks, RunStatus
from pytest_compiletime.model.signatures import Arguments
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.spans import Interference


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
    """A fact that exists only as text: a problem that the recorder reported, or a sentence from a stored verdict."""

    text: str


class VersionsCompared(_Fact, frozen=True, tag="versions-compared"):
    """These compiler packages have another version than in the baseline. There may be none."""

    upgrades: Sequence[Upgrade]


# Details of a finding


class SourceCompared(_Fact, frozen=True, tag="source-compared"):
    """The kernel's own code is, or is not, different from the baseline's."""

    changed: bool


class NativeWork(_Fact, frozen=True):
    """The compiler's native allocations changed by this share, while the size of its input stayed the same."""

    change: float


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


class ReadsUnknown(_Fact, frozen=True):
    """The kernel's own code is unchanged, but the baseline does not record the values of these, which it reads."""

    names: Sequence[str]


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


class NewInRepeat(_Fact, frozen=True):
    """A recompilation had the same signature as the first compilation, but not the same arguments."""

    first: Arguments
    repeat: Arguments


class MadeAnew(_Fact, frozen=True):
    """A recompilation had the same arguments as the first compilation, so it was the function that was new."""


class GuardFailed(_Fact, frozen=True, tag="guard-failed"):
    """The compiler gave these reasons for compiling the function again, with this cure for the first."""

    reasons: Sequence[str]
    cure: str


class GraphBreaks(_Fact, frozen=True):
    """The function had `before` graph breaks and has `after`, among them these new ones."""

    before: int
    after: int
    new: Sequence[Event]


class FellBack(_Fact, frozen=True, tag="fell-back"):
    """The compiler has given up on the function, which runs uncompiled."""

    reason: str


class CachesCleared(_Fact, frozen=True):
    """The suite had emptied the compiler's caches before a recompilation."""


class LostCacheHit(_Fact, frozen=True):
    """The kernel was built this many times where the baseline loaded it."""

    times: int


class DroppedSignatures(_Fact, frozen=True):
    """The function is no longer compiled for these signatures, out of the `total` that the baseline has."""

    signatures: Sequence[str]
    total: int


class CompiledLess(_Fact, frozen=True):
    """The function was built this many times less than one process of the baseline built it."""

    times: int


class PooledOperation(_Fact, frozen=True, tag="pooled-operation"):
    """The kernel is one of a compiler's own operations, which are judged together."""

    compiler: str


class NewEntry(_Fact, frozen=True):
    """The baseline has no such kernel or build."""

    scope: Scope
    at_import: bool


class PullsIn(_Fact, frozen=True):
    """The kernel now needs these callees, the slowest first, and this many more of the compiler's own helpers."""

    names: Sequence[str]
    helpers: int = 0


class CompilesAgain(_Fact, frozen=True):
    """The kernel has these callees, the slowest first, and this many of the compiler's helpers compiled once more."""

    names: Sequence[str]
    helpers: int = 0


class NoLongerNeeds(_Fact, frozen=True):
    """The kernel needed these callees, and this many more of the compiler's own helpers, in the baseline."""

    names: Sequence[str]
    helpers: int = 0


class IncludesCallers(_Fact, frozen=True):
    """The finding includes what the kernel adds to the cost of these callers."""

    names: Sequence[str]


class SpreadThinly(_Fact, frozen=True):
    """A total moved through this many of its kernels or builds, none of which has a finding of its own."""

    moved: int
    total: int


class CompiledMore(_Fact, frozen=True):
    """Within a total, this callee, or with no name the compiler's helpers, compiled more often than before."""

    name: str | None
    times: int


class OrderEffect(enum.Enum):
    """What another order of the tests can do to the figures."""

    MOVES_BUILD_WORK = enum.auto()
    MOVES_CACHE_CLEAR = enum.auto()
    CHANGES_GUARDS = enum.auto()


class Reordered(_Fact, frozen=True):
    """The tests ran in another order than the baseline's, which could explain the finding."""

    effect: OrderEffect


class FreshRuns(_Fact, frozen=True):
    """The relative change in time that each fresh process measured, and whether they confirm the finding."""

    confirmed: bool
    changes: Sequence[float]


class MachineSpeed(_Fact, frozen=True):
    """The machine ran at this multiple of the baseline's speed, which the finding allows for."""

    speed: float


class MeasuredInTurn(_Fact, frozen=True):
    """`compiletime ab` measured this ratio over this many rounds."""

    ratio: Ratio
    rounds: int


class PythonCalls(_Fact, frozen=True):
    """`compiletime ab` counted this many calls of functions in the base and in the working tree."""

    before: int
    after: int


class Tolerance(enum.Enum):
    """The part of the policy that lets a regression pass."""

    IGNORE = enum.auto()
    BASIS = enum.auto()
    NET_THRESHOLD = enum.auto()


class Tolerated(_Fact, frozen=True):
    """The finding does not fail the run."""

    by: Tolerance


class OverCompilationBudget(_Fact, frozen=True):
    """A test compiled more functions than its marker allows."""

    compilations: int
    budget: int


class BudgetedKernel(_Fact, frozen=True):
    """One of the compilations that used up a test's budget."""

    name: str
    signature: str


class OverTimeBudget(_Fact, frozen=True):
    """A test's build time exceeds what its marker allows."""

    seconds: float
    budget: float


Detail = (
    Message
    | VersionsCompared
    | SourceCompared
    | NativeWork
    | Renamed
    | ReadChanged
    | ReadsUnknown
    | ConstructShare
    | MoreSignatures
    | Recompiled
    | NewInRepeat
    | MadeAnew
    | GuardFailed
    | GraphBreaks
    | FellBack
    | CachesCleared
    | LostCacheHit
    | DroppedSignatures
    | CompiledLess
    | PooledOperation
    | NewEntry
    | PullsIn
    | CompilesAgain
    | NoLongerNeeds
    | IncludesCallers
    | SpreadThinly
    | CompiledMore
    | Reordered
    | FreshRuns
    | MachineSpeed
    | MeasuredInTurn
    | PythonCalls
    | Tolerated
    | OverCompilationBudget
    | BudgetedKernel
    | OverTimeBudget
)


# Reasons for an inconclusive verdict


class RunIncomplete(_Fact, frozen=True):
    """The run was interrupted, or lost a process."""

    status: RunStatus


class MissingShard(_Fact, frozen=True):
    """These tests of the baseline ran in none of the shards that were joined."""

    tests: Sequence[str]
    shards: int


class SimulatorOn(_Fact, frozen=True):
    """numba's CUDA simulator was on, and it compiles nothing."""


class CacheMismatch(_Fact, frozen=True):
    """This many kernels were loaded from a cache on one side and built on the other."""

    kernels: int
    loaded_here: bool


class NothingInCommon(_Fact, frozen=True, tag="nothing-in-common"):
    """The run and the baseline share no compilation."""


class CompilerSilent(_Fact, frozen=True):
    """A compiler that the baseline used compiled nothing."""

    compiler: str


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


class StopCause(enum.Enum):
    """Why re-measuring ended with suspects left."""

    RUN_CUT_SHORT = enum.auto()
    ALREADY_REGRESSED = enum.auto()
    SWITCHED_OFF = enum.auto()
    NOT_SEEN_AGAIN = enum.auto()
    OUT_OF_TIME = enum.auto()
    INTERRUPTED = enum.auto()
    FAILED = enum.auto()


class OpenSuspects(_Fact, frozen=True):
    """Re-measuring neither confirmed nor refuted this many suspects."""

    suspects: int
    cause: StopCause
    budget_seconds: float
    error: str = ""  # why a fresh run failed


class NeedsUnknown(_Fact, frozen=True, tag="needs-unknown"):
    """New tests compiled these kernels first, and it is not known whether older tests need them too."""

    names: Sequence[str]
    kernel_ids: Sequence[str]  # with those of their helpers
    tests: Sequence[str]  # the older tests that may need them
    error: str = ""  # why the older tests could not be run alone


class BaseNotRecorded(_Fact, frozen=True):
    """The merge base with a branch has no stored run, and an older run cannot stand for it."""

    branch: str
    commit: str
    error: str = ""  # why it could not be measured


class StoredSuspects(_Fact, frozen=True):
    """A stored run has suspects, and cannot be measured again."""


class AbOutOfTime(_Fact, frozen=True):
    """`compiletime ab` reached its time limit before the answer was clear."""


Reason = (
    Message
    | RunIncomplete
    | MissingShard
    | SimulatorOn
    | CacheMismatch
    | NothingInCommon
    | CompilerSilent
    | TooLittleCompared
    | Gap
    | OpenSuspects
    | NeedsUnknown
    | BaseNotRecorded
    | StoredSuspects
    | AbOutOfTime
)


# Notes


class OtherPython(_Fact, frozen=True):
    """The Python minor version differs, so work was not compared."""

    before: str
    after: str


class OtherProcessMode(_Fact, frozen=True):
    """Only one side was forked, so allocations were not compared."""


class BaselineWithoutCounter(_Fact, frozen=True):
    """The baseline has no allocation counts."""


class OtherInterference(_Fact, frozen=True):
    """Allocations were not compared for this many of all pairs, since other tools were active."""

    pairs: int
    total: int
    before: Interference
    after: Interference


class OtherHardware(_Fact, frozen=True):
    """The baseline was measured on this other CPU, or on another system."""

    cpu: str


class OtherTarget(_Fact, frozen=True):
    """This many kernels were compiled for another CPU or GPU. An empty target is one that was not recorded."""

    before: str
    after: str
    kernels: int
    sizes_compared: bool  # their input sizes stood in for their native allocations


class NativeNotCounted(_Fact, frozen=True):
    """Only one side counted the native allocations of this many kernels, so their input sizes were compared."""

    kernels: int
    in_baseline: bool  # the baseline is the side that lacks them


class OtherSettings(_Fact, frozen=True):
    """The variables that change one compiler's work differ, so its kernels were compared by their number alone."""

    compiler: str
    before: Mapping[str, str]
    after: Mapping[str, str]


class OtherClocks(_Fact, frozen=True):
    """The clocks of one side or both tell less apart than those of Linux."""

    before: Clocks
    after: Clocks


class NewPackages(_Fact, frozen=True):
    """A compiler loads these packages if they are installed. Only the run has them, so `startup` was not compared."""

    names: Sequence[str]


class TestsFollowed(_Fact, frozen=True):
    """This many of the baseline's tests have another id now, such as the one that went from `before` to `after`."""

    tests: int
    before: str
    after: str


class Drawn(_Fact, frozen=True):
    """Only tests that draw their inputs at random reached these kernels and builds, so they are not gated."""

    names: Sequence[str]


class UnusedPattern(_Fact, frozen=True):
    """This pattern of names to ignore matches nothing on either side."""

    pattern: str


class OtherSetup(_Fact, frozen=True):
    """The baseline has no figures for the run's own setup, so those of the nearest were used."""

    own: str
    used: str
    save_as: str | None  # None if the baseline cannot be saved to


class OneOfSetups(_Fact, frozen=True):
    """A baseline with several setups was taken for a run, and the report is about this one."""

    shown: str
    others: Sequence[str]


class ComparedWithItself(_Fact, frozen=True):
    """The baseline's figures are those of the very run that is gated."""


class RunOfBranch(_Fact, frozen=True):
    """`git:BRANCH` stands for a run that lies this many commits before the merge base."""

    branch: str
    behind: int


class Outdated(_Fact, frozen=True):
    """These were not gated, since a change to them was accepted from a run that did not reach them."""

    names: Sequence[str]


class GrowthNotGated(_Fact, frozen=True):
    """The suite has grown past the net threshold and passes. These added most, and all of them these seconds."""

    names: Sequence[str]
    seconds: float
    of_new_tests: bool  # only new tests reach them; otherwise each is within its own limits


class StaleByGains(_Fact, frozen=True):
    """The suite has become cheaper than its baseline by this share."""

    share: float


class StaleByNewTests(_Fact, frozen=True):
    """The baseline has no figures for this share of the suite's compile time."""

    share: float


class SuiteRatio(_Fact, frozen=True):
    """`compiletime ab` measured this ratio for the whole suite, over this many rounds."""

    ratio: Ratio
    rounds: int


class Remeasured(_Fact, frozen=True):
    """This many suspects were measured again, in this many fresh runs."""

    suspects: int
    runs: int
    seconds: float


class LinesNotFound(_Fact, frozen=True):
    """The line profile of the regressions failed with this error, or with none, ran out of time."""

    budget_seconds: float
    error: str = ""


Note = (
    Message
    | VersionsCompared
    | OtherPython
    | OtherProcessMode
    | BaselineWithoutCounter
    | OtherInterference
    | OtherHardware
    | OtherTarget
    | NativeNotCounted
    | OtherSettings
    | OtherClocks
    | NewPackages
    | TestsFollowed
    | Drawn
    | UnusedPattern
    | OtherSetup
    | OneOfSetups
    | ComparedWithItself
    | RunOfBranch
    | Outdated
    | GrowthNotGated
    | StaleByGains
    | StaleByNewTests
    | Gap
    | OpenSuspects
    | Remeasured
    | SuiteRatio
    | LinesNotFound
)

Fact = Detail | Reason | Note

Tagged = (
    VersionsCompared
    | SourceCompared
    | Renamed
    | ReadChanged
    | ConstructShare
    | MoreSignatures
    | Recompiled
    | GuardFailed
    | FellBack
    | PooledOperation
    | NothingInCommon
    | TooLittleCompared
    | Gap
    | NeedsUnknown
)
