"""What the gate is asked (a policy) and what it answers (a comparison, with its findings and its verdict)."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from pytest_compiletime.model.changes import Changes
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Scope

if TYPE_CHECKING:  # an xdist worker reads a policy, and has no use for the facts
    from pytest_compiletime.model.facts import Detail, Note, Reason

# The name of the total over all entries of a scope. Users type these names after `compiletime accept`.
TOTAL_NAMES = {Scope.KERNEL: "all kernels", Scope.BUILD: "all builds"}


class Verdict(StrEnum):
    """The outcome of gating a run."""

    PASS = "pass"
    REGRESSED = "regressed"
    INCONCLUSIVE = "inconclusive"
    NO_BASELINE = "no-baseline"


class FailOn(StrEnum):
    """What a user can ask to fail the run."""

    REGRESSED = "regressed"
    INCONCLUSIVE = "inconclusive"
    NO_BASELINE = "no-baseline"
    NEW_TEST = "new-test"
    STALE = "stale"
    SPILL = "spill"


class Status(StrEnum):
    """What a finding means, in the order that reports list them. An inconclusive finding is a suspect."""

    REGRESSED = "regressed"
    INCONCLUSIVE = "inconclusive"
    TOLERATED = "tolerated"  # a regression that the policy lets pass
    NOTICE = "notice"  # a change in time alone that is too small to prove, or a spill that may not fail the run
    IMPROVED = "improved"

    @property
    def blames(self) -> bool:
        """Whether a finding with this status holds its entries to be slower, for certain or not."""
        return self in (Status.REGRESSED, Status.INCONCLUSIVE)

    @property
    def is_proven(self) -> bool:
        """Whether a finding with this status is beyond doubt."""
        return self not in (Status.INCONCLUSIVE, Status.NOTICE)


class Basis(StrEnum):
    """The kind of evidence behind a finding."""

    COUNT = "count"
    WORK = "work"
    TIME = "time"


class Cause(StrEnum):
    """Why a cost changed. docs/reference/data.md describes each."""

    MORE_WORK = "more-work"
    NEW_SIGNATURE = "new-signature"
    NEW_KERNEL = "new-kernel"
    RECOMPILED = "recompiled"
    CACHE_MISS = "cache-miss"
    SLOWER = "slower"
    BUDGET = "budget"
    DROPPED = "dropped"
    GRAPH_BREAK = "graph-break"
    FALLBACK = "fallback"
    SPILL = "spill"
    FIRST_CALL = "first-call"
    IMPORT = "import"
    CACHE_LOST = "cache-lost"
    AUTOTUNE = "autotune"

    @property
    def is_wait(self) -> bool:
        """Whether it is about what a library's user waits for, which is no part of the suite's own compile time."""
        return self in (Cause.FIRST_CALL, Cause.IMPORT, Cause.CACHE_LOST, Cause.AUTOTUNE)


class Policy(NamedTuple):
    """The user's limits. A regression exceeds both `threshold`, which is relative, and `min_delta`, in seconds."""

    threshold: float = 0.10
    min_delta: float = 0.020
    fail_on: Sequence[FailOn] = (FailOn.REGRESSED, FailOn.INCONCLUSIVE)
    net_threshold: float | None = None  # regressions are tolerated until the whole suite has grown by more than this
    ignore: Sequence[str] = ()  # patterns of the kernels and builds whose regressions are tolerated
    basis: Sequence[Basis] = tuple(Basis)  # the kinds of evidence that may fail a run

    def is_exceeded(self, added_seconds: float, baseline_seconds: float, threshold: float | None = None) -> bool:
        """Say whether a change exceeds both limits. `threshold` is a marker's, in place of the policy's own."""
        relative = self.threshold if threshold is None else threshold
        return added_seconds > self.min_delta and added_seconds > relative * baseline_seconds


class LineRole(StrEnum):
    """Why a line is to blame for a finding."""

    NEW = "new"  # it was added or edited
    CALL = "call"  # it asks for a compilation that the baseline did not have
    BREAK = "break"  # it is a new graph break
    KNOWN = "known"  # the baseline has it, or may have, but it costs more now


class BlamedLine(NamedTuple):
    """One line of the user's source, with its part of a finding's `added_seconds`."""

    file: str
    line: int
    source: str
    added_seconds: float
    role: LineRole = LineRole.KNOWN
    construct: str = ""  # what it is that costs, such as `np.sort`, or the name of a callee


