"""The time rule: the same work must not take longer.

One slow measurement only makes a suspect. Fresh processes then confirm or refute it. docs/time.md has the reasoning.
"""

from __future__ import annotations

import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.gate.attribute.accounts import Ledger, PairedAccount
from pytest_compiletime.gate.match.result import Matching
from pytest_compiletime.gate.rules import margins
from pytest_compiletime.gate.rules.expected import Timing, sum_seconds, timings
from pytest_compiletime.gate.rules.findings import located, moved_most
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Member, Scope
from pytest_compiletime.model.verdicts import TOTAL_NAMES, Basis, Cause, Finding, Status

# The median of this many fresh runs decides, so that one odd run cannot.
CONFIRMATIONS = 3
# Fresh runs must pass the margin by this much, or a kernel that sits right at it would fail every other time.
_CONFIRMATION_BUFFER = 0.03
# A change this far from that line is not in doubt, so fewer fresh runs will do.
_CLEAR_DISTANCE = 0.08
# A fresh run speaks for a total only with this many of its kernels, and this share of its time. Otherwise one kernel
# could be confirmed under the narrower margin of a total.
_MIN_KERNELS_OF_TOTAL = 3
_MIN_SHARE_OF_TOTAL = 0.25
# A phase with less than this share of the time is too noisy to be judged alone.
_SMALLEST_JUDGED_PHASE = 0.15
# A difference in the machine's speed above this is mentioned, or the measured times would seem to deny the finding.
_NOTABLE_SPEED_CHANGE = 0.1
# The least expected time, which keeps a ratio finite.
_MIN_SECONDS = 1e-6


class _Evidence(NamedTuple):
    """What every judgement of this rule draws on."""

    matching: Matching
    limits: GateLimits
    fresh_runs: Sequence[Mapping[int, Timing]]


class _Subject(NamedTuple):
    """What is judged: one kernel or build, the total of several, or one phase of that total."""

    scope: Scope
    name: str
    group: Sequence[Timing]
    margin: float
    phase: str | None = None


def check(
    ledger: Ledger,
    limits: GateLimits,
    already_blamed: set[str],
    fresh_ledgers: Sequence[Ledger],
    earlier_times: margins.EarlierTimes | None,
) -> list[Finding]:
    """Return what took longer than its work explains: as a regression if fresh runs confirm it, else as a suspect.

    Entries whose ids are in `already_blamed` have a finding from another rule, and are left out.
    """
    matching = ledger.matching
    evidence = _Evidence(matching, limits, [timings(fresh.matching) for fresh in fresh_ledgers])
    accounts = {account.pair.key: account for account in ledger.paired if not limits.ignores(account)}
    candidates = []
    for timing in timings(matching).values():
        if timing.key in accounts and timing.pair.run_entry.id not in already_blamed:
            candidates.append(timing)

    single = _check_each(candidates, accounts, evidence, earlier_times)
    findings = list(single.values())
    for scope, name in TOTAL_NAMES.items():
        group = []
        for timing in candidates:
            if timing.pair.run_entry.scope is not scope or timing.key in single:
                continue
            if matching.allocations_comparable(timing.pair) and limits.counts_in_totals(accounts[timing.key]):
                group.append(timing)
        if len(group) > 1:
            findings += _check_total(name, group, evidence)
    return findings


def _check_each(
    candidates: Sequence[Timing],
    accounts: Mapping[int, PairedAccount],
    evidence: _Evidence,
    earlier_times: margins.EarlierTimes | None,
) -> dict[int, Finding]:
    """Judge each kernel and build alone. Return the findings by the key of their timing."""
    by_chance = margins.chance_margin(margins.USUAL_NOISE, len(candidates))
    slow = []
    for timing in candidates:
        # A suite has hundreds of eager operations, each a few noisy milliseconds. Only their total is judged.
        if timing.pair.run_entry.internal and timing.pair.after.parent is None:
            continue
        account = accounts[timing.key]
        margin = max(margins.MARGINS[account.entry.scope], by_chance)
        margin *= margins.widening(evidence.matching, [account.pair])
        margin = max(margin, evidence.limits.threshold(account))
        subject = _Subject(account.entry.scope, account.entry.name, [timing], margin)
        if _looks_slow(subject, evidence):
            slow.append((timing, subject))

    history: Mapping[str, Sequence[float]] = {}
    if slow and earlier_times is not None:
        history = earlier_times([timing.pair.run_entry.id for timing, _ in slow])
    findings = {}
    for timing, subject in slow:
        account = accounts[timing.key]
        learnt = margins.learnt_margin(history.get(account.entry.id, ()), len(candidates))
        finding = _judge(subject._replace(margin=max(subject.margin, learnt)), evidence)
        if finding is not None:
            finding = dataclasses.replace(finding, grew_most=None)
            findings[timing.key] = located(finding, account.entry, account.member.test)
    return findings


