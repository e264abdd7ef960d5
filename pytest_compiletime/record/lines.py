"""Takes a line profile: charges the cost of each compilation to lines of the user's source.

This is loaded only in the separate runs that `explain`, `advise` and a failed gate start.
"""

from __future__ import annotations

import functools
import linecache
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from pytest_compiletime.model import notes
from pytest_compiletime.model.notes import Place
from pytest_compiletime.record import identity, private
from pytest_compiletime.record.identity import Identity, printable
from pytest_compiletime.record.paths import Paths
from pytest_compiletime.record.recorder import LINES_VARIABLE, recorder
from pytest_compiletime.record.stack import Level, OpenSpan, Tally

# The line that asked for a compilation is the nearest one outside these packages and the compiler's own.
_GO_BETWEENS = ("numpy", "numba", "cupyx", "llvmlite", "_pytest", "pluggy")
_MAX_SOURCE_LENGTH = 200

NameConstruct = Callable[[], str]


class _LineLevel(Level):
    """The level that takes the cost of one line."""

    __slots__ = ("name_construct", "place")

    place: Place
    name_construct: NameConstruct | None  # few lines ever need the name, and it is slow to work out

    def named_place(self) -> Place:
        if self.name_construct is None:
            return self.place
        return Place(self.place.file, self.place.line, self.place.source, printable(self.name_construct()))


class _Profile:
    paths = Paths(Path())


def start(root: str) -> None:
    """Take a line profile from now on, here and in child processes. Files are spelt from the folder `root`."""
    os.environ[LINES_VARIABLE] = root
    _Profile.paths = Paths(Path(root))
    recorder.on_open = _note_who_asked


@functools.cache
def place(file: str | None, line: int | None, construct: str = "", source: str | None = None) -> Place:
    """Return a line with its text, or without a line just the construct. `source` stands in for the file's text."""
    if not file or not line:
        return Place(construct=printable(construct))
    if source is None:
        source = linecache.getline(file, line)
    else:  # it was put together while the tests ran
        source = private.hidden(source)
    text = printable(source.rstrip().expandtabs()[:_MAX_SOURCE_LENGTH])
    return Place(_Profile.paths.file(file), line, text, printable(construct))


def begin(where: Place, name_construct: NameConstruct | None = None) -> None:
    """Charge the rest of the hooked call to a place. Call this from a `before` callback."""
    levels = recorder.levels
    if not levels or levels[-1].phase == "startup":
        return
    top = levels[-1]
    tally = top.span.line_tallies.setdefault((top.phase, where), Tally())
    level = _LineLevel(top.span, top.phase, tally)
    level.place = where
    level.name_construct = name_construct
    recorder.charge_top()
    levels.append(level)


def weigh(where: Place, weight: int, phases: tuple[str, ...] = (), callers: tuple[Place, ...] = ()) -> None:
    """Add to a place's share of the open compilation's time in these phases, as far as no line was charged with it."""
    span = recorder.current
    if span is not None and weight > 0:
        key = where, phases, callers
        span.weights[key] = span.weights.get(key, 0) + weight


def open_place(named: bool = False) -> Place | None:
    """Return the place that the open compilation is working on, if any. With `named`, it has its construct."""
    span = recorder.current
    for level in reversed(recorder.levels):
        if level.span is not span or level.phase == "startup":
            break
        if isinstance(level, _LineLevel):
            return level.named_place() if named else level.place
    return None


def add(span: OpenSpan | None, note: notes.Note) -> None:
    """Add a note to a span."""
    if span is not None:
        span.notes.append(note)


def add_arguments(span: OpenSpan | None, values: Iterable[tuple[str, str]]) -> None:
    """Note the name and the type or value of each argument of a compilation."""
    add(
        span,
        notes.Arguments(tuple((printable(str(name)), printable(private.hidden(str(value)))) for name, value in values)),
    )


def note_call(who: Identity) -> None:
    """Note that a declared signature has been called."""
    with recorder.span(OpenSpan.of(None, who)) as span:
        add(span, notes.Called())


def _note_who_asked(span: OpenSpan) -> None:
    if span.compiler is None:
        return
    span.by_line = True
    where = open_place(named=True)
    if where is None and (span.parent is None or span.parent.compiler is None):
        package = span.compiler.replace("-", "_")
        where = place(*identity.call_site((package, *_GO_BETWEENS)))
    if where is not None and where.line:
        add(span, notes.AskedAt(where))
