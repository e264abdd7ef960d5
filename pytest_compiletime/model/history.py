"""The summaries of stored runs that trends are computed from. They are far smaller than whole runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pytest_compiletime.model.runs import RunInfo
from pytest_compiletime.model.snapshots import PhaseCost
from pytest_compiletime.model.spans import Interference


class StoredRun(NamedTuple):
    """What is needed to decide whether a run should stand for its commit."""

    info: RunInfo
    tests: int
    interference: Interference


class KernelFigures(NamedTuple):
    """One kernel's cost in one run. All helpers of a compiler count as one kernel, which has no name."""

    name: str | None
    signature: str
    compiler: str
    place: str  # file:line
    phases: dict[str, PhaseCost]  # empty if it was only loaded from a cache


class RunFigures(NamedTuple):
    """One run's cost, with each kernel once, however many processes built it."""

    kernels: Mapping[str, KernelFigures]
    uncompared: Mapping[str, float]  # seconds in the phases that have no steady work
    cache_hits: int
    compilations: int
