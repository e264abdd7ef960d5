"""Finds the token in which the generated sources of one kernel differ."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.model.notes import Place
from pytest_compiletime.report.profile.tree import Compilation
from pytest_compiletime.report.remedies import BAKED_NUMBER
from pytest_compiletime.report.signatures import alternatives
from pytest_compiletime.report.text import fitted

_NUMBER = re.compile(r"-?\.?\d(?:[eE][-+]|[\w.])*")
_TOKEN = re.compile(rf"{_NUMBER.pattern}|\w+|\S")
_COMMENT = re.compile(r"//.*|/\*.*?\*/")
_LINE_WIDTH = 60


class Variation(NamedTuple):
    """The first token in which some sources differ."""

    line: str  # as the source with the first of the tokens has it
    place: Place  # an empty one if no file holds the line
    tokens: Sequence[str]
    only_numbers: bool  # all other differences are in numbers too


def variation(builds: Sequence[Compilation]) -> Variation | None:
    """Return where the sources of some compilations first differ, or None if they do not or are not known."""
    builds = [each for each in builds if each.source]
    for column in itertools.zip_longest(*map(_tokens, builds)):
        found = [(build, each[0], each[1]) for build, each in zip(builds, column, strict=True) if each is not None]
        tokens = list(dict.fromkeys(token for _, token, _ in found))
        if len(found) < len(builds):
            tokens.append("nothing")
        if len(tokens) > 1:
            build, _, position = found[0]
            line, place = build.source[position]
            return Variation(line, place, tokens, only_numbers=len(set(map(without_numbers, builds))) == 1)
    return None


def without_numbers(build: Compilation) -> tuple[str, ...]:
    """Return what two sources share if they differ only in numbers."""
    return tuple("0" if _NUMBER.fullmatch(token) else token for token, _ in _tokens(build))


def sentence(found: Variation) -> str:
    """Say which token differs, and for a number what to do."""
    where = f" ({found.place.file}:{found.place.line})" if found.place.line else ""
    first, *others = found.tokens
    line = fitted(found.line, _LINE_WIDTH)
    text = f"its source differs each time: the {first} in `{line}`{where} becomes {alternatives(others)}"
    if found.only_numbers:
        text += f"; {BAKED_NUMBER}"
    return text


def _tokens(build: Compilation) -> list[tuple[str, int]]:
    """Return each token of a source, with the position of its line."""
    tokens = []
    for position, (line, _) in enumerate(build.source):
        tokens += [(token, position) for token in _TOKEN.findall(_COMMENT.sub(" ", line))]
    return tokens
