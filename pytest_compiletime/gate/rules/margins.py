"""For the time rule: by how much a time must exceed its expected value before it is a suspect."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Mapping, Sequence

from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.model.snapshots import Scope

# Given kernel ids, returns their times in recent runs, in any one unit.
EarlierTimes = Callable[[Sequence[str]], Mapping[str, Sequence[float]]]

# The least margins. They are wide because the baseline is itself one noisy measurement. A sum over many kernels is
# steadier than one kernel, and startup, which reads files, is the least steady.
MARGINS = {Scope.KERNEL: 0.25, Scope.BUILD: 0.25, Scope.STARTUP: 0.5, Scope.SUITE: 0.2, Scope.PHASE: 0.35}
# The standard deviation of the log ratio of two measurements of one kernel on a shared runner.
USUAL_NOISE = 0.06
# The share of runs in which chance alone may make a suspect. Each suspect costs a fresh run.
_FALSE_SUSPECT_RATE = 0.02
# Margins are this much wider where the correction for the machine's speed cannot be trusted.
_WIDENING = 2.0
# A total's correction is trusted if that of this share of its time is.
_MOSTLY = 0.5
# Fewer earlier times than this say too little about a kernel's noise.
_MIN_EARLIER_TIMES = 5
# The most that earlier times can widen a margin to, so that a history of wild runs cannot switch the rule off.
_MAX_LEARNT_MARGIN = 1.0
# For normally distributed values, the standard deviation is this many median absolute deviations.
_SIGMAS_PER_MEDIAN_DEVIATION = 1.4826


def chance_margin(noise: float, kernels: int) -> float:
    """Return the slowdown that chance alone stays under, when each of this many kernels has a try."""
    deviations = statistics.NormalDist().inv_cdf(1 - _FALSE_SUSPECT_RATE / max(1, kernels))
    return math.expm1(noise * deviations)


def learnt_margin(times: Sequence[float], kernels: int) -> float:
    """Return the margin that one kernel's earlier times call for, or 0 if there are too few."""
    logs = [math.log(time) for time in times if time > 0]
    if len(logs) < _MIN_EARLIER_TIMES:
        return 0.0
    # Medians, so that one odd run does not move the result.
    middle = statistics.median(logs)
    deviation = _SIGMAS_PER_MEDIAN_DEVIATION * statistics.median(abs(value - middle) for value in logs)
    noise = math.sqrt(2) * deviation  # that of a ratio of two measurements
    return min(chance_margin(noise, kernels), _MAX_LEARNT_MARGIN)


def widening(matching: Matching, pairs: Sequence[Pair]) -> float:
    """Return the factor on the margin of these pairs: more than 1 on other hardware, or with a doubtful pace."""
    if not matching.comparable.narrow_time_margin:
        return _WIDENING
    reliable = [pair for pair in pairs if _is_reliable(matching, pair)]
    if len(reliable) == len(pairs) or _baseline_seconds(reliable) >= _MOSTLY * _baseline_seconds(pairs):
        return 1.0
    return _WIDENING


def _is_reliable(matching: Matching, pair: Pair) -> bool:
    return pair.before.pace_reliable and pair.after.pace_reliable and matching.allocations_comparable(pair)


def _baseline_seconds(pairs: Sequence[Pair]) -> float:
    return sum(pair.before.steady_seconds for pair in pairs)
