"""What attribution produces."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from pytest_compiletime.gate.match.result import Extra, Matching, Pair
from pytest_compiletime.model.snapshots import Entry, Member, Scope, Snapshot
from pytest_compiletime.model.verdicts import Cause


@dataclass(slots=True, eq=False)
class Account:
    """All that is charged to one kernel, function or build. It becomes one finding if that exceeds the limits."""

    entry: Entry
    member: Member
    baseline_seconds: float  # what the charges are relative to
    by_phase: dict[str, float] = field(default_factory=dict)  # added seconds
    by_cause: dict[Cause, float] = field(default_factory=dict)  # added seconds
    extras: list[Extra] = field(default_factory=list)  # the compilations that it added
    dropped: list[Entry] = field(default_factory=list)  # the compilations that it no longer needs
    callers: list[Entry] = field(default_factory=list)  # those whose growth is charged to it

    @property
    def added_seconds(self) -> float:
        """The sum of its charges. It is negative for a gain."""
        return sum(self.by_phase.values())

    @property
    def tests(self) -> tuple[str | None, ...]:
        """The tests whose markers apply to it."""
        return (self.member.test,)

    def charge(self, seconds: Mapping[str, float], cause: Cause) -> None:
        """Add seconds by phase. They are negative for a gain."""
        for phase, added in seconds.items():
            total = self.by_phase.get(phase, 0.0) + added
            self.by_phase[phase] = total or 0.0  # most kernels are unchanged, and their zeros can be one object
        self.by_cause[cause] = self.by_cause.get(cause, 0.0) + sum(seconds.values())


@dataclass(slots=True, eq=False, kw_only=True)
class PairedAccount(Account):
    """The account of something that both sides have."""

    pair: Pair
    times: int = 1  # how many of its compilations both sides have; its seconds are those of all of them

    @property
    def tests(self) -> tuple[str | None, ...]:
        """Either side's test, so that a marker holds whichever test happens to pay."""
        return self.pair.after.test, self.pair.before.test


@dataclass(slots=True, eq=False, kw_only=True)
class NewAccount(Account):
    """The account of compilations that only the run has, and that no paired kernel pulled in."""

    # The accounts that it is judged together with, itself included: the new kernels of one test, or the new eager
    # operations of one compiler. None for a known function's new signatures and recompilations, which stand alone.
    pool: list[NewAccount] | None = None


@dataclass(slots=True, eq=False, kw_only=True)
class DroppedAccount(Account):
    """The account of a function or build that the run compiles less of, and that no paired kernel pulled in.

    Its entry and its member are the baseline's.
    """

    repeats_saved: int = 0  # how many times less its remaining signatures are compiled


@dataclass(frozen=True)
class Ledger:
    """All accounts of one comparison."""

    matching: Matching
    paired: list[PairedAccount]
    new: list[NewAccount]
    dropped: list[DroppedAccount]

    @functools.cached_property
    def signatures(self) -> Mapping[str, list[str]]:
        """The baseline's signatures, by function name."""
        return _signatures_by_name(self.matching.base.entries.values())

    @functools.cached_property
    def run_signatures(self) -> Mapping[str, list[str]]:
        """The run's signatures, by function name."""
        return _signatures_by_name(self.matching.run.entries.values())

    @functools.cached_property
    def settled_signatures(self) -> Mapping[str, list[str]]:
        """The baseline's signatures that the run has either compiled too or dropped, by function name."""
        paired = [pair.base_entry for pair in self.matching.pairs]
        return _signatures_by_name([*self.matching.vanished.values(), *paired])


def _signatures_by_name(entries: Iterable[Entry]) -> dict[str, list[str]]:
    """Return the signatures of these entries, by function name."""
    signatures = defaultdict(list)
    for entry in entries:
        signatures[entry.name].append(entry.signature)
    return signatures


# Sums up the baseline's time in each of the ways that a new or a dropped compilation can be relative to.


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
