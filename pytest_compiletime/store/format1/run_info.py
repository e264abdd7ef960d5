"""Format 1 of a run's description, which the database, the baseline file and the journal all hold as JSON."""

from __future__ import annotations

import sys
from typing import Literal

import msgspec

from pytest_compiletime.model.runs import Environment, RunInfo, RunStatus, Selection
from pytest_compiletime.store.decoding import Number, WholeNumber

# Format 1 has no fields for these two facts, and keeps them among the paths and in the selection's text.
_PYARGS = "--pyargs"
_VARIES = "a selection that varies"


class StoredEnvironment(msgspec.Struct, omit_defaults=True):
    """The stored form of `Environment`."""

    python: str
    system: str
    cpu: str
    cores: WholeNumber
    counter: bool
    forked: bool = False
    cache: str = "cold"
    arch: str | None = None
    simulator: bool = False
    versions: dict[str, str] = {}


class StoredRunInfo(msgspec.Struct, omit_defaults=True):
    """The stored form of `RunInfo`. The view `run_info` reads some of these fields."""

    uuid: str
    started: str
    environment: StoredEnvironment
    seconds: Number = 0.0
    commit: str | None = None
    branch: str | None = None
    dirty: bool | None = None
    paths: list[str] = []
    selection: str = ""
    deselected: WholeNumber = 0
    shards: list[str] = []
    all_shards: bool = False
    workers: WholeNumber = 0
    status: Literal["complete", "interrupted", "partial"] = "complete"
    tests_failed: WholeNumber = 0
    problems: list[str] = []


def to_stored(info: RunInfo) -> StoredRunInfo:
    """Map a run's description to format 1."""
    environment = info.environment
    filters = [info.selection.filters] if info.selection.filters else []
    if info.selection.varies:
        filters.append(_VARIES)
    return StoredRunInfo(
        uuid=info.uuid,
        started=info.started,
        environment=StoredEnvironment(
            python=environment.python,
            system=environment.system,
            cpu=environment.cpu,
            cores=environment.cores,
            counter=environment.counter,
            forked=environment.forked,
            cache=sys.intern(environment.cache),  # msgspec knows a default by its identity
            arch=environment.arch,
            simulator=environment.simulator,
            versions=dict(environment.versions),
        ),
        seconds=info.seconds,
        commit=info.commit,
        branch=info.branch,
        dirty=info.dirty,
        paths=info.selection.arguments,
        selection=", ".join(filters),
        deselected=info.selection.deselected,
        shards=list(info.shards),
        all_shards=info.all_shards,
        workers=info.workers,
        status=info.status.value,
        tests_failed=info.tests_failed,
        problems=list(info.problems),
    )


def from_stored(stored: StoredRunInfo, number: int | None = None) -> RunInfo:
    """Map a run's description from format 1. `number` is the run's number in its database."""
    environment = stored.environment
    filters = stored.selection.split(", ")
    return RunInfo(
        uuid=stored.uuid,
        started=stored.started,
        environment=Environment(
            python=environment.python,
            system=environment.system,
            cpu=environment.cpu,
            cores=int(environment.cores),
            counter=environment.counter,
            forked=environment.forked,
            cache=environment.cache,
            arch=environment.arch,
            simulator=environment.simulator,
            versions=environment.versions,
        ),
        seconds=stored.seconds,
        commit=stored.commit,
        branch=stored.branch,
        dirty=stored.dirty,
        selection=Selection(
            paths=tuple(path for path in stored.paths if path != _PYARGS),
            pyargs=_PYARGS in stored.paths,
            filters=", ".join(each for each in filters if each != _VARIES),
            varies=_VARIES in filters,
            deselected=int(stored.deselected),
        ),
        shards=tuple(stored.shards),
        all_shards=stored.all_shards,
        workers=int(stored.workers),
        status=RunStatus(stored.status),
        tests_failed=int(stored.tests_failed),
        problems=tuple(stored.problems),
        number=number,
    )
