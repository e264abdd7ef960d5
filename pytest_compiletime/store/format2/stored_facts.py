"""Format 2 of a verdict's facts: a list of their sentences, and beside it a list of the tagged ones as data."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from pytest_compiletime.model import facts

# For each sentence, its fact as an object or None. A verdict from release 0.1 has no such list.
Data = tuple[dict[str, Any] | None, ...]

# How release 0.1 worded the three details that reports group findings by.
_SOURCE = {"source changed": facts.SourceCompared(True), "source unchanged": facts.SourceCompared(False)}
_VERSIONS_CHANGED = "versions changed: "
_UPGRADE = r"(\S+) (\S+) -> ([^\s,]+)"
_POOLED_OPERATION = r"one of the operations that come with (.+), which "


def to_data(some_facts: Sequence[facts.Fact]) -> Data:
    """Return the list that is stored beside the sentences of these facts."""
    return tuple(msgspec.to_builtins(fact) if isinstance(fact, facts.Tagged) else None for fact in some_facts)


def from_stored(sentences: Sequence[str], data: Data) -> list[Any]:
    """Return the facts of one list of sentences. A fact that has no data is a `Message`."""
    if not data:
        return [facts.Message(text) for text in sentences]
    return [_fact(text, fields) for text, fields in zip(sentences, data, strict=True)]


def details_from_stored(sentences: Sequence[str], data: Data) -> list[facts.Detail]:
    """Return the details of a finding, whichever release has stored it."""
    if not data:
        return [_old_detail(text) for text in sentences]
    return from_stored(sentences, data)


def _fact(text: str, fields: dict[str, Any] | None) -> Any:
    if fields is None:
        return facts.Message(text)
    try:
        return msgspec.convert(fields, facts.Tagged)
    except msgspec.ValidationError:  # a later release has stored a kind of fact that this one lacks
        return facts.Message(text)


def _old_detail(text: str) -> facts.Detail:
    if text in _SOURCE:
        return _SOURCE[text]
    if text.startswith(_VERSIONS_CHANGED):
        upgrades = re.findall(_UPGRADE, text.removeprefix(_VERSIONS_CHANGED))
        return facts.VersionsCompared([facts.Upgrade(*each) for each in upgrades])
    pooled = re.match(_POOLED_OPERATION, text)
    if pooled is not None:
        return facts.PooledOperation(pooled[1])
    return facts.Message(text)
