"""The time rule of `compiletime ab`. Both sides were measured in turn on one machine, so its noise falls on both."""

from __future__ import annotations

import dataclasses
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from pytest_compiletime.gate.match.entries import match
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.pricing import seconds_at_pace
from pytest_compiletime.gate.rules import student
from pytest_compiletime.gate.rules.findings import located, moved_most
from pytest_compiletime.model.facts import MeasuredInTurn, Ratio
from pytest_compiletime.model.snapshots import Member, Scope, Snapshot
from pytest_compiletime.model.verdicts import TOTAL_NAMES, Basis, Cause, Finding, Policy, Status

# Fewer rounds than this say next to nothing about the noise.
MIN_ROUNDS = 3
# This is high because the result is looked at after every round, and each look is another chance to be wrong.
_CONFIDENCE = 0.99
# The least noise that is assumed, since three rounds can agree by luck.
_MIN_NOISE = 0.01


class Round(NamedTuple):
    """One run of each side."""

    base: Snapshot
    head: Snapshot


class _Times(NamedTuple):
    """The seconds of one kernel, or of the suite, on both sides of one round."""

    base: float
    head: float


def check(rounds: Sequence[Round], policy: Policy) -> tuple[Ratio | None, list[Finding]]:
    """Return the whole suite's ratio, and what is slower or not yet clear. Too few rounds give no ratio."""
    times_by_kernel: dict[Hashable, list[_Times]] = defaultdict(list)
    pairs: dict[Hashable, Pair] = {}
    suite_times = []
    for each in rounds:
        matching = match(each.base, each.head)
        paired_times = []
        for pair in matching.pairs:
            times = _Times(pair.before.steady_seconds, _seconds(pair.after, pair.before.pace))
            if pair.run_entry.scope is not Scope.STARTUP and times.base > 0 and times.head > 0:
                key: Hashable = pair.run_entry.id, pair.after.code
                times_by_kernel[key].append(times)
                pairs[key] = pair
                paired_times.append(times)
        if paired_times:
            suite_times.append(_suite_times(matching, paired_times))
    if len(suite_times) < MIN_ROUNDS:
        return None, []

    findings = []
    for key, ratio in _kernel_ratios(times_by_kernel, policy).items():
        finding = _judge(times_by_kernel[key], ratio, policy)
        if finding is not None:
            findings.append(_about(finding, pairs[key]))

    logs = _log_ratios(suite_times)
    suite_ratio = _ratio(logs, statistics.stdev(logs), student.quantile((1 + _CONFIDENCE) / 2, len(logs) - 1))
    if not any(finding.status is Status.REGRESSED for finding in findings):
        finding = _judge(suite_times, suite_ratio, policy)
        if finding is not None:
            findings.append(finding)
    return suite_ratio, findings


def _seconds(member: Member, pace: float) -> float:
    return sum(seconds_at_pace(member, pace).values())


def _suite_times(matching: Matching, paired_times: Sequence[_Times]) -> _Times:
    """Add up one round, with what only one of its sides compiled."""
    pace = statistics.median(pair.before.pace for pair in matching.pairs)
    only_base = sum(entry.members[0].steady_seconds for entry in matching.vanished.values())
    only_head = sum(_seconds(extra.member, pace) for extra in matching.extras)
    return _Times(
        base=sum(times.base for times in paired_times) + only_base,
        head=sum(times.head for times in paired_times) + only_head,
    )


def _kernel_ratios(times_by_kernel: dict[Hashable, list[_Times]], policy: Policy) -> dict[Hashable, Ratio]:
    """Return the ratio of each kernel that is large enough to matter."""
    # Each kernel that is tested widens the others' intervals, so those that could not pass the minimum are left out.
    logs = {}
    for key, rounds in times_by_kernel.items():
        if len(rounds) >= MIN_ROUNDS and max(max(times) for times in rounds) > policy.min_delta:
            logs[key] = _log_ratios(rounds)
    if not logs:
        return {}
    # The kernels share one estimate of the noise, since a few rounds say too little about each one's own.
    noise = math.sqrt(statistics.fmean(statistics.variance(values) for values in logs.values()))
    degrees_of_freedom = sum(len(values) - 1 for values in logs.values())
    quantile = student.quantile(1 - (1 - _CONFIDENCE) / len(logs), degrees_of_freedom)
    return {key: _ratio(values, noise, quantile) for key, values in logs.items()}


def _log_ratios(rounds: Sequence[_Times]) -> list[float]:
    return [math.log(times.head / times.base) for times in rounds]


def _ratio(logs: Sequence[float], noise: float, quantile: float) -> Ratio:
    middle = statistics.fmean(logs)
    half_width = quantile * max(noise, _MIN_NOISE) / math.sqrt(len(logs))
    return Ratio(math.exp(middle), math.exp(middle - half_width), math.exp(middle + half_width), _CONFIDENCE)


def _judge(rounds: Sequence[_Times], ratio: Ratio, policy: Policy) -> Finding | None:
    """Return a finding about the suite, unless the whole interval lies within the limit."""
    base = statistics.median(times.base for times in rounds)
    limit = 1 + max(policy.threshold, policy.min_delta / base)
    if ratio.high <= limit:
        return None
    return Finding(
        scope=Scope.SUITE,
        name=TOTAL_NAMES[Scope.KERNEL],
        status=Status.REGRESSED if ratio.low > limit else Status.INCONCLUSIVE,
        basis=Basis.TIME,
        cause=Cause.SLOWER,
        baseline_seconds=base,
        seconds=statistics.median(times.head for times in rounds),
        estimated_seconds=base * ratio.middle,
        change=ratio.middle - 1,
        added_seconds=base * (ratio.middle - 1),
        limit=policy.threshold,
        details=[MeasuredInTurn(ratio, len(rounds))],
    )


def _about(finding: Finding, pair: Pair) -> Finding:
    """Turn a finding about the suite into one about a pair."""
    before = seconds_at_pace(pair.before, pair.before.pace)
    after = seconds_at_pace(pair.after, pair.before.pace)
    added = {phase: seconds - before.get(phase, 0.0) for phase, seconds in after.items()}
    entry = pair.run_entry
    finding = dataclasses.replace(
        finding, scope=entry.scope, name=entry.name, phase=moved_most(added), phases=added, entries=[entry.id]
    )
    return located(finding, entry, pair.after.test)
