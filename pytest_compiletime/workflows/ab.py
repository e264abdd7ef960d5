"""`compiletime ab`: measures a base and the working tree in turn, until the answer is clear or the time is up."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.rules import interleaved
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.facts import AbOutOfTime, SuiteRatio
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Policy, Status, Verdict
from pytest_compiletime.record.meters import now
from pytest_compiletime.report import terminal
from pytest_compiletime.workflows import sides
from pytest_compiletime.workflows.stored import Judged


def compare(
    base_name: str, args: Sequence[str], policy: Policy, max_seconds: float, progress: Callable[[str], None]
) -> Judged:
    """Return the working tree's last run and its verdict. `base_name` is a git ref or another Python."""
    head = sides.head(args)
    began = now()
    rounds: list[interleaved.Round] = []
    with sides.base(base_name, head) as base:
        while True:
            # The sides take turns to go first, so that a drift in the machine's speed cancels.
            if len(rounds) % 2 == 0:
                base_run, head_run = _measure(base), _measure(head)
            else:
                head_run, base_run = _measure(head), _measure(base)
            last = interleaved.Round(take_snapshot(base_run), take_snapshot(head_run))
            rounds.append(last)

            ratio, by_time = interleaved.check(rounds, policy)
            # The head's run serves as its own fresh run, since there is no other order to try.
            comparison = pipeline.compare(
                last.base, head_run, policy, Reference.parse(base_name), fresh_runs=[last.head], decided=by_time
            )
            progress(terminal.ab_round(len(rounds), now() - began, ratio))
            has_doubts = any(finding.status is Status.INCONCLUSIVE for finding in by_time)
            unclear = has_doubts and comparison.verdict is not Verdict.REGRESSED
            if len(rounds) >= interleaved.MIN_ROUNDS and (not unclear or now() - began > max_seconds):
                break

    findings, reasons, notes = list(comparison.findings), list(comparison.reasons), list(comparison.notes)
    if unclear:
        reasons.append(AbOutOfTime())
    else:  # once the verdict is in, what is merely unclear is no suspect
        findings = [finding for finding in findings if finding.status is not Status.INCONCLUSIVE]
    if ratio is not None:
        notes.insert(0, SuiteRatio(ratio, len(rounds)))
    comparison = dataclasses.replace(comparison, findings=findings, reasons=reasons, notes=notes, can_accept=False)
    return Judged(head_run, comparison)


def _measure(side: sides.Side) -> Run:
    run = side.run()
    if run.info.tests_failed:
        problem = "had failures"
    elif not run.tests:
        problem = "did not run"
    elif not run.info.complete:
        problem = "were cut short"
    else:
        return run
    raise UserError(f"the tests of {side.name} {problem}; choose tests that pass on both sides")
