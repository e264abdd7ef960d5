"""The flat form of three fields of a span, which databases and baseline files both use.

Released files hold these spellings, so they must never change.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence

from pytest_compiletime.model.spans import Interference

_AFTER_CLEAR = "(after a clear)"
_INTERFERENCE = {
    Interference.TRACER: "a tracer (coverage or a debugger)",
    Interference.PROFILER: "a profiler",
    Interference.TRACEMALLOC: "tracemalloc",
    Interference.COUNTER_DISPLACED: (
        "an allocator that displaced the counter (tracemalloc, started before the run and stopped in it)"
    ),
    Interference.DEBUG_LOGGING: "debug logging",
    Interference.UNKNOWN: "an unknown tool",
}


def join_code(source: str, variant: str) -> str:
    """Return the one text that holds a source digest and a variant."""
    if variant:
        return f"{source}/{variant}"
    return source


def split_code(code: str) -> tuple[str, str]:
    """Return the source digest and the variant that `join_code` has joined."""
    source, _, variant = code.partition("/")
    return sys.intern(source), sys.intern(variant)


def join_calls(calls: Sequence[str], after_clear: bool) -> list[str]:
    """Return a span's callees, with a mark among them if it was compiled after the caches were cleared."""
    if after_clear:
        return sorted([*calls, _AFTER_CLEAR])
    return list(calls)


def split_calls(calls: Sequence[str]) -> tuple[Sequence[str], bool]:
    """Return the callees and the flag that `join_calls` has joined."""
    return tuple(sys.intern(name) for name in calls if name != _AFTER_CLEAR), _AFTER_CLEAR in calls


@functools.cache
def interference_to_text(interference: Interference) -> str:
    """Return the stored names of these tools."""
    return ", ".join(sorted(_INTERFERENCE[tool] for tool in interference))


@functools.cache
def interference_from_text(text: str) -> Interference:
    """Return the tools that `interference_to_text` has named."""
    for number in range(2 ** len(_INTERFERENCE)):
        if interference_to_text(Interference(number)) == text:
            return Interference(number)
    return Interference.UNKNOWN
