"""`compiletime bisect`: finds the commit that brought in a regression, with one run a commit.

It runs the two ends and then the commits between them. `target.py` chooses the regression to follow, and measures it
in each run.
"""

from __future__ import annotations

import functools
import itertools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from pytest_compiletime import gate
from pytest_compiletime.commands import common
from pytest_compiletime.commands.bisect import text as report
from pytest_compiletime.commands.bisect.target import (
    GOOD_END,
    Aim,
    Ends,
    Found,
    NoRegression,
    Parts,
    Target,
    Undecided,
    full_name,
)
from pytest_compiletime.commands.run import stored_run, working_tree
from pytest_compiletime.gate import take_snapshot
from pytest_compiletime.model import units
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report.wording import short_commit
from pytest_compiletime.runner import checkpoints, commits, git, suspects
from pytest_compiletime.runner.commits import Commit, Obstacle, Recipe, Skip, remedy, why_skipped
from pytest_compiletime.runner.rerun import Command

Progress = Callable[[str], None]
# Running only some tests can cause these, as when a test has another name at that commit.
_WORTH_ALL_TESTS = (Obstacle.TEST_MISSING, Obstacle.NOT_COMPILED, Obstacle.INCONCLUSIVE)
# And these, if a test relies on what another has done before it.
_TEST_DID_NOT_PASS = (Obstacle.TEST_FAILED, Obstacle.TEST_SKIPPED)


@click.command("bisect", cls=common.WithPytestArguments)
@click.argument("kernel", required=False)
@click.option("--good", required=True, metavar="REF", help="A commit from before the regression.")
@click.option("--bad", metavar="REF", help="A commit that has the regression. Default: HEAD.")
@common.setup_option
@click.option("--threshold", default="10%", show_default=True, help="Relative limit.")
@click.option("--min-delta", default="20ms", show_default=True, help="A regression must exceed this as well.")
@common.run_option
@common.db_option
def command(
    kernel: str | None,
    pytest_args: tuple[str, ...],
    good: str,
    bad: str | None,
    setup: str | None,
    threshold: str,
    min_delta: str,
    run: str | None,
    db: Path,
) -> None:
    """Find the commit that made a kernel slower to compile.

    Without KERNEL, it follows what has regressed most. For a program, put `run SCRIPT ARGS` after --. It stores no
    run, so --db serves only --run.
    """
    has_dashes = click.get_current_context().meta["has_dashes"]
    if kernel is not None and not has_dashes and os.path.exists(kernel.partition("::")[0]):
        raise UserError(f"{kernel} is a path, and no kernel; put -- before pytest's arguments")
    policy = Policy(units.parse_percent(threshold, "--threshold"), units.parse_duration(min_delta, "--min-delta"))
    head = working_tree(pytest_args, db, stored_run(pytest_args, db, run))
    with common.resumable():
        done = bisect(Request(good, bad, kernel, head.command, setup, policy), common.show_progress)
    common.echo(report.lines(done.answer, done.runs, done.remembered))
    sys.exit(0 if isinstance(done.answer, Found) else 1)


class Request(NamedTuple):
    """What the user has asked for."""

    good: str
    bad: str | None  # None stands for HEAD
    kernel: str | None
    command: Command  # as it would run in the working tree
    setup: str | None
    policy: Policy


class Bisected(NamedTuple):
    """The answer, and how many runs it rests on."""

    answer: Found | Undecided | NoRegression
    runs: int
    remembered: int  # how many of those an earlier call has made


def bisect(request: Request, progress: Progress) -> Bisected:
    """Find the first commit at which a kernel, or whatever has regressed most, exceeds the limits."""
    root = git.top_of(Path.cwd())
    good, bad = commits.named(root, request.good), commits.named(root, request.bad or "HEAD")
    commits.check_ends(root, good, bad)
    line = commits.line_between(root, good, bad)
    progress(report.plan(line))
    if request.bad is None and git.checkout(root).dirty:
        progress(report.UNCOMMITTED_EDITS)

    recipe = Recipe(root, request.command, request.setup)
    with checkpoints.notes_for("bisect", recipe) as notes:
        runner = _Runner(recipe, notes, progress)
        answer = _answer(request, line, runner, progress)
    return Bisected(answer, runner.runs, runner.remembered)


