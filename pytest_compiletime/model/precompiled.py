"""The hits and the misses of a run that has used a folder of precompiled kernels."""

from __future__ import annotations

from typing import NamedTuple

from pytest_compiletime.model import notes
from pytest_compiletime.model.runs import PRECOMPILED, Run
from pytest_compiletime.model.spans import Span

NOT_KEPT = "it cannot be kept"  # how the reason for such a miss begins
NOT_REACHED = "not reached by the runs that have filled the folder"


class Miss(NamedTuple):
    """A compilation that could not be loaded."""

    span: Span
    reason: str

    @property
    def is_kept(self) -> bool:
        """Whether it has been added to the folder, so that the next run can load it."""
        return self.span.cache != "off" and not self.reason.startswith(NOT_KEPT)


class Outcome(NamedTuple):
    """What the folder has done for a run."""

    hits: int
    seconds_saved: float  # by what the hits took to compile when they were added
    misses: list[Miss]  # the slowest first


def is_miss(span: Span) -> bool:
    """Say whether a compilation is a miss of its own, and not merely a part of its caller's."""
    if span.loaded or span.failed:
        return False
    return span.parent_id is None or (span.cache == "miss" and not span.internal)


def outcome_of(run: Run) -> Outcome | None:
    """Return a run's hits and misses, or None if it has used no such folder."""
    if run.info.environment.cache != PRECOMPILED:
        return None
    hits, saved, misses = 0, 0.0, []
    for span in run.compilations:
        if span.cache == "disk":
            hits += 1
            saved += sum(note.seconds for note in notes.from_text(span.notes) if isinstance(note, notes.Saved))
        elif is_miss(span):
            reasons = [note.reason for note in notes.from_text(span.notes) if isinstance(note, notes.Missed)]
            misses.append(Miss(span, reasons[0] if reasons else NOT_REACHED))
    return Outcome(hits, max(0.0, saved), sorted(misses, key=lambda miss: -miss.span.seconds))
