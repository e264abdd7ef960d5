"""Says why the run lacks a member of the baseline: because the code has changed, or because evidence is missing."""

from __future__ import annotations

from pytest_compiletime.gate.match.result import Matching
from pytest_compiletime.gate.selection import Fate
from pytest_compiletime.model.facts import GapCause
from pytest_compiletime.model.snapshots import Entry, Member

GAP_OF_FATE = {Fate.SKIPPED: GapCause.SKIPPED, Fate.FAILED: GapCause.FAILED, Fate.LOST: GapCause.RECORDS_LOST}


def why_missing(matching: Matching, entry: Entry, member: Member) -> GapCause | None:
    """Return why the run should have this member and does not. Return None if it had no need to."""
    fate = matching.tests.fate(member)
    if fate not in (Fate.PASSED, Fate.DREW_AGAIN):
        return GAP_OF_FATE.get(fate)
    if member.test in matching.run.stopped_early:
        return GapCause.STOPPED_EARLY
    if entry.compiler in matching.run.info.environment.disabled:
        return GapCause.JIT_DISABLED
    if matching.run.info.problems:
        return GapCause.RECORDS_LOST
    if entry.compiler is not None and entry.compiler not in matching.active_compilers:
        return GapCause.COMPILER_SILENT
    return None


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
