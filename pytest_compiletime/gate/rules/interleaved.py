"""The time rule of `compiletime ab`. Both sides were measured in turn on one machine, so its noise falls on both.

A slowdown is decided by the side of the limit that its estimate lies on, once its interval does not reach far across.
Demanding that the whole interval lies on one side would never settle a change that is close to the limit.
"""

from __future__ import annotations

import functools
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.gate.match.entries import pair_up
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.pricing import seconds_at_pace
from pytest_compiletime.gate.rules.findings import located, moved_most
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.model import facts
from pytest_compiletime.model.facts import MeasuredInTurn, Ratio
from pytest_compiletime.model.snapshots import Member, Scope, Snapshot
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.model.verdicts import TOTAL_NAMES, Basis, Cause, Finding, Measured, Policy, Status

# Each side must have gone first once before anything is decided, and time alone needs one more round to convict.
MIN_ROUNDS = 2
_ROUNDS_TO_CONVICT = 3
# The confidence to convict is high because the result is looked at after every round, and each look can be wrong.
_TO_CONVICT = 0.99
_TO_CLEAR = 0.9
# An interval may reach this part of the limit across it. With a limit of 10%, that is from 5% to 15%.
_REACH = 0.5
# A few rounds can agree by luck. So their noise is mixed with the usual noise of a ratio, as if from this many more.
_USUAL_NOISE = 0.05
_USUAL_NOISE_WEIGHT = 3
# A kernel with this share of the suite's slowdown is its cause.
_MOST_OF_THE_SUITE = 0.75
# With more degrees of freedom than this, the normal distribution is as good, and the series would be long.
_AS_GOOD_AS_NORMAL = 200
# Enough halvings to reach the precision of a float.
_BISECTIONS = 50


class Round(NamedTuple):
    """One run of each side."""

    base: Snapshot
    head: Snapshot
    whole: bool = True  # False if it ran only the tests that were in doubt


class _Times(NamedTuple):
    """The seconds of one kernel, or of the suite, on both sides of one round."""

    base: float
    head: float


class _Noise(NamedTuple):
    """The standard deviation of the logarithm of one round's ratio, and how well it is known."""

    deviation: float
    degrees_of_freedom: int


def judge_rounds(
    rounds: Sequence[Round], counted: Round | None, limits: GateLimits
) -> tuple[Ratio | None, list[Finding]]:
    """Return the whole suite's ratio, and what is slower or not yet clear. Too few rounds give no ratio.

    `counted` is a round in which the work of Python phases was their number of calls.
    """
    times_by_kernel: dict[Hashable, list[_Times]] = defaultdict(list)
    pairs: dict[Hashable, Pair] = {}
    suite_times = []
    for each in rounds:
        matching = pair_up(each.base, each.head)
        paired_times = []
        for pair, times in _timed_pairs(matching, limits):
            times_by_kernel[_key(pair)].append(times)
            pairs.setdefault(_key(pair), pair)
            paired_times.append(times)
        if paired_times and each.whole:
            suite_times.append(_suite_times(matching, paired_times, limits))
    if len(suite_times) < MIN_ROUNDS:
        return None, []

    policy = limits.policy
    # Each kernel that is tested widens the others' intervals, so those that could not pass the minimum are left out.
    tested = {}
    for key, all_times in times_by_kernel.items():
        if len(all_times) >= MIN_ROUNDS and max(map(max, all_times)) > policy.min_delta:
            tested[key] = all_times
    # The kernels share one estimate of the noise, since a few rounds say too little about each one's own.
    noise = _noise(tested.values())
    calls = _calls(counted)
    findings = []
    for key, all_times in tested.items():
        finding = _judge(all_times, noise, policy, tries=len(tested), calls=calls.get(key))
        if finding is not None:
            findings.append(_about(finding, pairs[key]))

    suite_noise = _noise([suite_times])
    finding = _judge(suite_times, suite_noise, policy)
    if finding is not None:
        findings = _with_suite(findings, finding, policy)
    return _ratio(suite_times, suite_noise, _TO_CONVICT), findings


