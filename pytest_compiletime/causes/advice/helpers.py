"""Finds the constructs that pull in large helpers of the compiler's.

A helper is compiled once, for the first line that needs it. Changing that line alone would move the cost to the next.
So all lines with one construct are one piece of advice.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_compiletime.causes.advice.candidates import Candidate, Costs, costs_of
from pytest_compiletime.causes.tree import Compilation
from pytest_compiletime.model.advice import CostlyConstruct
from pytest_compiletime.model.constructs import INDEXING
from pytest_compiletime.model.notes import Place

# Below this, plain code is worth more than the time.
_MIN_SECONDS = 0.25
# There is no plainer way to spell these.
_BASIC = (INDEXING, "len()", "np.empty", "np.zeros", ".append()", ".empty_list()", "List", "ListType", "range()")


def find(builds: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield a candidate for each construct whose helpers are large."""
    costs: dict[Place, Costs] = defaultdict(dict)  # by line and construct
    for compilation in builds:
        for child in compilation.children:
            if child.span.internal and child.asked_at.line:
                costs[child.asked_at].update(costs_of([child]))
        for share in compilation.shares:
            if share.place.construct and share.place.line:  # what the helpers add to their caller's native code
                costs[share.place][compilation, share.place] = share.seconds

    places: dict[str | Place, list[Place]] = defaultdict(list)
    for place in sorted(costs, key=lambda place: -sum(costs[place].values())):
        places[place.construct or place].append(place)
    for alike in places.values():
        saved = {key: seconds for place in alike for key, seconds in costs[place].items()}
        if sum(saved.values()) >= _MIN_SECONDS and alike[0].construct not in _BASIC:
            helpers = {compilation.span.kernel_id for compilation, _ in saved if compilation.span.internal}
            change = CostlyConstruct(alike[0].construct, len(helpers))
            yield Candidate(change, saved, Place(), [place.whole_line for place in alike])
