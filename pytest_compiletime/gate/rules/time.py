"""The time rule: the same work must not take much longer.

One very slow measurement makes a suspect, which fresh processes then confirm or refute. A smaller slowdown gets a
notice. docs/reference/time.md has the reasoning.
"""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.gate.attribute.accounts import Ledger, PairedAccount
from pytest_compiletime.gate.attribute.charges import added_by_work
from pytest_compiletime.gate.compact import SecondsByPhase
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.pricing import seconds_at_pace, total_rough_work
from pytest_compiletime.gate.rules import margins
from pytest_compiletime.gate.rules.edits import edits_of
from pytest_compiletime.gate.rules.findings import located, moved_most
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.order import was_cold
from pytest_compiletime.gate.setups import Time
from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Member, PhaseCost, Scope
from pytest_compiletime.model.verdicts import TOTAL_NAMES, Basis, Cause, Finding, Measured, Status

# The median of this many fresh runs decides, so that one odd run cannot.
CONFIRMATIONS = 3
# A change this far below the margin is not in doubt, so fewer fresh runs will do.
_CLEAR_DISTANCE = 0.1
# Two fresh runs confirm a change that is this many times the margin in both.
_FAR_BEYOND = 3
# A busy host can slow several runs in a row, but makes none fast. So one run within this part of the margin refutes.
_BACK_TO_NORMAL = 0.5
# A fresh run speaks for a total only with this many of its kernels, and this share of its time. Otherwise one kernel
# could be confirmed under the narrower margin of a total.
_MIN_KERNELS_OF_TOTAL = 3
_MIN_SHARE_OF_TOTAL = 0.25
# A phase with less than this share of the time is too noisy to be judged alone.
_SMALLEST_JUDGED_PHASE = 0.15
# A difference in the machine's speed above this is mentioned, or the measured times would seem to deny the finding.
_NOTABLE_SPEED_CHANGE = 0.1
# Where rough work points the same way, this part of the usual slowdown earns a notice.
_SECOND_SIGN_PART = 0.5
# The least expected time, which keeps a ratio finite.
_MIN_SECONDS = 1e-6


class _Evidence(NamedTuple):
    """What every judgement of this rule draws on."""

    matching: Matching
    limits: GateLimits
    fresh_runs: Sequence[Mapping[int, Timing]]
    suite_seconds: float  # the expected time of all kernels and builds

    def bars(self, scope: Scope, widening: float, threshold: float) -> margins.Bars:
        return margins.bars(scope, widening, self.suite_seconds, threshold, self.limits.policy.min_delta)


class _Subject(NamedTuple):
    """What is judged: one kernel or build, the total of several, or one phase of that total."""

    scope: Scope
    name: str
    group: Sequence[Timing]
    bars: margins.Bars
    phase: str | None = None


def check(
    ledger: Ledger, limits: GateLimits, already_blamed: set[str], fresh_ledgers: Sequence[Ledger]
) -> list[Finding]:
    """Return what took longer than its work explains: as a regression, as a suspect or as a notice.

    Entries whose ids are in `already_blamed` have a finding from another rule, and are left out.
    """
    matching = ledger.matching
    accounts = {account.pair.key: account for account in ledger.paired if not limits.leaves_out(account)}
    gated = [timing for timing in timings(matching).values() if timing.key in accounts]
    suite_seconds, _ = sum_seconds(timing for timing in gated if timing.pair.run_entry.scope is not Scope.STARTUP)
    evidence = _Evidence(matching, limits, [timings(fresh.matching) for fresh in fresh_ledgers], suite_seconds)
    candidates = [timing for timing in gated if timing.pair.run_entry.id not in already_blamed]

    single = _check_each(candidates, accounts, evidence)
    blamed_alone = {key for key, finding in single.items() if finding.status.blames}
    findings = []
    for scope, name in TOTAL_NAMES.items():
        group = []
        for timing in candidates:
            if timing.pair.run_entry.scope is not scope or timing.key in blamed_alone:
                continue
            if matching.usable(timing.pair).time is Time.DIRECTLY and limits.counts_in_totals(accounts[timing.key]):
                group.append(timing)
        total = _check_total(name, group, evidence) if len(group) > 1 else []
        noticed = [timing.key for timing in group if timing.key in single]
        if any(finding.status.blames for finding in total):
            for key in noticed:  # the total says it all
                del single[key]
        elif len(noticed) == 1 or fresh_ledgers:  # that one kernel, or the fresh runs, say more than a notice would
            total = []
        findings += total
    return [*single.values(), *findings]


