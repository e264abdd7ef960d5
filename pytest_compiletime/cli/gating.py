"""The commands that give a verdict."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from pytest_compiletime.cli import common
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison, Policy
from pytest_compiletime.report import terminal
from pytest_compiletime.report.commands import Origin
from pytest_compiletime.report.text import plural, visible, wrapped
from pytest_compiletime.store import database
from pytest_compiletime.workflows import ab as ab_workflow
from pytest_compiletime.workflows import finish, outputs, stored, units
from pytest_compiletime.workflows import merge as merge_workflow


@click.command()
@click.argument("base")
@click.argument("new")
@common.db_option
@common.policy_options
@common.report_option
@common.verbose_option
def compare(base: str, new: str, db: Path, policy: Policy, reports: tuple[Path, ...], verbose: int) -> None:
    """Gate one stored run or baseline against another.

    BASE and NEW are each a run's number or UUID, a baseline's name, a *.json file or git:BRANCH.
    """
    baselines = common.baselines_of(db)
    baseline, subject = Reference.parse(base), Reference.parse(new)
    outputs.check_reports(reports, baselines, baseline, subject)
    run, comparison = stored.compare(baselines, baseline, subject, policy)
    origin = outputs.origin_of(run, db, Path.cwd(), stored.is_run(subject), baseline)
    _conclude(run, comparison, origin, verbose, reports)


@click.command()
@click.argument("sources", nargs=-1, required=True, type=common.PATH, metavar="DB...")
@click.option("--baseline", help="Gate the joined shards against this baseline.")
@click.option("--save", help="Keep the joined shards as a baseline: a name, or a *.json file.")
@click.option("--shards", type=click.IntRange(1), help="How many shards there should be.")
@common.db_option
@common.policy_options
@common.report_option
@common.verbose_option
def merge(
    sources: tuple[Path, ...],
    baseline: str | None,
    save: str | None,
    shards: int | None,
    db: Path,
    policy: Policy,
    reports: tuple[Path, ...],
    verbose: int,
) -> None:
    """Copy runs from other databases, and join shards.

    The runs of each DB are copied. If their last runs are shards of one commit, those are joined as well.
    """
    request = finish.Request(
        common.baselines_of(db), policy, common.unless_empty(baseline), common.optional_reference(save), reports
    )
    copied = merge_workflow.copy(sources, request)
    click.echo(f"Copied {plural(copied.runs, 'run')} into {visible(str(db))}.")
    joined = merge_workflow.join(copied.last_runs, request, shards)
    if joined is None:
        return

    kept = joined.kept
    if kept.number is not None:
        click.echo(f"Joined {plural(len(copied.last_runs), 'shard')} as run {kept.number}.")
    if kept.saved:
        click.echo(f"Saved the baseline {visible(str(save))}.")
        for text in terminal.what_saving_kept(kept.setup, kept.other_setups, kept.kept_tests, kept.kept_functions):
            common.echo(wrapped(text))
    if kept.saved and not joined.run.spans:
        common.echo(wrapped(terminal.EMPTY_BASELINE, colour="red", bold=True))
    if baseline or reports or joined.comparison.failed:
        _tell(joined.run, joined.comparison, kept.origin, verbose)
    if kept.failures:
        raise kept.failures[0].error
    if kept.refusal is not None:
        raise UserError(f"refused to save the baseline {save}: {kept.refusal}")
    sys.exit(int(joined.comparison.failed))


@click.command(context_settings=common.PASS_ON_UNKNOWN_OPTIONS)
@common.pytest_arguments
@click.option("--base", required=True, help="A git ref, or the path of another Python interpreter.")
@click.option("--max-time", default="10min", show_default=True, help="Start no further round after this long.")
@common.db_option
@common.policy_options
@common.report_option
@common.verbose_option
def ab(
    pytest_args: tuple[str, ...],
    base: str,
    max_time: str,
    db: Path,
    policy: Policy,
    reports: tuple[Path, ...],
    verbose: int,
) -> None:
    """Measure a base and the working tree in turn.

    It goes on until the answer is clear. PYTEST_ARGS go after --. The run is stored only if --db is given.
    """
    max_seconds = units.parse_duration(max_time, "--max-time")
    outputs.check_reports(reports, common.baselines_of(db))
    # Without --db, nothing at all is written into the user's tree.
    db_given = click.get_current_context().get_parameter_source("db") is not click.core.ParameterSource.DEFAULT
    if db_given:
        database.check_writable(db)
    run, comparison = ab_workflow.compare(base, pytest_args, policy, max_seconds, common.show_progress)
    if db_given:
        finish.store(db, run, comparison)
    _conclude(run, comparison, outputs.origin_of(run, db, Path.cwd(), is_stored=db_given), verbose, reports)


def _conclude(run: Run, comparison: Comparison, origin: Origin, verbose: int, reports: Sequence[Path]) -> NoReturn:
    """Tell the verdict, write the reports, and exit with the gate's status."""
    _tell(run, comparison, origin, verbose)
    for path in reports:
        outputs.write_report(path, run, comparison, origin)
    sys.exit(int(comparison.failed))


def _tell(run: Run, comparison: Comparison, origin: Origin, verbose: int) -> None:
    """Print the verdict, and under GitHub Actions publish it there."""
    common.echo(terminal.verdict(comparison, verbose, origin))
    for annotation in outputs.publish_to_github(run, comparison, Path.cwd(), os.environ, origin):
        click.echo(annotation)


COMMANDS = [compare, merge, ab]
