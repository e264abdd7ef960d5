"""The HTML report: one file that works offline. templates/report.js draws its tables and its flame view."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytest_compiletime.model.phases import OWN_PHASES, PHASES
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.spans import Span
from pytest_compiletime.model.verdicts import Comparison, CostChange, Finding, Status
from pytest_compiletime.report import pages, rankings, wording
from pytest_compiletime.report.facts import sentences
from pytest_compiletime.report.text import fitted

# Beyond these the page would be too large to open. Those that changed are kept first, and then the slowest.
_MAX_KERNELS = 15_000
_MAX_TESTS = 20_000
_NAME_WIDTH = 200


class _KernelRow(NamedTuple):
    """One kernel or build, as report.js reads it: a list, to keep the page small. Times are in milliseconds."""

    name: int  # this and the next three are positions in the list of texts
    signature: int
    compiler: int
    place: int
    test: int  # a position in the list of tests, or -1
    parent: int  # the row of the kernel that it was compiled inside, or -1
    compilations: int
    before: float | None
    after: float
    added: float | None
    change: float | None
    status: str
    phases: list[float]
    added_by_phase: list[float] | int  # 0 where it hardly moved


class _Texts:
    """The page's list of texts, in which each stands once."""

    def __init__(self) -> None:
        self.positions: dict[str, int] = {}

    def add(self, text: str) -> int:
        return self.positions.setdefault(fitted(text, _NAME_WIDTH), len(self.positions))


def render(run: Run, comparison: Comparison) -> str:
    """Return the page."""
    groups = _group_spans(run, comparison)
    phases = comparison.phases or _own_phases(run)
    return pages.page(
        "report.html",
        _data(run, comparison, groups),
        info=run.info,
        comparison=comparison,
        reasons=wording.warnings(comparison),
        notes=sentences(comparison.notes),
        wording=wording,
        groups={status: wording.by_root_cause(comparison.with_status(status)) for status in Status},
        phases=phases,
        longest=max((max(each.before, each.after) for each in phases.values()), default=0) or 1,
        left_out=max(0, len(groups) - _MAX_KERNELS),
        compilers=rankings.by_compiler(run.compilations),
    )


def _own_phases(run: Run) -> dict[str, CostChange]:
    """Return the phases of a run that was compared with nothing."""
    changes = {}
    for phase in PHASES:
        seconds = _seconds_in(run.compilations, phase)
        if seconds:
            changes[phase] = CostChange(before=0.0, after=seconds, added=0.0, steady_before=0.0, phases={})
    return changes


def _group_spans(run: Run, comparison: Comparison) -> dict[str, list[Span]]:
    """Return the spans by the id of their entry."""
    groups = defaultdict(list)
    for span in run.compilations:
        groups[span.kernel_id].append(span)
    for span in run.builds:
        # In a run that was made from a baseline, a build has its entry's id as its kernel id.
        key = span.kernel_id if span.kernel_id in comparison.entries else span.build_id
        groups[key].append(span)
    return groups


def _data(run: Run, comparison: Comparison, groups: Mapping[str, list[Span]]) -> dict[str, Any]:
    findings = {}
    for each in reversed(comparison.findings):  # so that a kernel with several shows its gravest
        findings[each.kernel_id or f"{each.test or ''} > {each.name}"] = each

    def importance(key: str) -> tuple[bool, bool, float]:
        new_or_moved = key not in comparison.entries or bool(comparison.entries[key].phases)
        return key in findings, new_or_moved, sum(span.self_seconds for span in groups[key])

    kept = heapq.nlargest(_MAX_KERNELS, groups, key=importance)
    needed_tests = {groups[key][0].test for key in kept}
    tests = heapq.nlargest(_MAX_TESTS, run.tests, key=lambda each: (each.test in needed_tests, each.build_seconds))
    test_positions = {result.test: position for position, result in enumerate(tests)}
    row_of_span = {span.id: row for row, key in enumerate(kept) for span in groups[key]}

    texts = _Texts()
    kernels = []
    for key in kept:
        first = groups[key][0]
        row = _KernelRow(
            name=texts.add(first.kernel),
            signature=texts.add(first.signature),
            compiler=texts.add(first.compiler or "build"),
            place=texts.add(f"{first.file}:{first.line}" if first.file else ""),
            test=test_positions.get(first.test or "", -1),
            parent=row_of_span.get(first.parent_id or 0, -1),
            compilations=len(groups[key]),
            before=None,
            after=_milliseconds(sum(cost.seconds for span in groups[key] for cost in span.own_costs)),
            added=None,
            change=None,
            status="new" if comparison.baseline_run else "",
            phases=[_milliseconds(_seconds_in(groups[key], phase)) for phase in OWN_PHASES],
            added_by_phase=0,
        )
        if key in comparison.entries:
            row = _with_change(row, comparison.entries[key])
        if key in findings:
            row = _with_finding(row, findings[key])
        kernels.append(row)

    test_rows = []
    for result in tests:
        name = fitted(result.test, _NAME_WIDTH)
        test_rows.append(
            [name, _milliseconds(result.build_seconds), result.compilations, result.cache_hits, result.outcome]
        )
    return {
        "phases": OWN_PHASES,
        "texts": list(texts.positions),
        "kernels": kernels,
        "tests": test_rows,
        "limit": comparison.policy.threshold,
    }


def _with_change(row: _KernelRow, change: CostChange) -> _KernelRow:
    return row._replace(
        before=_milliseconds(change.before),
        after=_milliseconds(change.after),
        added=_milliseconds(change.added),
        change=round(change.added / change.steady_before, 3) if change.steady_before else None,
        status="",
        added_by_phase=_by_phase(change.phases),
    )


def _with_finding(row: _KernelRow, finding: Finding) -> _KernelRow:
    return row._replace(
        added=_milliseconds(finding.added_seconds),
        change=None if finding.change is None else round(finding.change, 3),
        status=finding.status,
        added_by_phase=_by_phase(finding.phases),
    )


def _by_phase(added: Mapping[str, float]) -> list[float] | int:
    if not added:
        return 0
    return [_milliseconds(added.get(phase, 0.0)) for phase in OWN_PHASES]


def _seconds_in(spans: Sequence[Span], phase: str) -> float:
    return sum(span.costs[phase].seconds for span in spans if phase in span.costs)


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 1)
