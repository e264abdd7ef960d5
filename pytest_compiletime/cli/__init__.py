"""The `compiletime` command. Each subcommand parses its arguments, calls a workflow and prints the outcome."""

from __future__ import annotations

import sys
from typing import Any

import click

from pytest_compiletime import __version__
from pytest_compiletime.cli import baselines, gating, history, investigating, starting, viewing
from pytest_compiletime.model.errors import UserError, permissions_as_user_errors
from pytest_compiletime.report.text import visible

_EXIT_BAD_INPUT = 2  # a failed gate exits with 1
_MODULES = (starting, viewing, gating, baselines, investigating, history)
_COMMANDS = [command for module in _MODULES for command in module.COMMANDS]


class _Group(click.Group):
    """Shows bad input as a message, with no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with permissions_as_user_errors():
                return super().invoke(ctx)
        except UserError as error:
            click.echo(f"Error: {visible(str(error))}", err=True)
            sys.exit(_EXIT_BAD_INPUT)


@click.group(cls=_Group, commands=_COMMANDS)
@click.version_option(__version__)
def main() -> None:
    """Look into the compile times that `pytest --compile-timing` has recorded."""
