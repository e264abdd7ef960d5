"""Turns work into seconds, at one price for each phase of each kernel over the whole history.

So the estimate moves only when the work does, whatever machine a run was on.
"""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_compiletime.gate.pricing import unit_price
from pytest_compiletime.model.history import RunFigures, StoredRun
from pytest_compiletime.model.snapshots import PhaseCost

# Prices are medians over this many runs, spread over the history. More would only mean reading more runs twice.
_RUNS_PRICED_FROM = 15

ReadFigures = Callable[[StoredRun], RunFigures]


class _Item(NamedTuple):
    kernel: str
    phase: str
    has_work: bool  # a phase with no measure of work is priced whole, and so stays flat


class Prices:
    """The prices for the runs of one setup."""

    def __init__(self, runs: Sequence[StoredRun], read: ReadFigures) -> None:
        stride = math.ceil(len(runs) / _RUNS_PRICED_FROM)
        seen: dict[_Item, list[float]] = defaultdict(list)
        for run in runs[::-stride]:
            for kernel_id, kernel in read(run).kernels.items():
                for phase, cost in kernel.one_build.items():
                    seen[_Item(kernel_id, phase, bool(cost.work))].append(_price(cost))
        self._medians = {item: statistics.median(prices) for item, prices in seen.items()}
        self._by_trend: dict[_Item, float] = {}

    def seconds(self, trend: str, kernel_id: str, phase: str, cost: PhaseCost) -> float:
        """Return the estimate for a phase of a kernel. A trend keeps its price when its kernel is renamed."""
        item = _Item(trend, phase, bool(cost.work))
        if item not in self._by_trend:
            self._by_trend[item] = self._medians.get(item._replace(kernel=kernel_id), _price(cost))
        return self._by_trend[item] * (cost.work or 1)


def _price(cost: PhaseCost) -> float:
    return unit_price(cost) if cost.work else cost.busy_seconds
