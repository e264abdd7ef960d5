"""Meters for the CPU time that a compiler spends in other threads or in subprocesses, while its caller waits.

The wait grows with the machine's load. The helpers' CPU time does not, so that is what is gated.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable

from pytest_compiletime.record.meters import Real

if sys.platform != "win32":
    import resource

# Calling a meter starts it, and returns the function that reads the nanoseconds since.
Meter = Callable[[], Callable[[], int]]


class _Real:
    """As `meters.Real`, for the functions that only this module needs."""

    process = time.process_time_ns


class _Charged:
    """The children's CPU time that some pass has been charged with already."""

    nanoseconds = 0


def processes() -> Callable[[], int]:
    """Start metering subprocesses.

    The system keeps one sum for all children, so what another pass is charged with meanwhile is left out.
    """
    began = _children() - _Charged.nanoseconds

    def spent() -> int:
        ours = max(0, _children() - _Charged.nanoseconds - began)
        _Charged.nanoseconds += ours
        return ours

    return spent


def threads() -> Callable[[], int]:
    """Start metering the process's other threads.

    A thread that is running already is left out. It has other business, such as an earlier kernel's launch.
    """
    bystanders = {thread: _ran(thread) for thread in _running()}
    began = _Real.process() - Real.cpu()

    def spent() -> int:
        theirs = sum(max(0, _ran(thread) - before) for thread, before in bystanders.items())
        return max(0, _Real.process() - Real.cpu() - began - theirs)

    return spent


METERS: dict[str, Meter] = {"threads": threads, "processes": processes}


def _children() -> int:
    seconds = 0.0
    if sys.platform != "win32":
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = usage.ru_utime + usage.ru_stime
    return round(seconds * 1e9)


def _running() -> list[str]:
    """Return the ids of the other threads that are running just now."""
    running = []
    with contextlib.suppress(OSError):
        this_thread = _read("/proc/thread-self/stat").partition(b" ")[0].decode()
        for thread in Real.listdir("/proc/self/task"):
            # The state follows the thread's name, which is in brackets and may hold anything.
            state = _read(f"/proc/self/task/{thread}/stat").rpartition(b") ")[2][:1]
            if thread != this_thread and state == b"R":
                running.append(thread)
    return running


def _ran(thread: str) -> int:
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
