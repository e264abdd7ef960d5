"""An autotuner's sessions. In one session, it times all of a function's configurations for one value of its key."""

from collections.abc import Iterable
from typing import NamedTuple

from pytest_compiletime.model.spans import Span


class Tuning(NamedTuple):
    """The sessions that one test was the first to need of one function's autotuner."""

    function: str
    test: str  # or the test file that was being imported; empty outside any
    key: str  # the names of the arguments that it tunes for, such as `[M, N]`
    sessions: int
    seconds: float  # what they take on a GPU, by the autotuner's own settings
    cached: bool  # a second process loads their results from a disk cache
    # Where the key is given. A baseline file does not keep these.
    file: str = ""
    line: int = 0
    source: str = ""


def tunings_of(spans: Iterable[Span]) -> list[Tuning]:
    """Count a run's sessions, so that each function has the same sum in any order and with any number of workers.

    Each value of a key counts once, whichever processes have tuned for it. It counts again only where one test has
    tuned for it again in one process, since what two tests repeat depends on which process each ran in.
    """
    tunings: dict[tuple[str, str, str, bool], Tuning] = {}
    in_run: set[tuple[str, str, str]] = set()
    in_test: set[tuple[tuple[str, str, str], int, str]] = set()
    for span in spans:
        from pytest_compiletime.model import notes  # most runs tune nothing

        [note] = [each for each in notes.from_text(span.notes) if isinstance(each, notes.Tuned)]
        test = span.test or span.collector or ""
        value = span.kernel, note.key, note.value
        is_repeat = (value, span.process, test) in in_test and not note.cached
        if span.counted and (value not in in_run or is_repeat):
            empty = Tuning(
                span.kernel, test, note.key, 0, 0.0, note.cached, span.file or "", span.line or 0, note.source
            )
            row = span.kernel, test, note.key, note.cached
            so_far = tunings.get(row, empty)
            tunings[row] = so_far._replace(sessions=so_far.sessions + 1, seconds=so_far.seconds + note.seconds)
        in_run.add(value)
        in_test.add((value, span.process, test))
    return list(tunings.values())
