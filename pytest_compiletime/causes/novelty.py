"""Tells which compilations and which lines of a line profile the baseline did not have."""

from __future__ import annotations

import difflib
import functools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.causes.tree import Compilation, Step
from pytest_compiletime.model import outlines
from pytest_compiletime.model.snapshots import Entry, Member, Snapshot


class Novelty:
    """What is new in a line profile. `renamed` has the baseline's entry for each kernel that has another id there."""

    def __init__(self, compilations: Sequence[Compilation], base: Snapshot, renamed: Mapping[str, Entry]) -> None:
        self._members: dict[str, list[Member]] = defaultdict(list)
        for entry in base.entries.values():
            self._members[entry.name] += entry.members

        self.new_kernels: set[Compilation] = set()  # the baseline lacks their signature, or their whole function
        self.repeats: set[Compilation] = set()  # it has them, but compiled them less often
        times: Counter[tuple[int, str]] = Counter()
        for compilation in compilations:
            span = compilation.span
            times[span.process, span.kernel_id] += 1
            known = base.entries.get(span.kernel_id) or renamed.get(span.kernel_id)
            allowed = max(1, known.most_in_process) if known is not None else 1
            if times[span.process, span.kernel_id] > allowed:
                self.repeats.add(compilation)
            elif known is None:
                self.new_kernels.add(compilation)

    def is_extra(self, compilation: Compilation) -> bool:
        """Say whether the baseline did without this compilation."""
        return compilation in self.new_kernels or compilation in self.repeats

    def is_new_line(self, step: Step) -> bool:
        """Say whether a line has been added or edited. Where the baseline has no outline, none is known to be."""
        span, place = step.compilation.span, step.place
        known = [member for member in self._members[span.kernel] if member.outline]
        if not place.line or not known:
            return False
        mark = outlines.mark(place.source.encode())
        own, helpers = _compared(known[0].outline, span.outline)
        is_edited = all(member.source != span.source for member in known)
        position = place.line - (span.line or 0)
        if place.file == span.file and 0 <= position < len(own.marks) and own.marks[position] == mark:
            return is_edited and position in own.added
        # A line of a helper or of C++ is not where its kernel is said to be, so only its text can tell.
        return helpers.only_added(mark) or (is_edited and own.only_added(mark))


class _Lines(NamedTuple):
    """The marks of some lines, and the positions of those that the baseline lacks."""

    marks: Sequence[str]
    added: set[int]

    def only_added(self, mark: str) -> bool:
        positions = {position for position, each in enumerate(self.marks) if each == mark}
        return bool(positions) and positions <= self.added


@functools.lru_cache(maxsize=256)
def _compared(old_outline: str, new_outline: str) -> tuple[_Lines, _Lines]:
    """Return the lines of a function, and those of its helpers."""
    old, new = outlines.from_text(old_outline), outlines.from_text(new_outline)
    return _with_added(old.marks, new.marks), _with_added(old.helper_marks, new.helper_marks)


def _with_added(old: Sequence[str], new: Sequence[str]) -> _Lines:
    added = set(range(len(new)))
    for _, start, size in difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
        added -= set(range(start, start + size))
    return _Lines(new, added)
