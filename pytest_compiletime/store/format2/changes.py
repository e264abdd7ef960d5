"""Format 2 of the figures that are kept with a run's verdict."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from pytest_compiletime.model.changes import Changes, EntryChange, GoneKernel, Standing


class _Entry(msgspec.Struct, array_like=True, gc=False):
    standing: str
    before: float | None
    added: float | None
    phases: dict[str, float]
    uncompared: tuple[str, ...] = ()
    gone: tuple[str, str, str | None, str] | None = None  # name, signature, compiler, function


class StoredChanges(msgspec.Struct, omit_defaults=True):
    """The stored form of `Changes`."""

    entries: dict[str, _Entry] = {}
    before: dict[str, float] = {}
    added: dict[str, float] = {}
    unreached: int = 0
    unreached_seconds: float = 0.0
    suite_seconds: float | None = None


class OldChange(msgspec.Struct):
    """What format 1 kept of a kernel that both sides have, or of a phase. For a phase, `steady` is 0."""

    was: float
    now: float
    added: float
    steady: float
    phases: dict[str, float]


def to_stored(changes: Changes) -> StoredChanges:
    """Map the figures to format 2."""
    entries = {}
    for key, each in changes.entries.items():
        gone = None
        if each.gone is not None:
            gone = each.gone.name, each.gone.signature, each.gone.compiler, each.gone.function
        entries[key] = _Entry(
            each.standing.value, each.before, each.added, dict(each.phases), tuple(each.uncompared), gone
        )
    return StoredChanges(
        entries=entries,
        before=dict(changes.before),
        added=dict(changes.added),
        unreached=changes.unreached,
        unreached_seconds=changes.unreached_seconds,
        suite_seconds=changes.suite_seconds,
    )


def from_stored(stored: StoredChanges) -> Changes:
    """Map the figures from format 2."""
    entries = {}
    for key, each in stored.entries.items():
        gone = None if each.gone is None else GoneKernel(*each.gone)
        entries[key] = EntryChange(Standing(each.standing), each.before, each.added, each.phases, each.uncompared, gone)
    return Changes(
        entries=entries,
        before=stored.before,
        added=stored.added,
        unreached=stored.unreached,
        unreached_seconds=stored.unreached_seconds,
        suite_seconds=stored.suite_seconds,
    )


def upgraded(entries: Mapping[str, OldChange], phases: Mapping[str, OldChange]) -> StoredChanges:
    """Return the figures of a verdict of format 1. The baseline's phases are left out, since they are wall time."""
    stored = StoredChanges()
    for key, change in entries.items():
        stored.entries[key] = _Entry(Standing.COMPARED.value, change.steady, change.added, change.phases)
    for phase, change in phases.items():
        stored.added[phase] = change.added
    return stored
