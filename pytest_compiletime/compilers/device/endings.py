"""Says how a test or a program has ended in a dry run, and whether that may only be because no kernel ran."""

from __future__ import annotations

import contextlib
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

from pytest_compiletime.compilers.device import compile_errors, tally, writes
from pytest_compiletime.compilers.device.journal import Journal
from pytest_compiletime.record.identity import printable
from pytest_compiletime.record.private import hidden

_REASON_LENGTH = 160
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # numba highlights its messages


@contextlib.contextmanager
def whole_program() -> Iterator[None]:
    """Treat a block as one test. What it writes after a launch, to files that it had opened before, is undone."""
    journal = Journal()
    compile_errors.test_runs_here()
    try:
        with writes.guarding(journal, writes.Phase.CALL):
            yield
    finally:
        if tally.launched():
            with writes.unheard():
                journal.undo_results(tally.read(tally.Counter.FIRST_LAUNCH))


def is_excused(error: BaseException | None) -> bool:
    """Say whether an outcome, with this error or with none, may be other than it would be on a GPU."""
    if error is None:
        return tally.launched() or bool(tally.refused())
    return (tally.launched() or tally.is_refusal(error)) and not compile_errors.explains(error)


def why_stopped(ending: str) -> str:
    """Say what has kept a test from the end of its GPU path, given its ending. Return nothing if it got there."""
    if not tally.refused():
        return ending
    refusal = printable(tally.sentence_for(tally.refused()))
    if refusal in ending:
        return ending
    return f"{refusal}; then {ending}" if ending else f"{refusal}, and the test went on without it"


def ending_of(error: BaseException | None) -> str:
    """Say what has ended a test before its last line, if anything has."""
    if error is None:
        return ""
    text = _COLOUR.sub("", str(error)).strip()
    if not text and error.__traceback__ is not None:
        innermost = traceback.extract_tb(error.__traceback__)[-1]
        text = f"in {innermost.name} ({Path(innermost.filename).name}:{innermost.lineno})"
    first_line = f"{type(error).__name__}: {text}".partition("\n")[0]
    return tally.why_cut_off() or printable(hidden(first_line)[:_REASON_LENGTH])