class _Runner:
    """Runs commits, or recalls their runs, and counts them."""

    def __init__(self, recipe: Recipe, notes: checkpoints.Notes, progress: Progress) -> None:
        self.root = recipe.root
        self.runs = 0
        self.remembered = 0
        self._recipe = recipe
        self._notes = notes
        self._progress = progress

    def run(self, commit: Commit, tests: Sequence[str] | None) -> Run | Skip:
        """Return a commit's run of these tests, or with None of all."""
        self.runs += 1
        outcome = self._notes.recall(commit, tests)
        self._progress(report.starting(self.runs, commit, remembered=outcome is not None))
        if outcome is not None:
            self.remembered += 1
            return outcome
        outcome = commits.run_at(self._recipe, commit, tests)
        self._notes.note(commit, tests, outcome)
        return outcome

    def with_needs(self, commit: Commit, run: Run, good_run: Run, policy: Policy) -> Run:
        """Return the bad end's run, which knows whether old tests need the kernels that new ones compiled first."""

        def run_tests(tests: list[str]) -> Run:
            outcome = self.run(commit, tests)
            if isinstance(outcome, Skip):
                raise UserError(why_skipped(outcome))
            return outcome

        good = take_snapshot(good_run)
        compare = functools.partial(gate.compare, good, policy=policy, reference=GOOD_END, evidence=gate.Stored())
        return suspects.settle_needs(run, compare, run_tests, self._progress).run

    def run_end(self, commit: Commit, option: str) -> Run:
        """Return the run of all tests at one end, without which nothing can be judged."""
        outcome = self.run(commit, None)
        if isinstance(outcome, Skip):
            problem = f"cannot measure {option} {short_commit(commit.hash)}: {why_skipped(outcome)}"
            raise UserError(f"{problem}; {remedy(outcome)}, or give another commit as {option}")
        return outcome


def _answer(
    request: Request, line: list[Commit], runner: _Runner, progress: Progress
) -> Found | Undecided | NoRegression:
    good, bad = line[0], line[-1]
    # The bad end goes first, so that a misspelled kernel costs only one run.
    bad_run = runner.run_end(bad, "--bad")
    kernel = None if request.kernel is None else full_name(bad_run, request.kernel)
    good_run = runner.run_end(good, "--good")
    ends = Ends(good_run, runner.with_needs(bad, bad_run, good_run, request.policy), request.policy)
    findings = ends.findings_for(kernel)
    if not findings:
        return ends.no_regression(good, bad, kernel)

    target = Target(ends, findings)
    others = [name for name in ends.names() if name != findings[0].name]
    for text in report.aim(Aim(findings, kernel, others, target.tests)):
        progress(text)
    return _Bisection(line, target, findings[0].name, runner, progress).find()


class _NeedsAllTests(Exception):
    """The chosen tests do not show the regression even at the bad end, so what they have shown is worthless."""


