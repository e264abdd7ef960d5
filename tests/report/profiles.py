"""Made-up line profiles."""

from generated import kernel

from pytest_compiletime.model import notes, outlines
from pytest_compiletime.model.notes import Place

FIRST_LINE = 3  # of every made-up kernel


def outline(lines, **reads):
    return outlines.to_text([outlines.mark(line.encode()) for line in lines], reads)


def place(lines, text, construct=""):
    return Place("lib.py", FIRST_LINE + lines.index(text), text, construct)


def noted(span, *some_notes, weights=None):
    """Return a span with notes, and with a weight for each of some places."""
    weighed = [notes.Weight(where, weight) for where, weight in (weights or {}).items()]
    return span._replace(notes=notes.to_text([*notes.from_text(span.notes), *some_notes, *weighed]))


def function(name, lines, seconds=0.2, *some_notes, **fields):
    """Return the compilation of a function whose lines all cost the same."""
    span = kernel(name, seconds=seconds, source=str(lines), outline=outline(lines), **fields)
    weights = {Place("lib.py", FIRST_LINE + at, text): 1 for at, text in enumerate(lines)}
    return noted(span, *some_notes, weights=weights)


def helper(name, seconds, parent, where):
    return noted(kernel(f"numba.{name}", seconds=seconds, parent=parent), notes.AskedAt(where))
