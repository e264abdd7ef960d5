"""The summaries of stored runs that trends are computed from. They are far smaller than whole runs."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from pytest_compiletime.model.runs import RunInfo
from pytest_compiletime.model.snapshots import PhaseCost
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


class KernelFigures(NamedTuple):
    """One kernel's cost in one run. All helpers of a compiler count as one kernel, which has no name."""

    name: str | None
    signature: str
    compiler: str
    place: str  # file:line
    source: str  # a digest of its code; empty where that is not known
    test: str | None  # one that compiled it
    time: dict[str, float]  # seconds by phase, as the view `kernel_times` has them
    one_build: dict[str, PhaseCost]  # the mean of its compilations, by phase; empty if it was only loaded from a cache


class RunFigures(NamedTuple):
    """One run's cost, with each kernel once, however many processes built it."""

    kernels: Mapping[str, KernelFigures]
    incidental: Mapping[str, float]  # the wall time of all processes in the phases that no total includes
    cache_hits: int
    compilations: int


class Slowdown(NamedTuple):
    """What the gate confirmed to take longer for the same work."""

    name: str
    phase: str | None
