"""Measures the merge base of a `git:` baseline that has no run yet, so that a branch is not blamed for its main."""

from __future__ import annotations

from collections.abc import Callable

from pytest_compiletime import gate
from pytest_compiletime.baselines.lookup import Baseline
from pytest_compiletime.gate import take_snapshot
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.facts import Message
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Policy, Verdict
from pytest_compiletime.report.wording import short_commit
from pytest_compiletime.runner import commits, git
from pytest_compiletime.runner.commits import Obstacle, Skip, why_skipped
from pytest_compiletime.runner.rerun import Command
from pytest_compiletime.store import setup_names


def measured_if_needed(
    base: Baseline, reference: Reference, run: Run, policy: Policy, command: Command, progress: Callable[[str], None]
) -> Baseline:
    """Return a run of the merge base in place of an older one, unless that has its code and the run passes."""
    found = base.on_branch
    if found is None or found.unrecorded is None or not run.info.succeeded:
        return base
    older = gate.nearest_setup(base.setups, run).snapshot
    if not found.is_outdated and gate.compare(older, run, policy, reference).verdict is Verdict.PASS:
        return base

    name = short_commit(found.unrecorded)
    progress(f"measuring the merge base {name}, which has no stored run")
    try:
        top = git.top_of(command.folder)
        outcome = commits.run_at(commits.Recipe(top, command, None), commits.named(top, found.unrecorded))
    except UserError as error:
        return base._replace(on_branch=found._replace(error=str(error)))
    if isinstance(outcome, Run) and commits.failed_tests(outcome):
        outcome = Skip(Obstacle.TEST_FAILED, commits.failed_tests(outcome)[0])
    if isinstance(outcome, Skip):
        return base._replace(on_branch=found._replace(error=why_skipped(outcome)))
    note = Message(f"the merge base with {reference.branch} has no stored run, so it was measured now")
    return Baseline({setup_names.name_of(outcome): take_snapshot(outcome)}, [note])
