"""Lists past commits and runs the tests at one, for `bisect`, `backfill` and an unrecorded merge base."""

from __future__ import annotations

import enum
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Outcome, Run
from pytest_compiletime.report.text import fitted
from pytest_compiletime.report.wording import short_commit
from pytest_compiletime.runner import git, scratch, sides
from pytest_compiletime.runner.rerun import Command

_DEEPEN = "this is a shallow clone, so run `git fetch --unshallow`"
_USUAL_BRANCHES = ("main", "master")
STOPPED = "Stopped. The same command goes on from here."
_SUBJECT_WIDTH = 56  # which leaves room for a counter and the hash
_DETAIL_WIDTH = 400  # a build's last lines can be very long
_NO_DETAIL = "its work was not measured as the good end's was"
_USUAL_REMEDY = "check pytest's arguments, give --setup if the project needs building"


class Commit(NamedTuple):
    """One commit of the user's repository."""

    hash: str
    parents: Sequence[str]
    date: str  # when it was committed, spelled like `RunInfo.started`
    subject: str


class Obstacle(enum.Enum):
    """Why a commit gives no figures, or none that can be trusted."""

    NO_FOLDER = enum.auto()
    SETUP_FAILED = enum.auto()
    NO_RUN = enum.auto()
    FOREIGN_IMPORT = enum.auto()
    NOT_COLLECTED = enum.auto()
    CUT_SHORT = enum.auto()
    NO_TESTS = enum.auto()
    TEST_FAILED = enum.auto()
    TEST_SKIPPED = enum.auto()
    TEST_MISSING = enum.auto()
    NOT_COMPILED = enum.auto()
    INCONCLUSIVE = enum.auto()


class Skip(NamedTuple):
    """The reason to pass over a commit. `detail` is the test, the file or the message that goes with it."""

    obstacle: Obstacle
    detail: str = ""


# Lists the commits that `bisect` and `backfill` go through, and refuses refs and ranges that make no sense.


def is_shallow(root: Path) -> bool:
    """Say whether the clone lacks the older part of its history."""
    return git.ask(root, "rev-parse", "--is-shallow-repository") == "true"


def named(root: Path, reference: str) -> Commit:
    """Return the commit that a ref stands for."""
    commit = git.commit_of(root, reference)
    if commit is None or commit.startswith("^"):  # git reads ^main as "not main"
        fix = _DEEPEN if is_shallow(root) else "check the spelling, or fetch it"
        raise UserError(f"git knows no commit {reference!r}; {fix}")
    return _log(root, "--max-count=1", commit)[0]


def fork_of(root: Path, one: Commit, other: Commit) -> Commit | None:
    """Return the newest commit that two commits both come from."""
    fork = git.ask(root, "merge-base", one.hash, other.hash)
    if not fork:
        return None
    return named(root, fork)


def check_ends(root: Path, good: Commit, bad: Commit) -> None:
    """Refuse the ends of a bisection, unless the bad one comes from the good one."""
    if good == bad:
        raise UserError(f"--good and --bad are both {short_commit(good.hash)}; give an older commit as --good")
    fork = fork_of(root, good, bad)
    if fork is None:
        fix = _DEEPEN if is_shallow(root) else "give two commits of one branch"
        raise UserError(f"--good and --bad share no history; {fix}")
    if fork == bad:
        raise UserError("--good is newer than --bad; swap them")
    if fork != good:
        raise UserError(
            f"--good is no ancestor of --bad; give the commit where they part, --good {short_commit(fork.hash)}"
        )


def line_between(root: Path, old: Commit, new: Commit) -> list[Commit]:
    """Return commits from `old` to its descendant `new`, each a parent of the next. First parents are preferred."""
    between = {old.hash: old}
    for commit in _log(root, "--ancestry-path", f"{old.hash}..{new.hash}"):
        between[commit.hash] = commit
    line = [new]
    while line[-1] != old:
        parent = next(each for each in line[-1].parents if each in between)
        line.append(between[parent])
    line.reverse()
    return line


def in_range(root: Path, text: str, since: str | None) -> list[Commit]:
    """Return the first-parent commits of `OLD..NEW`, or of all of one ref's history, the oldest first.

    As in git, `REF^!` is that one commit.
    """
    if text.endswith("^!"):
        return [named(root, _end_of(text))]
    if "..." in text:
        raise UserError(f"cannot read the range {text!r}; write it with two dots, as in v1.0..main")
    options = ["--first-parent", named(root, _end_of(text)).hash]
    start, dots, _ = text.partition("..")
    if dots:
        options.append(f"^{named(root, start or 'HEAD').hash}")
    if not _log(root, "--max-count=1", *options):
        raise UserError(f"the range {text} holds no commit; put the older end first, as in v1.0..main")
    if since is not None:
        options.append(f"--since={since}")
    found = _log(root, "--reverse", *options)
    if not found:
        raise UserError(f"{text} has no commit since {since!r}; give an earlier date, like 2025-01-31 or '1 year ago'")
    return found


