"""Gates a run that has just ended, and measures its suspects again in fresh processes."""

from __future__ import annotations

import functools
import subprocess
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pytest_compiletime import gate
from pytest_compiletime.gate import CONFIRMATIONS, Live, file_of, followed, take_snapshot
from pytest_compiletime.model import facts
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.facts import NeedsUnknown
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Outcome, Run, RunStatus
from pytest_compiletime.model.snapshots import Scope, Snapshot
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.model.verdicts import Comparison, Finding, Judged, Policy, Verdict
from pytest_compiletime.model.words import USE_AB, duration, plural
from pytest_compiletime.record.meters import now
from pytest_compiletime.report import terminal
from pytest_compiletime.runner.rerun import Command

# A round is planned to take this share of its time. One that overran would be killed, and would decide nothing.
_PLANNED_SHARE = 0.8
# Unless the user sets a limit, the rounds are planned to take this long, and may take longer if their suspects must.
_USUAL_SECONDS = 60.0
_ALREADY_REGRESSED = "the run has a regression anyway, so nothing was measured again"
_CONFIRM_A_PROGRAM = "if the program can safely run again with no input, give it the time, as with --confirm=5min"
_TOTALS = (Scope.SUITE, Scope.PHASE)


class Remeasuring(NamedTuple):
    """How suspects can be measured again."""

    command: Command
    budget_seconds: float | None  # None leaves it to the length of the run
    progress: Callable[[str], None]

    def limit(self, run: Run) -> float:
        """Return the most seconds to spend. By default, a long suite has time to repeat its tests in each round."""
        if self.budget_seconds is not None:
            return self.budget_seconds
        in_one_process = run.info.seconds * max(1, run.info.workers)
        return max(_USUAL_SECONDS, (CONFIRMATIONS + 1) * in_one_process)

    def run_alone(self, run: Run, tests: list[str]) -> Run:
        """Repeat some of a run's tests in any order. Raise UserError if that is switched off, or goes wrong."""
        if not self.limit(run):
            raise UserError("--compile-timing-confirm is 0")
        fresh = self.command.run(tests, self.limit(run), any_order=True).run
        _check_sound(fresh, run)
        return fresh


def gate_and_confirm(
    base: Snapshot, reference: Reference, *, run: Run, policy: Policy, remeasuring: Remeasuring
) -> Judged:
    """Return a run and its verdict, once fresh runs have settled all that they can, or the time for that is up."""
    compare = functools.partial(gate.compare, base, policy=policy, reference=reference)
    run, first = settle_needs(run, compare, functools.partial(remeasuring.run_alone, run), remeasuring.progress)
    comparison = _confirmed(base, run, first, functools.partial(compare, run), remeasuring)
    if comparison.verdict is Verdict.REGRESSED:
        from pytest_compiletime.runner import self_check  # a run that passes can do without it

        checked = self_check.with_failed_checks(run, remeasuring.command, remeasuring.progress)
        if checked is not None:
            return Judged(checked, compare(checked))
    # Gating again has lost the word on why the old tests could not be run.
    doubts = (each for each in first.reasons if isinstance(each, NeedsUnknown))
    reasons = [next(doubts, each) if isinstance(each, NeedsUnknown) else each for each in comparison.reasons]
    return Judged(run, comparison._replace(reasons=reasons))


def _confirmed(
    base: Snapshot, run: Run, comparison: Comparison, compare: Callable[..., Comparison], remeasuring: Remeasuring
) -> Comparison:
    """Return a verdict with each suspect confirmed or refuted, as far as the time allows."""
    first_suspects = len(comparison.suspects)
    if not first_suspects:
        return comparison
    base = followed(base, take_snapshot(run))

    began = now()
    fresh_runs: list[Snapshot] = []
    stop = None
    while comparison.suspects and stop is None:
        stop = _why_not_to_start(run, comparison, remeasuring, len(fresh_runs))
        if stop is not None:
            break
        seconds_left = began + remeasuring.limit(run) - now()
        try:
            fresh_runs.append(
                _measure_again(base, run, comparison.suspects, remeasuring, len(fresh_runs), seconds_left)
            )
        except subprocess.TimeoutExpired:
            stop = f"the {duration(remeasuring.limit(run))} of --compile-timing-confirm ran out"
        except KeyboardInterrupt:
            stop = "re-measuring was interrupted"
        except UserError as failure:
            stop = f"re-measuring failed ({failure})"
        else:
            comparison = compare(evidence=Live(fresh_runs))

    reasons, notes = list(comparison.reasons), list(comparison.notes)
    if stop is not None:
        suspects = plural(len(comparison.suspects), "possible slowdown")
        cure = _CONFIRM_A_PROGRAM if run.info.environment.program else USE_AB
        open_suspects = facts.Message(f"{suspects} neither confirmed nor refuted: {stop}; {cure}")
        if stop == _ALREADY_REGRESSED:
            notes.append(open_suspects)
        else:
            reasons.append(open_suspects)
    if fresh_runs:
        effort = f"{plural(len(fresh_runs), 'fresh run')}, {duration(now() - began)}"
        notes.append(facts.Message(f"re-measured {plural(first_suspects, 'possible slowdown')} ({effort})"))
    return comparison._replace(reasons=reasons, notes=notes)