def _check_each(
    candidates: Sequence[Timing], accounts: Mapping[int, PairedAccount], evidence: _Evidence
) -> dict[int, Finding]:
    """Judge each kernel and build alone. Return the findings by the key of their timing."""
    findings = {}
    for timing in candidates:
        account = accounts[timing.key]
        entry = account.entry
        # A suite has hundreds of eager operations, each a few noisy milliseconds. Only their total is judged.
        if entry.internal and timing.pair.after.parent is None:
            continue
        widening = margins.widening_for_one(evidence.matching, timing.pair)
        bars = evidence.bars(entry.scope, widening, evidence.limits.threshold(account))
        if _has_grown_within_margin(timing.pair):
            bars = bars._replace(notice=bars.notice._replace(margin=bars.notice.margin * _SECOND_SIGN_PART))
        finding = _judge(_Subject(entry.scope, entry.name, [timing], bars), evidence)
        if finding is not None:
            finding = finding._replace(
                grew_most=None, details=[*edits_of(timing.pair, evidence.matching), *finding.details]
            )
            findings[timing.key] = located(finding, entry, account.member.test)
    return findings


def _has_grown_within_margin(pair: Pair) -> bool:
    """Say whether an edit has added rough work, which its margin may have hidden."""
    before = total_rough_work(pair.before)
    return 0 < before < total_rough_work(pair.after) and pair.has_other_input


def _check_total(name: str, group: Sequence[Timing], evidence: _Evidence) -> list[Finding]:
    """Judge the whole of a group, and each of its large phases. A phase is reported where it says more."""
    widening = margins.widening_for_total(evidence.matching, [timing.pair for timing in group])
    threshold = evidence.limits.policy.threshold
    whole = _judge(_Subject(Scope.SUITE, name, group, evidence.bars(Scope.SUITE, widening, threshold)), evidence)
    if whole is not None and whole.status.blames:
        return [whole]

    findings = []
    bars = evidence.bars(Scope.PHASE, widening, threshold)
    expected_in_all, _ = sum_seconds(group)
    for phase in sorted({phase for timing in group for phase in timing.expected}):
        _, measured = sum_seconds(group, phase)
        if measured > _SMALLEST_JUDGED_PHASE * expected_in_all:
            finding = _judge(_Subject(Scope.PHASE, phase, group, bars, phase), evidence)
            if finding is not None:
                findings.append(finding)
    blaming = [finding for finding in findings if finding.status.blames]
    if blaming or whole is None:
        return blaming or findings
    return [whole]


def _judge(subject: _Subject, evidence: _Evidence) -> Finding | None:
    """Return a finding if the subject looked slow in the run, unless fresh runs refute that."""
    expected, change = _slowdown(subject.group, subject.phase)
    to_notice = subject.bars.notice.least_change(expected)
    to_convict = subject.bars.suspect.least_change(expected)
    if change <= to_notice:
        return None

    status = Status.NOTICE
    details: list[facts.Detail] = []
    if change > to_convict:
        fresh_changes = _fresh_changes(subject, expected, evidence)
        status = _decide(fresh_changes, to_convict)
        if status is Status.NOTICE:
            change = min(fresh_changes)
            if change <= to_notice:
                return None
        else:
            change = statistics.median([change, *fresh_changes])
        text = "confirmed in fresh processes" if status is Status.REGRESSED else "not confirmed in fresh processes"
        if fresh_changes:
            text += ": " + ", ".join(f"{each:+.0%}" for each in fresh_changes)
        details.append(facts.Message(text))
    if status is not Status.NOTICE or evidence.matching.comparable.upgrades:
        details.append(facts.VersionsCompared(evidence.matching.comparable.upgrades))
    speed = statistics.median(timing.pair.before.pace / timing.pair.after.pace for timing in subject.group)
    if abs(speed - 1) > _NOTABLE_SPEED_CHANGE:
        details.append(facts.Message(f"allows for the machine running at {speed:.0%} of the baseline's speed"))
    return _finding(subject, status, change, expected, details)


