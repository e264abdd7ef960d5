"""Finds slow kernels that could come from their compiler's disk cache, and do not ask to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pytest_compiletime.causes.advice.candidates import Candidate, Costs, costs_of, definition_of, grouped
from pytest_compiletime.causes.tree import Compilation
from pytest_compiletime.model.advice import Uncached
from pytest_compiletime.model.notes import Place

# Below this, a cache and its stale files are not worth having.
MIN_SECONDS = 0.5
# numba cannot find these again in another process: they are made at run time, or have a type that is.
_UNCACHEABLE_NAMES = ("<locals>", "<string>", "<lambda>")
_UNCACHEABLE_TYPES = ("jitclass", " lifted")

# By compiler, how to switch its cache on, and whether one switch serves all its kernels.
Caches = Mapping[str, tuple[str, bool]]


def find(builds: Sequence[Compilation], caches: Caches) -> list[Candidate]:
    """Return a candidate for each function, or whole compiler, with no cache. A callee is cached with its caller."""
    functions = {each.span.kernel for each in builds}
    candidates = []
    for compiler, (cure, is_global) in caches.items():
        own = [each for each in builds if each.span.compiler == compiler]
        uncached = [each for each in own if each.span.cache == "off" and each.parent is None]
        if is_global:
            candidates.append(Candidate(Uncached("", compiler, cure), _code_generation(uncached), Place()))
            continue
        cacheable = [each for each in uncached if _can_be(each, functions)]
        for name, group in grouped(cacheable, lambda each: each.span.kernel).items():
            candidates.append(Candidate(Uncached(name, compiler, cure), costs_of(group), definition_of(group[0])))
    return candidates


def _code_generation(compilations: Sequence[Compilation]) -> Costs:
    """Return what a cache for all kernels saves. It looks each one up by its IR, so tracing and lowering remain."""
    costs = {}
    for compilation in compilations:
        cost = compilation.span.costs.get("codegen")
        if cost is not None:
            costs[compilation, Place(construct="code generation")] = cost.cpu_seconds
    return costs


def _can_be(compilation: Compilation, functions: set[str]) -> bool:
    span = compilation.span
    if any(part in span.kernel for part in _UNCACHEABLE_NAMES):
        return False
    if any(part in span.signature for part in _UNCACHEABLE_TYPES):
        return False
    return functions.isdisjoint(span.signature.strip("()").split(", "))  # it takes no jitted function
