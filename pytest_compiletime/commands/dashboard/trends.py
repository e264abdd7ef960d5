"""Follows time and work along a timeline. The gate compares each run with the last one of the same setup.

A kernel's work starts at the CPU time that it first took. From then on it moves by the factors that the gate finds, so
it does not follow the machine's speed.
"""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_compiletime import gate
from pytest_compiletime.commands.dashboard import steps
from pytest_compiletime.commands.dashboard.steps import SUITE, SeriesKey, Step, Work
from pytest_compiletime.commands.dashboard.timeline import setup_of
from pytest_compiletime.model.phases import INCIDENTAL_PHASES
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Entry, Scope, Snapshot
from pytest_compiletime.model.verdicts import TOTAL_NAMES, Finding, Policy
from pytest_compiletime.report.figures import Totals
from pytest_compiletime.store.history import StoredRun

_NO_GROWTH = gate.Growth((), {}, {}, (), ())


class Kernel(NamedTuple):
    """What a trend is of. The helpers that none of the user's kernels has pulled in count as one, with no name."""

    name: str | None
    signature: str
    compiler: str
    place: str  # file:line


@dataclass
class Series:
    """One trend, with a figure in seconds for each point of the timeline, or NaN where there is none."""

    time: array[float]
    work: array[float]
    creep: float = 0.0  # the sum of the changes that were no step, in the last point's setup
    # The rest is for a kernel only.
    phases: dict[str, Series] = field(default_factory=dict)
    identities: dict[str, Kernel] = field(default_factory=dict)  # by each id that it has had, the latest last

    @property
    def kernel(self) -> Kernel | None:
        """Its kernel, as last seen."""
        return next(reversed(self.identities.values()), None)


@dataclass
class Trends:
    """All trends of a timeline."""

    setups: Sequence[int]  # for each point, a number that is equal for points whose work can be compared
    series: dict[SeriesKey, Series] = field(default_factory=dict)
    steps: dict[int, list[Step]] = field(default_factory=dict)  # by point, the largest first
    # By point, the functions that move the suite's total though the gate does not judge them.
    appeared: dict[int, list[str]] = field(default_factory=dict)
    unreached: dict[int, list[str]] = field(default_factory=dict)

    def blank_series(self) -> Series:
        """Return a trend that has no figures yet."""
        blank = array("f", [math.nan]) * len(self.setups)
        return Series(time=blank, work=blank[:])

    def series_for(self, key: SeriesKey) -> Series:
        """Return a trend, which is made on first use."""
        if key not in self.series:
            self.series[key] = self.blank_series()
        return self.series[key]

    def creeps(self, key: SeriesKey, policy: Policy) -> bool:
        """Say whether a trend's small increases together exceed the limits, against its first comparable figure."""
        series = self.series[key]
        if series.creep <= 0 or math.isnan(series.work[-1]):
            return False
        for setup, seconds in zip(self.setups, series.work, strict=True):
            if setup == self.setups[-1] and seconds > 0:
                return policy.is_exceeded(series.creep, seconds)
        return False


class _Point(NamedTuple):
    """What the next run of the same setup is compared with."""

    snapshot: Snapshot
    keys: Mapping[str, str]  # of the trend that each kernel counts in, by its id
    one_build: Work  # by the kernel's id
    work: Work


def follow(points: Sequence[StoredRun], load: Callable[[StoredRun], Run], policy: Policy) -> Trends:
    """Return the trends over these runs. `load` gives each one whole, so that few are held at a time."""
    numbers: dict[Hashable, int] = {}
    trends = Trends([numbers.setdefault(setup_of(point), len(numbers)) for point in points])
    trend_keys = _TrendKeys()
    latest: dict[int, _Point] = {}  # by setup
    for position, setup in enumerate(trends.setups):
        run = load(points[position])
        snapshot = gate.take_snapshot(run)
        kernels = {key: entry for key, entry in snapshot.entries.items() if entry.scope is Scope.KERNEL}
        before = latest.get(setup)
        growth = _NO_GROWTH if before is None else gate.growth_between(before.snapshot, snapshot, run.tests, policy)

        keys = trend_keys.of_next_run(kernels, growth.former_ids)
        one_build = {key: _one_build(entry, growth, before) for key, entry in kernels.items()}
        work = _summed(keys, {key: _all_builds(entry, one_build[key]) for key, entry in kernels.items()})
        time = _summed(keys, {each.id: each.phases for each in Totals(run).kernels if each.id in keys})
        _add_kernels(trends, position, kernels, keys, time, work)
        _add_totals(trends, position, run, time, work)
        latest[setup] = _Point(snapshot, keys, one_build, work)
        if before is not None:
            _add_changes(trends, position, growth, before, latest[setup], policy)
    return trends


