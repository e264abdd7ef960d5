"""Says why the run lacks a member of the baseline: because the code has changed, or because evidence is missing."""

from __future__ import annotations

import functools

from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.selection import Fate
from pytest_compiletime.model import outlines
from pytest_compiletime.model.facts import GapCause
from pytest_compiletime.model.snapshots import Entry, Member, Scope

GAP_OF_FATE = {Fate.SKIPPED: GapCause.SKIPPED, Fate.FAILED: GapCause.FAILED, Fate.LOST: GapCause.RECORDS_LOST}


def why_missing(matching: Matching, entry: Entry, member: Member) -> GapCause | None:
    """Return why the run should have this member and does not. Return None if it had no need to."""
    fate = matching.tests.fate(member)
    if fate is Fate.LEFT_OUT or fate in GAP_OF_FATE:
        return GAP_OF_FATE.get(fate)
    if fate is not Fate.DELETED:
        if member.test in matching.run.stopped_early:
            return GapCause.STOPPED_EARLY
        if entry.compiler in matching.run.info.environment.disabled:
            return GapCause.JIT_DISABLED
        if matching.run.info.problems:
            return GapCause.RECORDS_LOST
    return GapCause.NOT_REACHED if entry.id in matching.unreached else None


def sort_missing(matching: Matching) -> None:
    """Keep as vanished what an edit has removed. What the run should have had is unreached, and so no gain."""
    matching.vanished = {key: entry for key, entry in matching.vanished.items() if matching.tests.is_gone(entry)}
    absences = _Absences(matching)
    for key, entry in matching.vanished.items():
        function = absences.unreached_function(entry)
        if function is not None:
            matching.unreached[key] = function
    for key in matching.unreached:
        del matching.vanished[key]


class _Absences:
    """Looks for the edit behind each function that was not compiled at all."""

    def __init__(self, matching: Matching) -> None:
        self._matching = matching

    def unreached_function(self, entry: Entry) -> Entry | None:
        """Return the function that was not reached: this entry's, or that of a caller which it has gone with."""
        if entry.scope is Scope.STARTUP or all(map(self._matching.tests.was_deleted, entry.members)):
            return None
        unreached = None
        for each in self._with_vanished_callers(entry):
            if each.internal:
                # Nothing shows whether a test still has its calls of the compiler's own operations.
                unreached = None if each.compiler in self._matching.active_compilers else each
            elif self._is_explained(each):
                return None
            elif each.name in self._compiled and not self._matching.tests.is_missing_without_an_edit(each.members[0]):
                # It has only lost a signature.
                return unreached if unreached is not None and not unreached.internal else None
            else:
                unreached = each
        return unreached

    def _with_vanished_callers(self, entry: Entry) -> list[Entry]:
        """Return an entry, the kernel that pulled it in, and so on for as long as those have vanished too."""
        chain = {entry.id: entry}
        while (caller := self._matching.vanished.get(entry.members[0].parent or "")) and caller.id not in chain:
            chain[caller.id] = entry = caller
        return list(chain.values())

    def _is_explained(self, entry: Entry) -> bool:
        """Say whether a function's code is gone, its caller was edited, or another kernel has taken its place."""
        if entry.name in self._matching.removed:
            return True
        member = entry.members[0]
        if member.parent is None:
            return entry.scope is Scope.KERNEL and member.payer in self._places_with_new_kernels
        caller = self._matching.base.entries.get(member.parent)
        return caller is not None and any(_can_do_without(pair, entry) for pair in self._pairs.get(caller.name, ()))

    @functools.cached_property
    def _compiled(self) -> set[str]:
        return {entry.name for entry in self._matching.run.entries.values()} | self._pairs.keys()

    @functools.cached_property
    def _pairs(self) -> dict[str, list[Pair]]:
        """The pairs, by their function's name in the baseline."""
        pairs: dict[str, list[Pair]] = {}
        for pair in (*self._matching.pairs, *self._matching.cache_mismatches):
            pairs.setdefault(pair.base_entry.name, []).append(pair)
        return pairs

    @functools.cached_property
    def _places_with_new_kernels(self) -> set[str | None]:
        """The old tests and imports that call a kernel of the user's which the baseline lacks."""
        places = set()
        for entry, member, _ in self._matching.extras:
            is_new = entry.scope is Scope.KERNEL and entry.id not in self._matching.base.entries
            if is_new and not entry.internal and member.parent is None:
                places.add(member.payer)
        return places


def _can_do_without(caller: Pair, callee: Entry) -> bool:
    """Say whether a caller was edited, came out of a cache, or now has its callee's code inside it."""
    if caller.edited or caller.after.loaded or caller.helpers_follow_order:
        return True
    reads = outlines.from_text(caller.after.outline).reads
    short_name = callee.name.rpartition(".")[2]
    return any(name.rpartition(".")[2] == short_name and reads[name].startswith(outlines.FUNCTION) for name in reads)


def is_dropped(matching: Matching, entry: Entry, member: Member) -> bool:
    """Say whether the test or import that needed this member ran as before, and needs it no longer."""
    return matching.tests.fate(member) is Fate.PASSED and why_missing(matching, entry, member) is None


class DrawnFunctions:
    """Says whether it matters that a test's random inputs have missed a signature this time."""

    def __init__(self, matching: Matching) -> None:
        self._compared: set[str] = set()
        self._sources: set[tuple[str, str]] = set()
        if matching.tests.drawing:
            self._compared = {pair.base_entry.name for pair in matching.pairs}
            for entry in matching.run.entries.values():
                self._sources.update((entry.name, member.source) for member in entry.members)

    def why_unchecked(self, entry: Entry, member: Member) -> GapCause | None:
        """Return None if another signature of the function was compared, or the run shows that it was not edited."""
        if entry.internal or entry.name in self._compared or (entry.name, member.source) in self._sources:
            return None
        return GapCause.DRAWN
