"""Reduces a run to the figures that an outside tool follows from commit to commit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.figures.totals import Totals, by_phase
from pytest_compiletime.gate import take_snapshot, total_native_allocations
from pytest_compiletime.model.phases import main_input_size
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Entry, Member, Scope


class Figures(NamedTuple):
    """The time of one entry or total, as in every report, and its work. Work that was not measured is None."""

    seconds: float
    allocations: int | None
    input_size: int | None
    phases: dict[str, float]
    native_allocations: dict[str, int]  # by target, since those of two targets cannot be compared


class RunSeries(NamedTuple):
    """The figures of one run."""

    totals: dict[Scope, Figures]  # of all kernels, and of all builds if there are any
    phases: dict[str, Figures]  # of all kernels
    entries: list[tuple[Entry, Figures]]


def series_of(run: Run) -> RunSeries:
    """Return a run's figures. Work counts each function once, so that order and workers move nothing."""
    times = Totals(run)
    by_id = {each.id: each for each in (*times.kernels, *times.builds)}
    entries = []
    members: dict[Scope, list[Member]] = defaultdict(list)
    for entry in take_snapshot(run).entries.values():
        # Whether a kernel that was built is also loaded depends on which worker got which test.
        counted = [member for member in entry.members if not member.loaded] or entry.members
        members[entry.scope] += counted
        if entry.scope is Scope.STARTUP:
            seconds = {item: cost.steady_seconds for item, cost in counted[0].phases.items()}
        else:
            seconds = by_id[entry.id].phases
        entries.append((entry, _figures(seconds, counted)))

    totals = {Scope.KERNEL: _figures(by_phase(times.compilations), members[Scope.KERNEL])}
    if times.builds:
        builds = [span for build in times.builds for span in build.spans]
        totals[Scope.BUILD] = _figures(by_phase(builds), members[Scope.BUILD])
    phases = {}
    for phase, total in times.phases.items():
        parts = [_only(member, phase) for member in members[Scope.KERNEL] if phase in member.phases]
        phases[phase] = _figures({phase: total.seconds}, parts)
    return RunSeries(totals, phases, entries)


def _only(member: Member, phase: str) -> Member:
    return member._replace(phases={phase: member.phases[phase]})


def _figures(seconds: Mapping[str, float], members: Sequence[Member]) -> Figures:
    counts = []
    input_size = 0
    native: dict[str, int] = defaultdict(int)
    for member in members:
        if total_native_allocations(member):
            native[member.target] += total_native_allocations(member)
        sizes = {}
        for phase, cost in member.phases.items():
            if cost.native:
                sizes[phase] = cost.work or 0
            else:
                counts.append(cost.work)
        input_size += main_input_size(sizes) or 0
    allocations = None
    if counts and None not in counts:
        allocations = sum(count or 0 for count in counts)
    return Figures(sum(seconds.values()), allocations, input_size or None, dict(seconds), dict(sorted(native.items())))
