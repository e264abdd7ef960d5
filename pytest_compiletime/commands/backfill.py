"""`compiletime backfill`: records past commits into the database, as if each had been recorded when it was made."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from pytest_compiletime.commands import common
from pytest_compiletime.gate import Purpose, can_compare, without_baseline
from pytest_compiletime.model.runs import Run, RunInfo
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.model.words import duration, plural
from pytest_compiletime.record.meters import now
from pytest_compiletime.report.facts import sentence
from pytest_compiletime.report.text import Line, visible, wrapped
from pytest_compiletime.runner import checkpoints, commits, git, sides
from pytest_compiletime.runner.commits import Commit, Obstacle, Recipe, Skip, title_of, why_skipped
from pytest_compiletime.store import database, runs

# These commits are history, so not even an exceeded budget may keep `git:` from taking one.
_NEVER_FAILS = Policy(fail_on=())
SHALLOW = "note: this is a shallow clone; `git fetch --unshallow` gets the older commits"
OWN_RUN = "  not stored, since you have recorded this commit yourself"
_SECONDS_PER_MINUTE = 60


class Backfilled(NamedTuple):
    """How many commits a backfill has recorded, found recorded, and skipped."""

    recorded: int
    present: int
    skipped: int


@click.command("backfill", cls=common.WithPytestArguments)
@click.argument("commit_range", metavar="RANGE")
@click.option("--since", metavar="DATE", help="Leave out older commits, as with '1 year ago'.")
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Record one commit in N, and both ends.")
@common.setup_option
@common.db_option
def command(
    commit_range: str, pytest_args: tuple[str, ...], since: str | None, every: int, setup: str | None, db: Path
) -> None:
    """Record past commits, for git: baselines and the dashboard.

    RANGE is OLD..NEW, one ref for all of its history, or REF^! for one commit.
    """
    with common.resumable():
        done = backfill(Request(commit_range, since, every, pytest_args, setup, db), common.show_progress)
    common.echo(lines(done, db))
    sys.exit(0 if done.recorded or done.present else 1)


class Request(NamedTuple):
    """What the user has asked for."""

    range: str
    since: str | None
    every: int
    args: Sequence[str]
    setup: str | None
    db: Path


def backfill(request: Request, progress: Callable[[str], None]) -> Backfilled:
    """Record each commit that the database lacks, the oldest first. Each is stored as soon as it has run."""
    root = git.top_of(Path.cwd())
    line = commits.in_range(root, request.range, request.since)
    chosen = commits.thinned(root, line, request.every)
    branch = commits.branch_of(root, request.range)
    database.check_writable(request.db)
    progress(_plan_line(len(chosen), len(line), branch))
    if not line[0].parents and commits.is_shallow(root):
        progress(SHALLOW)

    recipe = Recipe(root, sides.head(request.args).command, request.setup)
    recorded = present = skipped = 0
    with checkpoints.notes_for("backfill", recipe) as notes:
        stored = _StoredRuns(request.db, notes.digest)
        for number, commit in enumerate(chosen, 1):
            if stored.has(commit):
                present += 1
                continue
            progress(_starting_line(number, len(chosen), commit))
            began = now()
            outcome = notes.recall(commit, None) or _passing_run(recipe, commit)
            if isinstance(outcome, Skip):
                notes.note(commit, None, outcome)
                progress(_skipped_line(outcome))
                skipped += 1
            elif stored.add(commit, outcome, branch):
                recorded += 1
                progress(_recorded_line(outcome, now() - began, len(chosen) - number))
            else:
                present += 1
                progress(OWN_RUN)
    return Backfilled(recorded, present, skipped)


def _passing_run(recipe: Recipe, commit: Commit) -> Run | Skip:
    """Run a commit. One with failed tests is skipped, since neither `git:` nor the dashboard would use it."""
    outcome = commits.run_at(recipe, commit)
    if isinstance(outcome, Skip):
        return outcome
    if outcome.info.tests_failed:
        failed = commits.failed_tests(outcome) or ["a test"]
        return Skip(Obstacle.TEST_FAILED, failed[0])
    if not any(result.outcome.ran for result in outcome.tests):
        return Skip(Obstacle.NO_TESTS)
    return outcome


class _StoredRuns:
    """The database, as far as it holds runs like those that this backfill makes."""

    def __init__(self, db: Path, digest: str) -> None:
        self._db = db
        self._digest = digest
        # Only a run shows which selection and setup the arguments lead to.
        self._example: RunInfo | None = None
        with database.reading(db) as connection:
            for info in runs.infos(connection):
                if info.backfill == digest:
                    self._example = info
                    break

    def has(self, commit: Commit) -> bool:
        """Say whether a commit has a run from the same recipe, or one of the user's own that is as good."""
        for info in self._at(commit):
            if info.backfill == self._digest:
                return True
            if not info.backfill and self._is_alike(info):
                return True
        return False

    def add(self, commit: Commit, run: Run, branch: str | None) -> bool:
        """Store a run, unless it shows that the commit has one as good. Say whether it was stored."""
        info = run.info._replace(started=commit.date, branch=branch, backfill=self._digest)
        self._example = info
        if self.has(commit):
            return False
        for earlier in self._at(commit):
            if earlier.backfill and self._is_alike(earlier):
                info = info._replace(uuid=earlier.uuid)  # so this run replaces it
        run = run._replace(info=info)
        # `finish.store` would store killed runs too, and one of those would become the last run.
        with database.writing(self._db) as connection:
            number = runs.add(connection, run)
            runs.set_comparison(connection, number, without_baseline(run, _NEVER_FAILS), sentence)
        return True

    def _at(self, commit: Commit) -> list[RunInfo]:
        with database.reading(self._db) as connection:
            return list(runs.usable_at_commit(connection, commit.hash))

    def _is_alike(self, info: RunInfo) -> bool:
        """Say whether a run has the selection and the setup of this backfill's runs."""
        if self._example is None:
            return False
        theirs, ours = info.selection, self._example.selection
        if theirs.varies != ours.varies or theirs.arguments != ours.arguments or theirs.filters != ours.filters:
            return False
        if info.environment.cache != self._example.environment.cache:
            return False
        return can_compare(Purpose.TREND, info.environment, self._example.environment)


# What `compiletime backfill` prints.


def _plan_line(chosen: int, in_range: int, branch: str | None) -> str:
    """Say how many commits there are to record."""
    text = plural(in_range, "commit")
    if chosen < in_range:
        text = f"{chosen:,} of {text}"
    return f"backfilling {text} on {visible(branch or 'no branch')}"


def _starting_line(number: int, total: int, commit: Commit) -> str:
    """Say which commit is about to run."""
    return f"{number}/{total}: {title_of(commit)}"


def _skipped_line(skip: Skip) -> str:
    """Say why that commit is not recorded."""
    return f"  skipped: {why_skipped(skip)}"


def _recorded_line(run: Run, seconds: float, commits_left: int) -> str:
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
