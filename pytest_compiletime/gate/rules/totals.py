"""The totals rule: growth that is too thinly spread for any one finding still counts, for the suite and by phase."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.gate.attribute.accounts import Ledger, PairedAccount
from pytest_compiletime.gate.rules.findings import basis_of, moved_most, status_of
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.work import moved_past_limit
from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import TOTAL_NAMES, Cause, Finding, Measured, Status
from pytest_compiletime.model.words import HELPERS, how_often

# A phase counts as at least this share of the suite, or a tiny phase could fail a run over next to nothing.
PHASE_SHARE_FLOOR = 0.1
# A kernel is listed as part of a total's change if it moved by more than this share of its own time.
_MOVED = 0.01
# A finding names this many of the callees that were compiled more often, which is enough to see the pattern.
_MAX_CALLEES = 3


class _PhaseSums(NamedTuple):
    """Seconds by phase, summed over some accounts."""

    steady_before: dict[str, float]  # without waiting for a CPU
    steady_after: dict[str, float]
    before: dict[str, float]
    after: dict[str, float]
    added: dict[str, float]


def check(ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Return the findings of the totals over all kernels and all builds that have no finding of their own."""
    findings = []
    for scope, name in TOTAL_NAMES.items():
        accounts = []
        for account in ledger.paired:
            if account.entry.scope is scope and limits.counts_in_totals(account):
                if not moved_past_limit(account, limits):
                    accounts.append(account)
        findings += _check_total(name, accounts, limits)
    return findings


def _sum_phases(accounts: Sequence[PairedAccount]) -> _PhaseSums:
    """Add up the measured and the estimated seconds of some accounts, by phase."""
    sums = _PhaseSums(*(defaultdict(float) for _ in _PhaseSums._fields))
    for account in accounts:
        for phase, cost in account.pair.before.phases.items():
            sums.steady_before[phase] += account.times * cost.steady_seconds
            sums.before[phase] += account.times * cost.seconds
        for member, times in ((account.member, account.times), *((extra.member, 1) for extra in account.extras)):
            for phase, cost in member.phases.items():
                sums.steady_after[phase] += times * cost.steady_seconds
                sums.after[phase] += times * cost.seconds
        for phase, seconds in account.by_phase.items():
            sums.added[phase] += seconds
    return sums


def _check_total(name: str, accounts: Sequence[PairedAccount], limits: GateLimits) -> list[Finding]:
    """Judge the whole first. Phases are reported only where they say something that the whole does not."""
    sums = _sum_phases(accounts)
    phases = list({**sums.steady_before, **sums.added})
    whole = None
    if limits.policy.is_exceeded(abs(sum(sums.added.values())), sum(sums.steady_before.values())):
        whole = _describe(Scope.SUITE, name, phases, accounts, sums, limits)
    if whole is not None and whole.status is Status.REGRESSED:
        return [whole]

    findings = [] if whole is None else [whole]
    for phase in _moved_phases(phases, sums, limits):
        if whole is None or sums.added[phase] > 0:
            findings.append(_describe(Scope.PHASE, phase, [phase], accounts, sums, limits))
    return findings


def _moved_phases(phases: Sequence[str], sums: _PhaseSums, limits: GateLimits) -> list[str]:
    """Return the phases that have moved past both limits. If none has grown so, those that have done it together."""
    threshold, minimum = limits.policy.threshold, limits.policy.min_delta
    floor = PHASE_SHARE_FLOOR * sum(sums.steady_before.values())
    moved = [each for each in phases if abs(sums.added[each]) > threshold * max(sums.steady_before[each], floor)]
    alone = [each for each in moved if abs(sums.added[each]) > minimum]
    grown = [each for each in moved if sums.added[each] > 0]
    if set(alone).isdisjoint(grown) and sum(sums.added[each] for each in grown) > minimum:
        return alone + grown
    return alone


def _describe(
    scope: Scope,
    name: str,
    phases: Sequence[str],
    accounts: Sequence[PairedAccount],
    sums: _PhaseSums,
    limits: GateLimits,
) -> Finding:
    """Return the finding for these phases of these accounts together."""
    added_by_phase = {phase: sums.added[phase] for phase in phases}
    added = sum(added_by_phase.values())
    baseline = sum(sums.steady_before[phase] for phase in phases)

    def added_by(account: PairedAccount) -> float:
        return sum(account.by_phase.get(phase, 0.0) for phase in phases)

    direction = 1 if added > 0 else -1
    moved = [account for account in accounts if direction * added_by(account) > _MOVED * account.baseline_seconds]
    extras = [extra for account in moved for extra in account.extras]
    details: list[facts.Detail] = [
        facts.Message(f"spread over {len(moved)} of {len(accounts)}, each within the limits")
    ]
    names = Counter(None if extra.entry.internal else extra.entry.name for extra in extras)
    for callee, times in names.most_common(_MAX_CALLEES):
        details.append(facts.Message(f"{callee or HELPERS} compiled {how_often(times)} more"))

    cause = _main_cause(accounts, direction)
    before = sum(sums.before[phase] for phase in phases)
    return Finding(
        scope=scope,
        name=name,
        status=status_of(added),
        basis=basis_of(cause),
        cause=cause,
        baseline_seconds=before,
        seconds=sum(sums.after[phase] for phase in phases),
        estimated_seconds=before + added,
        phase=moved_most(added_by_phase, direction),
        change=added / baseline if baseline else None,
        added_seconds=added,
        limit=limits.policy.threshold,
        phases=added_by_phase,
        details=details,
        entries=sorted({each.entry.id for each in moved} | {each.entry.id for each in extras}),
        grew_most=max(accounts, key=added_by).entry.name,
        measured=Measured(baseline, sum(sums.steady_after[phase] for phase in phases)),
    )


def _main_cause(accounts: Sequence[PairedAccount], direction: int) -> Cause:
    by_cause: dict[Cause, float] = defaultdict(float)
    for account in accounts:
        for cause, seconds in account.by_cause.items():
            by_cause[cause] += seconds
    return moved_most(by_cause, direction) or Cause.MORE_WORK
