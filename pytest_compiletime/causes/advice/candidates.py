"""A piece of advice before it is ranked. Two can save the same cost, which must then count only once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from pytest_compiletime.causes.tree import Compilation
from pytest_compiletime.model.advice import Change
from pytest_compiletime.model.notes import Place
from pytest_compiletime.model.spans import is_final_step

Key = TypeVar("Key", bound=Hashable)
Costs = dict[tuple[Compilation, Place], float]  # seconds, by the share of a compilation that they are


class Candidate(NamedTuple):
    """A change, and the costs that it would save."""

    change: Change
    saved: Costs
    definition: Place
    lines: Sequence[Place] = ()


def costs_of(compilations: Iterable[Compilation]) -> Costs:
    """Return all costs of these compilations, and of those inside them."""
    costs = {}
    for root in compilations:
        for compilation in root.with_descendants():
            for share in compilation.shares:
                costs[compilation, share.place] = share.seconds
    return costs


def users_builds(compilations: Iterable[Compilation]) -> list[Compilation]:
    """Return those that built one of the user's functions: no helper, cache load, failure, loop or link step."""
    kept = []
    for compilation in compilations:
        span = compilation.span
        if span.counted and not (span.internal or span.loaded or span.failed or is_final_step(span.signature)):
            kept.append(compilation)
    return kept


def grouped(compilations: Iterable[Compilation], key: Callable[[Compilation], Key]) -> dict[Key, list[Compilation]]:
    """Group compilations, and keep their order."""
    groups = defaultdict(list)
    for compilation in compilations:
        groups[key(compilation)].append(compilation)
    return groups


def definition_of(compilation: Compilation) -> Place:
    """Return the first line of a compilation's function."""
    return Place(compilation.span.file or "", compilation.span.line or 0)


def call_sites(compilations: Iterable[Compilation]) -> list[Place]:
    """Return the lines that asked for these compilations, the costliest first."""
    seconds: dict[Place, float] = defaultdict(float)
    for compilation in compilations:
        if compilation.asked_at.line:
            seconds[compilation.asked_at.whole_line] += compilation.seconds
    return sorted(seconds, key=lambda place: -seconds[place])
