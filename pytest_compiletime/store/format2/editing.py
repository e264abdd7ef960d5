"""Changes the records of one setup, and touches as few of them as it can. It never removes a reason."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from msgspec.structs import replace

from pytest_compiletime.model.runs import Code, Outcome
from pytest_compiletime.model.snapshots import Acceptance, Entry, Snapshot
from pytest_compiletime.store.format1 import run_info
from pytest_compiletime.store.format2 import layout, records
from pytest_compiletime.store.format2.layout import Placed
from pytest_compiletime.store.format2.records import EntryRecord, Record, SetupRecord
from pytest_compiletime.store.same_fields import to_struct

_LISTS = ("tests", "skipped", "drawing", "stopped_early", "modules", "tunings")


def first_save(setup: str, snapshot: Snapshot) -> Iterator[Placed]:
    """Yield the records of a new file."""
    for record in _whole(setup, snapshot):
        yield Placed(layout.FIRST_SAVE, record)


def with_setup(placed: Sequence[Placed], setup: str, snapshot: Snapshot) -> list[Placed]:
    """Return a file's records with these figures for one setup."""
    edit = _Edit(placed, setup)
    saved_anew = edit.saved_run() != snapshot.info.uuid
    if saved_anew:
        edit.replace_description(snapshot)
    else:
        edit.add_to_description(snapshot)
    edit.set_entries(snapshot)
    edit.add_reasons(snapshot.accepted)
    return edit.result(tidy=saved_anew)


def without_setup(placed: Sequence[Placed], setup: str) -> list[Placed]:
    """Return a file's records without the figures of one setup."""
    kept = []
    for position, (slot, record) in enumerate(placed):
        if record.setup == setup:
            record = _emptied(record)
        if record.setup != setup or record.accepted or position == 0:  # the first is the top of the file
            kept.append(Placed(slot, record))
    return kept


class _Edit:
    """The records of a file while one of its setups is changed. Those that are new come last."""

    def __init__(self, placed: Sequence[Placed], setup: str) -> None:
        self._setup = setup
        self._slots = [each.slot for each in placed]
        self._records = [each.record for each in placed]
        # These two hold the positions of the setup's own records.
        self._descriptions: list[int] = []
        self._entries: dict[str, list[int]] = defaultdict(list)
        for position, record in enumerate(self._records):
            if record.setup == setup and isinstance(record, EntryRecord):
                self._entries[record.id].append(position)
            elif record.setup == setup:
                self._descriptions.append(position)
        self._addition = self._append(SetupRecord(setup))

    def saved_run(self) -> str | None:
        """Return the UUID of the run that the setup was last saved from."""
        return next((each.run.uuid for each in self._described() if each.run is not None), None)

    def replace_description(self, snapshot: Snapshot) -> None:
        """Put the run and all tests into the setup's first record."""
        with_run = [at for at, each in zip(self._descriptions, self._described(), strict=True) if each.run is not None]
        first = with_run[0] if with_run else self._addition
        for position in self._descriptions:
            self._records[position] = _emptied(self._records[position])
        self._records[first] = replace(_description(self._setup, snapshot), accepted=self._records[first].accepted)

    def add_to_description(self, snapshot: Snapshot) -> None:
        """Put the tests and modules that no record lists yet into a new one. Take out the tunings that are gone."""
        wanted = _description(self._setup, snapshot)
        tunings = set(wanted.tunings)
        for position, record in zip(self._descriptions, self._described(), strict=True):
            self._records[position] = replace(record, tunings=[each for each in record.tunings if each in tunings])
        lacking = {}
        for name in _LISTS:
            known = {text for each in self._described() for text in getattr(each, name)}
            lacking[name] = [text for text in getattr(wanted, name) if text not in known]
        self._records[self._addition] = replace(self._records[self._addition], **lacking)

    def set_entries(self, snapshot: Snapshot) -> None:
        """Bring each entry's records up to date."""
        for key in self._entries.keys() - snapshot.entries.keys():
            self._empty(self._entries[key])
        for entry in _in_file_order(snapshot):
            self._set_entry(entry)

    def add_reasons(self, notes: Sequence[Acceptance]) -> None:
        """Put each reason that the setup lacks into the record that it is about."""
        own = [record for record in self._records if record.setup == self._setup]
        known = {_identity(note) for record in own for note in records.reasons_in(record)}
        for note in notes:
            if _identity(note) not in known:
                position = (self._entries.get(note.entry or "") or [self._addition])[0]
                self._records[position] = _with_reason(self._records[position], note)

    def result(self, tidy: bool) -> list[Placed]:
        """Return all records. With `tidy`, the setup's empty ones go, which could conflict with an accept elsewhere."""
        old, new = self._records[: len(self._slots)], self._records[len(self._slots) :]
        # The first record is the top of the file. Without the first save's last, the one before would lose its comma.
        needed = (0, self._slots.count(layout.FIRST_SAVE) - 1)
        placed = []
        for position, (slot, record) in enumerate(zip(self._slots, old, strict=True)):
            if position in needed or not (tidy and record.setup == self._setup and _is_empty(record)):
                placed.append(Placed(slot, record))
        new = [record for record in new if not _is_empty(record)]
        new_slot = layout.slot_for(new)
        return placed + [Placed(new_slot, record) for record in new]

    def _set_entry(self, entry: Entry) -> None:
        wanted = records.entry_to_stored(entry, self._setup)
        positions = self._entries[entry.id]
        known = records.joined_entry([each for at in positions if isinstance(each := self._records[at], EntryRecord)])
        if known is None:
            # Not into an empty record that it may have left, since two branches could both bring a helper back.
            if entry.internal:
                self._empty(positions)
            positions.insert(0, self._append(wanted))
            return
        current = records.entry_to_stored(known, self._setup)
        if current == wanted:
            return
        growth = _growth(current, wanted) if entry.internal else None
        if growth is not None:
            positions.append(self._append(growth))
            return
        self._empty(positions)
        self._records[positions[0]] = replace(wanted, accepted=self._records[positions[0]].accepted)

    def _described(self) -> list[SetupRecord]:
        return [each for at in self._descriptions if isinstance(each := self._records[at], SetupRecord)]

    def _append(self, record: Record) -> int:
        self._records.append(record)
        return len(self._records) - 1

    def _empty(self, positions: Sequence[int]) -> None:
        for position in positions:
            self._records[position] = _emptied(self._records[position])


