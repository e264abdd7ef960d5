"""`compiletime compare`: gates one stored run or baseline against another."""

from __future__ import annotations

from pathlib import Path

import click

from pytest_compiletime.baselines import outputs, stored
from pytest_compiletime.commands import common
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.verdicts import Policy


@click.command("compare")
@click.argument("base")
@click.argument("new")
@common.db_option
@common.policy_options
@common.report_option
@common.verbose_option
def command(base: str, new: str, db: Path, policy: Policy, reports: tuple[Path, ...], verbose: int) -> None:
    """Gate one stored run or baseline against another.

    BASE and NEW are each a run's number or UUID, a baseline's name, a *.json file or git:BRANCH.
    """
    baselines = common.baselines_of(db)
    baseline, subject = Reference.parse(base), Reference.parse(new)
    outputs.check_reports(reports, baselines, baseline, subject)
    run, comparison = stored.compare(baselines, baseline, subject, policy)
    origin = outputs.origin_of(run, db, Path.cwd(), stored.is_run(subject), baseline)
    common.conclude(run, comparison, origin, verbose, reports)
