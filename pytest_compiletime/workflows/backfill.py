"""`compiletime backfill`: records past commits into the database, as if each had been recorded when it was made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.gate import Purpose, can_compare, without_baseline
from pytest_compiletime.model.commits import Backfilled, Commit, Obstacle, Skip
from pytest_compiletime.model.runs import Run, RunInfo
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.record.meters import now
from pytest_compiletime.report import backfill as report
from pytest_compiletime.report.facts import sentence
from pytest_compiletime.store import database, runs
from pytest_compiletime.workflows import commits, git, past_runs, resuming, sides
from pytest_compiletime.workflows.past_runs import Recipe

# These commits are history, so not even an exceeded budget may keep `git:` from taking one.
_NEVER_FAILS = Policy(fail_on=())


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
    progress(report.plan(len(chosen), len(line), branch))
    if not line[0].parents and commits.is_shallow(root):
        progress(report.SHALLOW)

    recipe = Recipe(root, sides.head(request.args).pytest, request.setup)
    recorded = present = skipped = 0
    with resuming.notes_for("backfill", recipe) as notes:
        stored = _StoredRuns(request.db, notes.digest)
        for number, commit in enumerate(chosen, 1):
            if stored.has(commit):
                present += 1
                continue
            progress(report.starting(number, len(chosen), commit))
            began = now()
            outcome = notes.recall(commit, None) or _passing_run(recipe, commit)
            if isinstance(outcome, Skip):
                notes.note(commit, None, outcome)
                progress(report.skipped(outcome))
                skipped += 1
            elif stored.add(commit, outcome, branch):
                recorded += 1
                progress(report.recorded(outcome, now() - began, len(chosen) - number))
            else:
                present += 1
                progress(report.OWN_RUN)
    return Backfilled(recorded, present, skipped)


def _passing_run(recipe: Recipe, commit: Commit) -> Run | Skip:
    """Run a commit. One with failed tests is skipped, since neither `git:` nor the dashboard would use it."""
    outcome = past_runs.run_at(recipe, commit)
    if isinstance(outcome, Skip):
        return outcome
    if outcome.info.tests_failed:
        failed = past_runs.failed_tests(outcome) or ["a test"]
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
