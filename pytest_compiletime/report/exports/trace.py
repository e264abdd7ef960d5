"""A run as a Chrome trace, for Perfetto.

Only the total of each phase is recorded, and not when it ran. So phases are the arguments of a slice, and not slices
themselves.
"""

from __future__ import annotations

import itertools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.spans import Span
from pytest_compiletime.model.verdicts import Comparison, Finding
from pytest_compiletime.report.text import visible

_ROUNDING = 2  # µs by which two times may differ though they were the same on the clock


class _Slice(NamedTuple):
    span: Span
    start: int  # whole µs: with fractions, a viewer's own rounding can push a child out of its parent
    end: int


def render(run: Run, comparison: Comparison) -> str:
    """Return the export."""
    spans = sorted(run.spans, key=lambda span: (span.start, -span.seconds, span.id))
    processes: dict[tuple[str, int], dict[str, list[Span]]] = defaultdict(lambda: defaultdict(list))
    for span in spans:
        processes[span.worker, span.process][span.thread].append(span)
    findings = {_subject(finding): finding for finding in comparison.findings}
    events: list[dict[str, Any]] = []
    # A viewer takes a thread with its process's number for the main one, so all numbers differ.
    numbers = itertools.count(1)
    for (worker, process), threads in sorted(processes.items()):
        pid = next(numbers)
        # Real processes count from 1. A baseline keeps neither processes nor times of day.
        title = f"{worker}, process {process}" if process else "a baseline, laid end to end: not the real order"
        events.append(_label("process_name", title, pid=pid))
        for thread, own in threads.items():
            for number, lane in enumerate(_lanes(own, spans[0].start), 1):
                where = {"pid": pid, "tid": next(numbers)}
                events.append(_label("thread_name", thread if number == 1 else f"{thread} ({number})", **where))
                events += [{**_event(each, findings), **where} for each in lane.slices]
    about = {"run": run.info.uuid, "commit": run.info.commit, "verdict": comparison.verdict}
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms", "otherData": about}, allow_nan=False) + "\n"


def _subject(finding: Finding) -> str | None:
    """Return the id of the kernel or build that a finding is about, or None for a total."""
    if finding.scope is Scope.BUILD:
        return next(iter(finding.entries), None)
    return finding.kernel_id if finding.scope is Scope.KERNEL else None


class _Lane:
    """One track. Its slices must nest."""

    def __init__(self) -> None:
        self.slices: list[_Slice] = []
        self.open: list[_Slice] = []
        self.free_from = 0

    def close_before(self, new: _Slice) -> None:
        """Close the slices that have ended by the time that a new one starts."""
        while self.open and self.open[-1].end <= new.start + (0 if self.holds(new) else _ROUNDING):
            self.free_from = max(self.free_from, self.open.pop().end)

    def holds(self, new: _Slice) -> bool:
        """Say whether a new slice belongs inside the innermost open one."""
        if not self.open or new.end > self.open[-1].end + _ROUNDING:
            return False
        top = self.open[-1].span
        return top.id == new.span.parent_id or top.compiler is None  # `parent_id` passes over builds

    def add(self, new: _Slice) -> None:
        """Add a slice, trimmed so that rounding cannot make it stick out of its parent."""
        start = self.free_from = max(new.start, self.free_from)
        end = min(new.end, self.open[-1].end) if self.open else new.end
        self.open.append(_Slice(new.span, start, max(start, end)))
        self.slices.append(self.open[-1])


def _lanes(spans: Sequence[Span], origin: float) -> list[_Lane]:
    """Lay out the spans of one thread name. Threads that share a name get a lane each where they overlap."""
    lanes: list[_Lane] = []
    for span in spans:
        start = round((span.start - origin) * 1e6)
        new = _Slice(span, start, start + round(span.seconds * 1e6))
        for lane in lanes:
            lane.close_before(new)
        fitting = [lane for lane in lanes if lane.holds(new)] or [lane for lane in lanes if not lane.open]
        if not fitting:
            fitting = [_Lane()]
            lanes += fitting
        fitting[0].add(new)
    return lanes


def _label(kind: str, name: str, **where: int) -> dict[str, Any]:
    return {"ph": "M", "name": kind, "args": {"name": visible(name)}, **where}


def _event(each: _Slice, findings: Mapping[str | None, Finding]) -> dict[str, Any]:
    span = each.span
    finding = findings.get(span.kernel_id if span.compiler else span.build_id)
    words = {
        "signature": span.signature,
        "test": span.test,
        "source": span.file and f"{span.file}:{span.line or 1}",
        "cache": span.compiler and span.cache,
        "finding": finding and f"{finding.status}: {finding.cause}",
    }
    figures = {"allocations": span.allocations, "input_size": span.input_size, "failed": span.failed or None}
    return {
        "ph": "X",
        "name": visible(span.kernel),
        "cat": visible(span.compiler or "build"),
        "ts": each.start,
        "dur": each.end - each.start,
        "args": {
            **{name: visible(text) for name, text in words.items() if text},
            **{name: value for name, value in figures.items() if value is not None},
            "self_ms": round(span.self_seconds * 1e3, 3),
            "phases_ms": {phase: round(seconds * 1e3, 3) for phase, seconds in span.phases.items()},
        },
    }
