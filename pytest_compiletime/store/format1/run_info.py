"""Format 1 of a run's description, which the database, the baseline file and the journal all hold as JSON."""

from __future__ import annotations

import sys
from typing import Literal

import msgspec

from pytest_compiletime.model.runs import Clocks, Code, Environment, Outcome, RunInfo, RunStatus, Selection
from pytest_compiletime.store.decoding import Number, WholeNumber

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
    clocks: Literal["wall", "cpu", "scheduler"] | None = None
    settings: dict[str, dict[str, str]] | None = None
    disabled: dict[str, str] = {}
    dry_run: bool = False


class StoredCode(msgspec.Struct, omit_defaults=True):
    """The stored form of `Code`."""

    digest: str = ""
    in_file: dict[str, bool] = {}
    test_files: dict[str, str] = {}
    withheld: list[str] = []
    removed: list[str] = []
    needed_by: dict[str, str] = {}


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
    not_collected: dict[str, Literal["skipped", "failed"]] = {}  # release 0.1 lacks this
    backfill: str = ""  # and this
    code: StoredCode | None = None  # and this


def to_stored(info: RunInfo) -> StoredRunInfo:
    """Map a run's description to format 1."""
    filters = [info.selection.filters] if info.selection.filters else []
    if info.selection.varies:
        filters.append(_VARIES)
    return StoredRunInfo(
        uuid=info.uuid,
        started=info.started,
        environment=_environment_to_stored(info.environment),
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
        not_collected={path: _stored_outcome(outcome) for path, outcome in sorted(info.not_collected.items())},
        backfill=info.backfill,
        code=None if info.code == Code() else _code_to_stored(info.code),
    )


def from_stored(stored: StoredRunInfo, number: int | None = None) -> RunInfo:
    """Map a run's description from format 1. `number` is the run's number in its database."""
    filters = stored.selection.split(", ")
    return RunInfo(
        uuid=stored.uuid,
        started=stored.started,
        environment=_environment_from_stored(stored.environment),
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
        not_collected={path: Outcome(outcome) for path, outcome in stored.not_collected.items()},
        backfill=stored.backfill,
        code=Code() if stored.code is None else _code_from_stored(stored.code),
        number=number,
    )


def _code_to_stored(code: Code) -> StoredCode:
    return StoredCode(
        digest=code.digest,
        in_file=dict(code.in_file),
        test_files=dict(code.test_files),
        withheld=list(code.withheld),
        removed=list(code.removed),
        needed_by=dict(code.needed_by),
    )


def _code_from_stored(stored: StoredCode) -> Code:
    return Code(
        digest=stored.digest,
        in_file=stored.in_file,
        test_files=stored.test_files,
        withheld=tuple(stored.withheld),
        removed=tuple(stored.removed),
        needed_by=stored.needed_by,
    )


def _environment_to_stored(environment: Environment) -> StoredEnvironment:
    stored = StoredEnvironment(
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
        disabled=dict(environment.disabled),
        dry_run=environment.dry_run,
    )
    if environment.clocks is not _usual_clocks(environment.system):
        stored.clocks = environment.clocks.value
    if environment.settings is not None:
        stored.settings = {compiler: dict(variables) for compiler, variables in environment.settings.items()}
    return stored


def _environment_from_stored(stored: StoredEnvironment) -> Environment:
    return Environment(
        python=stored.python,
        system=stored.system,
        cpu=stored.cpu,
        cores=int(stored.cores),
        counter=stored.counter,
        forked=stored.forked,
        cache=stored.cache,
        arch=stored.arch,
        simulator=stored.simulator,
        versions=stored.versions,
        clocks=Clocks(stored.clocks or _usual_clocks(stored.system)),
        settings=stored.settings,
        disabled=stored.disabled,
        dry_run=stored.dry_run,
    )


def _usual_clocks(system: str) -> Clocks:
    name, _, _ = system.partition(" ")
    return _USUAL_CLOCKS.get(name, Clocks.CPU)


def _stored_outcome(outcome: Outcome) -> Literal["skipped", "failed"]:
    return "skipped" if outcome is Outcome.SKIPPED else "failed"
