"""States what the user has changed about a kernel that both sides have."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.model import facts, outlines
from pytest_compiletime.model.snapshots import Scope


def edits_of(pair: Pair, matching: Matching) -> Iterator[facts.Detail]:
    """Yield whether its code has changed, which of the values that it reads have, and what it used to be called."""
    if pair.run_entry.scope is not Scope.KERNEL:
        return
    if matching.comparable.sources and pair.before.source and pair.after.source:
        reads = list(_changed_reads(pair))
        if pair.edited or not reads:
            yield facts.SourceCompared(changed=pair.edited)
        yield from reads
    if pair.base_entry.id != pair.run_entry.id:
        yield facts.Renamed(pair.base_entry.name, pair.base_entry.signature, pair.run_entry.signature)


def _changed_reads(pair: Pair) -> Iterator[facts.Detail]:
    after = outlines.from_text(pair.after.outline).reads
    if not pair.before.outline:
        if after and not pair.edited:
            yield facts.ReadsUnknown(list(after))
        return
    before = outlines.from_text(pair.before.outline).reads
    for name, value in after.items():
        # An edit shows which names it has added. But an array is worth a word, since it becomes part of the code.
        is_part_of_edit = pair.edited and name not in before and not value.startswith(outlines.ARRAY)
        if before.get(name) != value and not is_part_of_edit:
            yield facts.ReadChanged(name, before.get(name), value)
