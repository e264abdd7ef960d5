"""Finds the lines of the user's files that a CUDA C++ source came from. Only a line profile loads this.

A source is put together from pieces: strings in Python files, and whole C++ files. A piece counts only if most of it is
in the source, since unrelated kernels have lines in common.
"""

from __future__ import annotations

import ast
import difflib
import functools
import glob
import linecache
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_compiletime.record.patching.imports import namespaces

Origin = tuple[str, int]  # a file and a line

_CPP_FILES = ("*.cu", "*.cuh", "*/*.cu", "*/*.cuh")  # beside the user's modules
_OPENING = re.compile(r"""^[rRfFuU]{0,2}("{3}|'{3}|"|')""")
_CLOSING = re.compile(r"""(\\n)?("{3}|'{3}|"|')$""")
_MIN_LENGTH = 6  # a shorter line, such as a brace, says nothing about where a source is from
_MIN_SHARE = 2 / 3  # of a piece's characters
_MIN_LIKENESS = 0.5  # of a line in which a token was replaced


class _Piece(NamedTuple):
    file: str
    first_line: int
    lines: Sequence[str]


class _Match(NamedTuple):
    """The lines that a source has from one piece, by their positions in the source."""

    origins: dict[int, Origin]
    weights: dict[int, float]  # the characters that are the same
    length: int  # of the whole piece


def find(source: Sequence[str], calling_file: str | None) -> dict[int, Origin]:
    """Return the origin of each line of a source that has a certain one, by the line's position."""
    wanted = list(map(_plain, source))
    telling = {line for line in wanted if len(line) >= _MIN_LENGTH}
    ranked: dict[tuple[float, bool], list[_Match]] = {}
    for file in _files(calling_file):
        for piece in _pieces(file):
            if not telling.isdisjoint(piece.lines):
                match = _match(piece, wanted)
                ranked.setdefault((sum(match.weights.values()), file == calling_file), []).append(match)

    origins: dict[int, Origin] = {}
    taken: set[int] = set()
    for rank in sorted(ranked, reverse=True):
        matches = [each for each in ranked[rank] if _is_mostly_free(each, taken)]
        for match in matches:
            # Of two copies of one text, either may be the origin.
            if all(other is match or other.origins.keys().isdisjoint(match.origins) for other in matches):
                origins = match.origins | origins
            taken.update(match.origins)
    return origins


def _is_mostly_free(match: _Match, taken: set[int]) -> bool:
    free = sum(weight for position, weight in match.weights.items() if position not in taken)
    return free >= _MIN_SHARE * match.length


def _match(piece: _Piece, wanted: Sequence[str]) -> _Match:
    match = _Match({}, {}, sum(map(len, piece.lines)))
    opcodes = difflib.SequenceMatcher(None, piece.lines, wanted, autojunk=False).get_opcodes()
    for _, start, end, wanted_start, wanted_end in opcodes:
        own, others = range(start, end), range(wanted_start, wanted_end)
        if start == 0:  # the source may have more before the piece
            own, others = own[::-1], others[::-1]
        elif len(own) != len(others) and end < len(piece.lines):
            continue
        for at, position in zip(own, others, strict=False):
            line = piece.lines[at]
            likeness = (
                1.0 if line == wanted[position] else difflib.SequenceMatcher(None, line, wanted[position]).ratio()
            )
            if line and likeness >= _MIN_LIKENESS:
                match.origins[position] = piece.file, piece.first_line + at
                match.weights[position] = likeness * len(line)
    return match


def _plain(line: str) -> str:
    """Return a line without what differs between a template and its source: spaces, doubled braces, a last `;`."""
    return "".join(line.split()).replace("{{", "{").replace("}}", "}").rstrip(";\\")


def _files(calling_file: str | None) -> list[str]:
    """Return the user's modules, with those of an installed package that has called CuPy, and C++ files near them."""
    installed, packages, inside = (calling_file or "").partition("-packages" + os.sep)
    own_package = installed + packages + inside.partition(os.sep)[0]
    files = {calling_file} if calling_file else set()
    for module, names in namespaces().items():
        file = names.get("__file__")
        package = module.partition(".")[0]
        if not isinstance(file, str) or package in sys.stdlib_module_names or package == "pytest_compiletime":
            continue
        if file.endswith(".py") and ("-packages" not in file or (packages and file.startswith(own_package))):
            files.add(file)
    for folder in {os.path.dirname(file) for file in files}:
        files.update(_cpp_files(folder))
    return sorted(files)


@functools.cache
def _cpp_files(folder: str) -> list[str]:
    return [os.path.join(folder, name) for pattern in _CPP_FILES for name in glob.glob(pattern, root_dir=folder)]


@functools.cache
def _pieces(file: str) -> list[_Piece]:
    lines = linecache.getlines(file)
    if not file.endswith(".py"):
        return [_Piece(file, 1, list(map(_plain, lines)))]
    try:
        module = ast.parse("".join(lines))
    except (SyntaxError, ValueError):
        return []
    pieces = []
    for node in _strings(module):
        own = [line.encode() for line in lines[node.lineno - 1 : node.end_lineno]]  # a node's columns count bytes
        own[-1] = own[-1][: node.end_col_offset]
        own[0] = own[0][node.col_offset :]
        texts = [_CLOSING.sub("", _OPENING.sub("", line.decode(errors="replace").strip())) for line in own]
        pieces.append(_Piece(file, node.lineno, list(map(_plain, texts))))
    return pieces


def _strings(module: ast.AST) -> Iterator[ast.expr]:
    """Yield each string of a module, and each f-string as a whole."""
    pending = [module]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            yield node
        else:
            pending += ast.iter_child_nodes(node)
