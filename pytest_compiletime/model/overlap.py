"""Avoids counting a second twice where spans of one test ran at the same time, in threads or child processes."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate

from pytest_compiletime.model.spans import UNRECORDED_SIGNATURE, Span


def covered_seconds(intervals: Iterable[tuple[float, float]]) -> float:
    """Return for how long at least one of these intervals, each a start and a length, was running."""
    total = 0.0
    covered_until = 0.0
    for start, seconds in sorted(intervals):
        already_covered = max(0.0, covered_until - start)
        total += max(0.0, seconds - already_covered)
        covered_until = max(covered_until, start + seconds)
    return total


def without_waiting(spans: Sequence[Span]) -> list[Span]:
    """Return the spans, with each build's wait for a thread or a child to compile taken out of its self time.

    A tool that a thread or a child ran for a compilation or a build is recorded with that, so its own span is dropped.
    """
    spans = _without_recorded_tools(spans)
    compilations = sorted((span for span in spans if span.compiler), key=lambda span: span.start)
    # One test may hold thousands of builds and compilations, so a build looks only at those of its own time.
    starts = [span.start for span in compilations]
    latest_ends = list(accumulate((span.start + span.seconds for span in compilations), max))

    result = []
    for span in spans:
        if span.compiler is None:
            first = bisect_left(latest_ends, span.start)
            last = bisect_right(starts, span.start + span.seconds)
            span = _subtract_waiting(span, compilations[first:last])
        result.append(span)
    return result


def _without_recorded_tools(spans: Sequence[Span]) -> list[Span]:
    recorded = sorted((span for span in spans if span.signature != UNRECORDED_SIGNATURE), key=lambda span: span.start)
    starts = [span.start for span in recorded]
    latest_ends = [0.0, *accumulate((span.start + span.seconds for span in recorded), max)]

    def is_recorded_tool(span: Span) -> bool:
        ends_first = span.start + span.seconds <= latest_ends[bisect_right(starts, span.start)]
        return span.signature == UNRECORDED_SIGNATURE and ends_first

    return [span for span in spans if not is_recorded_tool(span)]


def _subtract_waiting(build: Span, compilations: Sequence[Span]) -> Span:
    intervals = []
    for span in compilations:
        if (span.process, span.thread) != (build.process, build.thread):
            start = max(span.start, build.start)
            end = min(span.start + span.seconds, build.start + build.seconds)
            intervals.append((start, end - start))
    waited = covered_seconds(intervals)
    if not waited:
        return build

    # It is not known in which phase the build waited, so the one with the most time off the CPU gives first.
    costs = dict(build.costs)
    for phase, cost in sorted(costs.items(), key=lambda item: item[1].cpu_seconds - item[1].seconds):
        taken = min(waited, max(0.0, cost.seconds - cost.cpu_seconds))
        blocked = max(0.0, cost.blocked_seconds - taken)
        costs[phase] = cost._replace(seconds=cost.seconds - taken, blocked_seconds=blocked)
        waited -= taken
    return build._replace(costs=costs)
