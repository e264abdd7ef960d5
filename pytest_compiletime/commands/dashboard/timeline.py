"""Puts the runs that stand for a branch's commits in order. The view `trend_runs` has chosen them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.gate import Purpose, setup_name
from pytest_compiletime.store.history import LeftOut, StoredRun


class Timeline(NamedTuple):
    """The runs that stand for a branch's commits."""

    branch: str | None
    points: Sequence[StoredRun]  # the oldest first
    left_out: Mapping[LeftOut, int]  # how many runs, by reason


def setup_of(run: StoredRun) -> Hashable:
    """Return a key that is equal for runs whose work can be part of one trend."""
    return setup_name(Purpose.TREND, run.info.environment, run.interference)


def timeline(runs: Sequence[StoredRun], branch: str | None, commits: Sequence[str]) -> Timeline:
    """Return a branch's timeline, which may be empty. `commits` are those that git knows it to have, oldest first."""
    left_out = Counter(run.left_out for run in runs if run.left_out is not None)
    points = [run for run in runs if run.left_out is None]
    points.sort(key=lambda run: (run.info.started, run.info.number))
    return Timeline(branch, _in_commit_order(points, commits), left_out)


def _in_commit_order(points: Sequence[StoredRun], commits: Sequence[str]) -> list[StoredRun]:
    """An old commit may have been measured late. Runs whose commits git does not know keep their place in time."""
    positions = {commit: position for position, commit in enumerate(commits)}
    known = [point for point in points if point.info.commit in positions]
    in_order = iter(sorted(known, key=lambda point: positions[point.info.commit or ""]))
    return [next(in_order) if point.info.commit in positions else point for point in points]
