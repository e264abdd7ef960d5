"""Arranges a run's time by test, caller and callee, for the flame view."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from pytest_compiletime.figures.totals import Totals, by_phase
from pytest_compiletime.model.spans import Span


@dataclass
class Block:
    """All compilations of one kernel inside one other block, or else directly inside one test."""

    entry: str
    test: str | None
    parent: int | None  # the position of an earlier block
    spans: list[Span] = field(default_factory=list)

    @property
    def phases(self) -> dict[str, float]:
        """Its own time by phase."""
        return by_phase(self.spans)


def blocks(totals: Totals, shown: Collection[str]) -> list[Block]:
    """Return the blocks of the kernels and builds with these ids. Together they have all of those entries' time."""
    entry_of_span: dict[int, str] = {}
    for total in (*totals.kernels, *totals.builds):
        if total.id in shown:
            entry_of_span.update((span.id, total.id) for span in total.spans)

    found: list[Block] = []
    positions: dict[tuple[str, str | None, int | None], int] = {}
    position_of_span: dict[int | None, int | None] = {}
    for span in sorted(totals.run.spans, key=lambda each: each.id):  # so a caller comes before its callees
        parent = position_of_span.get(span.parent_id)
        if span.id not in entry_of_span:
            position_of_span[span.id] = parent  # its callees move up
            continue
        if parent is not None and found[parent].test != span.test:
            parent = None
        key = entry_of_span[span.id], span.test, parent
        if key not in positions:
            positions[key] = len(found)
            found.append(Block(*key))
        found[positions[key]].spans.append(span)
        position_of_span[span.id] = positions[key]
    return found