def thinned(root: Path, line: Sequence[Commit], every: int) -> list[Commit]:
    """Return the two ends of a line of first parents, and one in `every` of the commits between them."""
    # Counting from the repository's first commit picks the same ones again after the range has moved.
    first_number = int(git.ask(root, "rev-list", "--count", "--first-parent", line[0].hash) or 0)
    kept = []
    for number, commit in enumerate(line, first_number):
        if number % every == 0 or commit in (line[0], line[-1]):
            kept.append(commit)
    return kept


def branch_of(root: Path, text: str) -> str | None:
    """Return the branch that a range ends on. For a tag or a hash, that is a likely branch which holds it."""
    end = _end_of(text)
    for spelling in (end, f"origin/{end}"):
        full_name = git.ask(root, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", spelling) or ""
        if full_name.startswith("refs/heads/"):
            return full_name.removeprefix("refs/heads/")
        if full_name.startswith("refs/remotes/"):
            _, _, branch = full_name.removeprefix("refs/remotes/").partition("/")
            return branch

    commit = named(root, end).hash
    for likely in (*_USUAL_BRANCHES, git.checkout(root).branch):
        tip = git.commit_of(root, likely) if likely else None
        if tip is not None and git.ask(root, "merge-base", "--is-ancestor", commit, tip) is not None:
            return likely
    return None


def _end_of(text: str) -> str:
    start, dots, end = text.partition("..")
    if not dots:
        return start.removesuffix("^!")
    return end or "HEAD"


def _log(root: Path, *options: str) -> list[Commit]:
    # A subject may hold any character but NUL.
    text = git.ask(
        root, "log", "-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H|%P|%ct|%s", *options, "--"
    )
    if text is None:
        raise UserError(f"git could not read the history of {root}; check it with `git log`")
    found = []
    for record in filter(None, text.split("\0")):
        commit, parents, timestamp, subject = record.split("|", 3)
        date = datetime.fromtimestamp(int(timestamp or 0), UTC).isoformat(timespec="seconds")
        found.append(Commit(commit, tuple(parents.split()), date, subject))
    return found


# Runs the user's tests at a past commit, in a new worktree that the set-up command has prepared.


class Recipe(NamedTuple):
    """How to run the tests at any commit."""

    root: Path  # the top of the user's working tree
    command: Command  # as it would run in that tree
    setup: str | None  # a shell command


def run_at(recipe: Recipe, commit: Commit, tests: Sequence[str] | None = None) -> Run | Skip:
    """Return a complete run of a commit, in which tests may have failed, or why there is none.

    Given `tests`, only those are run.
    """
    name = short_commit(commit.hash)
    subfolder = recipe.command.folder.resolve().relative_to(recipe.root)
    # Each commit gets a new worktree, so that nothing which another one has built is left in it.
    with sides.worktree(recipe.root, commit.hash, name) as tree:
        if not (tree / subfolder).is_dir():
            return Skip(Obstacle.NO_FOLDER, str(subfolder))
        if recipe.setup:
            failure = _set_up(recipe.setup, sides.moved_into(tree, recipe.command, recipe.root, name))
            if failure is not None:
                return failure
        # This comes after the set-up, which may have made folders that belong on the import path.
        command = sides.moved_into(tree, recipe.command, recipe.root, name)
        try:
            run, imported_files, _ = command.run(tests)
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


def _set_up(shell_command: str, command: Command) -> Skip | None:
    """Run the set-up command where pytest will run. Return why it failed, if it did."""
    with scratch.folder() as temporary:
        status = temporary.run(shell_command, command.folder, command.environment)
        if status == 0:
            return None
        return Skip(Obstacle.SETUP_FAILED, temporary.last_output() or f"exit status {status}")


# The words that `compiletime bisect` and `compiletime backfill` share: a commit, and why it was skipped.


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
_REMEDIES = {
    Obstacle.NO_FOLDER: "run this from the top of the repository",
    Obstacle.SETUP_FAILED: "correct --setup",
    Obstacle.FOREIGN_IMPORT: "put the package's folder on PYTHONPATH or in pytest's `pythonpath`",
    Obstacle.NOT_COLLECTED: "run pytest on that commit to see why, give --setup if the project needs building",
    Obstacle.NO_TESTS: "give pytest paths that exist at that commit",
}


def title_of(commit: Commit) -> str:
    """Return a commit's short hash and its subject."""
    return f"{short_commit(commit.hash)} {fitted(commit.subject, _SUBJECT_WIDTH)}"


def why_skipped(skip: Skip) -> str:
    """Say why a commit gave no figures."""
    return _REASONS[skip.obstacle].format(fitted(skip.detail, _DETAIL_WIDTH) or _NO_DETAIL)


def remedy(skip: Skip) -> str:
    """Say what could make such a commit run."""
    return _REMEDIES.get(skip.obstacle, _USUAL_REMEDY)