def _slowdown(group: Sequence[Timing], phase: str | None) -> tuple[float, float]:
    """Return the expected seconds, and by what share the measured ones exceed them."""
    expected, measured = sum_seconds(group, phase)
    expected = max(expected, _MIN_SECONDS)
    return expected, measured / expected - 1


def _fresh_changes(subject: _Subject, expected: float, evidence: _Evidence) -> list[float]:
    """Return the subject's relative change in each fresh run that can speak for it."""
    changes = []
    for fresh_run in evidence.fresh_runs:
        first = [timing for timing in subject.group if timing.key in fresh_run]
        if len(first) < min(_MIN_KERNELS_OF_TOTAL, len(subject.group)):
            continue
        again = [fresh_run[timing.key] for timing in first]
        fresh_expected, fresh_change = _slowdown(again, subject.phase)
        _, first_change = _slowdown(first, subject.phase)
        # A part that did not look slow the first time cannot clear the rest.
        if fresh_expected < _MIN_SHARE_OF_TOTAL * expected or first_change <= subject.bars.suspect.margin:
            continue
        base_members = [timing.pair.before for timing in first]
        if was_cold(_run_members(again), base_members, _run_members(first)):
            changes.append(fresh_change)
    return changes


def _decide(fresh_changes: Sequence[float], to_convict: float) -> Status:
    """Return REGRESSED if the fresh runs confirm a suspect, NOTICE if they refute it, and else INCONCLUSIVE."""
    if not fresh_changes:
        return Status.INCONCLUSIVE
    median = statistics.median(fresh_changes)
    if min(fresh_changes) <= _BACK_TO_NORMAL * to_convict or median <= to_convict - _CLEAR_DISTANCE:
        return Status.NOTICE
    if len(fresh_changes) > 1 and min(fresh_changes) > _FAR_BEYOND * to_convict:
        return Status.REGRESSED
    if len(fresh_changes) < CONFIRMATIONS:
        return Status.INCONCLUSIVE
    return Status.REGRESSED if median > to_convict else Status.NOTICE


def _finding(subject: _Subject, status: Status, change: float, expected: float, details: list[facts.Detail]) -> Finding:
    added_by_phase = _added_by_phase(subject)
    bar = subject.bars.notice if status is Status.NOTICE else subject.bars.suspect
    base_costs = _costs([timing.pair.before for timing in subject.group], subject.phase)
    run_costs = _costs(_run_members(subject.group), subject.phase)
    before = sum(cost.seconds for cost in base_costs)
    grew_most = max(subject.group, key=lambda each: each.measured.of(subject.phase) - each.expected.of(subject.phase))
    return Finding(
        scope=subject.scope,
        name=subject.name,
        status=status,
        basis=Basis.TIME,
        cause=Cause.SLOWER,
        baseline_seconds=before,
        seconds=sum(cost.seconds for cost in run_costs),
        estimated_seconds=before + change * expected,
        phase=moved_most(added_by_phase),
        change=change,
        added_seconds=change * expected,
        limit=bar.least_change(expected),
        phases=added_by_phase,
        details=details,
        entries=sorted({timing.pair.run_entry.id for timing in subject.group}),
        grew_most=grew_most.pair.run_entry.name,
        measured=Measured(_steady_seconds(base_costs), _steady_seconds(run_costs)),
    )


def _run_members(group: Sequence[Timing]) -> list[Member]:
    return [timing.pair.after for timing in group]


