"""A kernel's outline: a mark for each line of its source, and the globals, constants and headers that it reads.

A baseline keeps no source. Outlines are how a failure can still say which lines are new, and which global has changed.
Baselines hold them as text, so the spellings here must not change.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

# A value that starts with one of these stands for an array, a function or a header. One that starts with `DIGEST` is
# of another kind that is too long to show. Any other is shown as it is.
ARRAY = "array "
FUNCTION = "def "
HEADER = "header "
DIGEST = "#"

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+-"
_MARK_LENGTH = 2
_SEPARATOR = ";"
_BEFORE_HELPERS = "/"


class Outline(NamedTuple):
    """The marks of a kernel's lines, from its first, and the value of each name that it reads."""

    marks: Sequence[str] = ()
    reads: Mapping[str, str] = {}
    helper_marks: Sequence[str] = ()  # of the plain functions that are compiled as part of it, one after the other

    @property
    def steady_reads(self) -> dict[str, str]:
        """The reads without the digests of data, which may be random and so differ in every run."""
        steady = {}
        for name, value in self.reads.items():
            steady[name] = value if value.startswith((FUNCTION, HEADER)) else value.partition(DIGEST)[0]
        return steady


def mark(line: bytes) -> str:
    """Return two characters that stand for a line of source, whatever its indentation."""
    first, second = divmod(zlib.crc32(line.strip()) % len(_DIGITS) ** _MARK_LENGTH, len(_DIGITS))
    return _DIGITS[first] + _DIGITS[second]


def to_text(marks: Iterable[str], reads: Mapping[str, str], helper_marks: Sequence[str] = ()) -> str:
    """Return an outline as the text that spans and baselines hold."""
    parts = ["".join(marks)]
    if helper_marks:
        parts[0] += _BEFORE_HELPERS + "".join(helper_marks)
    for name, value in sorted(reads.items()):
        parts.append(f"{name.replace('=', '_')}={value}".replace(_SEPARATOR, ","))
    return _SEPARATOR.join(parts)


def from_text(text: str) -> Outline:
    """Return the outline that `to_text` has written. An empty text is an outline that was not recorded."""
    all_marks, *parts = text.split(_SEPARATOR)
    marks, _, helper_marks = all_marks.partition(_BEFORE_HELPERS)
    reads = {}
    for part in parts:
        name, _, value = part.partition("=")
        reads[name] = value
    return Outline(_split_marks(marks), reads, _split_marks(helper_marks))


def _split_marks(text: str) -> list[str]:
    return [text[start : start + _MARK_LENGTH] for start in range(0, len(text), _MARK_LENGTH)]