class _Bisection:
    """The search for one regression, and what it has measured so far."""

    def __init__(self, line: list[Commit], target: Target, name: str, runner: _Runner, progress: Progress) -> None:
        self._line = line
        self._target = target
        self._name = name
        self._runner = runner
        self._progress = progress
        self._tests = target.tests
        self._tests_show_it = False  # a run of only those tests has been bad
        self._measured = self._only_the_ends()

    def find(self) -> Found | Undecided:
        """Search with the chosen tests, or with all if those turn out not to be enough."""
        try:
            return self._find()
        except _NeedsAllTests:
            self._progress(report.NEEDS_ALL_TESTS)
            self._tests = None
            self._measured = self._only_the_ends()
            return self._find()

    def _find(self) -> Found | Undecided:
        """Search the main line, and then the branch that the first bad commit has merged, if it is a merge."""
        last_good, *candidates = self._search(self._line)
        if last_good != self._line[0]:  # the wrong tests would make every commit look good
            self._check_the_tests()
        if len(candidates) > 1:
            return Undecided(candidates)

        first_bad, merged_by = candidates[0], None
        while True:
            branch = self._bad_branch(last_good, first_bad)
            if branch is None:
                return self._found(last_good, first_bad)._replace(merged_by=merged_by)
            good_in_branch, *candidates = self._search(branch)
            if len(candidates) > 1:
                return self._found(last_good, first_bad)._replace(merged_by=merged_by, candidates=candidates)
            merged_by = merged_by or first_bad
            last_good, first_bad = good_in_branch, candidates[0]

    def _only_the_ends(self) -> dict[Commit, Parts | Skip]:
        return {self._line[0]: {}, self._line[-1]: self._target.at_bad_end}

    def _search(self, line: Sequence[Commit]) -> Sequence[Commit]:
        """Return the commits from the last good one to the first bad one."""
        bounds = search(len(line), lambda position: self._is_bad(line[position]))
        return line[bounds.last_good : bounds.first_bad + 1]

    def _check_the_tests(self) -> None:
        """Run the chosen tests at the bad end, unless they have shown the regression already."""
        if self._tests is None or self._tests_show_it:
            return
        self._progress(report.CHECKING_THE_TESTS)
        self._measure_with(self._line[-1], self._tests)
        if not self._tests_show_it:
            raise _NeedsAllTests

    def _bad_branch(self, last_good: Commit, merge: Commit) -> list[Commit] | None:
        """Return the line of a branch that a commit has merged, if it starts good and ends bad."""
        root = self._runner.root
        for parent in merge.parents:
            if parent == last_good.hash:
                continue
            tip = commits.named(root, parent)
            fork = commits.fork_of(root, last_good, tip)
            if fork is None or fork == tip:
                continue
            self._progress(report.entering(merge))
            if not self._is_bad(tip):
                self._check_the_tests()
                continue
            # A fork on the main line lies between two good commits. An older one may cost anything.
            if fork in self._line or self._is_bad(fork) is False:
                return commits.line_between(root, fork, tip)
        return None

    def _is_bad(self, commit: Commit) -> bool | None:
        parts = self._measure(commit)
        if isinstance(parts, Skip):
            return None
        return self._target.growth(parts).is_bad

    def _measure(self, commit: Commit) -> Parts | Skip:
        if commit not in self._measured:
            parts = self._measure_with(commit, self._tests)
            if isinstance(parts, Skip) and self._tests is not None and parts.obstacle in _WORTH_ALL_TESTS:
                self._progress(report.TRYING_ALL_TESTS)
                parts = self._measure_with(commit, None)
            elif isinstance(parts, Skip) and parts.obstacle in _TEST_DID_NOT_PASS:
                self._check_the_tests()
            self._measured[commit] = parts
        return self._measured[commit]

    def _measure_with(self, commit: Commit, tests: Sequence[str] | None) -> Parts | Skip:
        outcome = self._runner.run(commit, tests)
        parts = outcome if isinstance(outcome, Skip) else self._target.measure(outcome, tests)
        if isinstance(parts, Skip):
            self._progress(report.judged(parts))
            return parts
        growth = self._target.growth(parts)
        self._progress(report.judged(growth))
        if growth.is_bad and tests is not None:
            self._tests_show_it = True
        return parts

    def _found(self, last_good: Commit, first_bad: Commit) -> Found:
        target = self._target
        before, after = self._measure(last_good), self._measure(first_bad)
        assert not isinstance(after, Skip)
        if isinstance(before, Skip):  # a branch's fork, which was taken for good without a run
            before = {}
        return Found(
            commit=first_bad,
            name=self._name,
            before_seconds=target.growth(before).added_seconds,
            after_seconds=target.growth(after).added_seconds,
            end_seconds=target.growth(target.at_bad_end).added_seconds,
            is_creep=not target.exceeds(before, after),
            grew_later=target.grew_after(after),
        )


# Searches a line of commits for the first bad one, where some cannot be judged. It knows only their positions.


class Bounds(NamedTuple):
    """Where a search has ended. All positions between these two were skipped."""

    last_good: int
    first_bad: int


def search(length: int, is_bad: Callable[[int], bool | None]) -> Bounds:
    """Narrow down a line whose first position is good and whose last is bad. `is_bad` returns None to skip one.

    No position is asked about twice, and the two ends never.
    """
    good, bad = 0, length - 1
    skipped: list[int] = []
    while True:
        position = _next_position(good, bad, skipped)
        if position is None:
            return Bounds(good, bad)
        answer = is_bad(position)
        if answer is None:
            skipped.append(position)
        elif answer:
            bad = position
        else:
            good = position


def _next_position(good: int, bad: int, skipped: Sequence[int]) -> int | None:
    """Return the middle of the longest stretch that has not been tried, or None if there is none.

    Broken commits come in rows, so the neighbour of a skipped one would be a poor choice.
    """
    tried = [good, *sorted(each for each in skipped if good < each < bad), bad]
    start, end = max(itertools.pairwise(tried), key=lambda stretch: stretch[1] - stretch[0])
    if end - start == 1:
        return None
    return (start + end + 1) // 2
