"""The figures of a comparison, whether or not they make a finding. Seconds are without waiting for a CPU."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

# Besides the phases of kernels, the change of the whole suite can lie in these.
BUILDS = "builds"
STARTUP = "startup"


class Standing(StrEnum):
    """What the gate could do with a kernel or build, in the order that reports list them."""

    COMPARED = "compared"
    NEW = "new"  # the baseline lacks it, and it is charged to the change
    GONE = "gone"  # the run needs it no longer, and that is a gain
    NO_WORK = "no-work"  # both sides have it, but none of its work means the same on both
    CACHE = "cache"  # one side loaded it from a cache, and the other built it
    IGNORED = "ignored"
    UNGATED = "ungated"  # only new tests or random inputs reach it
    UNMATCHED = "unmatched"  # it is the run's, and has no counterpart for another reason
    UNREACHED = "unreached"  # it is the baseline's, and the run has no counterpart


class GoneKernel(NamedTuple):
    """What to call a kernel or build that the run has no record of."""

    name: str
    signature: str
    compiler: str | None
    function: str  # for a helper, the function that pulled it in


class EntryChange(NamedTuple):
    """How one kernel or build compares."""

    standing: Standing
    before: float | None = None  # measured
    added: float | None = None  # its estimated part of the whole suite's change; None if it has no part in that
    phases: Mapping[str, float] = {}  # `added`, by phase; empty where it hardly moved
    uncompared: Sequence[str] = ()  # the phases whose work could not be compared
    gone: GoneKernel | None = None


class Changes(NamedTuple):
    """All figures of a comparison that the run itself does not have."""

    entries: Mapping[str, EntryChange] = {}  # by id; a kernel of the run that is not here is unmatched
    before: Mapping[str, float] = {}  # by phase, of the baseline's kernels that have a counterpart or are gone
    added: Mapping[str, float] = {}  # by phase, and under BUILDS and STARTUP; these add up to the net change
    unreached: int = 0  # how many of the baseline's other kernels there are
    unreached_seconds: float = 0.0
    suite_seconds: float | None = None  # what the net change is relative to, with startup and the kernels of new tests
