"""The tables about one run that several formats share."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.model.spans import Span


class KernelTotal(NamedTuple):
    """One kernel, summed over its compilations."""

    name: str  # with its signature
    compiler: str
    seconds: float  # in its own phases
    compilations: int


class CompilerTotal(NamedTuple):
    """One compiler's total, or with `nested`, the part of the row above that ran inside another compiler."""

    label: str
    seconds: float
    compilations: int
    nested: bool = False


def slowest_kernels(compilations: Sequence[Span], limit: int) -> list[KernelTotal]:
    """Return the kernels that took longest, the slowest first."""
    by_kernel: dict[str, list[Span]] = defaultdict(list)
    for span in compilations:
        by_kernel[span.kernel_id].append(span)
    return heapq.nlargest(limit, map(_kernel_total, by_kernel.values()), key=lambda total: total.seconds)


def by_compiler(compilations: Sequence[Span]) -> list[CompilerTotal]:
    """Return each compiler's total, the slowest first. With only one compiler there is nothing to tell."""
    if len({span.compiler for span in compilations}) < 2:
        return []
    by_id = {span.id: span for span in compilations}
    own: dict[str, list[float]] = defaultdict(list)
    inside: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for span in compilations:
        compiler = span.compiler or ""
        own[compiler].append(span.self_seconds)
        outer = _outer_compiler(span, by_id)
        if outer is not None:
            inside[compiler][outer].append(span.self_seconds)

    rows = []
    for compiler, times in sorted(own.items(), key=lambda item: -sum(item[1])):
        rows.append(CompilerTotal(compiler, sum(times), len(times)))
        for outer, nested_times in inside[compiler].items():
            rows.append(CompilerTotal(f"of which inside {outer}", sum(nested_times), len(nested_times), nested=True))
    return rows


def _kernel_total(spans: Sequence[Span]) -> KernelTotal:
    first = spans[0]
    seconds = sum(cost.seconds for span in spans for cost in span.own_costs)
    return KernelTotal(first.kernel + first.signature, first.compiler or "", seconds, len(spans))


def _outer_compiler(span: Span, by_id: Mapping[int, Span]) -> str | None:
    """Return the nearest other compiler that a compilation ran inside."""
    outer = by_id.get(span.parent_id or 0)
    while outer is not None:
        if outer.compiler != span.compiler:
            return outer.compiler
        outer = by_id.get(outer.parent_id or 0)
    return None