def tests_to_repeat(base: Snapshot, run: Run, suspects: Sequence[Finding], seconds: float) -> list[str]:
    """Return the suspects' tests in the baseline's order, after as many of the earlier ones as fit into `seconds`."""
    durations = {result.test: result.seconds for result in run.tests if result.outcome.ran}
    in_order = [test for test in dict.fromkeys([*base.tests, *durations]) if test in durations]
    needed = _tests_of(suspects, base) & durations.keys()
    compiling = {span.test for span in run.spans}
    compiling.update(member.test for entry in base.entries.values() for member in entry.members)
    has_total = any(suspect.scope in _TOTALS for suspect in suspects)

    seconds -= sum(durations[test] for test in in_order if test in needed)
    chosen: list[str] = []
    for test in in_order:
        if test in needed:
            chosen.append(test)
            needed.remove(test)
        elif test in compiling and (needed or has_total):
            # The first test that compiles takes the cost of a cold process, so it runs whatever the budget.
            if not chosen or durations[test] <= seconds:
                chosen.append(test)
                seconds -= durations[test]
    return chosen


def _tests_of(suspects: Sequence[Finding], base: Snapshot) -> set[str | None]:
    """Return the tests that paid for each single suspect, in the run and in the baseline."""
    tests = set()
    for suspect in suspects:
        tests.add(suspect.test)
        if suspect.scope not in _TOTALS:
            tests.update(base.entries[key].members[0].test for key in suspect.entries if key in base.entries)
    return tests


def _why_not_to_start(run: Run, comparison: Comparison, remeasuring: Remeasuring, rounds_done: int) -> str | None:
    if comparison.verdict is Verdict.REGRESSED:
        return _ALREADY_REGRESSED
    if run.info.environment.program and run.info.tests_failed:
        return "the program failed"
    if run.info.status is RunStatus.INTERRUPTED:
        return "the run was cut short"
    if not remeasuring.limit(run):
        return "a program is run only once by default" if run.info.environment.program else "re-measuring is off"
    if rounds_done >= CONFIRMATIONS:
        return "fresh runs could not tell, as happens when the suite's own cache is warm"
    return None


def _measure_again(
    base: Snapshot, run: Run, suspects: Sequence[Finding], how: Remeasuring, rounds_done: int, seconds_left: float
) -> Snapshot:
    in_tests = sum(result.seconds for result in run.tests) / max(1, run.info.workers)
    starting_and_collecting = max(0.0, run.info.seconds - in_tests)  # which every round pays again
    planned = seconds_left / (CONFIRMATIONS - rounds_done)
    if how.budget_seconds is None:
        planned = min(planned, _USUAL_SECONDS / CONFIRMATIONS)
    seconds = _PLANNED_SHARE * planned - starting_and_collecting
    tests = tests_to_repeat(base, run, suspects, seconds)
    how.progress(terminal.remeasuring(len(suspects), len(tests), rounds_done + 1, seconds_left))
    fresh = how.command.run(tests, seconds_left, keep_coverage=_was_traced(base)).run
    _check_sound(fresh, run)
    return take_snapshot(fresh)


def _check_sound(fresh: Run, first: Run) -> None:
    """Refuse a fresh run that may have stopped short of what it was to repeat, or may have failed to record it."""
    for result in fresh.tests:
        if result.outcome in (Outcome.FAILED, Outcome.CRASHED):
            raise UserError(f"{result.test} failed when it was run a second time")
    if not fresh.info.complete:
        raise UserError("the fresh run was cut short")
    for problem in fresh.info.problems:
        if problem not in first.info.problems:
            raise UserError(problem)


def _was_traced(base: Snapshot) -> bool:
    members = (member for entry in base.entries.values() for member in entry.members)
    return any(Interference.TRACER in member.interference for member in members)


# Runs the old tests alone, to learn whether they need a kernel that a new test has compiled first.


def settle_needs(
    run: Run,
    compare: Callable[[Run], Comparison],
    run_tests: Callable[[list[str]], Run],
    progress: Callable[[str], None],
) -> Judged:
    """Return a run and its verdict. If that depends on what old tests need, the run is told what they did alone."""
    comparison = compare(run)
    doubt = next((each for each in comparison.reasons if isinstance(each, NeedsUnknown)), None)
    if doubt is None or not run.info.complete:
        return Judged(run, comparison)

    # A test may rely on those before it in its file.
    files, new = set(map(file_of, doubt.tests)), set(comparison.new_tests)
    tests = [each.test for each in run.tests if each.outcome.ran and each.test not in new]
    tests = [test for test in tests if file_of(test) in files]
    progress(terminal.checking_needs(doubt.names, len(tests)))
    try:
        alone = run_tests(tests)
    except subprocess.TimeoutExpired:
        error = "the time of --compile-timing-confirm ran out"
    except UserError as failure:
        error = str(failure)
    else:
        old = set(doubt.tests)
        first = {span.kernel_id: span.test or "" for span in reversed(alone.compilations) if span.test in old}
        run = run.with_code(needed_by={key: first.get(key, "") for key in doubt.kernel_ids})
        return Judged(run, compare(run))
    reasons = [replace(doubt, error=error) if each is doubt else each for each in comparison.reasons]
    return Judged(run, comparison._replace(reasons=reasons))
