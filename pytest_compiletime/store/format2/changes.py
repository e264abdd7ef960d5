"""Format 2 of the figures that are kept with a run's verdict."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from pytest_compiletime.model.changes import EntryChange, Standing


class StoredChanges(msgspec.Struct, omit_defaults=True):
    """The stored form of `Changes`."""

    entries: dict[str, EntryChange] = {}  # each as the list of its fields, so their order must stay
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


def upgraded(entries: Mapping[str, OldChange], phases: Mapping[str, OldChange]) -> StoredChanges:
    """Return the figures of a verdict of format 1. The baseline's phases are left out, since they are wall time."""
    stored = StoredChanges()
    for key, change in entries.items():
        stored.entries[key] = EntryChange(Standing.COMPARED, change.steady, change.added, change.phases, uncompared=[])
    for phase, change in phases.items():
        stored.added[phase] = change.added
    return stored
