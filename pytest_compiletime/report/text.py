"""Spells figures and users' names for people, and lays out lines for a terminal."""

import re
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_USUAL_WIDTH = 80
_NARROWEST = 40  # as in pytest, a terminal that claims less is not believed
_UNBREAKABLE = "\0"  # stands for a space while a text is wrapped; no visible text has one
# Control characters, line separators, marks that reverse the direction of text, and lone surrogates.
# The pattern is slow to compile, and most runs never need it.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


class Line(NamedTuple):
    """One line for a terminal."""

    text: str = ""
    colour: str | None = None
    bold: bool = False


def width() -> int:
    """Return the terminal's width, which the variable COLUMNS overrides."""
    columns = shutil.get_terminal_size((_USUAL_WIDTH, 24)).columns
    return columns if columns >= _NARROWEST else _USUAL_WIDTH


def visible(text: str) -> str:
    """Spell out control characters, since a name must not move the cursor, start a line or command a CI runner."""
    text = text.replace("##[", "## [")
    if text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda match: match[0].encode("unicode_escape").decode(), text)


def fitted(text: str, most: int) -> str:
    """Return a text made visible, with its middle left out if it is longer than `most`."""
    text = visible(text)
    if len(text) <= most:
        return text
    room = most - len("...")
    tail = room // 2
    return f"{text[: room - tail]}...{text[-tail:]}"


def wrapped(
    text: str, indent: int = 0, colour: str | None = None, bold: bool = False, hanging: int = 2, columns: int = 0
) -> list[Line]:
    """Return a text made visible and wrapped, to the terminal's width unless `columns` is given.

    Later lines are indented by `hanging` more than the first. An empty text has no line.
    """
    text = visible(text).replace(" ::", f"{_UNBREAKABLE}::")  # as in float64[:, ::1]
    text = re.sub(r"(?<=\d) (?=m?s\b)", _UNBREAKABLE, text)  # a figure stays with its unit
    rows = textwrap.wrap(
        text,
        columns or width(),
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hanging),
        break_on_hyphens=False,
        break_long_words=False,  # a test's name or a path can then be copied
    )
    lines = []
    for row in rows:
        row = row.replace(_UNBREAKABLE, " ")
        if row.lstrip().startswith("::"):  # a GitHub runner would take it for a workflow command
            row = row.replace("::", ": :", 1)
        lines.append(Line(row, colour, bold))
    return lines


def table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[Line]:
    """Yield a table, or nothing if it has no rows. The last column is a name, and takes the room that is left."""
    if not rows:
        return
    widths = [max(len(row[column]) for row in (heading, *rows)) for column in range(len(heading) - 1)]
    yield Line()
    for row in (heading, *rows):
        *cells, name = row
        figures = "".join(f"{cell:>{width}}  " for cell, width in zip(cells, widths, strict=True))
        yield Line(figures + fitted(name, width() - len(figures)), bold=row is heading)
