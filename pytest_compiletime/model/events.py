"""What can happen during a compilation that matters whatever it costs, such as a graph break."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple


class EventKind(StrEnum):
    """What has happened. Stored files hold these spellings."""

    GRAPH_BREAK = "graph-break"  # the compiler left a line to Python
    RECOMPILE = "recompile"  # what an earlier compilation had assumed no longer holds
    FALLBACK = "fallback"  # the compiler gave up on the function, which runs uncompiled from now on
    NOT_CACHED = "not-cached"  # it asked for a disk cache, and a second process cannot load it from there


class Event(NamedTuple):
    """One event, in the user's terms."""

    kind: EventKind
    reason: str
    file: str = ""
    line: int = 0
    source: str = ""  # of that line
    cure: str = ""  # what the user can do about it


def of_kind(events: Iterable[Event], kind: EventKind) -> list[Event]:
    """Return the events of one kind."""
    return [event for event in events if event.kind is kind]


def to_rows(events: Iterable[Event]) -> list[tuple[str, str, str, int, str, str]]:
    """Return events as the plain values that stored files hold."""
    return [(each.kind.value, each.reason, each.file, each.line, each.source, each.cure) for each in events]


def from_rows(rows: Iterable[Sequence[object]]) -> tuple[Event, ...]:
    """Return the events that `to_rows` has written. One of a kind that only a later release knows is left out."""
    events = []
    for kind, reason, file, line, source, cure, *_ in rows:
        if kind in tuple(EventKind):
            events.append(Event(EventKind(str(kind)), str(reason), str(file), int(str(line)), str(source), str(cure)))
    return tuple(events)
