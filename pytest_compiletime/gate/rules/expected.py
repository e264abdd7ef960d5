"""For the time rule: how long each pair should have taken, given its work, and how long it took."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pytest_compiletime.gate.attribute.charges import added_by_work
from pytest_compiletime.gate.compact import SecondsByPhase
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.pricing import seconds_at_pace
from pytest_compiletime.gate.setups import Time
from pytest_compiletime.model.snapshots import Member, Scope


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
