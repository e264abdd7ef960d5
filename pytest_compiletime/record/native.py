"""Counts the allocations of the compilers' native libraries. `_native.c` says how."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from pytest_compiletime.record import meters

if TYPE_CHECKING:
    from pytest_compiletime.record.stack import OpenSpan

try:
    from pytest_compiletime.record import _native
except ImportError:
    HAVE_COUNTER = False
else:
    HAVE_COUNTER = True

# Returns this thread's native allocations so far, or always 0 with no counter.
count: Callable[[], int] = _native.count if HAVE_COUNTER else int


def count_others(without: Iterable[int] = ()) -> int:
    """Return about how many native allocations all other threads have made, but for those with these native ids."""
    if not HAVE_COUNTER:
        return 0
    return _native.count_others() - sum(map(_native.count_of, without))


def attach(library: str) -> bool:
    """Count a loaded library's allocations from now on, and say whether that worked.

    `library` is the name of its file up to a dot, such as `libnvrtc` for `libnvrtc.so.13`.
    """
    return HAVE_COUNTER and _native.attach(library)


@functools.cache
def attach_once(library: str) -> bool:
    """Do as `attach`, for a library that is loaded with its compiler. JAX compiles too often to search each time."""
    return attach(library)


@meters.uncounted
def count_in(span: OpenSpan | None, library: str, *phases: str) -> None:
    """Make a library's allocations the work of these phases of a compilation. Call this before the library runs."""
    if span is None or span.compiler is None:
        return
    if attach(library):
        span.native_phases = span.native_phases.union(phases) - span.native_gaps
    else:
        leave_out(span, *phases)


def leave_out(span: OpenSpan, *phases: str) -> None:
    """Report no native allocations for these phases of a compilation, because some of their work was not counted."""
    span.native_gaps = span.native_gaps.union(phases)
    span.native_phases -= span.native_gaps
