"""`compiletime show`: prints a stored run and its verdict."""

from __future__ import annotations

from pathlib import Path

import click

from pytest_compiletime.baselines import outputs, stored
from pytest_compiletime.commands import common
from pytest_compiletime.report import summary, terminal
from pytest_compiletime.report.text import Line


@click.command("show")
@click.argument("run", required=False)
@common.db_option
@common.verbose_option
def command(run: str | None, db: Path, verbose: int) -> None:
    """Show a run's summary and its stored verdict.

    RUN is a number or a UUID. The default is the last run.
    """
    loaded, comparison = stored.load_run(db, run)
    common.echo([*summary.heading(loaded.info), Line()])
    origin = outputs.origin_of(loaded, db, Path.cwd(), is_stored=True)
    common.echo([*summary.summary(loaded, verbose, origin), Line()])
    common.echo(summary.precompiled(loaded, verbose))
    common.echo(terminal.verdict(comparison, verbose, origin))
