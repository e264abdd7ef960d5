"""Sums up the baseline's time in each of the ways that a new or a dropped compilation can be relative to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from pytest_compiletime.model.snapshots import Entry, Scope, Snapshot


class BaselineTotals:
    """The baseline's seconds by function, by test and by compiler."""

    def __init__(self, base: Snapshot) -> None:
        self.by_function: dict[Hashable, float] = defaultdict(float)
        self.by_test: dict[str | None, float] = defaultdict(float)
        self.by_compiler: dict[str | None, float] = defaultdict(float)
        for entry in base.entries.values():
            if entry.scope is Scope.STARTUP:
                continue
            times = times_per_member(entry)
            for member in entry.members:
                seconds = member.steady_seconds
                self.by_function[function_of(entry)] += seconds * times
                self.by_test[member.test] += seconds
                self.by_compiler[entry.compiler] += seconds * times


def function_of(entry: Entry) -> Hashable:
    """Return a key that all signatures of one function share. A build stands alone."""
    if entry.scope is Scope.BUILD:
        return entry.id
    return entry.compiler, entry.name


def times_per_member(entry: Entry) -> float:
    """Return how often one process compiled each of an entry's members, on average."""
    return max(1.0, entry.most_in_process / len(entry.members))


def seconds_of(entry: Entry) -> float:
    """Return the time that one process spent on an entry."""
    return times_per_member(entry) * sum(member.steady_seconds for member in entry.members)
