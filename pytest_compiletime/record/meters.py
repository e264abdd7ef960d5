"""Clocks and counters. All readings are for the calling thread, in nanoseconds or plain counts."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from pytest_compiletime.model.runs import Clocks
from pytest_compiletime.model.spans import Interference

try:
    from pytest_compiletime.record import _counter
except ImportError:
    HAVE_COUNTER = False
else:
    HAVE_COUNTER = True

if sys.platform != "win32":
    import resource


BINARY = getattr(os, "O_BINARY", 0)
# The tool ids of sys.monitoring. Coverage moves on to a spare one (3 or 4) if its own is taken.
_TRACER_TOOL_IDS = (0, 1, 3, 4)
_PROFILER_TOOL_ID = 2
# A fine CPU clock takes a step shorter than this within that many readings. A coarse one ticks in milliseconds.
_FINE_STEP = 100_000
_CLOCK_READINGS = 200


def _is_fine(clock: Callable[[], int]) -> bool:
    """Say whether a clock takes small steps. Its stated resolution cannot tell: Windows gives 100 ns for 15.6 ms."""
    before = clock()
    for _ in range(_CLOCK_READINGS):
        reading = clock()
        if 0 < reading - before < _FINE_STEP:
            return True
        before = reading
    return False


# If not, nearly every pass would read 0 and a few a whole tick, so the wall clock stands in for it.
HAVE_CPU_CLOCK = _is_fine(time.thread_time_ns)


class Real:
    """The real clocks and file functions. freezegun and pyfakefs replace module attributes, not class attributes."""

    wall = time.perf_counter_ns
    cpu = time.thread_time_ns if HAVE_CPU_CLOCK else time.perf_counter_ns
    open = os.open
    read = os.read
    write = os.write
    close = os.close
    lseek = os.lseek
    listdir = os.listdir
    mkdir = os.mkdir
    rename = os.rename
    unlink = os.unlink
    epoch = time.time_ns() - time.perf_counter_ns()


def now() -> float:
    """Return the seconds since the epoch, by a clock that neither jumps nor can be frozen."""
    return (Real.epoch + Real.wall()) / 1e9


# Returns this thread's Python allocations so far, or always 0 with no counter.
count: Callable[[], int] = _counter.count if HAVE_COUNTER else int


def start_counting() -> None:
    """Start counting Python allocations, if the counter was built. Calling this again does nothing.

    It also has Python reuse the memory of its frames, so that time does not depend on the depth of the stack.
    """
    if HAVE_COUNTER:
        _counter.install()


def count_calls_instead() -> bool:
    """Have `count` count calls of Python and C functions from now on. Return False if there is no counter.

    Python 3.11 cannot profile another thread that is running already. `counting` is false in such a thread.
    """
    if not HAVE_COUNTER:
        return False
    threading.setprofile(_counter.profile_thread)
    _counter.count_calls()
    return True


def counting() -> bool:
    """Say whether allocations reach the counter. Stopping tracemalloc can take it out of the allocator chain."""
    return HAVE_COUNTER and _counter.alive()


def uncounted(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Return a wrapper whose allocations are not counted."""
    return _counter.uncounted(fn) if HAVE_COUNTER else fn


def waited() -> int | None:
    """Return the time that this thread has spent ready to run but without a CPU, or None if that is unknown."""
    if not HAVE_CPU_CLOCK:
        return None
    try:
        # Not kept open: a test may count descriptors, or close them all.
        fd = Real.open("/proc/thread-self/schedstat", os.O_RDONLY)
        try:
            _, waiting, turns = Real.read(fd, 128).split()
        finally:
            Real.close(fd)
        if turns == b"0":  # the kernel's statistics are switched off
            return None
        return int(waiting)
    except (OSError, ValueError):
        return None


def clocks() -> Clocks:
    """Return what this system's clocks can tell apart."""
    if not HAVE_CPU_CLOCK:
        return Clocks.WALL
    if waited() is None:
        return Clocks.CPU
    return Clocks.SCHEDULER


def peak_memory() -> int | None:
    """Return the most bytes that the process has had resident so far, or None where the system does not say."""
    peak = None
    if sys.platform != "win32":
        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return peak


def interference() -> Interference:
    """Return the tools that are watching Python code run, and so add to its work or its time."""
    found = Interference.NONE
    monitoring = getattr(sys, "monitoring", None)
    if sys.gettrace() is not None or (monitoring and any(map(monitoring.get_tool, _TRACER_TOOL_IDS))):
        found |= Interference.TRACER
    # A profiler in native code, such as memray, need not show in `sys.getprofile`.
    is_profiled = _counter.profiled() if HAVE_COUNTER else sys.getprofile() is not None
    if is_profiled or (monitoring and monitoring.get_tool(_PROFILER_TOOL_ID)):
        found |= Interference.PROFILER
    tracemalloc = sys.modules.get("_tracemalloc")
    if tracemalloc is not None and tracemalloc.is_tracing():
        found |= Interference.TRACEMALLOC
    elif HAVE_COUNTER and not counting():
        found |= Interference.COUNTER_DISPLACED
    return found
