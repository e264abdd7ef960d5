"""Finds functions with several signatures where one would do, such as one for an int and one for a float."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from pytest_compiletime.causes.advice.candidates import Candidate, call_sites, costs_of, definition_of, grouped
from pytest_compiletime.causes.tree import Compilation
from pytest_compiletime.model.advice import Difference, NeedlessSignatures
from pytest_compiletime.model.signatures import Arguments, arguments_of

_COMPILERS = ("numba", "numba-cuda", "numba-cuda-mlir", "jax")  # those whose spelling of types is read here
_OMITTED = re.compile(r"omitted\(default=(.*)\)", re.DOTALL)
_LITERAL = re.compile(r"Literal\[(int|bool|str)\]\(.*\)", re.DOTALL)
_TYPE_OF_LITERAL = {"int": "int64", "bool": "bool", "str": "unicode_type"}
_TYPE_OF_DEFAULT = {r"True|False": "bool", r"None": "none", r"-?\d+": "int64", r"-?[\d.]+(e.*)?|-?inf|nan": "float64"}


def _without_omission(text: str) -> str:
    omitted = _OMITTED.fullmatch(text)
    if omitted is None:
        return text
    for pattern, name in _TYPE_OF_DEFAULT.items():
        if re.fullmatch(pattern, omitted[1]):
            return name
    return "unicode_type" if omitted[1].startswith(("'", '"')) else text


def _without_literal(text: str) -> str:
    literal = _LITERAL.fullmatch(text)
    return text if literal is None else _TYPE_OF_LITERAL[literal[1]]


# Each takes one kind of difference out of a type's text. The order matters: an omitted 1 is an int, and so a number.
_SIMPLIFIERS: dict[Difference, Callable[[str], str]] = {
    Difference.OMITTED: _without_omission,
    Difference.LITERAL: _without_literal,
    Difference.WEAK_TYPE: lambda text: re.sub(r"^weak |~", "", text),
    Difference.READ_ONLY: lambda text: re.sub(r"^(readonly )?(unaligned )?", "", text),
    Difference.LAYOUT: lambda text: text.replace("::1", ":"),
    Difference.INT_OR_FLOAT: lambda text: re.sub(r"^(u?int\d+|float64)$|^(int|float)32\[\]$", "number", text),
}


def find(builds: Sequence[Compilation]) -> Iterator[Candidate]:
    """Yield a candidate for each function that has signatures which differ only in ways that a caller can avoid."""
    called = [each for each in builds if each.span.compiler in _COMPILERS and not each.declared]
    for compilations in grouped(called, lambda each: (each.span.kernel, each.span.source)).values():
        # A signature that was compiled again is another kind of advice.
        firsts = [same[0] for same in grouped(compilations, lambda each: each.span.kernel_id).values()]
        groups = list(grouped(firsts, _simplest_types).values())
        needless = [each for group in groups for each in group[1:]]
        if needless:
            differences = _differences([group for group in groups if len(group) > 1])
            change = NeedlessSignatures(firsts[0].span.kernel, len(firsts), len(groups), differences)
            sites = call_sites([each for group in groups if len(group) > 1 for each in group])
            yield Candidate(change, costs_of(needless), definition_of(firsts[0]), sites)


def _arguments(compilation: Compilation) -> Arguments:
    return compilation.arguments or arguments_of(compilation.span.signature)


def _simplest_types(compilation: Compilation) -> tuple[tuple[str, str], ...]:
    simplest = []
    for name, text in _arguments(compilation).items():
        for simplify in _SIMPLIFIERS.values():
            text = simplify(text)
        simplest.append((name, text))
    return tuple(simplest)


def _differences(groups: Sequence[Sequence[Compilation]]) -> list[tuple[str, list[str], list[Difference]]]:
    """Return each argument that varies within a group, with its types and the ways in which they differ."""
    found: dict[str, tuple[dict[str, None], dict[Difference, None]]] = {}
    for group in groups:
        for name in _arguments(group[0]):
            texts = list(dict.fromkeys(_arguments(each)[name] for each in group))
            if len(texts) > 1:
                types, kinds = found.setdefault(name, ({}, {}))
                types.update(dict.fromkeys(texts))
                kinds.update(dict.fromkeys(_kinds(texts)))
    return [(name, list(types), list(kinds)) for name, (types, kinds) in found.items()]


def _kinds(texts: Sequence[str]) -> Iterator[Difference]:
    """Yield each kind of difference that has to be taken out before some types are all the same."""
    remaining = set(texts)
    for kind, simplify in _SIMPLIFIERS.items():
        simpler = set(map(simplify, remaining))
        if len(simpler) < len(remaining):
            yield kind
        remaining = simpler
