"""Puts the spans of several processes together into one run."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_compiletime.model import overlap
from pytest_compiletime.model.runs import Run, RunInfo, TestResult
from pytest_compiletime.model.spans import TUNING_SIGNATURE, UNRECORDED_SIGNATURE, Span


def assemble_run(info: RunInfo, tests: Sequence[TestResult], spans: list[Span], modules: Sequence[str]) -> Run:
    """Return a run whose spans are in the order that they began, with ids and processes that count from 1.

    The list `spans` is changed in place, so that a large run is never held twice.
    """
    spans.sort(key=lambda span: span.start)
    new_ids = {(span.process, span.id): number for number, span in enumerate(spans, 1)}
    process_numbers: dict[int, int] = {}
    for position, span in enumerate(spans):
        spans[position] = span._replace(
            id=position + 1,
            parent_id=new_ids.get((span.process, span.parent_id or 0)),
            process=process_numbers.setdefault(span.process, len(process_numbers) + 1),
        )
    return run_of_spans(info, tests, spans, modules)


def run_of_spans(info: RunInfo, tests: Sequence[TestResult], spans: Sequence[Span], modules: Sequence[str]) -> Run:
    """Return a run with these spans, sorted by their kinds."""
    compilations = [span for span in spans if span.compiler is not None]
    others = [span for span in spans if span.compiler is None]
    builds = [span for span in others if span.signature not in (TUNING_SIGNATURE, UNRECORDED_SIGNATURE)]
    tunings = tuple(span for span in others if span.signature == TUNING_SIGNATURE)
    unrecorded = tuple(span for span in others if span.signature == UNRECORDED_SIGNATURE)
    return Run(info, tests, compilations, builds, modules, tunings=tunings, unrecorded=unrecorded)


def with_totals(result: TestResult, spans: Sequence[Span]) -> TestResult:
    """Return a test's result with the totals of its spans."""
    compilations = [span for span in spans if span.compiler is not None]
    recorded = [span for span in spans if span.signature != UNRECORDED_SIGNATURE]
    return result._replace(
        build_seconds=overlap.covered_seconds((span.start, span.seconds) for span in recorded),
        compilations=len(compilations),
        cache_hits=sum(span.loaded for span in compilations),
    )
