"""`compiletime ab`: measures a base and the working tree in turn, until the answer is clear or the time is up."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from pytest_compiletime import gate
from pytest_compiletime.baselines import finish, outputs
from pytest_compiletime.commands import common
from pytest_compiletime.commands.run import stored_run, working_tree
from pytest_compiletime.gate import find_moves, limits_for, take_snapshot, with_moves
from pytest_compiletime.model import facts, units
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.facts import Ratio
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Basis, Comparison, Finding, Judged, Policy, Status, Verdict
from pytest_compiletime.model.words import plural
from pytest_compiletime.record.meters import now
from pytest_compiletime.report import terminal
from pytest_compiletime.report.facts import ratio_text
from pytest_compiletime.runner import lines, self_check, sides, sources
from pytest_compiletime.runner.suspects import settle_needs
from pytest_compiletime.store import database


@click.command("ab", context_settings=common.PASS_ON_UNKNOWN_OPTIONS)
@common.pytest_arguments
@click.option("--base", required=True, help="A git ref, or the path of another Python interpreter.")
@click.option("--max-time", default="10min", show_default=True, help="Start no further round after this long.")
@common.run_option
@common.db_option
@common.policy_options
@common.report_option
@common.verbose_option
def command(
    pytest_args: tuple[str, ...],
    base: str,
    max_time: str,
    run: str | None,
    db: Path,
    policy: Policy,
    reports: tuple[Path, ...],
    verbose: int,
) -> None:
    """Measure a base and the working tree in turn.

    It goes on until the answer is clear. PYTEST_ARGS go after --, and so does `run SCRIPT ARGS` for a program. The run
    is stored only if --db is given.
    """
    max_seconds = units.parse_duration(max_time, "--max-time")
    outputs.check_reports(reports, common.baselines_of(db))
    # Without --db, nothing at all is written into the user's tree.
    db_given = click.get_current_context().get_parameter_source("db") is not click.core.ParameterSource.DEFAULT
    if db_given:
        database.check_writable(db)
    head = working_tree(pytest_args, db, stored_run(pytest_args, db, run))
    measured, comparison = compare(base, head, policy, max_seconds, common.show_progress)
    if db_given:
        finish.store(db, measured, comparison)
    origin = outputs.origin_of(measured, db, Path.cwd(), is_stored=db_given)
    common.conclude(measured, comparison, origin, verbose, reports)


class _Trial:
    """The rounds so far. The first runs all tests on both sides, and settles work and counts."""

    def __init__(
        self, base: sides.Side, head: sides.Side, reference: Reference, policy: Policy, progress: Callable[[str], None]
    ) -> None:
        self._base, self._head = base, head
        self._reference = reference
        self._policy = policy
        self._base_snapshot = take_snapshot(_measure(base))
        self.head_run = sources.set_against(_measure(head), self._base_snapshot, head.command.folder)
        compare = functools.partial(
            gate.compare, self._base_snapshot, policy=policy, reference=reference, evidence=gate.Stored()
        )
        self.head_run = settle_needs(self.head_run, compare, functools.partial(_measure, head), progress).run
        head_snapshot = take_snapshot(self.head_run)
        self._moves = find_moves(self._base_snapshot, head_snapshot)
        self.rounds = [gate.Round(with_moves(self._base_snapshot, self._moves), head_snapshot)]
        self.counted: gate.Round | None = None

    def add_round(self, tests: Sequence[str] | None) -> None:
        """Time these tests once more on each side, or with None all of them."""
        self.rounds.append(self._run_both(tests, count_calls=False))

    def count_calls(self, tests: Sequence[str] | None) -> None:
        """Count the Python calls of these tests on each side. That slows them, so this round's times are not used."""
        self.counted = self._run_both(tests, count_calls=True)

    def judge(self) -> tuple[Ratio | None, Comparison]:
        """Return the whole suite's ratio, if there is one yet, and the verdict so far."""
        limits = limits_for(self._policy, self.head_run.tests, sides=(self.rounds[0].base, self.rounds[0].head))
        ratio, by_time = gate.judge_rounds(self.rounds, self.counted, limits)
        comparison = gate.compare(
            self._base_snapshot, self.head_run, self._policy, self._reference, evidence=gate.Paired(by_time)
        )
        return ratio, comparison

    def _run_both(self, tests: Sequence[str] | None, count_calls: bool) -> gate.Round:
        base_tests = None
        if tests is not None:
            old_ids = {new: old for old, new in self._moves.items()}
            base_tests = [old_ids.get(test, test) for test in tests]
        # The sides take turns to go first, so that a drift in the machine's speed cancels.
        if len(self.rounds) % 2 == 0:
            base_run = _measure(self._base, base_tests, count_calls)
            head_run = _measure(self._head, tests, count_calls)
        else:
            head_run = _measure(self._head, tests, count_calls)
            base_run = _measure(self._base, base_tests, count_calls)
        base_snapshot = with_moves(take_snapshot(base_run), self._moves)
        return gate.Round(base_snapshot, take_snapshot(head_run), whole=tests is None)

    def tests_of(self, suspects: Sequence[Finding]) -> list[str] | None:
        """Return the tests that reach the suspects on both sides, or None if it takes all tests."""
        first = self.rounds[0]
        needed = set()
        for suspect in suspects:
            if not suspect.entries:  # it is the whole suite
                return None
            needed.add(suspect.test)
            for key in suspect.entries:
                if key in first.base.entries:
                    needed.add(first.base.entries[key].members[0].test)
        on_both_sides = set(first.base.tests).intersection(first.head.tests)
        # A kernel that compiles at import needs no test, but a run needs one.
        tests = [test for test in first.head.tests if test in needed & on_both_sides] or list(first.head.tests[:1])
        if not needed - {None} <= on_both_sides or len(tests) == len(first.head.tests):
            return None
        return tests


