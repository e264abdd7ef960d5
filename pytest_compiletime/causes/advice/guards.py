"""Finds functions that are compiled again because something that the compiler had assumed no longer holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_compiletime.causes.advice.candidates import Candidate, call_sites, costs_of, definition_of, grouped
from pytest_compiletime.causes.tree import Compilation
from pytest_compiletime.model.advice import FailingGuard
from pytest_compiletime.model.events import Event, EventKind, of_kind
from pytest_compiletime.model.spans import BACKWARD_SUFFIX


def failed_guard(compilation: Compilation) -> Event | None:
    """Return why a function was compiled again, if its adapter has said so."""
    return next(iter(of_kind(compilation.span.events, EventKind.RECOMPILE)), None)


def find(compilations: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield a candidate for each function and each cure of its recompilations."""
    backward = _backward_passes(compilations)
    curable = [each for each in compilations if _cure(each)]
    for (name, cure), own in grouped(curable, lambda each: (each.span.kernel, _cure(each))).items():
        guard = failed_guard(own[0])
        assert guard is not None
        saved = costs_of([*own, *(backward[each] for each in own if each in backward)])
        yield Candidate(FailingGuard(name, len(own), guard.reason, cure), saved, definition_of(own[0]), call_sites(own))


def _cure(compilation: Compilation) -> str:
    guard = failed_guard(compilation)
    return "" if guard is None else guard.cure


def _backward_passes(compilations: Sequence[Compilation]) -> dict[Compilation, Compilation]:
    """Return the backward pass of each compilation that has one, which is the next of that kernel's in its process."""
    latest: dict[tuple[int, str, str], Compilation] = {}
    found = {}
    for compilation in compilations:
        span = compilation.span
        key = span.process, span.kernel, span.signature.removesuffix(BACKWARD_SUFFIX)
        if not span.signature.endswith(BACKWARD_SUFFIX):
            latest[key] = compilation
        elif key in latest:
            found[latest[key]] = compilation
    return found
