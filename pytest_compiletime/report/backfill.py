"""What `compiletime backfill` prints."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_compiletime.model.commits import Backfilled, Commit, Skip
from pytest_compiletime.model.runs import Run
from pytest_compiletime.report.commits import named, why_skipped
from pytest_compiletime.report.text import Line, duration, plural, visible, wrapped

SHALLOW = "note: this is a shallow clone; `git fetch --unshallow` gets the older commits"
OWN_RUN = "  not stored, since you have recorded this commit yourself"
_SECONDS_PER_MINUTE = 60


def plan(chosen: int, in_range: int, branch: str | None) -> str:
    """Say how many commits there are to record."""
    text = plural(in_range, "commit")
    if chosen < in_range:
        text = f"{chosen:,} of {text}"
    return f"backfilling {text} on {visible(branch or 'no branch')}"


def starting(number: int, total: int, commit: Commit) -> str:
    """Say which commit is about to run."""
    return f"{number}/{total}: {named(commit)}"


def skipped(skip: Skip) -> str:
    """Say why that commit is not recorded."""
    return f"  skipped: {why_skipped(skip)}"


def recorded(run: Run, seconds: float, commits_left: int) -> str:
    """Say what that commit's run holds, and how long the others would take at its speed."""
    counts = f"{plural(len(run.tests), 'test')}, {plural(len(run.compilations), 'compilation')}"
    text = f"  recorded {counts} in {duration(seconds)}"
    minutes_left = round(seconds * commits_left / _SECONDS_PER_MINUTE)
    if minutes_left:
        text += f"; about {minutes_left:,} min to go"
    return text


def lines(done: Backfilled, db: Path) -> Iterator[Line]:
    """Yield the counts, and what to do next."""
    text = f"Recorded {plural(done.recorded, 'commit')} into {db}"
    if done.present:
        text += f", which had {done.present:,} already"
    if done.skipped:
        text += f", and skipped {done.skipped:,}"
    yield Line(visible(f"{text}."))
    if done.recorded or done.present:
        yield Line("`compiletime dashboard DIR` draws their trends.")
    else:
        yield from wrapped(
            "No commit could run. Check pytest's arguments, or give --setup if the project needs building."
        )
