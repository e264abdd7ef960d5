"""The budget rule: a test must stay within the budgets in its marker. This needs no baseline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_compiletime.model import facts
from pytest_compiletime.model.runs import Limits, Run
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.spans import Span, is_final_step
from pytest_compiletime.model.verdicts import Basis, Cause, Finding, Status
from pytest_compiletime.model.words import plural

# A finding names this many of the test's compilations, which keeps it to a few lines.
_MAX_KERNELS_NAMED = 5


def check(run: Run) -> list[Finding]:
    """Return a finding for each budget that a test has exceeded."""
    markers = {result.test: result.limits for result in run.tests if result.limits is not None}
    if not markers:
        return []
    spans_by_test: dict[str, list[Span]] = defaultdict(list)
    for span in run.spans:
        if span.counted and span.test is not None and span.test in markers:
            spans_by_test[span.test].append(span)

    findings: list[Finding] = []
    for test, spans in spans_by_test.items():
        findings += _check_test(test, spans, markers[test])
    return findings


def _check_test(test: str, spans: Sequence[Span], limits: Limits) -> Iterator[Finding]:
    # Wall time would include waiting for a CPU, which is the runner's doing.
    seconds = sum(cost.busy_seconds + cost.blocked_seconds for span in spans for cost in span.own_costs)
    compiled = [span for span in spans if _compiles_a_users_function(span)]

    if limits.max_compilations is not None and len(compiled) > limits.max_compilations:
        details: list[facts.Detail] = [
            facts.Message(f"{plural(len(compiled), 'compilation')}, budget {limits.max_compilations}")
        ]
        details += [facts.BudgetedKernel(span.kernel, span.signature) for span in compiled[:_MAX_KERNELS_NAMED]]
        yield _finding(test, Basis.COUNT, seconds, None, details)
    if limits.max_seconds is not None and seconds > limits.max_seconds:
        details = [facts.Message(f"{seconds:.3g} s of build time without startup, budget {limits.max_seconds:g} s")]
        yield _finding(test, Basis.TIME, seconds, limits.max_seconds, details)


def _compiles_a_users_function(span: Span) -> bool:
    return span.compiler is not None and not span.internal and not span.loaded and not is_final_step(span.signature)


def _finding(
    test: str, basis: Basis, seconds: float, budget_seconds: float | None, details: list[facts.Detail]
) -> Finding:
    return Finding(
        scope=Scope.TEST,
        name=test,
        status=Status.REGRESSED,
        basis=basis,
        cause=Cause.BUDGET,
        baseline_seconds=budget_seconds,
        seconds=seconds,
        added_seconds=seconds - (budget_seconds or 0.0),
        details=details,
    )