class _TrendKeys:
    """Gives each kernel the key of its trend, which is the first id that it had."""

    def __init__(self) -> None:
        self._keys: dict[str, str] = {}  # by id, for every kernel so far
        self._taken: set[str] = set()
        self._previous: Mapping[str, str] = {}

    def of_next_run(self, kernels: Mapping[str, Entry], former_ids: Mapping[str, str]) -> dict[str, str]:
        """Return the key of each kernel of a run, by id. Call this for each run in turn."""
        keys: dict[str, str] = {}
        used = set()
        # A kernel can return beside the one that replaced it. Then the one that stayed keeps their trend.
        for kernel_id in sorted(kernels, key=lambda each: each not in self._previous):
            if not kernels[kernel_id].internal:
                key = self._keys.get(kernel_id) or self._keys.get(former_ids.get(kernel_id, ""))
                if key is None or key in used:
                    key = self._free_key(kernel_id)
                keys[kernel_id] = self._keys[kernel_id] = key
                used.add(key)

        # A helper stays with the kernel that first pulled it in, whichever comes first in a later order of the tests.
        helpers = {}
        for kernel_id, entry in kernels.items():
            if entry.internal:
                key = self._previous.get(kernel_id)
                if key not in used:
                    key = keys.get(entry.members[0].parent or "")
                helpers[kernel_id] = key or _key_of_helpers(entry)
        self._previous = keys | helpers
        return keys | helpers

    def _free_key(self, kernel_id: str) -> str:
        key = kernel_id
        while key in self._taken:
            key += "'"
        self._taken.add(key)
        return key


def _key_of_helpers(entry: Entry) -> str:
    return f"helpers {entry.compiler}"


def _one_build(entry: Entry, growth: gate.Growth, before: _Point | None) -> Mapping[str, float]:
    """Return the work of compiling each of a kernel's members once, in seconds by phase."""
    former = {} if before is None else before.one_build.get(growth.former_ids.get(entry.id, ""), {})
    measured: dict[str, float] = defaultdict(float)
    for member in entry.members:
        if not member.loaded:
            for phase, cost in member.phases.items():
                measured[phase] += cost.busy_seconds
    if not measured:
        return former  # a load says nothing about a build, so the last build stands
    factors = growth.factors.get(entry.id, {})
    return measured | {phase: former[phase] * factors[phase] for phase in measured.keys() & former & factors.keys()}


def _all_builds(entry: Entry, one_build: Mapping[str, float]) -> Mapping[str, float]:
    times = gate.times_per_member(entry)
    return {phase: times * seconds for phase, seconds in one_build.items()}


def _summed(keys: Mapping[str, str], by_kernel: Work) -> Work:
    """Return the seconds by trend and phase, given those by kernel and phase."""
    members = defaultdict(list)
    for kernel_id, seconds in by_kernel.items():
        if seconds:
            members[keys[kernel_id]].append(kernel_id)
    return {key: steps.by_phase(by_kernel, kernels) for key, kernels in members.items()}


