"""What matching produces."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_compiletime.gate.match.history import THREADS_MARGIN, WARM_UP_SECONDS, History, history_of
from pytest_compiletime.gate.pricing import explained_seconds, is_close, is_mostly_native, total_work
from pytest_compiletime.gate.selection import TestOverlap
from pytest_compiletime.gate.setups import Comparability, Usable, fails_on_both_sides
from pytest_compiletime.model import outlines
from pytest_compiletime.model.events import EventKind, of_kind
from pytest_compiletime.model.snapshots import Entry, Member, Scope, Snapshot
from pytest_compiletime.model.tunings import Tuning
from pytest_compiletime.model.verdicts import Cause


class Pair(NamedTuple):
    """A member of the baseline (`before`) and the member of the run that corresponds to it (`after`)."""

    base_entry: Entry
    run_entry: Entry
    before: Member
    after: Member

    @property
    def key(self) -> int:
        """Finds the same pair in a fresh run, where the baseline's member is the same object."""
        return id(self.before)

    @property
    def may_lack_phases(self) -> bool:
        """Whether a phase that only the baseline has may simply not have been needed by the tests that ran."""
        return self.run_entry.scope is Scope.STARTUP or self.after.stepwise

    @property
    def edited(self) -> bool:
        """Whether the function's source has changed, or it compiles on one side and fails on the other."""
        if self.before.source != self.after.source:
            return True
        return source_failed(self.before) != source_failed(self.after)

    @property
    def has_other_input(self) -> bool:
        """Whether its code, a value that it reads, one of its options or the size of a phase differs."""
        if self.before.code != self.after.code or self.has_other_size:
            return True
        if self.before.outline == self.after.outline:
            return False
        before, after = outlines.from_text(self.before.outline), outlines.from_text(self.after.outline)
        return before.steady_reads != after.steady_reads or before.all_options != after.all_options

    @property
    def has_other_size(self) -> bool:
        """Whether a phase that both sides have was given an input of another size."""
        before = self.before.phases
        sizes = (
            (cost.work, before[name].work) for name, cost in self.after.phases.items() if cost.native and name in before
        )
        return any(new != old for new, old in sizes)

    @property
    def outdated(self) -> bool:
        """Whether the run has just the change that was accepted, and the baseline's figures are from before it."""
        return self.before.outdated and not (self.before.source and self.edited)

    @property
    def helpers_follow_order(self) -> bool:
        """Whether the order of the tests, and no edit, can be why it pulls in other things on each side."""
        if self.edited:
            return False
        # Another first caller can give it other options, and so other helpers.
        return self.before.inherited != self.after.inherited or fails_on_both_sides(self.before, self.after)


def source_failed(member: Member) -> bool:
    """Say whether a failure is put down to the source. With a variant it is not: that one target may be at fault."""
    return member.failed and not member.variant


def _fell_back(member: Member) -> bool:
    return bool(member.events and of_kind(member.events, EventKind.FALLBACK))


def _with_fallback(side: Snapshot) -> frozenset[str]:
    return frozenset(entry.name for entry in side.entries.values() if any(map(_fell_back, entry.members)))


class Extra(NamedTuple):
    """A compilation or build that the run has and the baseline does not."""

    entry: Entry
    member: Member
    cause: Cause


