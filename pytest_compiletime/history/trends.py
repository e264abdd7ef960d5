"""Follows time and work along a timeline.

Work is given in seconds, at one price for each phase of each kernel over the whole history. So it moves only when the
work does, whatever machine a run was on.
"""

from __future__ import annotations

import math
import statistics
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_compiletime.gate.pricing import unit_price
from pytest_compiletime.history import steps
from pytest_compiletime.history.steps import SUITE, Move, SeriesKey, Work
from pytest_compiletime.history.timeline import setup_of
from pytest_compiletime.model.history import KernelFigures, RunFigures, StoredRun
from pytest_compiletime.model.phases import PHASES
from pytest_compiletime.model.snapshots import PhaseCost, Scope
from pytest_compiletime.model.verdicts import Policy

# Prices are medians over this many runs, spread over the history. More would only mean reading more runs twice.
_RUNS_PRICED_FROM = 15

ReadFigures = Callable[[StoredRun], RunFigures]


class _PriceKey(NamedTuple):
    kernel: str
    phase: str
    has_work: bool  # a phase with no measure of work is priced whole, and so stays flat


_Prices = dict[_PriceKey, float]


@dataclass
class Series:
    """One trend, with a figure in seconds for each point of the timeline, or NaN where there is none."""

    time: array[float]
    work: array[float]
    kernel: KernelFigures | None = None  # as last seen
    creep: float = 0.0  # the sum of the changes that were no step

    def creeps(self, policy: Policy) -> bool:
        """Say whether its small increases together exceed the limits, against its first figure."""
        first = next((seconds for seconds in self.work if seconds > 0), 0.0)
        return self.creep > 0 and steps.exceeds(self.creep, first, policy)


@dataclass
class Trends:
    """All trends of a timeline."""

    points: int
    series: dict[SeriesKey, Series] = field(default_factory=dict)
    steps: dict[int, list[Move]] = field(default_factory=dict)  # by point
    hit_rates: list[float | None] = field(default_factory=list)

    def series_for(self, key: SeriesKey) -> Series:
        """Return a trend, which is made on first use."""
        if key not in self.series:
            blank = array("f", [math.nan]) * self.points
            self.series[key] = Series(time=blank, work=blank[:])
        return self.series[key]


def follow(points: Sequence[StoredRun], read: ReadFigures, policy: Policy) -> Trends:
    """Return the trends over these runs. `read` gives each run's figures, so that only one is held at a time."""
    trends = Trends(len(points))
    prices = _median_prices(points, read)
    last_work: dict[Hashable, Work] = {}  # by setup, since only runs of one setup can be compared
    for position, point in enumerate(points):
        setup = setup_of(point)
        figures = read(point)
        before = last_work.get(setup)
        work = last_work[setup] = _work_in_seconds(figures, prices[setup], before or {})
        _add_point(trends, position, figures, work)
        if before is None:
            continue
        changes = steps.changes_between(before, work, policy)
        if changes.steps:
            trends.steps[position] = changes.steps
        for move in changes.creep:
            trends.series[move.series].creep += move.added
    return trends


def _work_in_seconds(figures: RunFigures, prices: _Prices, before: Work) -> Work:
    work = {}
    for key, kernel in figures.kernels.items():
        if not kernel.phases:
            work[key] = before.get(key, {})  # a load says nothing about a build, so the last build stands
            continue
        seconds = {}
        for phase, cost in kernel.phases.items():
            price = prices.setdefault(_PriceKey(key, phase, bool(cost.work)), _price(cost))
            seconds[phase] = price * (cost.work or 1)
        work[key] = seconds
    return work


def _add_point(trends: Trends, position: int, figures: RunFigures, work: Work) -> None:
    time_by_phase: dict[str, float] = defaultdict(float)
    for key, kernel in figures.kernels.items():
        series = trends.series_for(SeriesKey(Scope.KERNEL, key))
        series.kernel = kernel
        if kernel.phases:
            series.time[position] = sum(cost.seconds for cost in kernel.phases.values())
        if work[key]:
            series.work[position] = sum(work[key].values())
        for phase, cost in kernel.phases.items():
            time_by_phase[phase] += cost.seconds

    work_by_phase = steps.by_phase(work, work)
    suite = trends.series_for(SUITE)
    suite.time[position] = sum(time_by_phase.values())
    suite.work[position] = sum(work_by_phase.values())
    for phase in PHASES:
        if phase in work_by_phase or phase in figures.uncompared:
            series = trends.series_for(SeriesKey(Scope.PHASE, phase))
            series.time[position] = figures.uncompared.get(phase, time_by_phase[phase])
            series.work[position] = work_by_phase.get(phase, math.nan)
    trends.hit_rates.append(figures.cache_hits / figures.compilations if figures.compilations else None)


def _price(cost: PhaseCost) -> float:
    return unit_price(cost) if cost.work else cost.busy_seconds


def _median_prices(points: Sequence[StoredRun], read: ReadFigures) -> dict[Hashable, _Prices]:
    """Return the price of a unit of work in each phase of each kernel, by setup."""
    by_setup: dict[Hashable, list[StoredRun]] = defaultdict(list)
    for point in points:
        by_setup[setup_of(point)].append(point)

    prices = {}
    for setup, runs in by_setup.items():
        stride = math.ceil(len(runs) / _RUNS_PRICED_FROM)
        seen: dict[_PriceKey, list[float]] = defaultdict(list)
        for run in runs[::-stride]:
            for key, kernel in read(run).kernels.items():
                for phase, cost in kernel.phases.items():
                    seen[_PriceKey(key, phase, bool(cost.work))].append(_price(cost))
        prices[setup] = {key: statistics.median(values) for key, values in seen.items()}
    return prices
