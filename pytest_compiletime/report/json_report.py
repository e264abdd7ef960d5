"""The JSON report. Its fields are a contract, so each is spelt out here, apart from the model."""

from __future__ import annotations

import json

from pytest_compiletime.model.runs import Run, TestResult
from pytest_compiletime.model.spans import Span
from pytest_compiletime.model.verdicts import Comparison, Finding
from pytest_compiletime.report.facts import sentences

_FORMAT = 1


def render(run: Run, comparison: Comparison) -> str:
    """Return the report."""
    info = run.info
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
        "findings": [_finding(finding) for finding in comparison.findings],
        "tests": [_test(result) for result in run.tests],
        "builds": [_build(span) for span in run.builds],
        "compilations": [_compilation(span) for span in run.compilations],
    }
    return json.dumps(document, allow_nan=False) + "\n"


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
        "signature": finding.signature,
        "file": finding.file,
        "line": finding.line,
        "test": finding.test,
        "details": sentences(finding.details),
    }


def _test(result: TestResult) -> dict[str, object]:
    return {
        "test": result.test,
        "outcome": result.outcome,
        "build_seconds": result.build_seconds,
        "compilations": result.compilations,
        "cache_hits": result.cache_hits,
        "gc_seconds": result.gc_seconds,
        "peak_memory": result.peak_memory,
        "worker": result.worker,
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
    }
