"""Where the user of a program has waited for a compiler: at each import, and at each function's first call."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_compiletime.model.phases import STEPS
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.spans import Span, is_final_step
from pytest_compiletime.model.words import duration
from pytest_compiletime.report.text import Line, table

_ROWS = 8  # without -v


class _Wait(NamedTuple):
    """A compilation that no other one asked for, with all that it pulled in."""

    span: Span
    seconds: float  # by the wall clock, so with the compiler's own startup
    compilations: int


def lines(run: Run, verbosity: int) -> Iterator[Line]:
    """Yield a table of the imports and one of the first calls, each with the longest wait first."""
    by_module: dict[str, list[_Wait]] = defaultdict(list)
    by_function: dict[str, list[_Wait]] = defaultdict(list)
    for wait in _waits(run.compilations):
        if wait.span.origin is not None:
            by_module[wait.span.origin].append(wait)
        else:
            by_function[wait.span.kernel].append(wait)

    limit = sys.maxsize if verbosity > 0 else _ROWS
    rows = []
    for module, waits in _longest_first(by_module):
        rows.append((f"  {duration(_seconds(waits))}", _compilations(waits), module))
    yield from _table(("  import", "compilations", "module"), rows, by_module, limit)

    calls = []
    for function, waits in _longest_first(by_function):
        first = _first_call(waits)
        later = duration(_seconds(waits[len(first) :]) or None)
        calls.append((f"  {duration(_seconds(first))}", later, _compilations(waits), function))
    yield from _table(("  first call", "later calls", "compilations", "function"), calls, by_function, limit)


def _waits(compilations: Sequence[Span]) -> list[_Wait]:
    """Return the waits in their order. A compilation begins after the one that it runs inside."""
    outermost: dict[int | None, Span] = {}
    seconds: dict[int, float] = defaultdict(float)
    counts: Counter[int] = Counter()
    for span in compilations:
        outer = outermost[span.id] = outermost.get(span.parent_id, span)
        seconds[outer.id] += span.self_seconds
        counts[outer.id] += 1
    return [_Wait(span, seconds[span.id], counts[span.id]) for span in compilations if span.id in counts]


def _first_call(waits: Sequence[_Wait]) -> list[_Wait]:
    """Return the first of a function's waits, with those that only took its remaining steps."""
    first = [waits[0]]
    for wait in waits[1:]:
        span = wait.span
        steps_taken = {phase for each in first for phase in each.span.costs if phase in STEPS}
        goes_on = span.stepwise and span.kernel_id == waits[0].span.kernel_id and steps_taken.isdisjoint(span.costs)
        if not goes_on and not is_final_step(span.signature):
            break
        first.append(wait)
    return first


def _table(
    heading: Sequence[str], rows: Sequence[Sequence[str]], waits: dict[str, list[_Wait]], limit: int
) -> Iterator[Line]:
    yield from table(heading, rows[:limit])
    if len(rows) > limit:
        seconds = sum(_seconds(waits[name]) for *_, name in rows[limit:])
        yield Line(f"  and {duration(seconds)} in {len(rows) - limit:,} more; -v lists them all")


def _longest_first(waits: dict[str, list[_Wait]]) -> list[tuple[str, list[_Wait]]]:
    return sorted(waits.items(), key=lambda item: -_seconds(item[1]))


def _seconds(waits: Sequence[_Wait]) -> float:
    return sum(wait.seconds for wait in waits)


def _compilations(waits: Sequence[_Wait]) -> str:
    return f"{sum(wait.compilations for wait in waits):,}"