def compare(
    base_name: str, head: sides.Side, policy: Policy, max_seconds: float, progress: Callable[[str], None]
) -> Judged:
    """Return the working tree's first run and its verdict. `base_name` is a git ref or another Python."""
    began = now()
    with sides.base(base_name, head) as base:
        head = head._replace(check_imports=base.check_head)
        trial = _Trial(base, head, Reference(ReferenceKind.BRANCH, base_name), policy, progress)
        while True:
            ratio, comparison = trial.judge()
            progress(terminal.ab_round(len(trial.rounds), now() - began, ratio, len(comparison.suspects)))
            if comparison.verdict is Verdict.REGRESSED or Basis.TIME not in policy.basis:
                break
            if len(trial.rounds) < gate.MIN_ROUNDS:
                trial.add_round(None)
                continue
            if not comparison.suspects or now() - began > max_seconds:
                break
            slow = [each for each in comparison.suspects if each.entries and gate.seems_slower(each, policy)]
            if slow and trial.counted is None:
                trial.count_calls(trial.tests_of(slow))
            else:
                # The slow ones go first. Convicting one ends the trial, and it may be why the suite is in doubt.
                trial.add_round(trial.tests_of(slow or comparison.suspects))

    if comparison.verdict is Verdict.REGRESSED:
        checked = self_check.with_failed_checks(trial.head_run, head.command, progress)
        if checked is not None:
            trial.head_run = checked
            ratio, comparison = None, trial.judge()[1]

    reasons, notes = list(comparison.reasons), list(comparison.notes)
    out_of_time = bool(comparison.suspects) and comparison.verdict is not Verdict.REGRESSED
    findings = []
    for finding in comparison.findings:
        # What is merely unclear is no finding, unless that is why there is no verdict.
        is_unclear = finding.status in (Status.INCONCLUSIVE, Status.NOTICE)
        if not is_unclear or out_of_time:
            findings.append(finding)
    if out_of_time:
        reasons.append(facts.Message("the time ran out before every interval was clear of the limit; raise --max-time"))
    if ratio is not None:
        rounds = sum(each.whole for each in trial.rounds)
        notes.insert(0, facts.Message(f"head over base, in {plural(rounds, 'round')}: {ratio_text(ratio)}"))
    comparison = comparison._replace(findings=findings, reasons=reasons, notes=notes)
    base_snapshot, seconds = trial.rounds[0].base, units.DEFAULT_EXPLAIN_SECONDS
    root = head.command.folder
    comparison = lines.with_lines(comparison, trial.head_run, base_snapshot, head.command, seconds, progress, root)
    return Judged(trial.head_run, comparison)


def _measure(side: sides.Side, tests: Sequence[str] | None = None, count_calls: bool = False) -> Run:
    run = side.run(tests, count_calls=count_calls)
    if run.info.environment.program and not run.info.succeeded:
        raise UserError(
            f"{run.info.environment.program} failed in {side.name}; it must run on both sides, with no input"
        )
    if run.info.tests_failed:
        problem = "had failures"
    elif not run.tests:
        problem = "did not run"
    elif not run.info.complete:
        problem = "were cut short"
    else:
        return run
    raise UserError(f"the tests of {side.name} {problem}; choose tests that pass on both sides")
