"""The command that sets a project up."""

from __future__ import annotations

from pathlib import Path

import click

from pytest_compiletime.cli import common
from pytest_compiletime.model.plans import Host
from pytest_compiletime.report import init as output

_HOSTS = click.Choice([host.value for host in Host], case_sensitive=False)


@click.command(cls=common.WithPytestArguments)
@click.option("--host", type=_HOSTS, help="Where CI runs. Default: by the git remote, or the existing CI files.")
@click.option("--dry-run", is_flag=True, help="Show what would be written, and write nothing.")
def init(host: str | None, dry_run: bool, pytest_args: tuple[str, ...]) -> None:
    """Write the recommended settings and a CI job for this project.

    It shows what it writes, and overwrites nothing. PYTEST_ARGS choose the tests to gate; the default is all.
    """
    from pytest_compiletime.workflows.init import planning, writing

    here = Path.cwd()
    plan = planning.plan(here, Host(host) if host else None, pytest_args)
    common.echo(output.plan(plan, here))
    if dry_run:
        common.echo([output.not_written()])
        return
    writing.write(plan.changes)
    common.echo(output.next_steps(plan, here))


COMMANDS = [init]
