"""Gates a run against the right figures of a baseline, and says in the verdict which those were."""

from __future__ import annotations

import shlex
from collections.abc import Callable

from pytest_compiletime import gate
from pytest_compiletime.baselines import lookup
from pytest_compiletime.baselines.lookup import Baseline
from pytest_compiletime.model import facts
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Snapshot
from pytest_compiletime.model.verdicts import Cause, Comparison, FailOn, Policy, Verdict
from pytest_compiletime.store import setup_names


def compare_with_nearest(
    baseline: Baseline,
    reference: Reference,
    run: Run | Snapshot,
    policy: Policy,
    compare: Callable[[Snapshot], Comparison],
) -> Comparison:
    """Return what `compare` says of the run's own setup, or else of the nearest."""
    choice = gate.nearest_setup(baseline.setups, run)
    if choice.snapshot.info.environment.program != run.info.environment.program:
        return _without_figures(run, reference, policy)
    comparison = compare(choice.snapshot)
    notes = list(baseline.notes)
    if not choice.is_own:
        own = setup_names.name_of(run, baseline.setups)
        text = f"the baseline has no figures for this run's setup ({own}), so the nearest stood in ({choice.name})"
        if reference.writable:
            text += f"; to add its own, {_how_to_save(run, reference)}"
        notes.append(facts.Message(text))
    comparison = comparison._replace(notes=[*notes, *comparison.notes])

    found = baseline.on_branch
    if found is None:
        return comparison
    if found.of_own_commit and comparison.verdict is not Verdict.REGRESSED:
        # That run can show what the uncommitted edits add. It cannot vouch for its own commit.
        why = lookup.why_no_run(reference.branch, run.info.commit or "", run.info.commit)
        failed = FailOn.NO_BASELINE in comparison.policy.fail_on
        unjudged = Comparison(Verdict.NO_BASELINE, comparison.policy, failed, reference, kernels=comparison.kernels)
        return unjudged._replace(reasons=[facts.Message(why)])
    if found.unrecorded is not None and (found.is_outdated or comparison.verdict is Verdict.REGRESSED):
        why = f", and could not be measured now ({found.error})" if found.error else ""
        text = f"{reference.branch} has changed since its last stored run, and the merge base has none{why}"
        cure = f"record it with `compiletime backfill '{found.unrecorded[:12]}^!'`"
        return _without_blame(comparison, facts.Message(f"{text}; {cure}"))
    return comparison


def _without_figures(run: Run | Snapshot, reference: Reference, policy: Policy) -> Comparison:
    """Return the verdict where a baseline has only other programs' figures, which cannot stand in."""
    text = f"the baseline has no figures for {run.info.environment.program or 'the tests'}"
    cure = f"to add them, {_how_to_save(run, reference)}" if reference.writable else "record such a run there first"
    failed = not {FailOn.INCONCLUSIVE, FailOn.NO_BASELINE}.isdisjoint(policy.fail_on)
    return Comparison(Verdict.INCONCLUSIVE, policy, failed, reference, reasons=[facts.Message(f"{text}; {cure}")])


def _how_to_save(run: Run | Snapshot, reference: Reference) -> str:
    if run.info.environment.program:
        return f"give `compiletime run` --save={shlex.quote(reference.text)} in place of --baseline"
    return f"run pytest in this setup with --compile-timing-save={shlex.quote(reference.text)}"


def _without_blame(comparison: Comparison, reason: facts.Reason) -> Comparison:
    """Return a verdict without the findings that rest on the baseline. A test's own budget does not."""
    over_budget = [finding for finding in comparison.findings if finding.cause is Cause.BUDGET]
    comparison = comparison._replace(findings=over_budget, reasons=[reason, *comparison.reasons])
    if over_budget:
        return comparison
    return comparison._replace(verdict=Verdict.INCONCLUSIVE, failed=FailOn.INCONCLUSIVE in comparison.policy.fail_on)
