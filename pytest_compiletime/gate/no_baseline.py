"""Judges a run that has no baseline. This stands apart, so that such a run need not import the gate's five stages."""

from __future__ import annotations

from pytest_compiletime.gate.rules import budget
from pytest_compiletime.model.facts import Reason
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison, FailOn, Policy, Verdict


def without_baseline(
    run: Run, policy: Policy, reference: Reference | None = None, reason: Reason | None = None
) -> Comparison:
    """Judge a run by its markers' budgets alone. `reason` says why `reference` gave nothing to compare with."""
    over_budget = budget.check(run)
    verdict = Verdict.NO_BASELINE
    outcomes = {FailOn.NO_BASELINE}
    if over_budget:
        verdict = Verdict.REGRESSED
        outcomes.add(FailOn.REGRESSED)
    return Comparison(
        verdict=verdict,
        policy=policy,
        failed=not outcomes.isdisjoint(policy.fail_on),
        baseline=reference,
        kernels=len({span.kernel_id for span in run.compilations}),
        findings=over_budget,
        reasons=[] if reason is None else [reason],
    )
