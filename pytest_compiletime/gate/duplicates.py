"""Finds the compilations and builds that the figures leave out, so that each kernel counts as in the gate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_compiletime.gate import snapshot
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.spans import Span


def find_duplicates(run: Run) -> set[int]:
    """Return the ids of the spans that only repeat another.

    Those are what a second process compiled as well, the loads of a kernel that the run also built, and all of a test's
    later attempts. A recompilation within one process is no duplicate, since one process would pay for it too.
    """
    duplicates = set()
    by_kernel: dict[str, list[Span]] = defaultdict(list)
    for span in run.compilations:
        if span.counted:
            by_kernel[span.kernel_id].append(span)
        else:
            duplicates.add(span.id)
    for spans in by_kernel.values():
        if len(spans) > 1:
            duplicates.update({span.id for span in spans}.difference(_standing_for_all(spans)))

    first_workers: dict[str, str] = {}
    for span in run.builds:
        if not span.counted or span.worker != first_workers.setdefault(span.build_id, span.worker):
            duplicates.add(span.id)
    return duplicates


def _standing_for_all(spans: Sequence[Span]) -> Iterator[int]:
    """Yield the ids of those of one kernel's spans that count."""
    spans = [span for span in spans if not span.loaded] or spans
    if len({span.process for span in spans}) == 1:
        yield from (span.id for span in spans)
        return
    for same_function in snapshot.by_function(snapshot.occurrences_of(spans, {})):
        for occurrence in snapshot.in_one_process(same_function):
            yield from occurrence.span_ids