class ListedLine(NamedTuple):
    """One line of a regressed function, with its estimated parts of a finding's figures.

    A cost that has no line, such as that of boxing, has only `construct`, and the rest of the cost not even that.
    """

    file: str
    line: int
    source: str  # with its indentation
    baseline_seconds: float = 0.0
    added_seconds: float = 0.0
    is_new: bool = False
    construct: str = ""


class Measured(NamedTuple):
    """The times behind a finding, without waiting for a CPU. A side is None if it has no figure to set beside."""

    before: float | None
    after: float | None
    extra: float = 0.0  # in the compilations that the baseline did not have, which `after` leaves out


class Finding(NamedTuple):
    """One difference between a run and its baseline, or one exceeded budget."""

    scope: Scope
    name: str
    status: Status
    basis: Basis
    cause: Cause
    baseline_seconds: float | None  # measured wall time
    seconds: float | None  # likewise; for more or fewer signatures, the baseline's time with or without them
    estimated_seconds: float | None = None  # `baseline_seconds` plus `added_seconds`
    phase: str | None = None  # the one that moved most
    kernel_id: str | None = None
    signature: str | None = None
    file: str | None = None
    line: int | None = None
    test: str | None = None
    change: float | None = None  # relative, on the finding's basis
    added_seconds: float = 0.0  # estimated, at the speed of the baseline's machine
    limit: float | None = None  # the relative limit that it exceeded
    phases: Mapping[str, float] = {}  # `added_seconds`, by phase
    details: "Sequence[Detail]" = ()
    entries: Sequence[str] = ()  # the ids of all entries that it covers, which `accept` takes over
    grew_most: str | None = None  # for a total, the name of the kernel or build that added most
    internal: bool = False  # it is about one of the compiler's own helpers or operations
    lines: Sequence[BlamedLine] = ()  # the largest first
    measured: Measured | None = None  # None for a budget, and in a verdict from release 0.1
    listing: Sequence[ListedLine] = ()  # in the order of the source

    @property
    def subject(self) -> str:
        """The id of the one kernel or build that it is about. It is empty for a total."""
        if self.scope is Scope.BUILD:
            own = [key for key in self.entries if key.endswith(f" > {self.name}")]
            return next((key for key in own if key.startswith(f"{self.test} > ")), own[0] if own else "")
        return self.kernel_id or ""


class Difference(NamedTuple):
    """One property of the environment that differs between the baseline and the run."""

    what: str
    before: str
    after: str


class Comparison(NamedTuple):
    """The gate's whole answer. With the run, it is all that a report needs."""

    verdict: Verdict
    policy: Policy
    failed: bool  # the policy makes this a failure
    baseline: Reference | None = None
    can_accept: bool = False  # `compiletime accept` could change that baseline
    baseline_run: str | None = None  # its UUID; None if there was nothing to compare with
    baseline_commit: str | None = None
    # Where a baseline file was, so that `accept` finds it from any folder and in any checkout.
    baseline_file: str | None = None  # absolute
    baseline_in_repository: str | None = None
    compared: int = 0  # kernels that both sides have
    kernels: int = 0  # in the run
    baseline_kernels: int = 0
    builds_compared: int = 0
    # These three are None if there was no baseline, and in a verdict from release 0.1.
    compared_share: float | None = None  # of the baseline's time that the selection should have reached
    net_seconds: float | None = None  # the estimated change of the whole suite, gains included
    net_change: float | None = None  # the same, relative to the baseline
    findings: Sequence[Finding] = ()
    reasons: "Sequence[Reason]" = ()
    notes: "Sequence[Note]" = ()
    stale: "Sequence[Note]" = ()  # why the baseline should be refreshed
    new_tests: Sequence[str] = ()  # those that the baseline lacks, and that compile or build something
    appeared: Sequence[str] = ()  # kernels that only new tests reach
    vanished: Sequence[str] = ()  # kernels that are no longer compiled
    unreached: Sequence[str] = ()  # functions and builds whose code is there, and that no test reached; largest first
    differences: Sequence[Difference] = ()
    changes: Changes = Changes()

    def with_status(self, status: Status) -> list[Finding]:
        """Return the findings that have this status."""
        return [finding for finding in self.findings if finding.status is status]

    @property
    def suspects(self) -> list[Finding]:
        """The findings that only fresh runs can decide."""
        return self.with_status(Status.INCONCLUSIVE)


class Judged(NamedTuple):
    """A run and its verdict, which is all that a report needs."""

    run: Run
    comparison: Comparison
