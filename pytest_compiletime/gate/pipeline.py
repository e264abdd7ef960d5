"""The gate from top to bottom: snapshot, match, attribute, rules, verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.gate import verdict
from pytest_compiletime.gate.attribute.accounts import Ledger
from pytest_compiletime.gate.attribute.charges import charge, work_factors
from pytest_compiletime.gate.match.entries import pair_up
from pytest_compiletime.gate.match.tests import find_moves, followed, with_moves
from pytest_compiletime.gate.rules import (
    autotune,
    budget,
    cache,
    count,
    events,
    first_call,
    helpers,
    imports,
    needs,
    order,
    rough,
    spills,
    time,
    tolerance,
    totals,
    work,
)
from pytest_compiletime.gate.rules.limits import GateLimits, limits_for
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model import facts
from pytest_compiletime.model.facts import NeedsUnknown
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Run, TestResult
from pytest_compiletime.model.snapshots import Entry, Snapshot
from pytest_compiletime.model.verdicts import Basis, Cause, Comparison, Finding, Policy, Status
from pytest_compiletime.model.words import USE_AB, plural


class Live(NamedTuple):
    """The run has just been measured. Fresh runs of the suspects' tests confirm or refute the suspects."""

    fresh_runs: Sequence[Snapshot] = ()


class Stored(NamedTuple):
    """Nothing can be measured again. Work and counts decide, with what the run's own fresh runs once `decided`."""

    decided: Sequence[Finding] = ()


class Paired(NamedTuple):
    """One command has run both sides in the same way, so no order is in doubt. Its rounds have judged the time."""

    decided: Sequence[Finding] = ()


Evidence = Live | Stored | Paired
_FIRST_RUN = Live()


def compare(
    base: Snapshot, new: Run | Snapshot, policy: Policy, reference: Reference, evidence: Evidence = _FIRST_RUN
) -> Comparison:
    """Compare a run with a baseline, and return the findings and the verdict.

    Args:
        base: The baseline.
        new: The run, or a second baseline. Only a run has markers and budgets.
        policy: The user's limits.
        reference: What the user called the baseline.
        evidence: What there is to settle the suspects by.
    """
    if isinstance(new, Run):
        run, tests = take_snapshot(new), new.tests
    else:
        run, tests = new, ()
    moves = find_moves(base, run)
    base = with_moves(base, moves)
    limits = limits_for(policy, tests, sides=(base, run))

    # A fresh run goes through the same stages as the run itself.
    ledger = charge(pair_up(base, run), policy.ignore)
    fresh_runs = evidence.fresh_runs if isinstance(evidence, Live) else ()
    fresh_ledgers = [_ledger_of_repeat(ledger, fresh, policy) for fresh in fresh_runs]

    counted = _by_work_and_count(ledger, limits)
    if isinstance(evidence, Paired):
        findings = order.without_doubtful_gains(counted, base, run)
    else:
        findings = order.check(counted, base, run, _as_repeats(fresh_ledgers, limits))
        findings = rough.check(findings, ledger, fresh_ledgers)
    if not isinstance(evidence, Live):
        findings = _replace_suspects(findings, [each for each in evidence.decided if each.basis is not Basis.TIME])
    # Time adds nothing about what fails already. But a change in work that is tolerated must not hide a slowdown.
    net = tolerance.net_change(ledger, limits, counted, findings)
    failing = _blamed_entries(tolerance.check(findings, net, policy))
    if isinstance(evidence, Live):
        by_time = time.check(ledger, limits, failing, fresh_ledgers) if Basis.TIME in policy.basis else []
    else:
        by_time = [each for each in evidence.decided if each.basis is Basis.TIME and not _overlaps(each, failing)]
    if by_time:
        findings += by_time
        net = tolerance.net_change(ledger, limits, counted, findings)
    findings = tolerance.check(findings, net, policy)
    waits = [*imports.check(findings, ledger, limits), *cache.check(ledger, limits), *autotune.check(ledger, limits)]
    findings = [*first_call.check(findings, counted, ledger, limits), *waits]
    findings = helpers.fold(tolerance.check(findings, net, policy), ledger, limits)
    doubts = []
    if isinstance(new, Run):
        findings += budget.check(new)
        if not any(finding.status is Status.REGRESSED for finding in findings):
            doubts = _unknown_needs(ledger, new, limits)
    findings = spills.with_resources([*findings, *spills.check(ledger.matching, limits)], ledger.matching)

    comparison = verdict.conclude(ledger, findings, doubts, net, limits, reference)
    if moves:
        before, after = next(iter(moves.items()))
        note = facts.Message(f"followed {plural(len(moves), 'moved or renamed test')}, such as {before} -> {after}")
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
    evidence: Evidence = Live()
    if usable and len(usable) == len(earlier) and not accepted_since:
        evidence = Stored(decided_by_fresh_runs(usable, new))
    comparison = compare(base, new, policy, reference, evidence)
    if comparison.suspects:
        reason = facts.Message(f"a stored run cannot be measured again, so its suspects stay open; {USE_AB}")
        return comparison._replace(reasons=[*comparison.reasons, reason])
    return comparison


