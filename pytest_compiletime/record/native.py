"""Counts the allocations of the compilers' native libraries."""

from __future__ import annotations

from collections.abc import Callable

# Returns this thread's native allocations so far.
count: Callable[[], int] = int
