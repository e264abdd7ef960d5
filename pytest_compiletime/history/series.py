"""Reduces a run to the figures that an outside tool follows from commit to commit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.phases import PHASES, main_input_size
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Entry, Member, Scope


class Figures(NamedTuple):
    """The time and the work of one entry or total. Work that was not measured is None."""

    seconds: float
    allocations: int | None
    input_size: int | None
    phases: dict[str, float]


class RunSeries(NamedTuple):
    """The figures of one run."""

    totals: dict[Scope, Figures]  # of all kernels, and of all builds if there are any
    phases: dict[str, Figures]  # of all kernels
    entries: list[tuple[Entry, Figures]]


def series_of(run: Run) -> RunSeries:
    """Return a run's figures. Each kernel counts once, as in the gate, so that order and workers move nothing."""
    entries = []
    members: dict[Scope, list[Member]] = defaultdict(list)
    for entry in take_snapshot(run).entries.values():
        # Whether a kernel that was built is also loaded depends on which worker got which test.
        counted = [member for member in entry.members if not member.loaded] or entry.members
        entries.append((entry, _figures(counted)))
        members[entry.scope] += counted

    totals = {Scope.KERNEL: _figures(members[Scope.KERNEL])}
    if members[Scope.BUILD]:
        totals[Scope.BUILD] = _figures(members[Scope.BUILD])
    phases = {}
    for phase in PHASES:
        parts = [_only(member, phase) for member in members[Scope.KERNEL] if phase in member.phases]
        if parts:
            phases[phase] = _figures(parts)
    return RunSeries(totals, phases, entries)


def _only(member: Member, phase: str) -> Member:
    return member._replace(phases={phase: member.phases[phase]})


def _figures(members: Sequence[Member]) -> Figures:
    seconds: dict[str, float] = defaultdict(float)
    counts = []
    input_size = 0
    for member in members:
        sizes = {}
        for phase, cost in member.phases.items():
            seconds[phase] += cost.seconds
            if cost.native:
                sizes[phase] = cost.work or 0
            else:
                counts.append(cost.work)
        input_size += main_input_size(sizes) or 0
    allocations = None
    if counts and None not in counts:
        allocations = sum(count or 0 for count in counts)
    return Figures(sum(seconds.values()), allocations, input_size or None, dict(seconds))
