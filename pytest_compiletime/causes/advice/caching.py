"""Finds slow kernels that could come from their compiler's disk cache, and do not ask to."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_compiletime.causes.advice.candidates import Candidate, costs_of, definition_of, grouped
from pytest_compiletime.causes.tree import Compilation
from pytest_compiletime.model.advice import Uncached
from pytest_compiletime.model.notes import Place

# Below this, a cache and its stale files are not worth having.
MIN_SECONDS = 0.5
_CACHED_BY_FUNCTION = ("numba", "numba-cuda")
# numba cannot find these again in another process: they are made at run time, or have a type that is.
_UNCACHEABLE_NAMES = ("<locals>", "<string>", "<lambda>")
_UNCACHEABLE_TYPES = ("jitclass", " lifted")


def find(builds: Sequence[Compilation]) -> list[Candidate]:
    """Return a candidate for each function with no cache. A callee is part of its caller's cached code."""
    uncached = [each for each in builds if each.span.cache == "off" and each.parent is None]
    functions = {each.span.kernel for each in builds}
    by_function = [each for each in uncached if each.span.compiler in _CACHED_BY_FUNCTION and _can_be(each, functions)]
    candidates = []
    for name, own in grouped(by_function, lambda each: each.span.kernel).items():
        change = Uncached(name, own[0].span.compiler or "")
        candidates.append(Candidate(change, costs_of(own), definition_of(own[0])))

    # JAX has one switch for all, and still traces and lowers each function.
    by_xla = {}
    for compilation in uncached:
        cost = compilation.span.costs.get("codegen")
        if compilation.span.compiler == "jax" and cost is not None:
            by_xla[compilation, Place(construct="XLA")] = cost.cpu_seconds
    candidates.append(Candidate(Uncached("", "jax"), by_xla, Place()))
    return candidates


def _can_be(compilation: Compilation, functions: set[str]) -> bool:
    span = compilation.span
    if any(part in span.kernel for part in _UNCACHEABLE_NAMES):
        return False
    if any(part in span.signature for part in _UNCACHEABLE_TYPES):
        return False
    return functions.isdisjoint(span.signature.strip("()").split(", "))  # it takes no jitted function
