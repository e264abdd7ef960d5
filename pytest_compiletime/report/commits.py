"""The words that `compiletime bisect` and `compiletime backfill` share: a commit, and why it was skipped."""

from __future__ import annotations

from pytest_compiletime.model.commits import Commit, Obstacle, Skip
from pytest_compiletime.report.text import fitted
from pytest_compiletime.report.wording import short_commit

STOPPED = "Stopped. The same command goes on from here."
_SUBJECT_WIDTH = 56  # which leaves room for a counter and the hash
_DETAIL_WIDTH = 400  # a build's last lines can be very long

_REASONS = {
    Obstacle.NO_FOLDER: "the folder {} does not exist there",
    Obstacle.SETUP_FAILED: "the set-up command failed ({})",
    Obstacle.NO_RUN: "pytest recorded no run ({})",
    Obstacle.FOREIGN_IMPORT: "the tests imported {}, which is not that commit's code",
    Obstacle.NOT_COLLECTED: "pytest could not collect {}",
    Obstacle.CUT_SHORT: "the run was cut short",
    Obstacle.NO_TESTS: "no test ran",
    Obstacle.TEST_FAILED: "{} failed",
    Obstacle.TEST_SKIPPED: "{} was skipped",
    Obstacle.TEST_MISSING: "there is no test {}",
    Obstacle.NOT_COMPILED: "the tests did not compile {}",
    Obstacle.INCONCLUSIVE: "the comparison is inconclusive ({})",
}
_NO_DETAIL = "its work was not measured as the good end's was"
_REMEDIES = {
    Obstacle.NO_FOLDER: "run this from the top of the repository",
    Obstacle.SETUP_FAILED: "correct --setup",
    Obstacle.FOREIGN_IMPORT: "put the package's folder on PYTHONPATH or in pytest's `pythonpath`",
    Obstacle.NOT_COLLECTED: "run pytest on that commit to see why, give --setup if the project needs building",
    Obstacle.NO_TESTS: "give pytest paths that exist at that commit",
}
_USUAL_REMEDY = "check pytest's arguments, give --setup if the project needs building"


def named(commit: Commit) -> str:
    """Return a commit's short hash and its subject."""
    return f"{short_commit(commit.hash)} {fitted(commit.subject, _SUBJECT_WIDTH)}"


def why_skipped(skip: Skip) -> str:
    """Say why a commit gave no figures."""
    return _REASONS[skip.obstacle].format(fitted(skip.detail, _DETAIL_WIDTH) or _NO_DETAIL)


def remedy(skip: Skip) -> str:
    """Say what could make such a commit run."""
    return _REMEDIES.get(skip.obstacle, _USUAL_REMEDY)
