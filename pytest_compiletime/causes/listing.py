"""Lays a regression's figures out beside its function's source.

The baseline has no cost by line. So its time is shared among the lines that it had too, by what they cost now.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from pytest_compiletime.causes import tree
from pytest_compiletime.causes.novelty import Novelty
from pytest_compiletime.causes.tree import Compilation
from pytest_compiletime.model import outlines
from pytest_compiletime.model.notes import Place
from pytest_compiletime.model.verdicts import Finding, ListedLine

ReadSource = Callable[[str], Sequence[str]]  # gives a file's lines, or none if it cannot be found

# A listing is kept with the verdict. Of a longer one, the lines with the largest figures are kept.
_MAX_LINES = 400
_MAX_WIDTH = 300


def listing(
    finding: Finding,
    roots: Sequence[Compilation],
    blamed: Mapping[Place, float],
    novelty: Novelty,
    read_source: ReadSource,
) -> list[ListedLine]:
    """Return a function's lines, whose figures add up to the finding's. `blamed` has the seconds that places added.

    Where the calls of a function are to blame, their seconds go to the lines of what they had compiled.
    """
    own_costs, all_costs = _costs(finding, roots, novelty)
    added = dict(blamed)
    if finding.measured is None or finding.measured.after is None:
        added = _shared(finding.added_seconds, all_costs)
    before = finding.measured.before if finding.measured is not None else None
    baseline = _shared(before or 0.0, own_costs)

    places = {*added, *baseline} - {Place()}
    costly = {(place.file, place.line) for place in places}
    places.update(place for place in _whole_source(roots[0], read_source) if (place.file, place.line) not in costly)
    largest = sorted(places, key=lambda place: (-baseline.get(place, 0.0) - added.get(place, 0.0), place))[:_MAX_LINES]

    lines = []
    for place in sorted(largest, key=lambda place: (_section(place, roots[0]), place)):
        is_new = novelty.is_new_line(tree.Step(roots[0], place))
        figures = baseline.get(place, 0.0), added.get(place, 0.0)
        lines.append(ListedLine(place.file, place.line, place.source[:_MAX_WIDTH], *figures, is_new, place.construct))
    unattributed = ListedLine(
        file="",
        line=0,
        source="",
        baseline_seconds=(before or 0.0) - sum(line.baseline_seconds for line in lines),
        added_seconds=finding.added_seconds - sum(line.added_seconds for line in lines),
    )
    return [*lines, unattributed]


def _section(place: Place, function: Compilation) -> int:
    """The function's file comes first, from the function on. Other lines follow, and last the costs that have none."""
    if not place.line:
        return 2
    if place.file == function.span.file and place.line >= (function.span.line or 0):
        return 0
    return 1


def _costs(
    finding: Finding, roots: Sequence[Compilation], novelty: Novelty
) -> tuple[dict[Place, float], dict[Place, float]]:
    """Return the function's own cost on the lines that the baseline had, and the finding's whole cost on all lines."""
    own: dict[Place, float] = defaultdict(float)
    whole: dict[Place, float] = defaultdict(float)
    entries = set(finding.entries)
    for root in roots:
        for charge in tree.charges(root):
            first = charge.steps[0]
            if charge.steps[-1].compilation.span.kernel_id in entries:
                whole[first.place.whole_line] += charge.seconds
            if len(charge.steps) == 1 and not novelty.is_new_line(first):
                own[first.place.whole_line] += charge.seconds
    return own, whole


def _shared(seconds: float, weights: Mapping[Place, float]) -> dict[Place, float]:
    total = sum(weights.values())
    if total <= 0:
        return {}
    return {place: seconds * weight / total for place, weight in weights.items()}


def _whole_source(compilation: Compilation, read_source: ReadSource) -> list[Place]:
    """Return all lines of a function, or none if its file no longer has the lines that were compiled."""
    span = compilation.span
    if span.file is None or span.line is None:
        return []
    marks = outlines.from_text(span.outline).marks
    texts = read_source(span.file)[span.line - 1 : span.line - 1 + len(marks)]
    if [outlines.mark(text.encode()) for text in texts] != list(marks):
        return []
    return [Place(span.file, number, text.rstrip().expandtabs()) for number, text in enumerate(texts, span.line)]
