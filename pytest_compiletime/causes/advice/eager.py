"""Finds what is compiled before anybody needs it: signatures that a decorator lists, and work at import."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_compiletime.causes import tree
from pytest_compiletime.causes.advice.candidates import (
    Candidate,
    call_sites,
    costs_of,
    definition_of,
    grouped,
    users_builds,
)
from pytest_compiletime.causes.tree import Compilation
from pytest_compiletime.model.advice import CompiledAtImport, UncalledSignatures
from pytest_compiletime.model.notes import Place
from pytest_compiletime.model.spans import UFUNC_LOOP_SUFFIX


def find_uncalled(compilations: Sequence[Compilation], called: set[tuple[str, str]]) -> Iterator[Candidate]:
    """Yield a candidate for each function with declared signatures that are not among the `called`."""
    by_function = grouped(compilations, lambda each: each.span.kernel)
    declared = [each for each in users_builds(compilations) if each.declared]
    for name, own in grouped(declared, lambda each: each.span.kernel).items():
        uncalled = [each for each in own if (name, each.span.signature) not in called]
        if not uncalled:
            continue
        signatures = list(dict.fromkeys(each.span.signature for each in uncalled))
        loops = [signature + UFUNC_LOOP_SUFFIX for signature in signatures]
        saved = costs_of([*uncalled, *(each for each in by_function[name] if each.span.signature in loops)])
        if uncalled[0] is own[0] and len(uncalled) < len(own):
            # The first signature pays for the helpers that all need, and one of the others would then have to.
            for key in costs_of(child for child in own[0].children if child.span.internal):
                del saved[key]
        total = len({each.span.signature for each in own})
        change = UncalledSignatures(name, signatures, total, at_import=own[0].span.origin is not None)
        yield Candidate(change, saved, definition_of(own[0]))


def find_at_import(compilations: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield a candidate for each module whose import compiles."""
    at_import = tree.outermost(each for each in compilations if each.span.origin and not each.span.loaded)
    for module, own in grouped(at_import, lambda each: each.span.origin or "").items():
        functions = grouped(own, lambda each: each.span.kernel)
        names = sorted(functions, key=lambda name: -sum(each.seconds for each in functions[name]))
        yield Candidate(CompiledAtImport(module, names), costs_of(own), Place(), call_sites(own))