def _added_by_phase(subject: _Subject) -> dict[str, float]:
    added: dict[str, float] = defaultdict(float)
    for timing in subject.group:
        for phase, seconds in timing.measured.items():
            if subject.phase in (None, phase):
                added[phase] += seconds - timing.expected.of(phase)
    return dict(added)


def _costs(members: Sequence[Member], only_phase: str | None) -> list[PhaseCost]:
    costs = []
    for member in members:
        for phase, cost in member.phases.items():
            if only_phase in (None, phase):
                costs.append(cost)
    return costs


def _steady_seconds(costs: Sequence[PhaseCost]) -> float:
    return sum(cost.steady_seconds for cost in costs)


# For the time rule: how long each pair should have taken, given its work, and how long it took.


class Timing(NamedTuple):
    """One pair's seconds by phase, at the speed of the baseline's machine."""

    pair: Pair
    expected: SecondsByPhase
    measured: SecondsByPhase

    @property
    def key(self) -> int:
        """The key of its pair."""
        return self.pair.key


def timings(matching: Matching) -> dict[int, Timing]:
    """Return the timing of each pair whose time can be compared, by its key."""
    found: dict[int, Timing] = {}
    for pair in matching.pairs:
        if not pair.after.loaded and matching.usable(pair).time is not Time.NOT_AT_ALL:
            timing = _timing(matching, pair)
            found.setdefault(timing.key, timing)

    # A tracer slows every kernel, so under one a kernel can only be compared with the other kernels.
    disturbed = [timing for timing in found.values() if matching.usable(timing.pair).time is not Time.DIRECTLY]
    slowdowns = _usual_slowdowns(disturbed)
    for timing in disturbed:
        expected = {phase: seconds * slowdowns.get(phase, 1.0) for phase, seconds in timing.expected.items()}
        found[timing.key] = timing._replace(expected=SecondsByPhase(expected))
    return found


def sum_seconds(group: Iterable[Timing], phase: str | None = None) -> tuple[float, float]:
    """Return the expected and the measured seconds of one phase, or with None of all, summed over a group."""
    expected = measured = 0.0
    for timing in group:
        expected += timing.expected.of(phase)
        measured += timing.measured.of(phase)
    return expected, measured


def _timing(matching: Matching, pair: Pair) -> Timing:
    before, after = pair.before, pair.after
    if not matching.comparable.blocked_time:  # one side could not measure it, which is not the same as none
        before, after = _on_the_cpu(before), _on_the_cpu(after)
    pace = before.pace
    if not (before.pace_reliable and after.pace_reliable):
        # A few readings can be far out. They may excuse a slow time, but never turn a fast one into a slow one.
        pace = min(before.pace, after.pace)
    expected = seconds_at_pace(before, before.pace)
    measured = seconds_at_pace(after, pace)

    if pair.may_lack_phases:
        expected = {phase: seconds for phase, seconds in expected.items() if phase in measured}
    if pair.run_entry.scope is Scope.STARTUP:
        measured = {item: measured[item] for item in expected}  # a new import is a matter for the work rule
    for phase, added in added_by_work(matching, pair).items():
        # Less work is not expected to save time, since the phase may be mostly fixed cost.
        expected[phase] = expected.get(phase, 0.0) + max(0.0, added)
    return Timing(pair, SecondsByPhase(expected), SecondsByPhase(measured))


def _on_the_cpu(member: Member) -> Member:
    return member._replace(phases={phase: cost._replace(blocked_seconds=0.0) for phase, cost in member.phases.items()})


def _usual_slowdowns(group: Iterable[Timing]) -> Mapping[str, float]:
    """Return the median of measured over expected time for each phase, but at least 1."""
    ratios: dict[str, list[float]] = defaultdict(list)
    for timing in group:
        for phase, seconds in timing.measured.items():
            if timing.expected.of(phase):
                on_cpu = seconds - timing.pair.after.phases[phase].blocked_seconds  # a tracer does not lengthen a sleep
                ratios[phase].append(on_cpu / timing.expected[phase])
    return {phase: max(1.0, statistics.median(values)) for phase, values in ratios.items()}
