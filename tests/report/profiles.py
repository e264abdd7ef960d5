"""Made-up line profiles."""

import json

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
    names, figures = json.loads(span.pass_names), json.loads(span.pass_figures)
    weighed = [(notes.Weight(where), weight) for where, weight in (weights or {}).items()]
    for note, calls in [*((note, 0) for note in some_notes), *weighed]:
        names.append(["other", notes.to_name(note)])
        figures.append([calls, 0, 0, 0, None])
    return span._replace(pass_names=json.dumps(names), pass_figures=json.dumps(figures))


def function(name, lines, seconds=0.2, *some_notes, **fields):
    """Return the compilation of a function whose lines all cost the same."""
    span = kernel(name, seconds=seconds, source=str(lines), outline=outline(lines), **fields)
    weights = {Place("lib.py", FIRST_LINE + at, text): 1 for at, text in enumerate(lines)}
    return noted(span, *some_notes, weights=weights)


def helper(name, seconds, parent, where):
    return noted(kernel(f"numba.{name}", seconds=seconds, parent=parent), notes.AskedAt(where))
