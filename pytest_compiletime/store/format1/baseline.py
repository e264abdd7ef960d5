"""Reads format 1 of a baseline, which holds one setup and keeps its reasons in a list of their own."""

from __future__ import annotations

import sys
from typing import Any, Literal

import msgspec

from pytest_compiletime.model.runs import Outcome
from pytest_compiletime.model.snapshots import Acceptance, Entry, Scope, Snapshot
from pytest_compiletime.store.decoding import Invalid, WholeNumber, convert
from pytest_compiletime.store.format1 import members, run_info


class _Entry(msgspec.Struct, omit_defaults=True):
    scope: Literal["kernel", "build", "startup"]
    id: str
    compiler: str | None
    name: str
    members: list[members.StoredMember]
    signature: str = ""
    file: str | None = None
    line: WholeNumber | None = None
    internal: bool = False
    built: WholeNumber = 1
    most_in_process: WholeNumber = 1


class _Acceptance(msgspec.Struct):
    when: str
    commit: str | None
    reason: str
    names: list[str]


class _Document(msgspec.Struct):
    run: run_info.StoredRunInfo
    entries: list[Any]  # converted one at a time, so that a large file is not held three times over
    tests: list[str]
    modules: list[str]
    accepted: list[_Acceptance]
    # Release 0.1 has neither of these.
    skipped: list[str] = []
    drawing: list[str] = []


def from_document(parsed: object) -> Snapshot:
    """Return the baseline that a parsed file holds, or raise Invalid."""
    document = convert(parsed, _Document)
    entries: dict[str, Entry] = {}
    for position, value in enumerate(document.entries):
        place = f"entries[{position}]"
        stored = convert(value, _Entry, place)
        try:
            if stored.id in entries:
                raise ValueError("its id is there twice, as after a bad merge")
            entries[stored.id] = _entry_from_stored(stored)
        except ValueError as error:
            raise Invalid(f"{place} ({stored.name})", str(error)) from None
    return Snapshot(
        info=run_info.from_stored(document.run),
        entries=entries,
        tests=[sys.intern(test) for test in document.tests],
        modules=document.modules,
        accepted=_reasons(document.accepted, entries),
        not_passed=dict.fromkeys(document.skipped, Outcome.SKIPPED),
        drawing=document.drawing,
        tunings=[],
    )


def _reasons(accepted: list[_Acceptance], entries: dict[str, Entry]) -> list[Acceptance]:
    """Return each reason once for each function that it names, and so with what it accepts."""
    first_ids = {entry.name: key for key, entry in reversed(entries.items())}
    notes = []
    for each in accepted:
        note = Acceptance(each.when, each.commit, each.reason, names=[])
        notes += [note._replace(names=[name], entry=first_ids.get(name)) for name in each.names] or [note]
    return notes


def _entry_from_stored(stored: _Entry) -> Entry:
    if not stored.members:
        raise ValueError("it has no members")
    members.check_counts(stored.built, stored.most_in_process)
    return Entry(
        scope=Scope(stored.scope),
        id=stored.id,
        compiler=members.shared(stored.compiler),
        name=stored.name,
        members=[members.from_stored(member) for member in stored.members],
        signature=sys.intern(stored.signature),
        file=members.shared(stored.file),
        line=None if stored.line is None else int(stored.line),
        internal=stored.internal,
        times_compiled=int(stored.built),
        most_in_process=int(stored.most_in_process),
    )
