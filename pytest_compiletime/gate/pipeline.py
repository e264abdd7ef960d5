"""The gate from top to bottom: snapshot, match, attribute, rules, verdict."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_compiletime.gate import verdict
from pytest_compiletime.gate.attribute.accounts import Ledger
from pytest_compiletime.gate.attribute.charges import attribute
from pytest_compiletime.gate.match.entries import match
from pytest_compiletime.gate.match.tests import find_moves, with_moves
from pytest_compiletime.gate.no_baseline import without_baseline as without_baseline
from pytest_compiletime.gate.rules import budget, count, events, needs, order, time, tolerance, totals, work
from pytest_compiletime.gate.rules.limits import GateLimits, limits_for
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.facts import NeedsUnknown, StoredSuspects, TestsFollowed
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Snapshot
from pytest_compiletime.model.verdicts import Basis, Cause, Comparison, Finding, Policy, Status


def compare(
    base: Snapshot,
    new: Run | Snapshot,
    policy: Policy,
    reference: Reference,
    *,
    fresh_runs: Sequence[Snapshot] = (),
    decided: Sequence[Finding] | None = None,
) -> Comparison:
    """Compare a run with a baseline, and return the findings and the verdict.

    Args:
        base: The baseline.
        new: The run, or a second baseline. Only a run has markers and budgets.
        policy: The user's limits.
        reference: What the user called the baseline.
        fresh_runs: The suspects' tests, run again in new processes. They confirm or refute the suspects.
        decided: Findings that were reached elsewhere: by a stored run's own fresh runs, or by the rounds of `ab`. They
            take the place of all suspects, so the time rule does not run.
    """
    if isinstance(new, Run):
        run, tests = take_snapshot(new), new.tests
    else:
        run, tests = new, ()
    moves = find_moves(base, run)
    base = with_moves(base, moves)
    limits = limits_for(policy, tests, sides=(base, run))

    # A fresh run goes through the same stages as the run itself.
    ledger = attribute(match(base, run), policy.ignore)
    fresh_ledgers = [attribute(match(base, fresh), policy.ignore) for fresh in fresh_runs]

    counted = _by_work_and_count(ledger, limits)
    findings = order.check(counted, base, run, _as_repeats(fresh_ledgers, limits))
    if decided is not None:
        findings = _replace_suspects(findings, [each for each in decided if each.basis is not Basis.TIME])
    # Time adds nothing about what fails already. But a change in work that is tolerated must not hide a slowdown.
    net = tolerance.net_change(ledger, limits, counted, findings)
    failing = _blamed_entries(tolerance.check(findings, net, policy))
    if decided is not None:
        findings += [each for each in decided if each.basis is Basis.TIME and not _overlaps(each, failing)]
    elif Basis.TIME in policy.basis:
        findings += time.check(ledger, limits, failing, fresh_ledgers)
    net = tolerance.net_change(ledger, limits, counted, findings)
    findings = tolerance.check(findings, net, policy)
    doubts = []
    if isinstance(new, Run):
        findings += budget.check(new)
        if not any(finding.status is Status.REGRESSED for finding in findings):
            doubts = _unknown_needs(ledger, new, limits)

    comparison = verdict.conclude(ledger, findings, doubts, net, limits, reference)
    if moves:
        note = TestsFollowed(len(moves), *next(iter(moves.items())))
        comparison = comparison._replace(notes=[*comparison.notes, note])
    return comparison


def compare_stored(
    base: Snapshot, new: Run | Snapshot, policy: Policy, reference: Reference, earlier: Sequence[Comparison | None] = ()
) -> Comparison:
    """Compare a run that cannot be measured again, such as one from the database.

    `earlier` is the run's own stored verdict, or that of each of its shards. What their fresh runs decided still holds
    if they were gated against the same baseline with the same limits.
    """
    usable = [each for each in earlier if each is not None and _same_question(each, base, policy)]
    accepted_since = any(note.when >= new.info.started for note in base.accepted)
    decided = None
    if usable and len(usable) == len(earlier) and not accepted_since:
        decided = decided_by_fresh_runs(usable, new)
    comparison = compare(base, new, policy, reference, decided=decided)
    if comparison.suspects:
        return comparison._replace(reasons=[*comparison.reasons, StoredSuspects()])
    return comparison


def decided_by_fresh_runs(comparisons: Sequence[Comparison], new: Run | Snapshot) -> list[Finding]:
    """Return those findings of a run's earlier verdicts that are of a kind that fresh runs decide."""
    findings = [
        each for comparison in comparisons for each in comparison.findings if each.status is not Status.IMPROVED
    ]
    if not findings:
        return []
    run = take_snapshot(new) if isinstance(new, Run) else new
    return [each for each in findings if each.cause is Cause.SLOWER or order.possible_effect(each, run) is not None]


def _by_work_and_count(ledger: Ledger, limits: GateLimits) -> list[Finding]:
    findings = [*work.check(ledger, limits), *count.check(ledger, limits), *totals.check(ledger, limits)]
    return events.check(findings, ledger, limits)


def _unknown_needs(ledger: Ledger, run: Run, limits: GateLimits) -> list[NeedsUnknown]:
    """Say so if the run would fail, were old tests to need the kernels that new tests have compiled first."""
    matching = ledger.matching
    doubt = needs.find(matching, run)
    if not doubt.worst_case:
        return []
    supposed = take_snapshot(run.with_code(needed_by={**run.info.code.needed_by, **doubt.worst_case}))
    worst = attribute(match(matching.base, supposed), limits.policy.ignore)
    counted = _by_work_and_count(worst, limits)
    findings = tolerance.check(counted, tolerance.net_change(worst, limits, counted, counted), limits.policy)
    if _blamed_entries(findings).isdisjoint(doubt.worst_case):
        return []
    entries = sorted((supposed.entries[key] for key in doubt.worst_case), key=lambda entry: entry.internal)
    names = [entry.name for entry in entries if not entry.internal] or [entries[0].name]
    return [NeedsUnknown(list(dict.fromkeys(names)), list(doubt.worst_case), doubt.tests)]


def _as_repeats(fresh_ledgers: Sequence[Ledger], limits: GateLimits) -> list[order.Repeat]:
    return [order.Repeat(ledger.matching.run, _by_work_and_count(ledger, limits)) for ledger in fresh_ledgers]


def _blamed_entries(findings: Sequence[Finding]) -> set[str]:
    """Return the ids of the entries that a regression or a suspect covers already."""
    blamed: set[str] = set()
    for finding in findings:
        if finding.status.blames:
            blamed.update(finding.entries)
    return blamed


def _replace_suspects(findings: Sequence[Finding], decided: Sequence[Finding]) -> list[Finding]:
    """Drop the suspects, and add each decided finding that does not blame an entry a second time."""
    kept = [finding for finding in findings if finding.status is not Status.INCONCLUSIVE]
    covered = {key for finding in kept if finding.status is not Status.IMPROVED for key in finding.entries}
    return kept + [finding for finding in decided if not _overlaps(finding, covered)]


def _overlaps(finding: Finding, entries: set[str]) -> bool:
    # A finding that lists no entries is about the whole suite, so it overlaps with any other.
    return bool(entries) and (not finding.entries or not entries.isdisjoint(finding.entries))


def _same_question(earlier: Comparison, base: Snapshot, policy: Policy) -> bool:
    # Which verdicts fail the run has no bearing on the findings.
    same_limits = earlier.policy._replace(fail_on=policy.fail_on) == policy
    return same_limits and earlier.baseline_run == base.info.uuid
