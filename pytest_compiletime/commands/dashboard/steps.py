"""Tells a step, which is what the gate finds between two commits, from creep, which is all smaller change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Finding, Policy

Work = Mapping[str, Mapping[str, float]]  # a run's, in seconds, by the key of a kernel's trend and by phase


class SeriesKey(NamedTuple):
    """Names one trend: that of the suite, of a phase, or of the kernel with this id."""

    scope: Scope
    id: str = ""


SUITE = SeriesKey(Scope.SUITE)


class Step(NamedTuple):
    """One of the gate's findings, and where the dashboard marks it."""

    finding: Finding
    series: SeriesKey | None  # None for a build or startup, which have no trend
    by_phase: Mapping[str, float]  # what it adds in each phase that moved notably, the main one first
    is_whole: bool  # a whole kernel or signature came or went
    has_siblings: bool  # its function has a signature in both runs


def by_phase(work: Work, kernels: Iterable[str]) -> dict[str, float]:
    """Return the work of these kernels, summed by phase."""
    totals: dict[str, float] = defaultdict(float)
    for kernel in kernels:
        for phase, seconds in work[kernel].items():
            totals[phase] += seconds
    return dict(totals)


def notable_phases(finding: Finding, before: Mapping[str, float], policy: Policy) -> dict[str, float]:
    """Return what a finding adds in its main phase, and in each other that has moved past the limits."""
    notable: dict[str, float] = {}
    for phase in sorted(finding.phases, key=finding.phases.__getitem__, reverse=finding.added_seconds > 0):
        added = finding.phases[phase]
        if not notable or policy.is_exceeded(abs(added), before.get(phase, 0.0)):
            notable[phase] = added
    return notable


def creep_between(before: Work, after: Work, steps: Sequence[Step], policy: Policy) -> dict[SeriesKey, float]:
    """Return the seconds that each trend has gained from one run to the next, apart from the steps."""
    stepped = {step.series for step in steps if step.series is not None}
    if any(key.scope is not Scope.KERNEL for key in stepped):  # the step is spread over all kernels
        return {}
    # A small kernel that jumps along with a step, such as that kernel's link, is part of the step.
    limits = policy._replace(min_delta=0.0) if stepped else policy
    creep = {}
    for kernel in before.keys() & after.keys():
        key = SeriesKey(Scope.KERNEL, kernel)
        was = sum(before[kernel].values())
        added = sum(after[kernel].values()) - was
        if key not in stepped and not limits.is_exceeded(abs(added), was):
            creep[key] = added

    kernels = [key.id for key in creep]
    old, new = by_phase(before, kernels), by_phase(after, kernels)
    creep[SUITE] = sum(creep.values())
    for phase, was in old.items():
        creep[SeriesKey(Scope.PHASE, phase)] = new.get(phase, 0.0) - was
    return creep
