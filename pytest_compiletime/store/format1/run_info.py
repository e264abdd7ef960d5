"""Format 1 of a run's description, which the database, the baseline file and the journal all hold as JSON."""

from __future__ import annotations

import sys
from typing import Literal

import msgspec

from pytest_compiletime.model.runs import Clocks, Code, Environment, Outcome, RunInfo, RunStatus, Selection
from pytest_compiletime.store.decoding import Number, WholeNumber
from pytest_compiletime.store.same_fields import to_record, to_struct

# Format 1 has no fields for these two facts, and keeps them among the paths and in the selection's text.
_PYARGS = "--pyargs"
_VARIES = "a selection that varies"
# Release 0.1 did not record the clocks, so a run that names none has those that are usual on its system.
_USUAL_CLOCKS = {"Linux": Clocks.SCHEDULER, "Windows": Clocks.WALL}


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
    # Release 0.1 has none of the rest.
    clocks: Clocks | None = None
    settings: dict[str, dict[str, str]] | None = None
    disabled: dict[str, str] = {}
    dry_run: bool = False
    program: str = ""
    arguments: str = ""


class StoredCode(msgspec.Struct, omit_defaults=True):
    """The stored form of `Code`."""

    digest: str = ""
    in_file: dict[str, bool] = {}
    test_files: dict[str, str] = {}
    withheld: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    needed_by: dict[str, str] = {}
    command: tuple[str, ...] = ()
    folder: str = ""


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
    shards: tuple[str, ...] = ()
    all_shards: bool = False
    workers: WholeNumber = 0
    status: RunStatus = RunStatus.COMPLETE
    tests_failed: WholeNumber = 0
    problems: tuple[str, ...] = ()
    not_collected: dict[str, Literal["skipped", "failed"]] = {}  # release 0.1 lacks this
    backfill: str = ""  # and this
    code: StoredCode | None = None  # and this


def to_stored(info: RunInfo) -> StoredRunInfo:
    """Map a run's description to format 1."""
    filters = [info.selection.filters] if info.selection.filters else []
    if info.selection.varies:
        filters.append(_VARIES)
    return to_struct(
        info,
        StoredRunInfo,
        environment=_environment_to_stored(info.environment),
        paths=info.selection.arguments,
        selection=", ".join(filters),
        deselected=info.selection.deselected,
        not_collected={path: _stored_outcome(outcome) for path, outcome in sorted(info.not_collected.items())},
        code=None if info.code == Code() else to_struct(info.code, StoredCode),
    )


def from_stored(stored: StoredRunInfo, number: int | None = None) -> RunInfo:
    """Map a run's description from format 1. `number` is the run's number in its database."""
    filters = stored.selection.split(", ")
    return to_record(
        stored,
        RunInfo,
        environment=_environment_from_stored(stored.environment),
        selection=Selection(
            paths=tuple(path for path in stored.paths if path != _PYARGS),
            pyargs=_PYARGS in stored.paths,
            filters=", ".join(each for each in filters if each != _VARIES),
            varies=_VARIES in filters,
            deselected=int(stored.deselected),
        ),
        workers=int(stored.workers),
        tests_failed=int(stored.tests_failed),
        not_collected={path: Outcome(outcome) for path, outcome in stored.not_collected.items()},
        code=Code() if stored.code is None else to_record(stored.code, Code),
        number=number,
    )


def _environment_to_stored(environment: Environment) -> StoredEnvironment:
    cache = sys.intern(environment.cache)  # msgspec knows a default by its identity
    clocks = None if environment.clocks is _usual_clocks(environment.system) else environment.clocks
    return to_struct(environment, StoredEnvironment, cache=cache, clocks=clocks)


def _environment_from_stored(stored: StoredEnvironment) -> Environment:
    clocks = stored.clocks or _usual_clocks(stored.system)
    return to_record(stored, Environment, cores=int(stored.cores), clocks=clocks)


def _usual_clocks(system: str) -> Clocks:
    name, _, _ = system.partition(" ")
    return _USUAL_CLOCKS.get(name, Clocks.CPU)


def _stored_outcome(outcome: Outcome) -> Literal["skipped", "failed"]:
    return "skipped" if outcome is Outcome.SKIPPED else "failed"
