"""`compiletime runs`: lists the stored runs."""

from __future__ import annotations

from pathlib import Path

import click

from pytest_compiletime.commands import common
from pytest_compiletime.report import summary
from pytest_compiletime.store import database, named
from pytest_compiletime.store import runs as stored_runs


@click.command("runs")
@common.db_option
@click.option("--limit", type=click.IntRange(1, 10**9), default=20, show_default=True, help="How many to list.")
def command(db: Path, limit: int) -> None:
    """List the stored runs, newest first."""
    database.check_exists(db)
    lines = [summary.RUNS_HEADING]
    with database.reading(db) as connection:
        numbers = named.run_numbers(connection)
        for info in stored_runs.infos(connection, limit):
            totals = stored_runs.totals(connection, info.number)
            names = [name for name, number in numbers.items() if number == info.number]
            lines.append(summary.runs_row(info, totals.verdict, totals.tests, totals.compile_seconds, names))
    common.echo(lines)
