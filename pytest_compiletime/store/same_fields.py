"""Copies the fields that a record of the model and its stored struct have under the same name.

The struct alone decides what is stored, and in which order. A sequence that is copied is a tuple there.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec

Struct = TypeVar("Struct", bound=msgspec.Struct)
Record = TypeVar("Record", bound=NamedTuple)


def to_struct(record: NamedTuple, kind: type[Struct], /, **others: Any) -> Struct:
    """Return a record's stored form. `others` are the fields that are not plain copies."""
    fields = {}
    for name, value in record._asdict().items():
        if name in kind.__struct_fields__ and name not in others:
            fields[name] = _plain(value)
    return kind(**fields, **others)


def to_record(struct: msgspec.Struct, kind: type[Record], /, **others: Any) -> Record:
    """Return the record that a struct stands for. `others` are the fields that are not plain copies."""
    return kind._make(others[name] if name in others else getattr(struct, name) for name in kind._fields)


def _plain(value: object) -> object:
    """Give a container the type of the struct's default, so that msgspec leaves an empty one out."""
    if isinstance(value, list):
        return tuple(value)
    if isinstance(value, Mapping):
        return dict(value)
    return value
