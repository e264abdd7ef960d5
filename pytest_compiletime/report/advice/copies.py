"""Finds code that is compiled in many copies: by inlining, by an autotuner, or for each value of a number in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_compiletime.model import outlines
from pytest_compiletime.model.notes import Place
from pytest_compiletime.model.signatures import arguments_of, with_keywords
from pytest_compiletime.report.advice.candidates import Candidate, Costs, call_sites, costs_of, definition_of, grouped
from pytest_compiletime.report.advice.kinds import Autotuned, BakedNumber, InlinedOften
from pytest_compiletime.report.profile import generated
from pytest_compiletime.report.profile.tree import Compilation

# Compiled as a kernel of its own, with its wrappers and its linking, a function costs about this many inlined copies.
_COPIES_FOR_A_KERNEL = 3
# Below this, the faster code may well be worth the time.
_MIN_SECONDS_OF_INLINING = 0.1
_MIN_CONFIGURATIONS = 5


def inlined_often(builds: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield a candidate for each function that has many copies of its callees inlined."""
    for name, own in grouped([each for each in builds if each.inlined], lambda each: each.span.kernel).items():
        saved: Costs = {}
        copies: dict[str, int] = {}
        options: dict[Place, None] = {}
        for compilation in own:
            for callee, number in compilation.inlined.most_common():
                if number <= _COPIES_FOR_A_KERNEL:
                    break
                copies.setdefault(callee.function, number)
                options[callee.place] = None
                for place, seconds, _ in compilation.shares:
                    # A construct's cost is that of its helpers, which are needed either way.
                    if place.file == callee.file and callee.first <= place.line <= callee.last and not place.construct:
                        saved[compilation, place] = seconds * (1 - _COPIES_FOR_A_KERNEL / number)
        if sum(saved.values()) >= _MIN_SECONDS_OF_INLINING:
            yield Candidate(InlinedOften(name, copies), saved, definition_of(own[0]), list(options))


def autotuned(builds: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield a candidate for each kernel that an autotuner compiles in many configurations."""
    for name, own in grouped(builds, lambda each: each.span.kernel).items():
        firsts = [same[0] for same in grouped(own, lambda each: each.span.kernel_id).values()]
        groups = grouped(firsts, _untuned_arguments).values()
        most = max(map(len, groups))
        if most >= _MIN_CONFIGURATIONS:
            saved = costs_of(each for group in groups for each in group[1:])
            yield Candidate(Autotuned(name, most), saved, definition_of(own[0]))


def _untuned_arguments(compilation: Compilation) -> tuple[tuple[str, str], ...] | str:
    """Return what a compilation shares with its other configurations. Without any, that is its whole signature."""
    for value in (outlines.from_text(compilation.span.outline).options or {}).values():
        configurations = outlines.Configurations.from_text(value)
        if configurations is not None:
            arguments = with_keywords(arguments_of(compilation.span.signature))
            return tuple((name, text) for name, text in arguments.items() if name not in configurations.values)
    return compilation.span.kernel_id


def baked_numbers(builds: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield a candidate for each kernel whose source is generated anew for each value of some numbers."""
    with_source = [each for each in builds if each.source]
    for own in grouped(with_source, lambda each: (each.span.process, each.span.kernel_id)).values():
        for alike in grouped(own, generated.without_numbers).values():
            variation = generated.variation(alike)
            if variation is not None:
                change = BakedNumber(alike[0].span.kernel, len(alike), variation)
                yield Candidate(change, costs_of(alike[1:]), definition_of(alike[0]), call_sites(alike))
