"""The commands that show, export or tidy what a database holds."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from pytest_compiletime.cli import common
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report import formats, summary, terminal
from pytest_compiletime.report.text import Line, plural, visible
from pytest_compiletime.store import database, files, named
from pytest_compiletime.store import prune as pruning
from pytest_compiletime.store import runs as stored_runs
from pytest_compiletime.workflows import outputs, stored, units


@click.command()
@common.db_option
@click.option("--limit", type=click.IntRange(1, 10**9), default=20, show_default=True, help="How many to list.")
def runs(db: Path, limit: int) -> None:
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


@click.command()
@click.argument("run", required=False)
@common.db_option
@common.verbose_option
def show(run: str | None, db: Path, verbose: int) -> None:
    """Show a run's summary and its stored verdict.

    RUN is a number or a UUID. The default is the last run.
    """
    loaded, comparison = stored.load_run(db, run)
    common.echo([*summary.heading(loaded.info), Line()])
    origin = outputs.origin_of(loaded, db, Path.cwd(), is_stored=True)
    common.echo([*summary.summary(loaded, verbose, origin), Line()])
    common.echo(terminal.verdict(comparison, verbose, origin))


@click.command()
@click.argument("run", required=False)
@click.option(
    "--format", "name", type=click.Choice(list(formats.FORMATS)), help="Default: by the output's ending, or json."
)
@click.option("-o", "--output", type=common.PATH, help="Default: standard output.")
@click.option("--baseline", help="Compare with this, in place of the stored verdict.")
@common.db_option
@common.policy_options
def export(
    run: str | None, name: str | None, output: Path | None, baseline: str | None, db: Path, policy: Policy
) -> None:
    """Write a run and its stored verdict in any format.

    RUN may also be a baseline's name or a *.json file.
    """
    baselines = common.baselines_of(db)
    subject, base = common.optional_reference(run), common.optional_reference(baseline)
    if name is None:
        name = "json" if output is None else formats.format_of(output)
    if output is not None:
        outputs.check_output(output, baselines, [subject, base])

    if base is None:
        judged = stored.load(baselines, subject, policy)
    else:
        judged = stored.compare(baselines, base, subject, policy)
    origin = outputs.origin_of(judged.run, db, Path.cwd(), stored.is_run(subject), base)
    text = outputs.render(name, judged.run, judged.comparison, origin)
    if output is None:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    else:
        files.write_whole(output, text)


@click.command()
@click.argument("folder", type=common.PATH, metavar="DIR")
@click.option("--branch", help="The branch to follow. Default: main, master, or the one with the most commits.")
@click.option("--baseline", "baselines", multiple=True, help="Show the accepted reasons of this baseline as well.")
@click.option("--threshold", default="10%", show_default=True, help="The relative size of a step.")
@click.option("--min-delta", default="20ms", show_default=True, help="A step must exceed this as well.")
@common.db_option
def dashboard(
    folder: Path, branch: str | None, baselines: tuple[str, ...], threshold: str, min_delta: str, db: Path
) -> None:
    """Write a static site with the trends over a branch.

    The site goes into DIR, and has one point for each commit with a stored run.
    """
    from pytest_compiletime.report import dashboard as page
    from pytest_compiletime.workflows import dashboard as workflow

    policy = Policy(units.parse_percent(threshold, "--threshold"), units.parse_duration(min_delta, "--min-delta"))
    references = [Reference.parse(text) for text in baselines]
    history = workflow.build(folder, common.baselines_of(db), branch, references, policy)
    click.echo(visible(f"Wrote {folder / workflow.INDEX_FILE}: {page.summary(history)}"))


@click.command()
@click.option("--keep", type=click.IntRange(0), default=100, show_default=True, help="How many of the newest to keep.")
@click.option("--dry-run", is_flag=True, help="Say how many would go, and remove none.")
@common.db_option
def prune(keep: int, dry_run: bool, db: Path) -> None:
    """Remove old runs, but none that a baseline needs."""
    database.check_exists(db)
    if dry_run:
        with database.reading(db) as connection:
            click.echo(f"Would remove {plural(len(pruning.prunable(connection, keep)), 'run')}.")
    else:
        click.echo(f"Removed {plural(pruning.prune(db, keep), 'run')}.")


COMMANDS = [runs, show, export, dashboard, prune]
