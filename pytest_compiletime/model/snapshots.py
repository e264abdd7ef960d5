"""A snapshot: a run with the effects of test order, workers and repeats taken out. A baseline has one a setup."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from pytest_compiletime.model.events import Event, EventKind, of_kind
from pytest_compiletime.model.resources import Resources
from pytest_compiletime.model.runs import Outcome, RunInfo
from pytest_compiletime.model.spans import CACHE_HITS, Interference
from pytest_compiletime.model.tunings import Tuning

STARTUP_ID = "startup"  # the id and the name of the one entry that holds all one-time costs


class Scope(StrEnum):
    """What an entry or a finding is about. An entry has one of the first three."""

    KERNEL = "kernel"
    BUILD = "build"
    STARTUP = "startup"
    TEST = "test"
    MODULE = "module"
    PHASE = "phase"
    SUITE = "suite"


class PhaseCost(NamedTuple):
    """What the gate keeps of one phase. The times mean the same as in `Cost`."""

    seconds: float
    busy_seconds: float
    blocked_seconds: float
    work: int | None  # the input size of a native phase, and the allocations of any other
    native: bool
    native_allocations: int | None = None
    rough_work: int | None = None

    @property
    def steady_seconds(self) -> float:
        """Its time without waiting for a CPU."""
        return self.busy_seconds + self.blocked_seconds


class Member(NamedTuple):
    """One of the functions that share a kernel's id, such as the closures from one factory. Most kernels have one.

    Fields without a comment mean the same as in `Span`.
    """

    phases: Mapping[str, PhaseCost]
    pace: float
    source: str = ""
    variant: str = ""
    failed: bool = False
    cache: str = "off"
    test: str | None = None
    parent: str | None = None  # the id of the kernel that pulled it in
    calls: Sequence[str] = ()
    inherited: str = ""
    interference: Interference = Interference.NONE
    origin: str | None = None
    collector: str | None = None
    pace_reliable: bool = True  # False if the reference loop was timed too seldom, as during one long native call
    stepwise: bool = False
    after_clear: bool = False
    target: str = ""
    outline: str = ""
    events: Sequence[Event] = ()
    resources: Resources | None = None
    needs: str | None = None
    cached_phases: Sequence[str] = ()  # those that a second process is known to load from a disk cache
    # `accept` sets these two in a baseline, where a run of only some tests could not tell all.
    outdated: bool = False  # its figures are from before an accepted change; `source` is the new one, if known
    dropped: bool = False  # its test needs it no longer, though one that did not run may
    retired: bool = False  # a dropped helper that no test needs, though a kernel on another branch may

    @property
    def code(self) -> tuple[str, str, bool]:
        """The key that tells it from the other members of its kernel."""
        return self.source, self.variant, self.failed

    @property
    def payer(self) -> str | None:
        """The test that paid for it, or outside the tests, the module whose import did."""
        return self.test or self.origin

    @property
    def seconds(self) -> float:
        """Its wall time."""
        return sum(cost.seconds for cost in self.phases.values())

    @property
    def steady_seconds(self) -> float:
        """Its time without waiting for a CPU."""
        return sum(cost.steady_seconds for cost in self.phases.values())

    @property
    def is_rough(self) -> bool:
        """Whether its work varies a little from run to run."""
        return any(cost.rough_work is not None for cost in self.phases.values())

    @property
    def is_recompiled(self) -> bool:
        """Whether it was compiled because something that an earlier compilation had assumed no longer held."""
        return bool(self.events and of_kind(self.events, EventKind.RECOMPILE))

    @property
    def loaded(self) -> bool:
        """Whether it came out of a cache."""
        return self.cache in CACHE_HITS


class Occurrence(NamedTuple):
    """One compilation of a kernel, and where it happened. `member` holds its own figures, test and parent."""

    process: int
    worker: str
    member: Member
    span_ids: Sequence[int] = ()  # several where its steps were recorded apart


class Entry(NamedTuple):
    """One kernel, one build of one test, or the run's startup, however often it came up."""

    scope: Scope
    id: str
    compiler: str | None
    name: str
    members: Sequence[Member]
    signature: str = ""
    file: str | None = None
    line: int | None = None
    internal: bool = False
    times_compiled: int = 1  # in all processes together; a load from a cache does not count
    most_in_process: int = 1  # the most times that one process compiled it
    in_file: bool | None = None  # as in `Code`; None where it is as expected
    occurrences: Sequence[Occurrence] = ()  # not kept in a baseline file
    former_id: str = ""  # its id in older baselines, if that is another; not kept either


class Acceptance(NamedTuple):
    """The note that `compiletime accept` leaves in a baseline."""

    when: str
    commit: str | None
    reason: str
    names: Sequence[str]
    entry: str | None = None  # the id of the one kernel or build that it is about
    change: str = ""  # from what to what, in words


class Snapshot(NamedTuple):
    """The entries of one run, or of one setup of a baseline, by id."""

    info: RunInfo
    entries: Mapping[str, Entry]
    tests: Sequence[str]  # those that passed, in order
    modules: Sequence[str] = ()
    accepted: Sequence[Acceptance] = ()
    not_passed: Mapping[str, Outcome] = {}  # a baseline file keeps only the skipped ones
    deselected: Sequence[str] | None = None  # as in `Run`; not kept in a baseline file
    drawing: Sequence[str] = ()  # the tests that draw their inputs at random
    stopped_early: frozenset[str] = frozenset()  # those of `tests` that did not run all of their lines
    tunings: Sequence[Tuning] = ()

    def members_by_name(self) -> dict[str, list[Member]]:
        """Return the members of all signatures of each function."""
        members: dict[str, list[Member]] = {}
        for entry in self.entries.values():
            members.setdefault(entry.name, []).extend(entry.members)
        return members


Setups = Mapping[str, Snapshot]  # all that a baseline holds, by the name of each setup
