"""For the rules that use fresh runs: says whether one has really repeated what it was started for."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_compiletime.gate.pricing import total_work
from pytest_compiletime.model.snapshots import Member

# A repeat that did less than this share of the work, or took less than this share of the time, has found something
# ready. Work repeats almost exactly, and time does not.
_LEAST_WORK = 0.8
_LEAST_TIME = 0.4


def was_cold(fresh: Sequence[Member], base: Sequence[Member], first: Sequence[Member]) -> bool:
    """Say whether a fresh run did as much for some members as either the baseline or the first run did.

    A suite can have a disk cache of its own, which we cannot empty and which the first run has filled.
    """
    if _work(fresh) < _LEAST_WORK * min(_work(base), _work(first)):
        return False
    return _seconds(fresh) >= _LEAST_TIME * min(_seconds(base), _seconds(first))


def _work(members: Sequence[Member]) -> int:
    return sum(map(total_work, members))


def _seconds(members: Sequence[Member]) -> float:
    return sum(member.steady_seconds for member in members)
