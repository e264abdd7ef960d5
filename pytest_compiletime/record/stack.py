"""One thread's stack of open spans and passes. Cost goes to whichever is on top, so all cost is self cost.

Times here are in nanoseconds.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from pytest_compiletime.model.phases import RECORDING_PASS
from pytest_compiletime.model.spans import Interference, Span
from pytest_compiletime.record import meters, native, pace
from pytest_compiletime.record.identity import Identity
from pytest_compiletime.record.meters import Real, count

# Asking the system why a thread was off the CPU takes three system calls, so it is done only for this long a gap.
_WORTH_ASKING = 100_000
# The moving mean of the pace follows about this many of the latest readings.
_PACE_WINDOW = 50
# A span's own readings are mixed with the moving mean as if that were this many readings, for spans that have few.
_MOVING_MEAN_WEIGHT = 2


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
        self.claimed = False  # one of numba's pipelines has started in it
        self.own_options: frozenset[str] | None = None  # those that were asked for, where others can be inherited
        self.inherited = ""
        self.calls: set[str] = set()
        self.after_clear = False
        self.target = ""
        self.native_phases: frozenset[str] = frozenset()  # those whose native allocations are work
        self.native_gaps: frozenset[str] = frozenset()  # those in which a library ran that could not be counted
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
        self.readings = 0
        self.log_pace_sum = 0.0  # of the logarithms of its readings
        self.helper_cpu = 0  # CPU time on other threads and in subprocesses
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


class Level(NamedTuple):
    """One entry of the stack: a pass of a span."""

    span: OpenSpan
    phase: str
    tally: Tally
    counted: bool = True  # its allocations are work
    timed: bool = True  # its time is gated
    opens_span: bool = False  # it is the span's outermost level
    block: object = None  # the test's `with` block that it stands for, if any


class GcTotals(NamedTuple):
    """All that garbage collection has cost one thread so far."""

    collections: int = 0
    wall: int = 0
    cpu: int = 0
    allocations: int = 0


class Stack:
    """The levels that one thread has open, and the meters' readings when cost was last charged to one of them."""

    def __init__(self) -> None:
        self.levels: list[Level] = []
        self.watched_depth = -1  # `watcher` is called when the stack is left to this depth or a lower one
        self.watcher: Callable[[], object] = int
        # The collector's callback replaces this, and it may do so in the middle of any method here.
        self.gc = GcTotals()
        self._gc_charged = self.gc
        self._wall = self._cpu = self._allocations = self._native = 0
        self._waited: int | None = None
        self._pace_read_at = 0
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

    def charge(self, level: Level) -> int:
        """Charge all that has been spent since the last reading to a level. Return the wall clock."""
        while True:  # until the three meters have been read with no collection in between
            gc = self.gc
            allocations_now, wall_now, cpu_now = count(), Real.wall(), Real.cpu()
            if gc is self.gc:
                break
        span, _, tally, counted, timed, _, _ = level
        wall = wall_now - self._wall
        cpu = cpu_now - self._cpu
        allocations = allocations_now - self._allocations
        self._wall, self._cpu = wall_now, cpu_now

        if wall - cpu > _WORTH_ASKING and self._waited is not None:
            # A wait that began after the clocks were read is left over for the next stretch, where it will show.
            waiting = min(wall - cpu, (meters.waited() or self._waited) - self._waited)
            self._waited += waiting
            if timed:
                tally.blocked += wall - cpu - waiting
        if gc is not self._gc_charged:
            collected = self._charge_gc(span, gc)
            wall -= collected.wall
            cpu -= collected.cpu
            allocations -= collected.allocations

        tally.wall += wall
        tally.cpu += cpu
        native_now = native.count()
        if counted:
            tally.allocations += allocations
            tally.native += native_now - self._native
        self._native = native_now
        if timed:
            tally.busy += cpu

        if cpu_now - self._pace_read_at > pace.INTERVAL:
            # Only the loop's CPU time is ours. Any wait for a CPU would have fallen on the compiler anyway.
            spent = self.read_pace(span, cpu_now)
            recording = span.tally("other", RECORDING_PASS)
            recording.wall += spent
            recording.cpu += spent
            self._wall += spent
            self._cpu += spent
        # Read last, so that this method's own allocations are charged to nobody.
        self._allocations = count() - (self.gc.allocations - self._gc_charged.allocations)
        return self._wall

    def read_pace(self, span: OpenSpan, cpu_now: int) -> int:
        """Time the reference loop if it is due. Return the CPU time that this took."""
        if self._readings and cpu_now - self._pace_read_at <= pace.INTERVAL:
            return 0
        self._pace_read_at = cpu_now
        gc_before = self.gc
        log_pace = math.log(max(1, pace.measure()))  # a coarse clock can read 0
        if gc_before is self.gc:  # a collection in the loop spoils the reading
            span.readings += 1
            span.log_pace_sum += log_pace
            self._readings += 1
            self._mean_log_pace += (log_pace - self._mean_log_pace) / min(self._readings, _PACE_WINDOW)
        return Real.cpu() - cpu_now - (self.gc.cpu - gc_before.cpu)

    def pace_of(self, span: OpenSpan) -> float:
        """Return the seconds that the reference loop took during a span, as a geometric mean."""
        log_sum = span.log_pace_sum + _MOVING_MEAN_WEIGHT * self._mean_log_pace
        return math.exp(log_sum / (span.readings + _MOVING_MEAN_WEIGHT)) / 1e9

    def _charge_gc(self, span: OpenSpan, gc: GcTotals) -> GcTotals:
        """Charge the collections since the last reading to the span's `gc` phase, and return their cost."""
        new = GcTotals(*(now - before for now, before in zip(gc, self._gc_charged, strict=True)))
        self._gc_charged = gc
        tally = span.tally("gc", "gc")
        tally.calls += new.collections
        tally.wall += new.wall
        tally.cpu += new.cpu
        return new


def recording_level(span: OpenSpan) -> Level:
    """Return the level that takes the cost of recording a span, which is shown but never gated."""
    return Level(span, "other", span.tally("other", RECORDING_PASS), counted=False, timed=False)