class Growth(NamedTuple):
    """How the work has changed from one commit to the next. Entries go by their ids in the later run."""

    findings: Sequence[Finding]  # the regressions and the gains that work and counts prove
    former_ids: Mapping[str, str]
    factors: Mapping[str, Mapping[str, float]]  # by phase, of each entry whose built members all have counterparts
    appeared: Sequence[Entry]  # not gated, since only new tests reach them
    unreached: Sequence[Entry]  # the earlier run's, which no edit is known to have removed


def growth_between(base: Snapshot, run: Snapshot, tests: Sequence[TestResult], policy: Policy) -> Growth:
    """Compare two stored runs by work and counts, as `compare` does. `tests` are the later run's, with its markers."""
    base = followed(base, run)
    limits = limits_for(policy, tests, sides=(base, run))
    matching = pair_up(base, run)
    ledger = charge(matching, policy.ignore)
    findings = rough.check(order.check(_by_work_and_count(ledger, limits), base, run, ()), ledger, ())
    proven = [each for each in findings if each.status in (Status.REGRESSED, Status.IMPROVED)]
    former_ids = {pair.run_entry.id: pair.base_entry.id for pair in (*matching.cache_mismatches, *matching.pairs)}
    return Growth(proven, former_ids, work_factors(matching), matching.appeared, list(matching.unreached.values()))


def decided_by_fresh_runs(comparisons: Sequence[Comparison], new: Run | Snapshot) -> list[Finding]:
    """Return those findings of a run's earlier verdicts that are of a kind that fresh runs decide."""
    findings = [each for comparison in comparisons for each in comparison.findings]
    findings = [each for each in findings if each.status is not Status.IMPROVED and each.cause is not Cause.SPILL]
    findings = [each for each in findings if not each.cause.is_wait]
    if not findings:
        return []
    run = take_snapshot(new) if isinstance(new, Run) else new
    return [
        each
        for each in findings
        if each.cause is Cause.SLOWER or order.is_rough(each, run) or order.possible_effect(each, run) is not None
    ]


def _ledger_of_repeat(first: Ledger, fresh: Snapshot, policy: Policy) -> Ledger:
    matching = pair_up(first.matching.base, fresh)
    matching.history = first.matching.history  # or its few tests would widen the margins that made the suspects
    return charge(matching, policy.ignore)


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
    worst = charge(pair_up(matching.base, supposed), limits.policy.ignore)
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
    # Which verdicts fail the run has no bearing on what fresh runs decide.
    same_limits = earlier.policy._replace(fail_on=policy.fail_on) == policy
    return same_limits and earlier.baseline_run == base.info.uuid
