"""The sentences about the lines that are to blame for a finding."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_compiletime.model.verdicts import BlamedLine, Finding, LineRole
from pytest_compiletime.model.words import duration, plural
from pytest_compiletime.report.remedies import with_remedy
from pytest_compiletime.report.text import WIDTH, fitted

_MAX_SHOWN = 3
# A line is shown by itself if it has this share of the finding's seconds.
_NOTABLE_SHARE = 0.1
_ROOM = WIDTH - 4  # a finding's sentences are indented
_MIN_SOURCE_WIDTH = 50  # a line that wraps is better than one that cannot be recognised
_ROLES = {LineRole.NEW: ", new line", LineRole.CALL: ", call site", LineRole.BREAK: ", graph break", LineRole.KNOWN: ""}
_GROUPS = {LineRole.NEW: "new line", LineRole.CALL: "call site", LineRole.BREAK: "graph break", LineRole.KNOWN: "line"}


def sentences(finding: Finding) -> list[str]:
    """Return the costliest lines, each with its construct, and then a sum of the others if they matter."""
    lines, total = finding.lines, finding.added_seconds
    shown = [line for line in lines[:_MAX_SHOWN] if line.added_seconds >= _NOTABLE_SHARE * total] or list(lines[:1])
    texts = []
    named = set()
    for line in shown:
        start = f"{line.file}:{line.line}   "
        end = f"   {duration(line.added_seconds, signed=True)}{_ROLES[line.role]}"
        texts.append(start + fitted(line.source, max(_ROOM - len(start + end), _MIN_SOURCE_WIDTH)) + end)
        if line.construct and line.construct not in named:
            named.add(line.construct)
            texts.append(f"  {with_remedy(line.construct)}")
    others = lines[len(shown) :]
    if others and sum(line.added_seconds for line in others) > _NOTABLE_SHARE * total:
        texts.append(_summed_up(others, lines))
    return texts


def _summed_up(others: Sequence[BlamedLine], all_lines: Sequence[BlamedLine]) -> str:
    """Say how many more lines there are of the costliest kind, and where those of that kind lie."""
    first = others[0]
    alike = [line for line in others if (line.file, line.role) == (first.file, first.role)]
    numbers = [line.line for line in all_lines if (line.file, line.role) == (first.file, first.role)]
    seconds = duration(sum(line.added_seconds for line in alike), signed=True)
    count = plural(len(alike), f"more {_GROUPS[first.role]}")
    return f"{first.file}:{min(numbers)}-{max(numbers)}   {count}   {seconds}"
