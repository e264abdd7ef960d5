"""Tells a step, which is a change that the gate's limits would catch, from creep, which is all smaller change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pytest_compiletime.gate.rules.totals import PHASE_SHARE_FLOOR
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Policy

# A run's work in seconds, by kernel and phase. A kernel that has never been seen built has no phases.
Work = Mapping[str, Mapping[str, float]]


class SeriesKey(NamedTuple):
    """Names one trend: that of the suite, of a phase, or of the kernel with this id."""

    scope: Scope
    id: str = ""


SUITE = SeriesKey(Scope.SUITE)


class Move(NamedTuple):
    """One trend's change in work between two runs, in seconds."""

    series: SeriesKey
    before: float
    after: float
    by_phase: Mapping[str, float]  # what it adds in each phase that moved notably, the main one first
    has_siblings: bool = False  # a kernel came or went, and the other run has its function with another signature

    @property
    def added(self) -> float:
        """The seconds that it adds, which are negative for a gain."""
        return self.after - self.before

    @property
    def phase(self) -> str | None:
        """The phase that moved most."""
        return next(iter(self.by_phase), None)


class Changes(NamedTuple):
    """All that moved between two runs."""

    steps: list[Move]  # the largest first
    creep: list[Move]


def exceeds(change: float, base: float, policy: Policy) -> bool:
    """Say whether a change in either direction exceeds both of a policy's limits."""
    return abs(change) > max(policy.min_delta, policy.threshold * base)


def by_phase(work: Work, kernels: Iterable[str]) -> dict[str, float]:
    """Return the work of these kernels, summed by phase."""
    totals: dict[str, float] = defaultdict(float)
    for kernel in kernels:
        for phase, seconds in work[kernel].items():
            totals[phase] += seconds
    return dict(totals)


def changes_between(before: Work, after: Work, policy: Policy) -> Changes:
    """Sort the changes between two runs into steps and creep."""
    steps = []
    small = []
    for kernel in {**before, **after}:
        if before.get(kernel) == {} or after.get(kernel) == {}:
            continue
        move = _move(SeriesKey(Scope.KERNEL, kernel), before.get(kernel, {}), after.get(kernel, {}), policy)
        if exceeds(move.added, move.before, policy):
            steps.append(move)
        elif kernel in before and kernel in after:
            small.append(move)
    steps.sort(key=lambda move: -abs(move.added))

    # A cost that is spread thinly over every kernel is a step of the suite, or of one phase.
    suite, phases = _totals(before, after, small, policy)
    if exceeds(suite.added, suite.before, policy):
        return Changes([suite, *steps], creep=[])
    floor = PHASE_SHARE_FLOOR * suite.before
    phase_steps = [move for move in phases if exceeds(move.added, max(move.before, floor), policy)]
    if phase_steps:
        return Changes([*phase_steps, *steps], creep=[])

    if steps:
        # A small kernel that jumps along with a step, such as that kernel's link, is part of the step.
        small = [move for move in small if abs(move.added) <= policy.threshold * move.before]
        suite, phases = _totals(before, after, small, policy)
    return Changes(steps, creep=[suite, *phases, *small])


def _totals(before: Work, after: Work, moves: list[Move], policy: Policy) -> tuple[Move, list[Move]]:
    """Return the sum of some kernels' moves, and the sum for each of their phases."""
    kernels = [move.series.id for move in moves]
    old, new = by_phase(before, kernels), by_phase(after, kernels)
    phases = []
    for phase, was in old.items():
        now = new.get(phase, 0.0)
        phases.append(Move(SeriesKey(Scope.PHASE, phase), was, now, {phase: now - was}))
    return _move(SUITE, old, new, policy), phases


def _move(series: SeriesKey, before: Mapping[str, float], after: Mapping[str, float], policy: Policy) -> Move:
    was, now = sum(before.values()), sum(after.values())
    added = {phase: after.get(phase, 0.0) - before.get(phase, 0.0) for phase in sorted({*before, *after})}
    notable: dict[str, float] = {}
    for phase in sorted(added, key=added.__getitem__, reverse=now > was):
        # The first is the main one, which is notable whatever its size.
        if not notable or exceeds(added[phase], before.get(phase, 0.0), policy):
            notable[phase] = added[phase]
    return Move(series, was, now, notable)