def seems_slower(finding: Finding, policy: Policy) -> bool:
    """Say whether a finding's estimate is past both limits, whether or not that is proven."""
    if not finding.change:
        return False
    return policy.is_exceeded(finding.added_seconds, finding.added_seconds / finding.change)


def _with_suite(kernels: list[Finding], suite: Finding, policy: Policy) -> list[Finding]:
    """Add the suite's finding, unless kernels account for most of it. If it is proven, so is such a kernel."""
    most = _MOST_OF_THE_SUITE * suite.added_seconds
    if sum(kernel.added_seconds for kernel in kernels if kernel.status is Status.REGRESSED) > max(most, 0.0):
        return kernels
    for position, kernel in enumerate(kernels):
        if suite.status is Status.REGRESSED and seems_slower(kernel, policy) and kernel.added_seconds > most:
            blamed = kernel._replace(status=Status.REGRESSED)
            return [blamed, *kernels[:position], *kernels[position + 1 :]]
    return [*kernels, suite]


def _key(pair: Pair) -> Hashable:
    return pair.run_entry.id, pair.after.code


def _timed_pairs(matching: Matching, limits: GateLimits) -> Iterator[tuple[Pair, _Times]]:
    for pair in matching.pairs:
        if pair.run_entry.scope is Scope.STARTUP or limits.leaves_out_entry(pair.run_entry, pair.after.test):
            continue
        times = _Times(pair.before.steady_seconds, _seconds(pair.after, pair.before.pace))
        if times.base > 0 and times.head > 0:
            yield pair, times


def _seconds(member: Member, pace: float) -> float:
    return sum(seconds_at_pace(member, pace).values())


def _suite_times(matching: Matching, paired_times: Sequence[_Times], limits: GateLimits) -> _Times:
    """Add up one round, with what only one of its sides compiled."""
    pace = statistics.median(pair.before.pace for pair in matching.pairs)
    base = sum(times.base for times in paired_times)
    head = sum(times.head for times in paired_times)
    for entry in matching.vanished.values():
        if entry.scope is not Scope.STARTUP and not limits.leaves_out_entry(entry, entry.members[0].test):
            base += entry.members[0].steady_seconds
    for extra in matching.extras:
        if not limits.leaves_out_entry(extra.entry, extra.member.test):
            head += _seconds(extra.member, pace)
    return _Times(base, head)


class _PythonCalls(NamedTuple):
    """How many Python calls compiling a kernel has made on each side."""

    before: int
    after: int

    def in_words(self) -> facts.Message:
        return facts.Message(f"Python calls: {self.before:,} -> {self.after:,} ({self.after / self.before:.2f}x)")


def _calls(counted: Round | None) -> Mapping[Hashable, _PythonCalls]:
    if counted is None:
        return {}
    calls = {}
    for pair in pair_up(counted.base, counted.head).pairs:
        # Only where our profiler ran are the counts those of calls.
        if Interference.PROFILER in pair.before.interference & pair.after.interference:
            before, after = _python_work(pair.before), _python_work(pair.after)
            if before and after:
                calls[_key(pair)] = _PythonCalls(before, after)
    return calls


def _python_work(member: Member) -> int:
    return sum(cost.work or 0 for cost in member.phases.values() if not cost.native)


def _log_ratios(rounds: Sequence[_Times]) -> list[float]:
    return [math.log(times.head / times.base) for times in rounds]


def _noise(subjects: Iterable[Sequence[_Times]]) -> _Noise:
    degrees_of_freedom = _USUAL_NOISE_WEIGHT
    squares = _USUAL_NOISE_WEIGHT * _USUAL_NOISE**2
    for rounds in subjects:
        degrees_of_freedom += len(rounds) - 1
        squares += (len(rounds) - 1) * statistics.variance(_log_ratios(rounds))
    return _Noise(math.sqrt(squares / degrees_of_freedom), degrees_of_freedom)


