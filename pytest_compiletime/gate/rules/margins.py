"""For the time rule: by how much a time must exceed its expected value to be a suspect, or to be worth a notice."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.setups import Time
from pytest_compiletime.model.snapshots import Scope

# The baseline is one noisy measurement, and measuring the run again cannot undo a lucky one. So these are wide: about
# twice the time for one kernel or phase, and half as much again for the whole suite.
MARGINS = {Scope.KERNEL: 0.9, Scope.BUILD: 0.9, Scope.STARTUP: 0.9, Scope.SUITE: 0.5, Scope.PHASE: 0.9}
# This part of a margin earns a notice. Startup reads files, so it is too noisy to get one.
_NOTICE_PARTS = {Scope.KERNEL: 0.28, Scope.BUILD: 0.28, Scope.STARTUP: 1.0, Scope.SUITE: 0.4, Scope.PHASE: 0.5}
# The added time must also matter, by being this share of the whole suite's.
_SUSPECT_SHARE = 0.05
_NOTICE_SHARE = 0.02
# Margins are this much wider where the correction for the machine's speed cannot be trusted.
_WIDENING = 1.5
# A total's correction is trusted if that of this share of its time is.
_MOSTLY = 0.5


class Bar(NamedTuple):
    """What a slowdown must exceed: a share of its own expected time, and a number of seconds."""

    margin: float
    seconds: float

    def least_change(self, expected: float) -> float:
        """Return the relative slowdown that exceeds both, for something that should take this long."""
        return max(self.margin, self.seconds / expected)


class Bars(NamedTuple):
    """The two bars of one kernel, build or total."""

    notice: Bar
    suspect: Bar


def bars(scope: Scope, widening: float, suite_seconds: float, threshold: float, min_delta: float) -> Bars:
    """Return the bars for something in a suite of this size. Neither lies below the user's limits."""
    margin = MARGINS[scope] * widening
    return Bars(
        notice=Bar(max(margin * _NOTICE_PARTS[scope], threshold), max(_NOTICE_SHARE * suite_seconds, min_delta)),
        suspect=Bar(max(margin, threshold), max(_SUSPECT_SHARE * suite_seconds, min_delta)),
    )


def widening_for_one(matching: Matching, pair: Pair) -> float:
    """Return the factor on one kernel's margin, which is more than 1 on other hardware or under a tracer."""
    if matching.comparable.narrow_time_margin and matching.usable(pair).time is Time.DIRECTLY:
        return 1.0
    return _WIDENING


def widening_for_total(matching: Matching, pairs: Sequence[Pair]) -> float:
    """Return the factor on a total's margin. That margin is narrower, so it also needs a pace that can be trusted."""
    reliable = [pair for pair in pairs if pair.before.pace_reliable and pair.after.pace_reliable]
    if matching.comparable.narrow_time_margin and _baseline_seconds(reliable) >= _MOSTLY * _baseline_seconds(pairs):
        return 1.0
    return _WIDENING


def _baseline_seconds(pairs: Sequence[Pair]) -> float:
    return sum(pair.before.steady_seconds for pair in pairs)
