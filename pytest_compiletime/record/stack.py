"""One thread's stack of open spans and passes. Cost goes to whichever is on top, so all cost is self cost.

Times here are in nanoseconds.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Mapping
from types import CodeType, MappingProxyType
from typing import TYPE_CHECKING

from pytest_compiletime.model.events import Event
from pytest_compiletime.model.phases import RECORDING_PASS
from pytest_compiletime.model.spans import Interference, Span
from pytest_compiletime.record import meters, native, pace
from pytest_compiletime.record.identity import Identity
from pytest_compiletime.record.meters import Real, count, uncounted

if TYPE_CHECKING:  # most runs take no notes
    from pytest_compiletime.model.notes import Note, Place

# Asking the system why a thread was off the CPU takes three system calls, so it is done only for this long a gap.
_WORTH_ASKING = 100_000
# The moving mean of the pace follows about this many of the latest readings.
_PACE_WINDOW = 50
# A span's own readings are mixed with the moving mean as if that were this many readings, for spans that have few.
_MOVING_MEAN_WEIGHT = 2
_NO_INPUTS: Mapping[str, int] = MappingProxyType({})


class Tally:
    """The running cost of one pass of one span. The fields are those of `Cost`."""

    __slots__ = ("allocations", "blocked", "busy", "calls", "cpu", "native", "size", "wall")

    def __init__(self) -> None:
        self.calls = self.wall = self.cpu = self.busy = self.blocked = self.allocations = self.native = 0
        self.size: int | None = None

    def add_size(self, size: int) -> None:
        """Add to the size of the pass's input, which also marks it as native."""
        self.size = (self.size or 0) + size

    def add(self, other: Tally) -> None:
        """Add all of another tally to this one."""
        self.calls += other.calls
        self.wall += other.wall
        self.cpu += other.cpu
        self.busy += other.busy
        self.blocked += other.blocked
        self.allocations += other.allocations
        self.native += other.native
        if other.size is not None:
            self.add_size(other.size)


class Need:
    """Stands for a kernel that others ask for. It gets the kernel's id when that is recorded."""

    __slots__ = ("kernel_id",)

    def __init__(self) -> None:
        self.kernel_id = ""


class OpenSpan:
    """A compilation or build in progress. Fields without a comment mean the same as in `Span`."""

    def __init__(self, compiler: str | None, identify: Callable[[], Identity], subject: object = None) -> None:
        # Adapters set these as they learn them.
        self.compiler = compiler
        self.identify = identify  # called at the end, since most tentative spans never need a name
        self.subject = subject  # the function that is being compiled, by which later hooks recognise the span
        self.cache = "off"
        self.counted = True
        self.tentative = False  # it is dropped unless the compiler shows that it has something to do
        self.inherited = ""
        self.calls: set[str] = set()
        self.needs: set[Need] = set()
        self.meets: Need | None = None  # what stands for it among the needs of others
        self.after_clear = False
        self.target = ""
        self.outline = ""  # for a kernel that is no Python function
        self.inputs: Mapping[str, int | str | CodeType] = _NO_INPUTS  # what its adapter adds to the outline
        self.options: Mapping[str, object] = _NO_INPUTS  # those that its decorator was given
        self.by_line = False  # it is part of a line profile
        self.events: tuple[Event, ...] = ()
        self.notes: list[Note] = []
        self.native_phases: frozenset[str] = frozenset()  # those whose native allocations are work
        self.native_gaps: frozenset[str] = frozenset()  # those in which a library ran that could not be counted
        self.is_rough = False  # its allocations are its work in every phase
        self.added_work: Mapping[str, int] = _NO_INPUTS  # by phase, for what cannot be counted
        self.step: str | None = None  # its phase, if it is one step of a compilation
        self.unfinished = False  # the next step may follow at once

        # The recorder sets these.
        self.id = 0
        self.parent: OpenSpan | None = None
        self.start = 0
        self.failed = False
        self.interference = Interference.NONE
        self.origin: str | None = None
        self.counting = False  # allocations reach the counter
        self.tallies: dict[tuple[str, str], Tally] = {}  # by phase and pass
        self.weights: dict[tuple[Place, tuple[str, ...], tuple[Place, ...]], int] = {}  # by place, phases and callers
        self.line_tallies: dict[tuple[str, Place], Tally] = {}  # by phase and place; no pass has their cost
        self.readings = 0
        self.log_pace_sum = 0.0  # of the logarithms of its readings
        self.helper_cpu = 0  # CPU time on other threads and in subprocesses
        self.own_outline: tuple[object, str] = None, ""  # its function's, with the inputs that it was taken for
        self.earlier: tuple[OpenSpan, Span] | None = None  # the steps that it continues

    @classmethod
    def of(cls, compiler: str | None, who: Identity) -> OpenSpan:
        """Return a span whose identity is known already."""
        return cls(compiler, lambda: who)

    def mark_as_step(self, phase: str, last: bool) -> None:
        """Make this one step of a compilation. After the `last` one, no further step is waited for."""
        self.step = phase
        self.unfinished = not last

    def tally(self, phase: str, name: str) -> Tally:
        """Return the tally of a pass, which is made on first use."""
        found = self.tallies.get((phase, name))
        if found is None:
            found = self.tallies[phase, name] = Tally()
        return found


class Level:
    """One entry of the stack: a pass of a span."""

    __slots__ = ("block", "counted", "opens_span", "phase", "span", "tally", "timed")

    def __init__(self, span: OpenSpan, phase: str, tally: Tally, counted: bool = True, timed: bool = True) -> None:
        self.span = span
        self.phase = phase
        self.tally = tally
        self.counted = counted  # its allocations are work
        self.timed = timed  # its time is gated
        self.opens_span = False  # it is the span's outermost level
        self.block: object = None  # the test's `with` block that it stands for, if any


