"""The text of CUDA C++ source and of the user's headers that it can include, as parts of a key."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.kernels.errors import Opaque
from pytest_compiletime.kernels.fingerprint.bytecode import digest

# Literals are matched so that a `//` inside one is not taken for a comment.
_LEXEME = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)|R"(?P<fence>[^\s(]*)\(.*?\)(?P=fence)"|\b\d[\w']*"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""",
    re.DOTALL,
)
_INCLUDE = re.compile(
    r"(?:^[ \t]*(?:#|%:)[ \t]*(?:include_next|include|import|embed)\b|\b__has_include(?:_next)?[ \t]*\()"
    r"""[ \t]*("[^"\n]*"|<[^>\n]*>|\S*)""",
    re.MULTILINE,
)
_CLOCK = re.compile(r"\b__(?:DATE|TIME|TIMESTAMP)__\b")
_POSITION = re.compile(
    r'(?i:__LINE__|__FILE__|__builtin_(?:LINE|FILE|COLUMN)|source_location|\bassert\b)|\b(?:u8|[uUL])?R"[^\s(]*\('
)


class _Scan(NamedTuple):
    exact: str
    bare: str  # without comments, blank lines and indentation
    includes: tuple[str, ...]
    positional: bool
    problem: str | None


def parts(label: str, source: str, folders: Sequence[str]) -> dict[str, str]:
    """Return the parts of a key that stand for a source and all the user's headers that it could include.

    Headers are read every time, since a timestamp can lie. No preprocessor is run: every ``#include`` counts, in every
    place where it could be found. One that is found nowhere is the toolchain's, or is in a branch that is not taken,
    and creating it changes the key.
    """
    scans = [(label, "", _scan(source))]
    found: dict[str, str] = {}
    numbers: dict[str, int] = {}
    foreign = False
    for includer, path, scan in scans:  # which grows
        if scan.problem:
            raise Opaque(f"{includer}: {scan.problem}")
        for include in scan.includes:
            name = include[1:-1]
            places = [*dict.fromkeys([os.path.dirname(path), ""]), *folders] if include[0] == '"' else [*folders]
            hits = []
            for place, folder in enumerate([""] if os.path.isabs(name) else places):
                candidate = os.path.join(folder, name)
                if os.path.isfile(candidate):
                    real = os.path.realpath(candidate)
                    if real not in numbers:
                        numbers[real] = len(scans)
                        scans.append((f"the header {name}", candidate, _scan(_read(candidate))))
                    hits.append((place, numbers[real]))
            foreign = foreign or not hits
            key = f"where {include} is found"
            found[key] = found.get(key, "") + repr(hits)
    positional = any(scan.positional for _, _, scan in scans)
    for name, path, scan in scans:
        # A macro of the toolchain's can expand to __LINE__ too.
        text = digest(path + scan.exact) if positional else scan.exact if foreign else scan.bare
        found[name] = digest(found[name] + text) if name in found else text
    return found


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise Opaque(f"the header {path}: {error.strerror}") from None


@functools.lru_cache(maxsize=256)
def _scan(text: str) -> _Scan:
    spliced = re.sub(r"\\[ \t]*\r?\n", "", text)
    code = _LEXEME.sub(lambda match: " " if match["comment"] else match[0], spliced)
    includes = tuple(dict.fromkeys(_INCLUDE.findall(code)))
    computed = [include for include in includes if include[:1] not in ('"', "<")]
    problem = f"#include {computed[0]}, which only the preprocessor can resolve" if computed else None
    if clock := _CLOCK.search(code):
        problem = f"{clock[0]}, which differs at every compile"
    bare = "\n".join(filter(None, (line.strip() for line in code.split("\n"))))
    return _Scan(digest(text), digest(bare), includes, bool(_POSITION.search(code)), problem)
