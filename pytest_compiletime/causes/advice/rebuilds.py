"""Finds functions that one process builds again and again for one signature, as in a loop or a factory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_compiletime.causes.advice.candidates import Candidate, call_sites, costs_of, definition_of, grouped
from pytest_compiletime.causes.advice.guards import failed_guard
from pytest_compiletime.causes.tree import Compilation
from pytest_compiletime.model.advice import Rebuilt


def find(builds: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield candidates for the very same code being rebuilt, and for closures that differ in what they hold."""
    # A suite that clears the caches wants to compile again, and a failed guard is another kind of advice.
    builds = [each for each in builds if not each.span.after_clear and failed_guard(each) is None]
    for own in grouped(builds, lambda each: (each.span.kernel, definition_of(each))).values():
        twins, closures = [], []
        for same_kernel in grouped(own, _kernel_in_process).values():
            by_code = list(grouped(same_kernel, lambda each: (each.span.source, each.span.variant)).values())
            twins += [same_code for same_code in by_code if len(same_code) > 1]
            by_source = grouped(same_kernel, lambda each: each.span.source).values()
            if len(by_source) > 1 and _is_closure(same_kernel[0]):
                closures.append([same_source[0] for same_source in by_source])
        if twins:
            yield _candidate(twins, same_code=True)
        if closures:
            yield _candidate(closures, same_code=False)


def _kernel_in_process(compilation: Compilation) -> tuple[int, str, str, str, frozenset[str]]:
    """Return what two builds of one kernel share. Where steps are cached apart, a later step is no second build."""
    span = compilation.span
    steps = frozenset(span.costs).intersection(["codegen"]) if span.stepwise else frozenset()
    return span.process, span.kernel_id, span.target, compilation.options, steps


def _is_closure(compilation: Compilation) -> bool:
    """Say whether one definition inside a function stands behind a kernel. A lambda or exec'd code may be anything."""
    name = compilation.span.kernel
    return "<locals>" in name and not name.endswith("<lambda>")


def _candidate(groups: Sequence[Sequence[Compilation]], same_code: bool) -> Candidate:
    repeats = [each for group in groups for each in group[1:]]
    largest = max(groups, key=len)
    first, second, *_ = largest
    change = Rebuilt(first.span.kernel, len(largest), same_code, first.arguments, second.arguments)
    return Candidate(change, costs_of(repeats), definition_of(first), call_sites(repeats))
