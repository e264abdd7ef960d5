"""Searches a line of commits for the first bad one, where some cannot be judged. It knows only their positions."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Bounds(NamedTuple):
    """Where a search has ended. All positions between these two were skipped."""

    last_good: int
    first_bad: int


def search(length: int, is_bad: Callable[[int], bool | None]) -> Bounds:
    """Narrow down a line whose first position is good and whose last is bad. `is_bad` returns None to skip one.

    No position is asked about twice, and the two ends never.
    """
    good, bad = 0, length - 1
    skipped: list[int] = []
    while True:
        position = _next_position(good, bad, skipped)
        if position is None:
            return Bounds(good, bad)
        answer = is_bad(position)
        if answer is None:
            skipped.append(position)
        elif answer:
            bad = position
        else:
            good = position


def _next_position(good: int, bad: int, skipped: Sequence[int]) -> int | None:
    """Return the middle of the longest stretch that has not been tried, or None if there is none.

    Broken commits come in rows, so the neighbour of a skipped one would be a poor choice.
    """
    tried = [good, *sorted(each for each in skipped if good < each < bad), bad]
    start, end = max(itertools.pairwise(tried), key=lambda stretch: stretch[1] - stretch[0])
    if end - start == 1:
        return None
    return (start + end + 1) // 2