# All that garbage collection has cost one thread so far: collections, wall time, CPU time and allocations.
GcTotals = tuple[int, int, int, int]


class Stack:
    """The levels that one thread has open, and the meters' readings when cost was last charged to one of them."""

    def __init__(self) -> None:
        self.levels: list[Level] = []
        self.watched_depth = -1  # `watcher` is called when the stack is left to this depth or a lower one
        self.watcher: Callable[[], object] = int
        # The collector's callback replaces this, and it may do so in the middle of any method here.
        self.gc: GcTotals = (0, 0, 0, 0)
        self._gc_charged = self.gc
        self._wall = self._cpu = self._allocations = self._native = 0
        self._waited: int | None = None
        self._pace_due_at_work = self._pace_due_at_cpu = 0
        self._readings = 0
        self._mean_log_pace = 0.0

    def begin(self, span: OpenSpan) -> int:
        """Take the first readings, for an outermost span. Return the wall clock."""
        self.read_pace(span, Real.cpu())
        self._waited = meters.waited()
        self._gc_charged = self.gc
        self._native = native.count()
        self._wall, self._cpu, self._allocations = Real.wall(), Real.cpu(), count()
        return self._wall

    @uncounted
    def charge(self, level: Level) -> int:
        """Charge all that has been spent since the last reading to a level. Return the wall clock.

        This runs twice for every pass, so the usual way through it is kept short.
        """
        while True:  # until the clocks have been read with no collection in between
            gc = self.gc
            wall_now, cpu_now = Real.wall(), Real.cpu()
            if gc is self.gc:
                break
        tally = level.tally
        wall = wall_now - self._wall
        cpu = cpu_now - self._cpu
        self._wall, self._cpu = wall_now, cpu_now

        if wall - cpu > _WORTH_ASKING and self._waited is not None:
            # A wait that began after the clocks were read is left over for the next stretch, where it will show.
            waiting = min(wall - cpu, (meters.waited() or self._waited) - self._waited)
            self._waited += waiting
            if level.timed:
                tally.blocked += wall - cpu - waiting
        if gc is not self._gc_charged:
            gc_wall, gc_cpu = self._charge_gc(level.span, gc)
            wall -= gc_wall
            cpu -= gc_cpu

        tally.wall += wall
        tally.cpu += cpu
        if level.timed:
            tally.busy += cpu
        allocations_now, native_now = count(), native.count()
        if level.counted:
            tally.allocations += allocations_now - self._allocations
            if native_now != self._native:
                tally.native += native_now - self._native
        self._allocations, self._native = allocations_now, native_now

        if allocations_now + native_now >= self._pace_due_at_work or cpu_now >= self._pace_due_at_cpu:
            # Only the loop's CPU time is ours. Any wait for a CPU would have fallen on the compiler anyway.
            spent = self.read_pace(level.span, cpu_now)
            recording = level.span.tally("other", RECORDING_PASS)
            recording.wall += spent
            recording.cpu += spent
            self._wall += spent
            self._cpu += spent
        return self._wall

    def read_pace(self, span: OpenSpan, cpu_now: int) -> int:
        """Time the reference loop if it is due. Return the CPU time that this took."""
        work = count() + native.count()
        if work < self._pace_due_at_work and cpu_now < self._pace_due_at_cpu:
            return 0
        self._pace_due_at_work = work + pace.ALLOCATIONS_APART
        self._pace_due_at_cpu = sys.maxsize  # not again in a collection that the loop itself sets off
        gc_before = self.gc
        log_pace = math.log(pace.measure() or 1)  # a test may have stopped the clock
        if gc_before is self.gc:  # a collection in the loop spoils the reading
            span.readings += 1
            span.log_pace_sum += log_pace
            self._readings += 1
            self._mean_log_pace += (log_pace - self._mean_log_pace) / min(self._readings, _PACE_WINDOW)
        self._pace_due_at_cpu = cpu_now + int(pace.LOOPS_APART * math.exp(self._mean_log_pace))
        (_, _, gc_cpu_before, _), (_, _, gc_cpu, _) = gc_before, self.gc
        return Real.cpu() - cpu_now - (gc_cpu - gc_cpu_before)

    def pace_of(self, span: OpenSpan) -> float:
        """Return the seconds that the reference loop took during a span, as a geometric mean."""
        log_sum = span.log_pace_sum + _MOVING_MEAN_WEIGHT * self._mean_log_pace
        return math.exp(log_sum / (span.readings + _MOVING_MEAN_WEIGHT)) / 1e9

    def add_collection(self, wall: int, cpu: int, allocations: int) -> None:
        """Note a garbage collection, which the next `charge` takes out of the pass that it has interrupted."""
        collections, all_wall, all_cpu, all_allocations = self.gc
        self.gc = collections + 1, all_wall + wall, all_cpu + cpu, all_allocations + allocations

    def _charge_gc(self, span: OpenSpan, gc: GcTotals) -> tuple[int, int]:
        """Charge the collections since the last reading to the span's `gc` phase. Return their wall and CPU time."""
        collections, wall, cpu, allocations = map(operator.sub, gc, self._gc_charged)
        self._gc_charged = gc
        self._allocations += allocations  # they are nobody's work
        tally = span.tally("gc", "gc")
        tally.calls += collections
        tally.wall += wall
        tally.cpu += cpu
        return wall, cpu


def recording_level(span: OpenSpan) -> Level:
    """Return the level that takes the cost of recording a span, which is shown but never gated."""
    return Level(span, "other", span.tally("other", RECORDING_PASS), counted=False, timed=False)