@dataclass
class Matching:
    """A baseline and a run, with each of their entries sorted into one of the collections here."""

    base: Snapshot
    run: Snapshot
    tests: TestOverlap
    comparable: Comparability
    pairs: list[Pair] = field(default_factory=list)
    extras: list[Extra] = field(default_factory=list)
    cache_mismatches: list[Pair] = field(default_factory=list)  # loaded on one side and compiled on the other
    appeared: list[Entry] = field(default_factory=list)  # only new tests reach these, so they are not gated
    drawn: list[Entry] = field(default_factory=list)  # only random inputs reach these, so they are not gated either
    redrawn: list[Entry] = field(default_factory=list)  # both sides have these, but random inputs changed their work
    vanished: dict[str, Entry] = field(default_factory=dict)  # only the baseline has these, by id
    # Likewise, but no edit explains that. Each id has the function that was not reached, or that it is a helper of.
    unreached: dict[str, Entry] = field(default_factory=dict)

    @functools.cached_property
    def active_compilers(self) -> frozenset[str]:
        """The compilers that compiled or loaded anything in the run."""
        return frozenset(entry.compiler for entry in self.run.entries.values() if entry.compiler is not None)

    @functools.cached_property
    def base_members(self) -> dict[str, list[Member]]:
        """The baseline's members, by function name."""
        return self.base.members_by_name()

    @functools.cached_property
    def run_members(self) -> dict[str, list[Member]]:
        """The run's members, by function name."""
        return self.run.members_by_name()

    @functools.cached_property
    def new_names(self) -> dict[str, str]:
        """The run's name for each function that it has only under another name than the baseline's."""
        pairs = (*self.cache_mismatches, *self.pairs)
        return {old.name: new.name for old, new, _, _ in pairs if old.name not in self.run_members}

    @functools.cached_property
    def base_tunings(self) -> list[Tuning]:
        """The baseline's sessions of autotuners, under the run's names."""
        return [each._replace(function=self.new_names.get(each.function, each.function)) for each in self.base.tunings]

    @functools.cached_property
    def removed(self) -> frozenset[str]:
        """The names of the baseline's functions and builds whose code is gone."""
        return frozenset(self.run.info.code.removed)

    @functools.cached_property
    def _at_their_limit(self) -> frozenset[str]:
        """The functions that reach their compiler's limit in the baseline, so that order decides what compiles."""
        return _with_fallback(self.base)

    @functools.cached_property
    def history(self) -> History:
        """How the run's tests stand to the baseline's. A fresh run is given that of the run that it repeats."""
        return history_of(self.base, self.run)

    @functools.cached_property
    def given_up(self) -> frozenset[str]:
        """The functions that reach their compiler's limit in the run, and from then on run uncompiled."""
        return _with_fallback(self.run)

    @functools.cached_property
    def rough_pairs(self) -> dict[str, list[Pair]]:
        """The pairs with rough work, by the id of the run's entry. Read this only once matching has ended."""
        pairs: dict[str, list[Pair]] = {}
        for pair in self.pairs:
            if pair.after.is_rough:
                pairs.setdefault(pair.run_entry.id, []).append(pair)
        return pairs

    @functools.cached_property
    def _has_rough_changes(self) -> bool:
        """Whether a kernel with rough work is gone, or has another input. Read this only once matching has ended."""
        if any(entry.members[0].is_rough and not entry.internal for entry in self.vanished.values()):
            return True
        return any(pair.has_other_input for pairs in self.rough_pairs.values() for pair in pairs)

    @functools.cached_property
    def _first_rough_id(self) -> str | None:
        """The id of the first kernel with rough work that the run has compiled."""
        return next((key for key, entry in self.run.entries.items() if entry.members[0].is_rough), None)

    def has_upgraded_compiler(self, pair: Pair) -> bool:
        """Say whether the two sides have different versions of a pair's compiler."""
        return any(each.package.startswith(str(pair.run_entry.compiler)) for each in self.comparable.upgrades)

    def allowance(self, pair: Pair) -> float:
        """Return the seconds' worth by which a pair's work can move without meaning anything."""
        if not (pair.after.is_rough and pair.before.is_rough):
            return 0.0
        history = History.REORDERED if self.history is History.SAME and self._has_rough_changes else self.history
        margin = history.margin(changed=pair.has_other_input or self.has_upgraded_compiler(pair))
        is_newly_first = self.history is not History.SAME and pair.run_entry.id == self._first_rough_id
        seconds = WARM_UP_SECONDS if is_newly_first else 0.0
        for phase, cost in pair.before.phases.items():
            if phase in pair.after.phases:
                share = max(margin, THREADS_MARGIN) if is_mostly_native(cost) else margin
                seconds += share * explained_seconds(pair.before, cost)
        return seconds

    def add_pair(self, old: Entry, new: Entry, before: Member, after: Member) -> None:
        """Pair two members, with only those figures of the run's that can be set against the baseline's."""
        if _fell_back(before) != _fell_back(after):
            after = after._replace(phases=before.phases, pace=before.pace)
        elif after.stepwise and self.tests.is_new(after):
            # A new test may compile a kernel that the old tests only traced.
            after = after._replace(phases={name: cost for name, cost in after.phases.items() if name in before.phases})
        self.pairs.append(Pair(old, new, before, after))

    def add_extra(self, entry: Entry, member: Member, cause: Cause) -> None:
        """Add a compilation that the baseline does not have."""
        if entry.name not in self._at_their_limit:
            self.extras.append(Extra(entry, member, cause))

    def usable(self, pair: Pair) -> Usable:
        """Say which of a pair's figures mean the same on both sides."""
        return self.comparable.usable(pair.run_entry.compiler, pair.before, pair.after)

    def was_cut_short(self, pair: Pair) -> bool:
        """Say whether the run's side is only a part of a build or compilation, in a test that then did not go on."""
        if pair.after.test in self.run.stopped_early and pair.run_entry.scope is Scope.BUILD:
            work = total_work(pair.after)
            return work < total_work(pair.before) and not is_close(total_work(pair.before), work)
        if pair.after.test not in self.run.not_passed or pair.after.test in self.tests.skipped_twice:
            return False
        return pair.run_entry.scope is Scope.BUILD or (pair.after.failed and not pair.before.failed)
