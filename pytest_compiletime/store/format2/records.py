"""Format 2 of a baseline: a list of records, each of which belongs to one setup. This maps them to the model.

`layout.py` turns records into text, and `editing.py` changes them.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import msgspec

from pytest_compiletime.model.runs import Outcome
from pytest_compiletime.model.snapshots import Acceptance, Entry, Scope, Snapshot
from pytest_compiletime.model.tunings import Tuning
from pytest_compiletime.store.decoding import Amount, Invalid, WholeNumber
from pytest_compiletime.store.format1 import members as member_format
from pytest_compiletime.store.format1 import run_info


class StoredReason(msgspec.Struct, omit_defaults=True, kw_only=True):
    """The stored form of `Acceptance`."""

    reason: str
    change: str = ""
    names: list[str] | None = None  # None for just the name of the record that it stands in
    when: str
    commit: str | None = None


class EntryRecord(msgspec.Struct, omit_defaults=True, kw_only=True):
    """A kernel, a build or the startup. One that is gone has no members, and stays for its reasons."""

    name: str
    signature: str = ""
    setup: str
    id: str
    scope: Literal["kernel", "build", "startup"] = "kernel"
    compiler: str | None = None
    internal: bool = False
    accepted: list[StoredReason] = []  # the newest first
    file: str | None = None
    line: WholeNumber | None = None
    in_file: bool | None = None
    built: WholeNumber = 1
    most_in_process: WholeNumber = 1
    members: list[member_format.StoredMember]


class StoredTuning(msgspec.Struct, array_like=True, frozen=True, order=True):
    """The stored form of `Tuning`."""

    function: str
    test: str
    key: str
    sessions: Annotated[int, msgspec.Meta(ge=1)]
    seconds: Amount
    cached: bool


class SetupRecord(msgspec.Struct, omit_defaults=True):
    """A setup's run and tests. One without a run adds to them."""

    setup: str
    run: run_info.StoredRunInfo | None = None
    accepted: list[StoredReason] = []  # those that are about no one kernel
    tests: list[str] = []
    skipped: list[str] = []
    drawing: list[str] = []
    stopped_early: list[str] = []
    modules: list[str] = []
    tunings: list[StoredTuning] = []


Record = EntryRecord | SetupRecord


def to_setups(records: Iterable[Record]) -> dict[str, Snapshot]:
    """Return the snapshot of each setup, or raise Invalid."""
    described: dict[str, list[SetupRecord]] = defaultdict(list)
    entries: dict[str, _Entries] = defaultdict(_Entries)
    reasons: dict[str, list[Acceptance]] = defaultdict(list)
    for record in records:
        if record.accepted:
            reasons[record.setup] += reasons_in(record)
        if isinstance(record, SetupRecord):
            described[record.setup].append(record)
        else:
            entries[record.setup].add(record)

    setups = {}
    for name, parts in described.items():
        runs = [part.run for part in parts if part.run is not None]
        if not runs:  # it was removed, and has left its reasons
            continue
        tests = _joined(part.tests for part in parts)
        skipped = set(_joined(part.skipped for part in parts)).difference(tests)
        tunings = dict.fromkeys(each for part in parts for each in part.tunings)  # two branches may have added one
        setups[name] = Snapshot(
            info=run_info.from_stored(runs[0]),
            entries=entries[name].with_figures(),
            tests=tests,
            modules=_joined(part.modules for part in parts),
            accepted=sorted(reasons[name], key=lambda each: each.when),
            not_passed=dict.fromkeys(sorted(skipped), Outcome.SKIPPED),
            drawing=_joined(part.drawing for part in parts),
            stopped_early=frozenset(_joined(part.stopped_early for part in parts)),
            tunings=[Tuning(*msgspec.structs.astuple(each)) for each in tunings],
        )
    if not setups:
        raise Invalid("", "it holds no setup")
    return setups


def joined_entry(records: Sequence[EntryRecord]) -> Entry | None:
    """Return the entry that the records of one id stand for, or None if it is gone."""
    entries = _Entries()
    for record in records:
        entries.add(record)
    return next(iter(entries.with_figures().values()), None)


def reasons_in(record: Record) -> list[Acceptance]:
    """Return a record's reasons, the oldest first."""
    names, key = ([record.name], record.id) if isinstance(record, EntryRecord) else ([], None)
    found = []
    for each in reversed(record.accepted):
        found.append(Acceptance(each.when, each.commit, each.reason, each.names or names, key, each.change))
    return found


def reason_to_stored(note: Acceptance, record_name: str | None) -> StoredReason:
    """Map a reason to format 2, for the record of this name."""
    names = None if list(note.names) in ([], [record_name]) else list(note.names)
    return StoredReason(reason=note.reason, change=note.change, names=names, when=note.when, commit=note.commit)


def entry_to_stored(entry: Entry, setup: str) -> EntryRecord:
    """Map an entry to a record that has no reasons."""
    return EntryRecord(
        name=entry.name,
        signature=entry.signature,
        setup=setup,
        id=entry.id,
        scope=sys.intern(entry.scope.value),  # type: ignore[arg-type]  # an entry has none of the other scopes
        compiler=entry.compiler,
        internal=entry.internal,
        file=entry.file,
        line=entry.line,
        in_file=entry.in_file,
        built=entry.times_compiled,
        most_in_process=entry.most_in_process,
        members=sorted(map(member_format.to_stored, entry.members), key=lambda member: member.code),
    )


class _Entries:
    """Collects the entries of one setup. After a merge, one id can have a record from each branch."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}

    def add(self, record: EntryRecord) -> None:
        entry = _entry_from_stored(record)
        known = self._entries.get(entry.id)
        if known is None or not (known.members or known.internal):
            self._entries[entry.id] = entry
        elif entry.internal:
            # Many functions share a helper, so what each branch has added to it stands in a record of its own.
            self._entries[entry.id] = known._replace(
                members=[*known.members, *entry.members],
                times_compiled=known.times_compiled + entry.times_compiled,
                most_in_process=known.most_in_process + entry.most_in_process,
            )
        else:
            # One branch may have edited it. The gate will pair the run with whichever member has the run's code.
            codes = {member.code for member in known.members}
            self._entries[entry.id] = known._replace(
                members=[*known.members, *(member for member in entry.members if member.code not in codes)],
                times_compiled=max(known.times_compiled, entry.times_compiled),
                most_in_process=max(known.most_in_process, entry.most_in_process),
            )

    def with_figures(self) -> dict[str, Entry]:
        return {key: entry for key, entry in self._entries.items() if entry.members}


def _entry_from_stored(record: EntryRecord) -> Entry:
    try:
        member_format.check_counts(record.built, record.most_in_process)
        members = [member_format.from_stored(member) for member in record.members]
    except ValueError as error:
        raise Invalid(f"{record.name}{record.signature}", str(error)) from None
    return Entry(
        scope=Scope(record.scope),
        id=record.id,
        compiler=member_format.shared(record.compiler),
        name=record.name,
        members=members,
        signature=sys.intern(record.signature),
        file=member_format.shared(record.file),
        line=None if record.line is None else int(record.line),
        internal=record.internal,
        in_file=record.in_file,
        times_compiled=int(record.built),
        most_in_process=int(record.most_in_process),
    )


def _joined(lists: Iterable[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(sys.intern(text) for each in lists for text in each))
