"""What the database says of the runs that trends are computed from."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

from pytest_compiletime.model.runs import RunInfo
from pytest_compiletime.model.spans import Interference


class LeftOut(StrEnum):
    """Why a run does not stand for a commit of a branch. All but the first are spelled as in the view `trend_runs`."""

    OTHER_BRANCH = "other branch"
    SHARD = "shard"
    UNCOMMITTED_EDITS = "uncommitted edits"
    CUT_SHORT = "cut short"
    FAILED_TESTS = "failed tests"
    SELECTED_TESTS = "selected tests"
    SAME_COMMIT = "same commit"


class StoredRun(NamedTuple):
    """A run that may stand for its commit."""

    info: RunInfo
    interference: Interference
    left_out: LeftOut | None  # None if it does stand for its commit


class Slowdown(NamedTuple):
    """What the gate confirmed to take longer for the same work."""

    name: str
    phase: str | None
