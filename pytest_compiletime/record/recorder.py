"""Opens and closes spans and passes, and hands each finished span to whoever listens."""

from __future__ import annotations

import functools
import gc
import itertools
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from pytest_compiletime.model.phases import INCIDENTAL_PHASES, PHASES, UNMARKED_PASS
from pytest_compiletime.model.spans import UNRECORDED_SIGNATURE, Interference, Span
from pytest_compiletime.record import meters, native
from pytest_compiletime.record.finished import to_record
from pytest_compiletime.record.guards import Guards
from pytest_compiletime.record.identity import Identity, printable
from pytest_compiletime.record.meters import Real, count
from pytest_compiletime.record.stack import Level, OpenSpan, Stack, recording_level
from pytest_compiletime.record.steps import HeldSteps

Listener = Callable[[Span], None]

LINES_VARIABLE = "COMPILETIME_LINES"  # in a line profile, the folder that files are spelt from

# With fewer open spans and passes than this, our frames are too few to be worth a walk over the stack.
_DEEPLY_NESTED = 16


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.stack = Stack()
        self.gc_began: tuple[int, int, int] | None = None  # the allocations, wall time and CPU time
        self.repeating = False


class Recorder:
    """The process's one recorder. It records only while somebody listens.

    `open` begins a span and `enter` a pass. Each returns a depth, and `leave(depth)` ends all that was begun since.
    """

    def __init__(self) -> None:
        self.listeners: tuple[Listener, ...] = ()
        self.problems: list[str] = []
        self.problem_listeners: list[Callable[[str], None]] = []
        self.watched_loggers: list[logging.Logger] = []
        self.on_open: Callable[[OpenSpan], None] | None = None  # set only in a line profile
        self.gc_nanoseconds = 0  # over all threads
        self.forks = 0  # between the first process and this one
        self.held_steps = HeldSteps(self._announce)
        self._process = _process_token()
        self._thread = _PerThread()
        self._ids = itertools.count(1)
        self._failed_places: set[str] = set()
        self._guards = Guards(self._begin_startup)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def listen(self, listener: Listener) -> None:
        """Call `listener` with each span that ends from now on."""
        self.held_steps.release_all()
        meters.start_counting()
        if not self.listeners:
            gc.callbacks.append(self._on_gc)
        self.listeners += (listener,)

    def forget(self, listener: Listener) -> None:
        """Stop calling a listener."""
        self.held_steps.release_all()
        self.listeners = tuple(other for other in self.listeners if other != listener)
        if not self.listeners and self._on_gc in gc.callbacks:
            gc.callbacks.remove(self._on_gc)

    def report(self, problem: str) -> None:
        """Mark the run with a problem, once. This is no warning, which `-W error` would turn into a failed test."""
        if problem not in self.problems:
            self.problems.append(problem)
            for listener in self.problem_listeners:
                listener(problem)

    def report_failure(self, where: str, error: Exception) -> None:
        """Mark the run with an error in our own code, once for each place."""
        if where not in self._failed_places:
            self._failed_places.add(where)
            self.report(printable(f"recording failed in {where}: {type(error).__name__}: {error}"))

    @property
    def levels(self) -> list[Level]:
        """This thread's open passes, the innermost last."""
        return self._thread.stack.levels

    @property
    def current(self) -> OpenSpan | None:
        """This thread's innermost open span."""
        levels = self._thread.stack.levels
        return levels[-1].span if levels else None

    def in_phase(self, phase: str) -> bool:
        """Say whether this thread's innermost open pass belongs to this phase."""
        levels = self._thread.stack.levels
        return bool(levels) and levels[-1].phase == phase

    def open(self, span: OpenSpan) -> int:
        """Begin a compilation or a build."""
        stack = self._thread.stack
        levels = stack.levels
        span.id = next(self._ids)
        if levels:
            stack.charge(levels[-1])
            span.parent = levels[-1].span
        if len(levels) >= _DEEPLY_NESTED:
            self._guards.headroom.make_room()
        self._note_surroundings(span)
        if self.on_open is not None:
            self.on_open(span)
        if self.held_steps.spans:
            self.held_steps.offer(span)
        if levels:
            span.start = stack.charge(recording_level(levels[-1].span))
        else:
            self._guards.enter()
            span.start = stack.begin(span)
        tally = span.tally("other", UNMARKED_PASS)
        tally.calls = 1
        level = Level(span, "other", tally)
        level.opens_span = True
        levels.append(level)
        return len(levels) - 1

    def enter(
        self, phase: str | None, name: str, size: int | None = None, counted: bool = True, timed: bool = True
    ) -> int | None:
        """Begin a pass of the open span, or return None if there is nothing to begin it in.

        With no phase, the pass stays in the current one. `counted` and `timed` say whether its allocations and its
        time are gated.
        """
        stack = self._thread.stack
        levels = stack.levels
        if not levels:
            return None
        top = levels[-1]
        # All that runs during startup is startup, such as numba's runtime, which the same passes build as a kernel.
        # Nor is anything gated inside startup that is not, such as the imports of a GPU's driver.
        in_startup = top.phase == "startup"
        if in_startup and (phase != "startup" or not top.counted):
            return None
        if phase is None:
            phase = top.phase
        tally = top.span.tally(phase, name)
        tally.calls += 1
        if size is not None:
            tally.add_size(size)
        if in_startup and tally is top.tally and counted == top.counted and timed == top.timed:
            return None  # the pass is open already
        stack.charge(top)
        levels.append(Level(top.span, phase, tally, counted, timed))
        return len(levels) - 1

    def leave(self, depth: int, failed: bool = False) -> None:
        """End every pass and span that was begun at this depth or deeper."""
        stack = self._thread.stack
        levels = stack.levels
        try:
            while len(levels) > depth:
                level = levels.pop()
                if level.opens_span:
                    level.span.failed = failed
                    self._close(stack, level)
                else:
                    stack.charge(level)
            if depth <= stack.watched_depth:
                stack.watcher()
        except Exception as error:
            del levels[depth:]
            self.report_failure("the span stack", error)

    def when_left_to(self, depth: int | None, watcher: Callable[[], object] = int) -> None:
        """Call `watcher` after each `leave` of this thread to this depth or a lower one. None stops that."""
        stack = self._thread.stack
        stack.watched_depth = -1 if depth is None else depth
        stack.watcher = watcher

    def charge_top(self) -> None:
        """Charge the innermost open pass with all that has been spent so far, before the levels are reordered."""
        stack = self._thread.stack
        stack.charge(stack.levels[-1])

    def add_size(self, size: int) -> None:
        """Add to the work of the open pass, where that is known only from its result."""
        levels = self._thread.stack.levels
        if levels and levels[-1].phase != "startup":
            levels[-1].tally.add_size(size)

    def add_helpers_cost(self, nanoseconds: int, native_allocations: int | None) -> None:
        """Charge the open pass with the cost of the threads or processes it waited for, in place of the wait."""
        stack = self._thread.stack
        if not stack.levels:  # after a fork
            return
        level = stack.levels[-1]
        if level.counted:
            if native_allocations is not None and level.phase in level.span.native_phases:
                level.tally.native += native_allocations
            elif level.span.is_rough:
                native.leave_out(level.span, level.phase)
        if not meters.HAVE_CPU_CLOCK:  # the wait counts as CPU time already
            return
        stack.charge(level)
        level.span.helper_cpu += nanoseconds
        level.tally.cpu += nanoseconds
        if level.timed:
            level.tally.busy += nanoseconds
        level.tally.blocked = 0

    def begin_unrecorded(self, tool: str) -> Callable[[], None] | None:
        """Begin to time a tool that runs outside any span, and return what ends that. Spans may open meanwhile."""
        if not self.listeners or self.levels:
            return None
        span = OpenSpan.of(None, Identity(tool, UNRECORDED_SIGNATURE))
        span.id = next(self._ids)
        span.start = Real.wall()
        return lambda: self._announce(to_record(span, Real.wall(), 0.0, self._process))

    @contextmanager
    def span(self, span: OpenSpan) -> Iterator[OpenSpan]:
        """Record a block as a compilation or a build."""
        if not self.listeners:
            yield span
            return
        depth = self.open(span)
        failed = True
        try:
            yield span
            failed = False
        finally:
            self.leave(depth, failed)

    @contextmanager
    def phase(
        self, phase: str, name: str | None = None, size: int | None = None, counted: bool = True, timed: bool = True
    ) -> Iterator[None]:
        """Record a block as a pass. A `phase` that is none of ours becomes a pass under `other`."""
        depth = self.enter(phase if phase in PHASES else "other", name or phase, size, counted, timed)
        try:
            yield
        finally:
            if depth is not None:
                self.leave(depth)

    @contextmanager
    def repeating(self) -> Iterator[None]:
        """Record what a block compiles, but have the gate leave it out."""
        before = self._thread.repeating
        self._thread.repeating = True
        try:
            yield
        finally:
            self._thread.repeating = before

    def _note_surroundings(self, span: OpenSpan) -> None:
        parent = span.parent
        span.counting = meters.counting()
        if self._thread.repeating or (parent is not None and not parent.counted):
            span.counted = False
        if parent is not None and parent.compiler is not None:
            span.interference = parent.interference
            span.origin = parent.origin
            return
        span.interference = meters.interference()
        if any(logger.isEnabledFor(logging.DEBUG) for logger in self.watched_loggers):
            span.interference |= Interference.DEBUG_LOGGING
        if span.compiler is not None:
            span.origin = _module_being_imported()

    def _close(self, stack: Stack, level: Level) -> None:
        span, levels = level.span, stack.levels
        try:
            end = stack.charge(level)
        finally:
            if not levels:
                self._guards.leave()
        if self.held_steps.spans:
            self.held_steps.release()

        if not span.tentative:
            if span.parent is not None:
                span.parent.tentative = False
            make_record = functools.partial(to_record, span, end, stack.pace_of(span), self._process)
            if span.step is None:
                self._announce(make_record())
            else:
                self.held_steps.finish(span, make_record)
        elif span.earlier is not None:
            self.held_steps.hold(*span.earlier)
        elif levels:
            _fold_into(levels[-1], span)
        if levels:
            stack.charge(recording_level(levels[-1].span))

    def _announce(self, record: Span) -> None:
        for listener in self.listeners:
            listener(record)

    def _begin_startup(self, name: str, gated: bool) -> Callable[[], None] | None:
        depth = self.enter("startup", name, counted=gated, timed=gated)
        if depth is None:
            return None
        return lambda: self.leave(depth)

    def _on_gc(self, event: str, info: dict[str, int]) -> None:
        thread = self._thread
        stack = thread.stack
        if event == "start":
            allocations, wall, cpu = thread.gc_began = count(), Real.wall(), Real.cpu()
            if stack.levels:  # this is the only chance to read the pace in the middle of a long pass or a build
                stack.read_pace(stack.levels[-1].span, cpu)
        elif thread.gc_began is not None:
            allocations, wall, cpu = thread.gc_began
            thread.gc_began = None
            elapsed = Real.wall() - wall
            self.gc_nanoseconds += elapsed
            stack.add_collection(elapsed, Real.cpu() - cpu, count() - allocations)

    def _after_fork(self) -> None:
        # The spans that were open belong to the parent, which will close them.
        self._thread.stack = Stack()
        self.forks += 1
        self._guards.reset()
        self.held_steps = HeldSteps(self._announce, holding=False)
        self._process = _process_token()


def _fold_into(caller: Level, request: OpenSpan) -> None:
    """Give the caller the time of a request that had nothing to compile.

    It is neither work nor gated time, since the kernel's first caller pays for no such look-up.
    """
    for (phase, name), tally in request.tallies.items():
        into = caller.tally
        if phase in INCIDENTAL_PHASES:
            into = caller.span.tally(phase, name)
            into.calls += tally.calls
        into.wall += tally.wall
        into.cpu += tally.cpu


def _process_token() -> int:
    """Return a number that tells processes apart, as a pid cannot across machines. It leaves `random` alone."""
    return int.from_bytes(os.urandom(6))


def _module_being_imported() -> str | None:
    frame: FrameType | None = sys._getframe()
    # A doctest, and a text that `exec` runs, look like a module. But they have no file.
    while frame is not None and (frame.f_code.co_name != "<module>" or frame.f_code.co_filename.startswith("<")):
        frame = frame.f_back
    if frame is None:
        return None
    name = frame.f_globals.get("__name__")
    # A process's own script is not being imported. It is called __main__, or in xdist's workers __channelexec__.
    if isinstance(name, str) and not (name.startswith("__") and name.endswith("__")):
        return name
    return None


recorder = Recorder()
