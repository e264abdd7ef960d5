"""`compiletime audit-cache`: runs a suite cold, and then warm in a new process, where nothing cached should compile."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from pytest_compiletime.model import outlines
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.investigations import Audit, CacheMiss
from pytest_compiletime.model.phases import MISS_PASS_PREFIX
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.spans import Span
from pytest_compiletime.record import cold_cache
from pytest_compiletime.workflows import scratch, sides
from pytest_compiletime.workflows.rerun import PytestCommand


def audit(args: Sequence[str]) -> Audit:
    """Run pytest twice with one new cache folder, and return what the second run compiled again."""
    command = sides.head(args).pytest
    with scratch.folder() as temporary:
        folder = str(temporary.path)
        command = dataclasses.replace(command, environment={**command.environment, cold_cache.AUDIT: folder})
        cold = _run(command, "cold")
        warm = _run(command, "warm")
    return Audit(
        cold_seconds=sum(span.self_seconds for span in cold.compilations),
        warm_seconds=sum(span.self_seconds for span in warm.compilations),
        cached_kernels=len({span.kernel_id for span in warm.compilations if span.cache != "off" and not span.internal}),
        hits=sum(span.loaded for span in warm.compilations),
        misses=_misses(cold, warm),
    )


def _run(command: PytestCommand, name: str) -> Run:
    run = command.run().run
    if not run.info.succeeded or not run.tests or run.info.problems:
        advice = run.info.problems[0] if run.info.problems else "choose tests that pass"
        raise UserError(f"the {name} run did not pass in full, so the audit could miss kernels; {advice}")
    return run


def _misses(cold: Run, warm: Run) -> list[CacheMiss]:
    by_kernel: dict[str, list[Span]] = defaultdict(list)
    for span in warm.compilations:
        if span.cache == "miss" and not span.failed and not span.internal:
            by_kernel[span.kernel_id].append(span)
    in_cold_run: dict[str, Span] = {}
    for span in cold.compilations:
        in_cold_run.setdefault(span.kernel_id, span)

    misses = []
    for kernel_id, spans in by_kernel.items():
        # This includes its callees, which a hit would have spared too.
        seconds_lost = sum(span.seconds - span.phases.get("startup", 0.0) for span in spans)
        first = in_cold_run.get(kernel_id)
        changed = _changed_reads(first, spans[0]) if first is not None else []
        misses.append(CacheMiss(spans[0], seconds_lost, _reason(spans), first is not None, changed))
    return sorted(misses, key=lambda miss: -miss.seconds_lost)


def _changed_reads(cold: Span, warm: Span) -> list[str]:
    before = outlines.from_text(cold.outline).reads
    after = outlines.from_text(warm.outline).reads
    return [name for name, value in after.items() if before.get(name, value) != value]


def _reason(spans: Sequence[Span]) -> str | None:
    for span in spans:
        for each in span.passes:
            if each.name.startswith(MISS_PASS_PREFIX):
                return each.name.removeprefix(MISS_PASS_PREFIX)
    return None
