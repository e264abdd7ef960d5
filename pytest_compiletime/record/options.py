"""Spells the options that a kernel's decorator was given, for its outline. This runs none of the user's code."""

from __future__ import annotations

import enum
import os
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from pytest_compiletime.model import outlines
from pytest_compiletime.record import identity, private
from pytest_compiletime.record.values import short_digest

# These limits keep a baseline small.
_MAX_SHOWN = 80  # characters of a value
_MAX_ITEMS = 1000
_MAX_DEPTH = 3


def spelt(options: Mapping[str, object]) -> dict[str, str]:
    """Return the text of each option's value."""
    texts = {}
    for name, value in options.items():
        if type(value) is list and value and all(type(each) is dict for each in value):
            texts[name] = _configurations(value)
        else:
            texts[name] = _short(value)
    return texts


def _configurations(rows: Sequence[dict[Any, Any]]) -> str:
    values: dict[str, dict[str, None]] = {}
    for row in rows[:_MAX_ITEMS]:
        for name, value in row.items():
            values.setdefault(str(name), {})[_short(value)] = None
    return outlines.Configurations(len(rows), {name: list(texts) for name, texts in values.items()}).to_text()


def _short(value: object) -> str:
    text = _text(value, _MAX_DEPTH)
    return text if len(text) <= _MAX_SHOWN else short_digest(text)


def _text(value: Any, depth: int) -> str:
    """Spell a value as it would stand in source. An object goes by its name or its type."""
    kind = type(value)
    if issubclass(kind, enum.Enum):
        return str(value._name_)
    if kind is str and os.sep in value:  # a path differs between machines, and often between runs
        return "<path>"
    if kind is str:
        return f'"{identity.stable(private.hidden(value))}"'
    if kind in (bool, type(None)):
        return repr(value)
    if kind in (int, float):
        return private.hidden(repr(value))
    if kind is FunctionType or issubclass(kind, type):
        return identity.stable(value.__name__)
    if not depth or kind not in (dict, set, frozenset, list, tuple) or len(value) > _MAX_ITEMS:
        return f"<{kind.__name__}>"
    if kind is dict:
        items = [f"{_text(key, depth - 1)}: {_text(item, depth - 1)}" for key, item in value.items()]
    else:
        items = [_text(item, depth - 1) for item in value]
    if kind in (list, tuple):  # alike, since a change from one to the other causes nothing
        return f"[{', '.join(items)}]"
    return f"{{{', '.join(sorted(items))}}}"
