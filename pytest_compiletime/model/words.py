"""Spells times, counts and lists for a sentence."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_compiletime.model.spans import Interference

HELPERS = "the compiler's own helpers"
USE_AB = "`compiletime ab --base REF` settles it"
_TOOLS = {
    Interference.TRACER: "a tracer (coverage or a debugger)",
    Interference.PROFILER: "a profiler",
    Interference.TRACEMALLOC: "tracemalloc",
    Interference.COUNTER_DISPLACED: (
        "an allocator that displaced the counter (tracemalloc, started before the run and stopped in it)"
    ),
    Interference.DEBUG_LOGGING: "debug logging",
    Interference.UNKNOWN: "an unknown tool",
}


def duration(seconds: float | None, signed: bool = False) -> str:
    """Spell a time with two or three digits, such as `4.2 ms` or `1.36 s`. With `signed`, an increase gets a plus."""
    if seconds is None:
        return "-"
    sign = ""
    if seconds < 0:
        sign = "-"
    elif signed:
        sign = "+"
    size = abs(seconds)
    # Each bound is just under where rounding would add a digit.
    if size < 0.00995:
        return f"{sign}{size * 1000:.1f} ms"
    if size < 0.9995:
        return f"{sign}{size * 1000:.0f} ms"
    if size < 100:
        return f"{sign}{size:.2f} s"
    return f"{sign}{size:.0f} s"


def plural(number: int, noun: str) -> str:
    """Spell a count with its noun, such as `1 test` or `1,200 tests`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def first_few(names: Sequence[str], shown: int = 3) -> str:
    """List the first names, and say how many more there are."""
    text = ", ".join(names[:shown])
    if len(names) > shown:
        text += f" and {len(names) - shown:,} more"
    return text


def how_often(number: int) -> str:
    """Spell `once` or `3 times`."""
    return "once" if number == 1 else f"{number} times"


def two_of(names: Sequence[str]) -> str:
    """List the first two different names."""
    return first_few(list(dict.fromkeys(names)), shown=2)


def tools_text(interference: Interference) -> str:
    """Name the tools that were active. The result is empty if none was."""
    return ", ".join(sorted(_TOOLS[tool] for tool in interference))
