"""What the commands `explain`, `audit-cache` and `doctor` find out."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.model.lines import Breakdown, FunctionChange
from pytest_compiletime.model.spans import Span


class ProfileRow(NamedTuple):
    """The cost of one function or package. Seconds are under the profiler, which slows Python calls most."""

    seconds: float = 0.0
    calls: int = 0
    caller: str | None = None  # for a function of the standard library, the nearest one outside it


class TrapKind(enum.Enum):
    """A known way for a compiler to waste time."""

    STACK_INSPECTION = enum.auto()
    MODULE_SCAN = enum.auto()
    SOURCE_FORMATTING = enum.auto()
    REPEATED_VALIDATION = enum.auto()
    ONE_LIBRARY = enum.auto()


class Trap(NamedTuple):
    """A trap that a profile shows."""

    kind: TrapKind
    share: float  # of the profile's time
    name: str  # of the function or package that gives it away
    calls: int
    caller: str | None = None


class Profile(NamedTuple):
    """Where the time of one kernel's compilations went."""

    seconds: float
    packages: Mapping[str, ProfileRow]
    functions: Mapping[str, ProfileRow]
    traps: Sequence[Trap]


class Explained(NamedTuple):
    """One kernel or build on one side: in the working tree, or in a base."""

    name: str  # of the side
    profile: Profile
    by_line: Breakdown | None  # None for a build
    failed_tests: Sequence[str] = ()
    compile_failed: bool = False

    @property
    def has_lines(self) -> bool:
        """Whether its adapter, or that of a callee, has placed any of its cost."""
        return self.by_line is not None and self.by_line.placed_seconds > 0


class Explanation(NamedTuple):
    """All that `compiletime explain` has found."""

    span: Span
    head: Explained
    base: Explained | None
    changes: Sequence[FunctionChange] | None  # if both sides have lines


class CacheMiss(NamedTuple):
    """A kernel that asked to be cached, and that the warm run of an audit compiled again."""

    span: Span  # its first compilation in the warm run
    seconds_lost: float
    reason: str | None  # as its adapter gave it
    in_cold_run: bool  # False if the cold run had no kernel with its id
    changed_reads: Sequence[str] = ()  # the globals that it reads, and that had other values in the cold run


class Audit(NamedTuple):
    """The outcome of running a suite with empty caches, and again with what that run saved."""

    cold_seconds: float
    warm_seconds: float
    cached_kernels: int  # how many asked to be cached
    hits: int
    misses: Sequence[CacheMiss]  # the costliest first


class CompilerStatus(NamedTuple):
    """Whether one installed compiler could be hooked."""

    compiler: str
    version: str | None = None
    hooks_installed: int = 0
    hooks_missing: int = 0
    import_error: str | None = None


class RecordingStatus(NamedTuple):
    """What can be recorded in this environment."""

    compilers: Sequence[CompilerStatus]
    not_installed: Sequence[str]
    problems: Sequence[str]
    counter: bool
    tells_waiting_from_sleeping: bool
    database_problem: str | None
    unrecorded: Sequence[str] = ()  # the installed compilers that have no adapter


class Noise(NamedTuple):
    """How much one probe's figures vary between fresh processes, and so what the gate can see. All are fractions."""

    wall_time: float
    steady_time: float  # without waiting, and corrected for the machine's speed
    work: float | None  # None without the allocation counter
    visible_in_work: float | None
    visible_in_time: float
    time_margin: float
    will_often_remeasure: bool
