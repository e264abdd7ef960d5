"""Follows time and work along a timeline. Work is given in seconds, and is compared only within one setup."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_compiletime.history import steps
from pytest_compiletime.history.prices import Prices, ReadFigures
from pytest_compiletime.history.renames import TrendKeys
from pytest_compiletime.history.steps import SUITE, Move, SeriesKey, Work
from pytest_compiletime.history.timeline import setup_of
from pytest_compiletime.model.history import KernelFigures, RunFigures, StoredRun
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Policy


@dataclass
class Series:
    """One trend, with a figure in seconds for each point of the timeline, or NaN where there is none."""

    time: array[float]
    work: array[float]
    creep: float = 0.0  # the sum of the changes that were no step, in the last point's setup
    # The rest is for a kernel only.
    phases: dict[str, Series] = field(default_factory=dict)
    identities: dict[str, KernelFigures] = field(default_factory=dict)  # by each id that it has had, the latest last

    @property
    def kernel(self) -> KernelFigures | None:
        """Its kernel, as last seen."""
        return next(reversed(self.identities.values()), None)


@dataclass
class Trends:
    """All trends of a timeline."""

    setups: Sequence[int]  # for each point, a number that is equal for points whose work can be compared
    series: dict[SeriesKey, Series] = field(default_factory=dict)
    steps: dict[int, list[Move]] = field(default_factory=dict)  # by point
    hit_rates: list[float | None] = field(default_factory=list)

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
                return steps.exceeds(series.creep, seconds, policy)
        return False


class _Point(NamedTuple):
    """What the next run of the same setup is compared with."""

    work: Work
    functions: set[Hashable]


def follow(points: Sequence[StoredRun], read: ReadFigures, policy: Policy) -> Trends:
    """Return the trends over these runs. `read` gives each run's figures, so that few are held at a time."""
    by_setup: dict[Hashable, list[StoredRun]] = defaultdict(list)
    for point in points:
        by_setup[setup_of(point)].append(point)
    numbers = {setup: number for number, setup in enumerate(by_setup)}
    prices = [Prices(runs, read) for runs in by_setup.values()]

    trends = Trends([numbers[setup_of(point)] for point in points])
    trend_keys = TrendKeys()
    latest: dict[int, _Point] = {}  # by setup
    for position, setup in enumerate(trends.setups):
        figures = read(points[position])
        keys = trend_keys.of_next_run(figures.kernels)
        before = latest.get(setup)
        work = _work_in_seconds(figures, keys, prices[setup], before.work if before else {})
        _add_kernels(trends, position, figures, keys, work)
        _add_totals(trends, position, figures, work)
        latest[setup] = _Point(work, {_function(kernel) for kernel in figures.kernels.values()})
        if before is not None:
            _add_changes(trends, position, before, latest[setup], policy)
    return trends


def _function(kernel: KernelFigures) -> Hashable:
    return kernel.compiler, kernel.name


def _work_in_seconds(figures: RunFigures, keys: Mapping[str, str], prices: Prices, before: Work) -> Work:
    work: dict[str, Mapping[str, float]] = {}
    for kernel_id, kernel in figures.kernels.items():
        key = keys[kernel_id]
        if kernel.one_build:
            work[key] = {phase: prices.seconds(key, kernel_id, phase, cost) for phase, cost in kernel.one_build.items()}
        else:
            work[key] = before.get(key, {})  # a load says nothing about a build, so the last build stands
    return work


def _add_kernels(trends: Trends, position: int, figures: RunFigures, keys: Mapping[str, str], work: Work) -> None:
    for kernel_id, kernel in figures.kernels.items():
        key = keys[kernel_id]
        series = trends.series_for(SeriesKey(Scope.KERNEL, key))
        series.identities.pop(kernel_id, None)  # so that it goes to the end
        series.identities[kernel_id] = kernel
        series.time[position] = sum(kernel.time.values())
        if work[key]:
            series.work[position] = sum(work[key].values())
        for phase in {*kernel.time, *work[key]}:
            if phase not in series.phases:
                series.phases[phase] = trends.blank_series()
            series.phases[phase].time[position] = kernel.time.get(phase, 0.0)
            series.phases[phase].work[position] = work[key].get(phase, math.nan)


def _add_totals(trends: Trends, position: int, figures: RunFigures, work: Work) -> None:
    time_by_phase: dict[str, float] = defaultdict(float)
    for kernel in figures.kernels.values():
        for phase, seconds in kernel.time.items():
            time_by_phase[phase] += seconds
    work_by_phase = steps.by_phase(work, work)

    suite = trends.series_for(SUITE)
    suite.time[position] = sum(time_by_phase.values())
    if work_by_phase:
        suite.work[position] = sum(work_by_phase.values())
    for phase in {*time_by_phase, *work_by_phase}:
        series = trends.series_for(SeriesKey(Scope.PHASE, phase))
        series.time[position] = time_by_phase[phase]
        series.work[position] = work_by_phase.get(phase, math.nan)
    for phase, seconds in figures.incidental.items():
        trends.series_for(SeriesKey(Scope.PHASE, phase)).time[position] = seconds
    trends.hit_rates.append(figures.cache_hits / figures.compilations if figures.compilations else None)


def _add_changes(trends: Trends, position: int, before: _Point, after: _Point, policy: Policy) -> None:
    changes = steps.changes_between(before.work, after.work, policy)
    for move in changes.steps:
        kernel = trends.series[move.series].kernel
        if kernel is not None and not (move.before and move.after):
            other_side = before if move.after else after
            move = move._replace(has_siblings=_function(kernel) in other_side.functions)
        trends.steps.setdefault(position, []).append(move)
    if trends.setups[position] == trends.setups[-1]:
        for move in changes.creep:
            trends.series[move.series].creep += move.added
