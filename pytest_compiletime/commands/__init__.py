"""The `compiletime` command. Each subcommand is the `command` of the module or folder that has its name."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from typing import Any

import click

from pytest_compiletime import __version__
from pytest_compiletime.model.errors import UserError, permissions_as_user_errors
from pytest_compiletime.report.text import visible

_EXIT_BAD_INPUT = 2  # a failed gate exits with 1


class _Group(click.Group):
    """Imports only the command that is asked for, and shows bad input as a message with no traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "common"]
        return sorted(name.replace("_", "-") for name in names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.list_commands(ctx):  # click looks among the loaded commands for one to suggest
            for name in self.list_commands(ctx):
                self.commands[name] = click.Command(name)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with permissions_as_user_errors():
                return super().invoke(ctx)
        except UserError as error:
            click.echo(f"Error: {visible(str(error))}", err=True)
            sys.exit(_EXIT_BAD_INPUT)


@click.group(cls=_Group)
@click.version_option(__version__)
def main() -> None:
    """Look into the compile times that `pytest --compile-timing` or `compiletime run` has recorded."""
