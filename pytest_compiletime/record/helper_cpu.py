"""Meters for what a compiler spends in other threads or in subprocesses, while its caller waits.

The wait grows with the machine's load. The helpers' CPU time does not, so that is what is gated.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from pytest_compiletime.record import native
from pytest_compiletime.record.meters import Real

if sys.platform != "win32":
    import resource


class Spent(NamedTuple):
    """What the helpers have spent."""

    nanoseconds: int
    native_allocations: int | None = None  # None where they cannot be told from those of others


# Calling a meter starts it, and returns the function that reads what has been spent since.
Meter = Callable[[], Callable[[], Spent]]


class _Real:
    """As `meters.Real`, for the functions that only this module needs."""

    process = time.process_time_ns


class _Charged:
    """The children's CPU time that some pass has been charged with already."""

    nanoseconds = 0


class _Threads:
    """What the meters of threads know together."""

    of_compilers: ClassVar[set[int]] = set()  # those that were started while a meter ran
    open_meters: ClassVar[set[object]] = set()
    latest_meter: object = None


def processes() -> Callable[[], Spent]:
    """Start metering subprocesses.

    The system keeps one sum for all children, so what another pass is charged with meanwhile is left out.
    """
    began = _children() - _Charged.nanoseconds

    def spent() -> Spent:
        ours = max(0, _children() - _Charged.nanoseconds - began)
        _Charged.nanoseconds += ours
        return Spent(ours)

    return spent


def threads() -> Callable[[], Spent]:
    """Start metering the process's other threads.

    A thread that is running already is left out, since it has other business, such as an earlier kernel's launch. One
    that a compiler has started is not: it may just not have gone back to sleep yet.
    """
    known = _all_threads()
    others = known - _Threads.of_compilers - {threading.get_native_id()}
    bystanders = {thread: _ran(thread) for thread in others if _is_running(thread)}
    began = _Real.process() - Real.cpu()
    allocations = native.count_others(bystanders)
    meter = _Threads.latest_meter = object()
    is_alone = not _Threads.open_meters
    _Threads.open_meters.add(meter)

    def spent() -> Spent:
        _Threads.open_meters.discard(meter)
        _Threads.of_compilers.update(_all_threads() - known)
        theirs = sum(max(0, _ran(thread) - before) for thread, before in bystanders.items())
        nanoseconds = max(0, _Real.process() - Real.cpu() - began - theirs)
        if not is_alone or _Threads.latest_meter is not meter:  # two compilations have shared the threads
            return Spent(nanoseconds)
        return Spent(nanoseconds, max(0, native.count_others(bystanders) - allocations))

    return spent


METERS: dict[str, Meter] = {"threads": threads, "processes": processes}


def _children() -> int:
    seconds = 0.0
    if sys.platform != "win32":
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = usage.ru_utime + usage.ru_stime
    return round(seconds * 1e9)


def _all_threads() -> set[int]:
    with contextlib.suppress(OSError):
        return set(map(int, Real.listdir("/proc/self/task")))
    return set()


def _is_running(thread: int) -> bool:
    # The state follows the thread's name, which is in brackets and may hold anything.
    return _read(f"/proc/self/task/{thread}/stat").rpartition(b") ")[2].startswith(b"R")


def _ran(thread: int) -> int:
    return int(_read(f"/proc/self/task/{thread}/schedstat").partition(b" ")[0] or 0)


def _read(path: str) -> bytes:
    """Return the start of a file under /proc, or nothing once its thread has ended."""
    with contextlib.suppress(OSError):
        fd = Real.open(path, os.O_RDONLY)
        try:
            return Real.read(fd, 128)
        finally:
            Real.close(fd)
    return b""
