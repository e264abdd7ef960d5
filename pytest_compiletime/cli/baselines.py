"""The commands that change a baseline."""

from __future__ import annotations

from pathlib import Path

import click

from pytest_compiletime.cli import common
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Run
from pytest_compiletime.report import baselines as report
from pytest_compiletime.report.text import wrapped
from pytest_compiletime.workflows import accept as accept_workflow
from pytest_compiletime.workflows import resolve as resolve_workflow
from pytest_compiletime.workflows import sides

_DB_HELP = "A database, or a folder of them. Repeatable. Default: the nearest .compiletime/timings.db."


@click.command()
@click.argument("kernels", nargs=-1)
@click.option("--reason", required=True, help="Why the change is right. It is kept in the baseline.")
@click.option("--run", help="The run to take figures from. Default: the last one.")
@click.option("--baseline", help="The baseline to change. Default: the one that the run was gated against.")
@click.option("--dry-run", is_flag=True, help="Show the change, and write nothing.")
@click.option("--db", "databases", type=common.PATH, multiple=True, help=_DB_HELP)
def accept(
    kernels: tuple[str, ...],
    reason: str,
    run: str | None,
    baseline: str | None,
    dry_run: bool,
    databases: tuple[Path, ...],
) -> None:
    """Take a run's figures into the baseline.

    With KERNELS, it takes only theirs, and drops any of them that the run did not reach.
    Without, it takes every regression, improvement and new test.
    """
    request = accept_workflow.Request(
        databases or [common.default_db()], Path.cwd(), reason, kernels, run, common.unless_empty(baseline), dry_run
    )
    request = request._replace(names_databases=bool(databases))
    common.echo(report.accepted(accept_workflow.accept(request), dry_run))


@click.command(context_settings=common.PASS_ON_UNKNOWN_OPTIONS)
@click.argument("file")
@common.pytest_arguments
@common.db_option
def resolve(file: str, pytest_args: tuple[str, ...], db: Path) -> None:
    """Resolve a merge conflict in a baseline file.

    It runs the tests, measures what both sides have changed, and keeps all reasons. PYTEST_ARGS go after --. It stores
    no run, so --db has no effect.
    """

    def run_tests() -> Run:
        click.echo("Running the tests on the merged code...", err=True)
        return sides.head(pytest_args).pytest.run(keep_coverage=True).run

    path = common.baselines_of(db).path_of(Reference.parse(file))
    common.echo(report.resolved(resolve_workflow.resolve(path, run_tests), file))


@click.command()
@click.argument("baseline")
@click.option("--remove", metavar="SETUP", help="Remove the figures of this setup. Its reasons stay.")
@common.db_option
def setups(baseline: str, remove: str | None, db: Path) -> None:
    """List the setups of a baseline, or remove one."""
    baselines, reference = common.baselines_of(db), Reference.parse(baseline)
    found = baselines.load(reference).setups
    if remove is None:
        common.echo(report.setups(found))
        return
    if remove not in found:
        raise UserError(f"{reference} has no setup {remove!r}; choose from: {'; '.join(found)}")
    if not reference.writable:
        raise UserError(f"{reference} is a stored run, which cannot be changed; give a name or a file")
    if len(found) == 1:
        raise UserError(f"that is the only setup of {reference}; save another one first")
    baselines.write(reference, {remove: None})
    common.echo(wrapped(f"Removed the setup {remove} from {reference}."))


COMMANDS = [accept, resolve, setups]