def _ratio(rounds: Sequence[_Times], noise: _Noise, confidence: float, tries: int = 1) -> Ratio:
    """Return the ratio with an interval that holds, with this confidence, for all of this many subjects at once."""
    quantile = student_quantile(1 - (1 - confidence) / 2 / tries, noise.degrees_of_freedom)
    middle = statistics.fmean(_log_ratios(rounds))
    half_width = quantile * noise.deviation / math.sqrt(len(rounds))
    return Ratio(math.exp(middle), math.exp(middle - half_width), math.exp(middle + half_width), confidence)


def _judge(
    rounds: Sequence[_Times], noise: _Noise, policy: Policy, tries: int = 1, calls: _PythonCalls | None = None
) -> Finding | None:
    """Return a finding about the suite, unless the slowdown is clearly within the limit."""
    base = statistics.median(times.base for times in rounds)
    limit = max(policy.threshold, policy.min_delta / base)
    ratio = _ratio(rounds, noise, _TO_CONVICT, tries)
    change = ratio.middle - 1
    if change <= limit and _ratio(rounds, noise, _TO_CLEAR).high - 1 <= limit * (1 + _REACH):
        return None

    proven_by_time = len(rounds) >= _ROUNDS_TO_CONVICT and ratio.low - 1 > limit * (1 - _REACH)
    # The number of calls is exact, but some calls are cheap. So it proves only what the time has shown too.
    proven_by_calls = calls is not None and calls.after / calls.before - 1 > limit
    is_proven = change > limit and (proven_by_time or proven_by_calls)
    head = statistics.median(times.head for times in rounds)
    return Finding(
        scope=Scope.SUITE,
        name=TOTAL_NAMES[Scope.KERNEL],
        status=Status.REGRESSED if is_proven else Status.INCONCLUSIVE,
        basis=Basis.TIME,
        cause=Cause.SLOWER,
        baseline_seconds=base,
        seconds=head,
        estimated_seconds=base * ratio.middle,
        change=change,
        added_seconds=base * change,
        limit=policy.threshold,
        details=[MeasuredInTurn(ratio, len(rounds)), *([] if calls is None else [calls.in_words()])],
        measured=Measured(base, head),
    )


def _about(finding: Finding, pair: Pair) -> Finding:
    """Turn a finding about the suite into one about a pair."""
    before = seconds_at_pace(pair.before, pair.before.pace)
    after = seconds_at_pace(pair.after, pair.before.pace)
    added = {phase: seconds - before.get(phase, 0.0) for phase, seconds in after.items()}
    entry = pair.run_entry
    finding = finding._replace(
        scope=entry.scope, name=entry.name, phase=moved_most(added), phases=added, entries=[entry.id]
    )
    return located(finding, entry, pair.after.test)


# Student's t distribution, which the standard library lacks and which is not worth a dependency on SciPy.


@functools.cache
def student_quantile(probability: float, degrees_of_freedom: int) -> float:
    """Return the value that t stays under with this probability, which must be at least a half."""
    if degrees_of_freedom > _AS_GOOD_AS_NORMAL:
        return statistics.NormalDist().inv_cdf(probability)
    two_sided = 2 * probability - 1
    low, high = 0.0, math.pi / 2
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if _probability_within(middle, degrees_of_freedom) < two_sided:
            low = middle
        else:
            high = middle
    return math.sqrt(degrees_of_freedom) * math.tan(low)


def _probability_within(angle: float, degrees_of_freedom: int) -> float:
    """Return the probability that |t| is under sqrt(degrees of freedom) * tan(angle), which has a closed form."""
    odd = degrees_of_freedom % 2
    term = math.cos(angle) if odd else 1.0
    series = 0.0
    for k in range(odd, degrees_of_freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (k + 1) / (k + 2)
    series *= math.sin(angle)
    if odd:
        return 2 / math.pi * (angle + series)
    return series
