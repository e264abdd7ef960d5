"""Past commits, and what `compiletime bisect` and `compiletime backfill` find out about them."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.model.verdicts import Comparison, Finding


class Commit(NamedTuple):
    """One commit of the user's repository."""

    hash: str
    parents: Sequence[str]
    date: str  # when it was committed, spelled like `RunInfo.started`
    subject: str


class Obstacle(enum.Enum):
    """Why a commit gives no figures, or none that can be trusted."""

    NO_FOLDER = enum.auto()
    SETUP_FAILED = enum.auto()
    NO_RUN = enum.auto()
    FOREIGN_IMPORT = enum.auto()
    NOT_COLLECTED = enum.auto()
    CUT_SHORT = enum.auto()
    NO_TESTS = enum.auto()
    TEST_FAILED = enum.auto()
    TEST_SKIPPED = enum.auto()
    TEST_MISSING = enum.auto()
    NOT_COMPILED = enum.auto()
    INCONCLUSIVE = enum.auto()


class Skip(NamedTuple):
    """The reason to pass over a commit. `detail` is the test, the file or the message that goes with it."""

    obstacle: Obstacle
    detail: str = ""


class Growth(NamedTuple):
    """How much what is being bisected has grown at a commit, since the good end."""

    added_seconds: float
    is_bad: bool


class Aim(NamedTuple):
    """The regression between the two ends that a bisection follows."""

    findings: Sequence[Finding]  # one for each signature, the largest first
    asked_for: str | None  # the full name of the user's KERNEL
    others: Sequence[str]  # the names of what else has regressed
    tests: Sequence[str] | None  # those that reach it; None if it takes all


class NoRegression(NamedTuple):
    """The two ends do not differ in a way that one run a commit could find."""

    good: Commit
    bad: Commit
    kernel: str | None
    comparison: Comparison
    slower: Sequence[Finding]  # by time alone
    others: Sequence[str]  # the names of what has regressed, if `kernel` has not
    is_new: bool  # only tests that did not pass at the good end reach `kernel`
    failed_tests: Sequence[str]  # at either end


class Undecided(NamedTuple):
    """The first bad commit is one of several, of which all but the last were skipped."""

    candidates: Sequence[Commit]


class Found(NamedTuple):
    """The first bad commit."""

    commit: Commit
    name: str  # of what has regressed
    before_seconds: float  # added since the good end, by the last good commit
    after_seconds: float  # the same, by this commit
    end_seconds: float  # the same, by the bad end
    is_creep: bool  # its own step is within the limits
    grew_later: bool  # what came after it exceeds the limits too
    merged_by: Commit | None = None  # the merge that brought it in
    candidates: Sequence[Commit] = ()  # for a merge, those of its branch among which skips left no way to choose


class Backfilled(NamedTuple):
    """How many commits a backfill has recorded, found recorded, and skipped."""

    recorded: int
    present: int
    skipped: int
