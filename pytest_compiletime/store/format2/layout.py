"""Lays out a baseline's records so that plain git merges two branches' changes to different ones.

git reports a conflict when two branches change lines that touch, or insert lines at one place. So a record's first and
last line never change. And all that is new to a file goes behind one of a thousand numbered lines, which are its slots.
"""

from __future__ import annotations

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from pytest_compiletime.store.decoding import WholeNumber, convert
from pytest_compiletime.store.format2.records import EntryRecord, Record, SetupRecord

FIRST_SAVE = 0  # stands for the top of the file, which has the first setup's own record and its entries
_SLOTS = 1000
_FIRST_LINE = ("name", "signature", "setup", "id", "scope", "compiler", "internal")

_compact_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


class Placed(NamedTuple):
    """A record, and the slot that it stands in."""

    slot: int
    record: Record


class _Document(msgspec.Struct):
    # The records are converted one at a time, so that a large file is not held three times over.
    entries: list[Any]
    added: list[Any]


def from_document(parsed: object) -> Iterator[Placed]:
    """Yield the records of a parsed file, or raise Invalid."""
    document = convert(parsed, _Document)
    yield Placed(FIRST_SAVE, convert(parsed, SetupRecord))
    for position, value in enumerate(document.entries):
        yield Placed(FIRST_SAVE, convert(value, EntryRecord, f"entries[{position}]"))
    slot = 1
    for position, value in enumerate(document.added):
        place = f"added[{position}]"
        if not isinstance(value, dict):
            number = int(convert(value, WholeNumber, place))  # type: ignore[arg-type]
            slot = min(max(number, 1), _SLOTS)
        elif "id" in value or "members" in value:
            yield Placed(slot, convert(value, EntryRecord, place))
        else:
            yield Placed(slot, convert(value, SetupRecord, place))


def slot_for(records: Sequence[Record]) -> int:
    """Return the slot for some new records. It follows from their figures, so each branch is likely to get its own."""
    checksum = 0
    for record in records:
        checksum = zlib.crc32(_record_text(record).encode(errors="backslashreplace"), checksum)
    return checksum % _SLOTS + 1


def to_text(placed: Iterable[Placed]) -> str:
    """Return the text of a file."""
    first_setup, entries = [], []
    by_slot: dict[int, list[str]] = defaultdict(list)
    for slot, record in placed:
        if slot != FIRST_SAVE:
            by_slot[slot].append(_record_text(record))
        elif isinstance(record, SetupRecord):
            first_setup = _field_lines(record, indent=" ")
        else:
            entries.append(_record_text(record))
    added = []
    for slot in range(1, _SLOTS + 1):
        added += [str(slot), *by_slot[slot]]
    added.append(str(_SLOTS + 1))  # so that the last slot's line ends in a comma too, and need not change

    pieces = [",\n ".join(['{\n "format": 2', *first_setup])]
    for name, items in (("entries", entries), ("added", added)):
        pieces.append(f',\n "{name}": [')
        for position, item in enumerate(items):
            pieces += [",\n  " if position else "\n  ", item]
        pieces.append("\n ]")
    pieces.append("\n}\n")
    return "".join(pieces)  # joined once, since each copy of a large baseline is 70 MB


def _record_text(record: Record) -> str:
    return "{" + ",\n   ".join(_field_lines(record, indent="   ")) + "\n  }"


def _field_lines(record: Record, indent: str) -> list[str]:
    fields = msgspec.to_builtins(record)
    first_line = {name: fields.pop(name) for name in _FIRST_LINE if name in fields}
    lines = [_inline(first_line)]
    if isinstance(record, EntryRecord):
        if record.accepted:
            lines.append(_one_a_line("accepted", fields.pop("accepted"), indent))
        lines.append(_inline(fields))
    else:
        if record.run is not None:
            lines.append(_inline({"run": fields.pop("run")}))
        lines += [_one_a_line(name, values, indent) for name, values in fields.items()]
    return lines


def _inline(fields: dict[str, object]) -> str:
    return _compact_json(fields)[1:-1]


def _one_a_line(name: str, values: Iterable[object], indent: str) -> str:
    lines = f",\n{indent} ".join(map(_compact_json, values))
    return f'"{name}":[\n{indent} {lines}\n{indent}]'
