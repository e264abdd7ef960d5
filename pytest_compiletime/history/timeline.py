"""Picks, from all that a database holds, the one run that stands for each commit of a branch."""

from __future__ import annotations

import enum
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.gate.selection import filters_no_more
from pytest_compiletime.gate.setups import Purpose, setup_key
from pytest_compiletime.model.history import StoredRun
from pytest_compiletime.model.runs import RunInfo

_USUAL_BRANCHES = ("main", "master")


class LeftOut(enum.Enum):
    """Why a run is not on the timeline."""

    SHARD = enum.auto()
    OTHER_BRANCH = enum.auto()
    UNCOMMITTED_EDITS = enum.auto()
    CUT_SHORT = enum.auto()
    FAILED_TESTS = enum.auto()
    SELECTED_TESTS = enum.auto()
    SAME_COMMIT = enum.auto()


class Timeline(NamedTuple):
    """The runs that stand for a branch's commits."""

    branch: str | None
    points: Sequence[StoredRun]  # the oldest first
    left_out: Mapping[LeftOut, int]  # how many runs, by reason


def setup_of(run: StoredRun) -> Hashable:
    """Return a key that is equal for runs whose work can be part of one trend."""
    return setup_key(Purpose.TREND, run.info.environment, run.interference)


def default_branch(runs: Sequence[StoredRun]) -> str | None:
    """Return `main` or `master` if it has a run, and else the branch with the most commits."""
    branches_and_commits = dict.fromkeys((run.info.branch, run.info.commit) for run in runs if run.info.branch)
    commits = Counter(branch for branch, _ in branches_and_commits)
    for name in _USUAL_BRANCHES:
        if name in commits:
            return name
    return max(commits, key=commits.__getitem__, default=None)


def timeline(runs: Sequence[StoredRun], branch: str | None, commits: Sequence[str]) -> Timeline:
    """Return a branch's timeline, which may be empty. `commits` are those that git knows it to have, oldest first."""
    positions = {commit: position for position, commit in enumerate(commits)}
    shards = {shard for run in runs for shard in run.info.shards if shard != run.info.uuid}
    left_out: Counter[LeftOut] = Counter()
    usable = []
    for run in runs:
        on_branch = run.info.branch == branch or run.info.commit in positions
        reason = _unusable(run.info, is_shard=run.info.uuid in shards, on_branch=on_branch)
        if reason is None:
            usable.append(run)
        else:
            left_out[reason] += 1
    if not usable:
        return Timeline(branch, [], left_out)

    # A project may always select, as with -m "not gpu". So the whole suite is whatever the fullest run ran.
    fullest = max(usable, key=lambda run: (run.tests, not run.info.selection.filtered, run.info.started))
    by_commit: dict[str, list[StoredRun]] = defaultdict(list)
    for run in sorted(usable, key=lambda run: (run.info.started, run.info.number)):
        if _ran_as_much_as(run.info, fullest.info):
            by_commit[run.info.commit or run.info.uuid].append(run)
        else:
            left_out[LeftOut.SELECTED_TESTS] += 1

    points = _one_for_each_commit(list(by_commit.values()))
    left_out[LeftOut.SAME_COMMIT] = sum(map(len, by_commit.values())) - len(points)
    return Timeline(branch, _in_commit_order(points, positions), +left_out)


def _unusable(info: RunInfo, is_shard: bool, on_branch: bool) -> LeftOut | None:
    if is_shard:
        return LeftOut.SHARD
    if not on_branch:
        return LeftOut.OTHER_BRANCH
    if info.dirty:
        return LeftOut.UNCOMMITTED_EDITS
    if not info.complete:
        return LeftOut.CUT_SHORT
    if info.tests_failed:
        return LeftOut.FAILED_TESTS
    if info.selection.varies and not info.shards:
        return LeftOut.SELECTED_TESTS
    return None


def _ran_as_much_as(info: RunInfo, fullest: RunInfo) -> bool:
    if info.all_shards:
        return True
    selection = info.selection
    if selection.deselected and not fullest.selection.deselected:
        return False
    if selection.filtered and len(info.shards) < len(fullest.shards):
        return False
    if not filters_no_more(selection, fullest.selection):
        return False
    return "." in selection.paths or set(selection.arguments) >= set(fullest.selection.arguments)


def _one_for_each_commit(groups: Sequence[Sequence[StoredRun]]) -> list[StoredRun]:
    """A CI matrix stores several setups for each commit. Take the commonest one, and of those runs the newest."""
    commits_by_setup = Counter(setup for group in groups for setup in set(map(setup_of, group)))
    runs_by_versions = Counter(_versions(run) for group in groups for run in group)

    def preference(run: StoredRun) -> tuple[bool, int, str, int]:
        setup = setup_of(run)
        # The setup's text breaks a tie the same way at every commit.
        return not run.interference, commits_by_setup[setup], str(setup), runs_by_versions[_versions(run)]

    return [max(reversed(group), key=preference) for group in groups]


def _versions(run: StoredRun) -> Hashable:
    return tuple(sorted(run.info.environment.versions.items()))


def _in_commit_order(points: Sequence[StoredRun], positions: Mapping[str, int]) -> list[StoredRun]:
    """An old commit may have been measured late. Runs whose commits git does not know keep their place in time."""
    known = [point for point in points if point.info.commit in positions]
    in_order = iter(sorted(known, key=lambda point: positions[point.info.commit or ""]))
    return [next(in_order) if point.info.commit in positions else point for point in points]