def _whole(setup: str, snapshot: Snapshot) -> Iterator[Record]:
    by_entry: dict[str | None, list[Acceptance]] = defaultdict(list)
    for note in snapshot.accepted:
        by_entry[note.entry if note.entry in snapshot.entries else None].append(note)
    for entry in (None, *_in_file_order(snapshot)):
        record = _description(setup, snapshot) if entry is None else records.entry_to_stored(entry, setup)
        for note in by_entry.get(None if entry is None else entry.id, ()):
            record = _with_reason(record, note)
        yield record


def _description(setup: str, snapshot: Snapshot) -> SetupRecord:
    return SetupRecord(
        setup,
        run=run_info.to_stored(snapshot.info._replace(code=Code(test_files=snapshot.info.code.test_files))),
        tests=list(snapshot.tests),
        skipped=sorted(test for test, outcome in snapshot.not_passed.items() if outcome is Outcome.SKIPPED),
        drawing=list(snapshot.drawing),
        stopped_early=sorted(snapshot.stopped_early),
        modules=sorted(snapshot.modules),
        tunings=sorted(to_struct(each, records.StoredTuning) for each in snapshot.tunings),
    )


def _in_file_order(snapshot: Snapshot) -> list[Entry]:
    return sorted(
        snapshot.entries.values(), key=lambda each: (each.scope, each.internal, each.name, each.signature, each.id)
    )


def _growth(current: EntryRecord, wanted: EntryRecord) -> EntryRecord | None:
    """Return the record that adds up to `wanted` with `current`, or None if more has changed than that can say."""
    built = wanted.built - current.built
    most_in_process = wanted.most_in_process - current.most_in_process
    if not 0 <= most_in_process <= built or any(member not in wanted.members for member in current.members):
        return None
    members = [member for member in wanted.members if member not in current.members]
    return replace(wanted, built=built, most_in_process=most_in_process, members=members)


def _with_reason(record: Record, note: Acceptance) -> Record:
    name = record.name if isinstance(record, EntryRecord) else None
    return replace(record, accepted=[records.reason_to_stored(note, name), *record.accepted])


def _identity(note: Acceptance) -> Hashable:
    """Leaves out the entry, since a build's id changes when its test is moved."""
    return note.when, note.commit, note.reason, tuple(note.names), note.change


def _emptied(record: Record) -> Record:
    if isinstance(record, EntryRecord):
        return replace(record, file=None, line=None, in_file=None, built=0, most_in_process=0, members=[])
    return SetupRecord(record.setup, accepted=record.accepted)


def _is_empty(record: Record) -> bool:
    return not record.accepted and record == _emptied(record)
