"""Student's t distribution, which the standard library lacks and which is not worth a dependency on SciPy."""

from __future__ import annotations

import functools
import math
import statistics

# With more degrees of freedom than this, the normal distribution is as good, and the series would be long.
_AS_GOOD_AS_NORMAL = 200
# Enough halvings to reach the precision of a float.
_BISECTIONS = 50


@functools.cache
def quantile(probability: float, degrees_of_freedom: int) -> float:
    """Return the value that t stays under with this probability, which must be at least a half."""
    if degrees_of_freedom > _AS_GOOD_AS_NORMAL:
        return statistics.NormalDist().inv_cdf(probability)
    two_sided = 2 * probability - 1
    low, high = 0.0, math.pi / 2
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if _probability_within(middle, degrees_of_freedom) < two_sided:
            low = middle
        else:
            high = middle
    return math.sqrt(degrees_of_freedom) * math.tan(low)


def _probability_within(angle: float, degrees_of_freedom: int) -> float:
    """Return the probability that |t| is under sqrt(degrees of freedom) * tan(angle), which has a closed form."""
    odd = degrees_of_freedom % 2
    term = math.cos(angle) if odd else 1.0
    series = 0.0
    for k in range(odd, degrees_of_freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (k + 1) / (k + 2)
    series *= math.sin(angle)
    if odd:
        return 2 / math.pi * (angle + series)
    return series