def _check_total(name: str, group: Sequence[Timing], evidence: _Evidence) -> list[Finding]:
    """Judge the whole of a group, and if that is in order, each of its large phases."""
    widening = margins.widening(evidence.matching, [timing.pair for timing in group])
    threshold = evidence.limits.policy.threshold
    margin = max(margins.MARGINS[Scope.SUITE] * widening, threshold)
    whole = _judge(_Subject(Scope.SUITE, name, group, margin), evidence)
    if whole is not None:
        return [whole]

    findings = []
    margin = max(margins.MARGINS[Scope.PHASE] * widening, threshold)
    expected_in_all, _ = sum_seconds(group)
    for phase in sorted({phase for timing in group for phase in timing.expected}):
        _, measured = sum_seconds(group, phase)
        if measured > _SMALLEST_JUDGED_PHASE * expected_in_all:
            finding = _judge(_Subject(Scope.PHASE, phase, group, margin, phase), evidence)
            if finding is not None:
                findings.append(finding)
    return findings


def _looks_slow(subject: _Subject, evidence: _Evidence) -> bool:
    expected, measured = sum_seconds(subject.group, subject.phase)
    return evidence.limits.exceeded(measured - expected, expected, subject.margin)


def _judge(subject: _Subject, evidence: _Evidence) -> Finding | None:
    """Return a finding if the subject looked slow in the run, unless fresh runs refute that."""
    if not _looks_slow(subject, evidence):
        return None
    expected, measured = sum_seconds(subject.group, subject.phase)
    expected = max(expected, _MIN_SECONDS)
    fresh_changes = _fresh_changes(subject, expected, evidence)
    to_confirm = max(subject.margin + _CONFIRMATION_BUFFER, evidence.limits.policy.min_delta / expected)
    status = _decide(fresh_changes, to_confirm)
    if status is None:
        return None

    change = statistics.median([measured / expected - 1, *fresh_changes])
    added_by_phase = _added_by_phase(subject)
    before = _wall_seconds([timing.pair.before for timing in subject.group], subject.phase)
    grew_most = max(subject.group, key=lambda each: each.measured.of(subject.phase) - each.expected.of(subject.phase))
    return Finding(
        scope=subject.scope,
        name=subject.name,
        status=status,
        basis=Basis.TIME,
        cause=Cause.SLOWER,
        baseline_seconds=before,
        seconds=_wall_seconds([timing.pair.after for timing in subject.group], subject.phase),
        estimated_seconds=before + change * expected,
        phase=moved_most(added_by_phase),
        change=change,
        added_seconds=change * expected,
        limit=subject.margin,
        phases=added_by_phase,
        details=_details(subject, status, fresh_changes, evidence),
        entries=sorted({timing.pair.run_entry.id for timing in subject.group}),
        grew_most=grew_most.pair.run_entry.name,
    )


def _fresh_changes(subject: _Subject, expected: float, evidence: _Evidence) -> list[float]:
    """Return the subject's relative change in each fresh run that can speak for it."""
    changes = []
    for fresh_run in evidence.fresh_runs:
        repeated = [timing for timing in subject.group if timing.key in fresh_run]
        if len(repeated) < min(_MIN_KERNELS_OF_TOTAL, len(subject.group)):
            continue
        fresh_expected, fresh_measured = sum_seconds([fresh_run[timing.key] for timing in repeated], subject.phase)
        if fresh_expected < _MIN_SHARE_OF_TOTAL * expected:
            continue
        # A part that did not look slow the first time cannot clear the rest.
        if _looks_slow(subject._replace(group=repeated), evidence):
            changes.append(fresh_measured / max(fresh_expected, _MIN_SECONDS) - 1)
    return changes


def _decide(fresh_changes: Sequence[float], to_confirm: float) -> Status | None:
    """Return REGRESSED if the fresh runs confirm a suspect, None if they refute it, and else INCONCLUSIVE."""
    if not fresh_changes:
        return Status.INCONCLUSIVE
    median = statistics.median(fresh_changes)
    if len(fresh_changes) >= CONFIRMATIONS:
        return Status.REGRESSED if median > to_confirm else None
    if median <= to_confirm - _CLEAR_DISTANCE:
        return None
    if len(fresh_changes) == CONFIRMATIONS - 1 and min(fresh_changes) > to_confirm + _CLEAR_DISTANCE:
        return Status.REGRESSED
    return Status.INCONCLUSIVE


def _added_by_phase(subject: _Subject) -> dict[str, float]:
    added: dict[str, float] = defaultdict(float)
    for timing in subject.group:
        for phase, seconds in timing.measured.items():
            if subject.phase in (None, phase):
                added[phase] += seconds - timing.expected.of(phase)
    return dict(added)


def _wall_seconds(members: Sequence[Member], only_phase: str | None) -> float:
    total = 0.0
    for member in members:
        for phase, cost in member.phases.items():
            if only_phase in (None, phase):
                total += cost.seconds
    return total


def _details(
    subject: _Subject, status: Status, fresh_changes: Sequence[float], evidence: _Evidence
) -> list[facts.Detail]:
    details: list[facts.Detail] = [
        facts.FreshRuns(confirmed=status is Status.REGRESSED, changes=fresh_changes),
        facts.VersionsCompared(evidence.matching.comparable.upgrades),
    ]
    speed = statistics.median(timing.pair.before.pace / timing.pair.after.pace for timing in subject.group)
    if abs(speed - 1) > _NOTABLE_SPEED_CHANGE:
        details.append(facts.MachineSpeed(speed))
    return details
