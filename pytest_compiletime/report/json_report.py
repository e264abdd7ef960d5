"""The JSON report. Its fields are a contract, so each is spelt out here, apart from the model."""

from __future__ import annotations

import json

from pytest_compiletime.gate import FirstCall
from pytest_compiletime.model.events import Event
from pytest_compiletime.model.precompiled import outcome_of
from pytest_compiletime.model.resources import Resources, resources_of
from pytest_compiletime.model.runs import Run, TestResult
from pytest_compiletime.model.spans import Span
from pytest_compiletime.model.verdicts import BlamedLine, Comparison, Finding, Measured
from pytest_compiletime.report.changes import Row, SideBySide
from pytest_compiletime.report.facts import sentences
from pytest_compiletime.report.figures import Totals

_FORMAT = 1


def render(run: Run, comparison: Comparison) -> str:
    """Return the report."""
    info = run.info
    totals = Totals(run)
    test_seconds = {test.name: test.seconds for test in totals.tests}
    document = {
        "format": _FORMAT,
        "run": info.uuid,
        "verdict": comparison.verdict,
        "failed": comparison.failed,
        "baseline": None if comparison.baseline is None else comparison.baseline.text,
        "compared": comparison.compared,
        "kernels": comparison.kernels,
        "compared_share": comparison.compared_share,
        "net_seconds": comparison.net_seconds,
        "reasons": sentences(comparison.reasons),
        "notes": sentences([*comparison.notes, *comparison.stale]),
        "stale": bool(comparison.stale),
        "new_tests": comparison.new_tests,
        "commit": info.commit,
        "branch": info.branch,
        "dirty": info.dirty,
        "status": info.status,
        "versions": {"python": info.environment.python, **info.environment.versions},
        "totals": _totals(SideBySide(totals, comparison)),
        "precompiled": _precompiled(run),
        "imports": [{"module": module, "seconds": seconds} for module, seconds in totals.imports.items()],
        "first_calls": [_first_call(call) for call in totals.first_calls],
        "findings": [_finding(finding) for finding in comparison.findings],
        "tests": [_test(result, test_seconds[result.test]) for result in run.tests],
        "builds": [_build(span) | _counting(span, totals) for span in run.builds],
        "compilations": [_compilation(span) | _counting(span, totals) for span in run.compilations],
        "unrecorded": [{"tool": span.kernel, "test": span.test, "seconds": span.seconds} for span in run.unrecorded],
    }
    return json.dumps(document, allow_nan=False) + "\n"


def _precompiled(run: Run) -> dict[str, object] | None:
    outcome = outcome_of(run)
    if outcome is None:
        return None
    misses = [{"kernel": span.kernel, "signature": span.signature, "reason": why} for span, why in outcome.misses]
    return {"hits": outcome.hits, "seconds_saved": outcome.seconds_saved, "misses": misses}


def _first_call(call: FirstCall) -> dict[str, object]:
    return {
        "kernel": call.entry.name,
        "kernel_id": call.entry.id,
        "signature": call.entry.signature,
        "seconds": call.seconds,
        "own_seconds": call.own_seconds,
        "needs": call.needs,
    }


def _totals(figures: SideBySide) -> dict[str, object]:
    totals = figures.totals
    left_out = totals.left_out
    return {
        "steady_seconds": totals.seconds,
        "seconds": totals.wall_seconds,
        "left_out": {
            "startup": left_out.startup,
            "gc": left_out.gc,
            "cache": left_out.cache,
            "duplicates": left_out.duplicates,
            "overhead": left_out.overhead,
            "waiting": left_out.waiting,
        },
        "parts": {name: _part(row) for name, row in (figures.phases | figures.besides_kernels).items()},
    }


def _part(row: Row) -> dict[str, object]:
    return {"baseline_steady_seconds": row.before, "steady_seconds": row.after, "added_seconds": row.added}


def _counting(span: Span, totals: Totals) -> dict[str, object]:
    return {"steady_seconds": span.steady_seconds, "duplicate": span.id in totals.duplicates}


def _finding(finding: Finding) -> dict[str, object]:
    return {
        "scope": finding.scope,
        "name": finding.name,
        "kernel_id": finding.kernel_id,
        "status": finding.status,
        "basis": finding.basis,
        "cause": finding.cause,
        "phase": finding.phase,
        "baseline_seconds": finding.baseline_seconds,
        "seconds": finding.seconds,
        "estimated_seconds": finding.estimated_seconds,
        "added_seconds": finding.added_seconds,
        "measured": None if finding.measured is None else _measured(finding.measured),
        "signature": finding.signature,
        "file": finding.file,
        "line": finding.line,
        "test": finding.test,
        "details": sentences(finding.details),
        "lines": [_line(line) for line in finding.lines],
    }


def _measured(measured: Measured) -> dict[str, object]:
    return {"before": measured.before, "after": measured.after, "extra": float(measured.extra)}


def _line(line: BlamedLine) -> dict[str, object]:
    return {
        "file": line.file,
        "line": line.line,
        "source": line.source,
        "added_seconds": line.added_seconds,
        "construct": line.construct or None,
    }


def _test(result: TestResult, steady_seconds: float) -> dict[str, object]:
    return {
        "test": result.test,
        "outcome": result.outcome,
        "build_seconds": result.build_seconds,
        "steady_seconds": steady_seconds,
        "compilations": result.compilations,
        "cache_hits": result.cache_hits,
        "gc_seconds": result.gc_seconds,
        "peak_memory": result.peak_memory,
        "worker": result.worker,
        "stopped_early": result.cut_short_by_dry_run or None,
    }


def _build(span: Span) -> dict[str, object]:
    return {
        "test": span.test,
        "name": span.kernel,
        "seconds": span.seconds,
        "self_seconds": span.self_seconds,
        "allocations": span.allocations,
        "phases": span.phases,
    }


def _compilation(span: Span) -> dict[str, object]:
    return {
        "id": span.id,
        "parent_id": span.parent_id,
        "test": span.test,
        "compiler": span.compiler,
        "kernel_id": span.kernel_id,
        "kernel": span.kernel,
        "signature": span.signature,
        "file": span.file,
        "line": span.line,
        "target": span.target or None,
        "cache": span.cache,
        "seconds": span.seconds,
        "self_seconds": span.self_seconds,
        "cpu_seconds": span.cpu_seconds,
        "allocations": span.allocations,
        "native_allocations": span.native_allocations,
        "input_size": span.input_size,
        "phases": span.phases,
        "failed": span.failed,
        "internal": span.internal,
        "worker": span.worker,
        "events": [_event(event) for event in span.events],
        "resources": _resources(resources_of(span)),
    }


def _resources(resources: Resources | None) -> dict[str, int] | None:
    if resources is None:
        return None
    return {
        "registers": resources.registers,
        "spill_bytes": resources.spill_bytes,
        "shared_bytes": resources.shared_bytes,
        "code_bytes": resources.code_bytes,
    }


def _event(event: Event) -> dict[str, object]:
    return {"kind": event.kind, "reason": event.reason, "file": event.file or None, "line": event.line or None}
