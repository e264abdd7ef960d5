"""Runs the user's tests at a past commit, in a new worktree that the set-up command has prepared."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.model.commits import Commit, Obstacle, Skip
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Outcome, Run
from pytest_compiletime.report.wording import short_commit
from pytest_compiletime.workflows import scratch, sides
from pytest_compiletime.workflows.rerun import PytestCommand


class Recipe(NamedTuple):
    """How to run the tests at any commit."""

    root: Path  # the top of the user's working tree
    pytest: PytestCommand  # as it would run in that tree
    setup: str | None  # a shell command


def run_at(recipe: Recipe, commit: Commit, tests: Sequence[str] | None = None) -> Run | Skip:
    """Return a complete run of a commit, in which tests may have failed, or why there is none.

    Given `tests`, only those are run.
    """
    name = short_commit(commit.hash)
    subfolder = recipe.pytest.folder.resolve().relative_to(recipe.root)
    # Each commit gets a new worktree, so that nothing which another one has built is left in it.
    with sides.worktree(recipe.root, commit.hash, name) as tree:
        if not (tree / subfolder).is_dir():
            return Skip(Obstacle.NO_FOLDER, str(subfolder))
        if recipe.setup:
            failure = _set_up(recipe.setup, sides.moved_into(tree, recipe.pytest, recipe.root, name))
            if failure is not None:
                return failure
        # This comes after the set-up, which may have made folders that belong on the import path.
        command = sides.moved_into(tree, recipe.pytest, recipe.root, name)
        try:
            run, imported_files = command.run(tests)
        except UserError as error:
            message = str(error).removeprefix(f"pytest recorded no run in {command.folder}: ")
            return Skip(Obstacle.NO_RUN, message.replace(f"{tree}{os.sep}", ""))

        foreign = sides.foreign_import(recipe.root, tree, commit.hash, imported_files)

    if foreign is not None:
        return Skip(Obstacle.FOREIGN_IMPORT, foreign)
    return _why_incomplete(run, tests) or _as_of(commit, run, tree, recipe.root)


def failed_tests(run: Run) -> list[str]:
    """Return the tests that failed, and the files that could not be collected."""
    failed = [result.test for result in run.tests if result.outcome in (Outcome.FAILED, Outcome.CRASHED)]
    return failed + _not_collected(run)


def _not_collected(run: Run) -> list[str]:
    return [path for path, outcome in run.info.not_collected.items() if outcome is Outcome.FAILED]


def _why_incomplete(run: Run, tests: Sequence[str] | None) -> Skip | None:
    if run.info.complete and (run.tests or tests is not None):
        return None
    if _not_collected(run):
        return Skip(Obstacle.NOT_COLLECTED, _not_collected(run)[0])
    if failed_tests(run):
        return Skip(Obstacle.TEST_FAILED, failed_tests(run)[0])
    if not run.tests:
        return Skip(Obstacle.NO_TESTS)
    return Skip(Obstacle.CUT_SHORT)


def _as_of(commit: Commit, run: Run, tree: Path, root: Path) -> Run:
    """Return the run as a clean one of this commit, even if the set-up has edited files, with no temporary path."""
    selection = run.info.selection
    selection = selection._replace(filters=selection.filters.replace(str(tree), str(root)))
    return run._replace(info=run.info._replace(commit=commit.hash, dirty=False, selection=selection, number=None))


def _set_up(shell_command: str, pytest: PytestCommand) -> Skip | None:
    """Run the set-up command where pytest will run. Return why it failed, if it did."""
    with scratch.folder() as temporary:
        status = temporary.run(shell_command, pytest.folder, pytest.environment)
        if status == 0:
            return None
        return Skip(Obstacle.SETUP_FAILED, temporary.last_output() or f"exit status {status}")