def _add_kernels(
    trends: Trends, position: int, kernels: Mapping[str, Entry], keys: Mapping[str, str], time: Work, work: Work
) -> None:
    for kernel_id, entry in kernels.items():
        key, compiler = keys[kernel_id], entry.compiler or ""
        identities = trends.series_for(SeriesKey(Scope.KERNEL, key)).identities
        if not entry.internal:
            identities.pop(kernel_id, None)  # so that it goes to the end
            place = f"{entry.file}:{entry.line}" if entry.file and entry.line else ""
            identities[kernel_id] = Kernel(entry.name, entry.signature, compiler, place)
        elif key == _key_of_helpers(entry):
            identities[key] = Kernel(None, "", compiler, "")
    for key in set(keys.values()):
        series = trends.series[SeriesKey(Scope.KERNEL, key)]
        own_time, own_work = time.get(key, {}), work.get(key, {})
        _set(series, position, own_time, own_work)
        for phase in {*own_time, *own_work}:
            if phase not in series.phases:
                series.phases[phase] = trends.blank_series()
            _set_phase(series.phases[phase], position, phase, own_time, own_work)


def _add_totals(trends: Trends, position: int, run: Run, time: Work, work: Work) -> None:
    all_time, all_work = steps.by_phase(time, time), steps.by_phase(work, work)
    _set(trends.series_for(SUITE), position, all_time, all_work)
    for phase in {*all_time, *all_work}:
        _set_phase(trends.series_for(SeriesKey(Scope.PHASE, phase)), position, phase, all_time, all_work)
    for phase in INCIDENTAL_PHASES:
        seconds = [span.costs[phase].seconds for span in run.compilations if phase in span.costs]
        if seconds:
            trends.series_for(SeriesKey(Scope.PHASE, phase)).time[position] = sum(seconds)


def _set(series: Series, position: int, time: Mapping[str, float], work: Mapping[str, float]) -> None:
    series.time[position] = sum(time.values())
    series.work[position] = sum(work.values()) if work else math.nan


def _set_phase(series: Series, position: int, phase: str, time: Mapping[str, float], work: Mapping[str, float]) -> None:
    series.time[position] = time.get(phase, 0.0)
    series.work[position] = work.get(phase, math.nan)


def _add_changes(
    trends: Trends, position: int, growth: gate.Growth, before: _Point, after: _Point, policy: Policy
) -> None:
    found = [_step(finding, growth, before, after, policy) for finding in growth.findings]
    if found:
        trends.steps[position] = sorted(found, key=lambda step: -abs(step.finding.added_seconds))
    for by_point, entries in ((trends.appeared, growth.appeared), (trends.unreached, growth.unreached)):
        kernels = [entry for entry in entries if entry.scope is Scope.KERNEL]
        if sum(map(gate.seconds_of, kernels)) > policy.min_delta and gate.users_names(kernels):
            by_point[position] = gate.users_names(kernels)
    if trends.setups[position] == trends.setups[-1]:
        for key, added in steps.creep_between(before.work, after.work, found, policy).items():
            trends.series[key].creep += added


def _step(finding: Finding, growth: gate.Growth, before: _Point, after: _Point, policy: Policy) -> Step:
    kernel_id = finding.kernel_id or ""
    key = after.keys.get(kernel_id) or before.keys.get(kernel_id)
    if key is not None:
        by_phase = steps.notable_phases(finding, before.work.get(key, {}), policy)
        is_whole = kernel_id not in growth.former_ids
        has_siblings = is_whole and all(_has_function(side, finding.name) for side in (before, after))
        return Step(finding, SeriesKey(Scope.KERNEL, key), by_phase, is_whole, has_siblings)

    # A total is that of the kernels or that of the builds.
    is_of_kernels = finding.name == TOTAL_NAMES[Scope.KERNEL] or not after.keys.keys().isdisjoint(finding.entries)
    if finding.scope not in (Scope.SUITE, Scope.PHASE) or not is_of_kernels:
        return Step(finding, None, {}, is_whole=False, has_siblings=False)
    series = SUITE if finding.scope is Scope.SUITE else SeriesKey(Scope.PHASE, finding.name)
    by_phase = steps.notable_phases(finding, steps.by_phase(before.work, before.work), policy)
    return Step(finding, series, by_phase, is_whole=False, has_siblings=False)


def _has_function(side: _Point, name: str) -> bool:
    return any(entry.name == name for entry in side.snapshot.entries.values())
