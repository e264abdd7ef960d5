"""The options and the printing that several commands share."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import click

from pytest_compiletime.baselines import outputs
from pytest_compiletime.baselines.lookup import Baselines, nearest
from pytest_compiletime.model import units
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Basis, Comparison, FailOn, Policy
from pytest_compiletime.report import terminal, wording
from pytest_compiletime.report.commands import Origin
from pytest_compiletime.report.text import Line
from pytest_compiletime.runner.commits import STOPPED
from pytest_compiletime.store import database

Command = Callable[..., None]
PATH = click.Path(path_type=Path)
# For a command whose last arguments go to pytest.
PASS_ON_UNKNOWN_OPTIONS = {"ignore_unknown_options": True}
_FAIL_ON_HELP = f"What exits with 1: any of {', '.join(FailOn)}; or never."
_NET_THRESHOLD_HELP = "Tolerate regressions until the whole suite, gains included, has grown by this much."
verbose_option = click.option("-v", "--verbose", count=True, help="Show more: passes, and every finding.")
report_option = click.option(
    "--report", "reports", type=PATH, multiple=True, help="Write a report, in the format that the ending names."
)
pytest_arguments = click.argument("pytest_args", nargs=-1, type=click.UNPROCESSED)
run_option = click.option("--run", help="Run what this stored run has run, such as a program of `compiletime run`.")
_EXIT_INTERRUPTED = 130  # as a shell reports Ctrl-C; 1 would read as an answer
setup_option = click.option("--setup", metavar="COMMAND", help="A shell command that builds each commit's worktree.")


class WithPytestArguments(click.Command):
    """A command that gets all that follows `--` as `pytest_args`, so that an optional argument can come before."""

    allow_extra_args = True  # so that they are refused here, with a hint

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse the command's own arguments, and keep pytest's apart."""
        end = args.index("--") if "--" in args else len(args)
        try:
            rest = super().parse_args(ctx, args[:end])
        except click.NoSuchOption as error:
            raise click.UsageError(f"{error.format_message()} pytest's arguments go after --.", ctx) from None
        if rest:
            raise click.UsageError(f"Got the extra argument {rest[0]!r}. pytest's arguments go after --.", ctx)
        ctx.meta["has_dashes"] = end < len(args)
        ctx.params["pytest_args"] = tuple(args[end + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        """Return the parts of the usage line."""
        return [*super().collect_usage_pieces(ctx), "[-- PYTEST_ARGS...]"]


def default_db() -> Path:
    """Return the database of the project that the current folder is in."""
    return nearest(database.DEFAULT, Path.cwd()) or database.DEFAULT


db_option = click.option(
    "--db", type=PATH, default=default_db, help="The database. Default: the nearest .compiletime/timings.db."
)


def policy_options(command: Command) -> Command:
    """Add the options that make a policy, which the command gets as its argument `policy`."""

    @click.option("--threshold", default="10%", show_default=True, help="Relative limit.")
    @click.option("--min-delta", default="20ms", show_default=True, help="A regression must exceed this as well.")
    @click.option("--net-threshold", default="off", show_default=True, help=_NET_THRESHOLD_HELP)
    @click.option("--ignore", multiple=True, help="Tolerate the kernels and builds whose names match this glob.")
    @click.option("--basis", default=",".join(Basis), show_default=True, help="The evidence that may fail a run.")
    @click.option("--fail-on", default=",".join(Policy().fail_on), show_default=True, help=_FAIL_ON_HELP)
    @functools.wraps(command)
    def with_policy(**options: Any) -> None:
        policy = Policy(
            threshold=units.parse_percent(options.pop("threshold"), "--threshold"),
            min_delta=units.parse_duration(options.pop("min_delta"), "--min-delta"),
            fail_on=units.parse_fail_on(options.pop("fail_on"), "--fail-on"),
            net_threshold=units.parse_net_threshold(options.pop("net_threshold"), "--net-threshold"),
            ignore=units.parse_patterns(options.pop("ignore"), "--ignore"),
            basis=units.parse_basis(options.pop("basis"), "--basis"),
        )
        command(policy=policy, **options)

    return with_policy


def baselines_of(db: Path) -> Baselines:
    """Return the baselines that a command sees: a database's, and the files in this folder or above."""
    return Baselines(db, Path.cwd(), search_upwards=True)


def optional_reference(text: str | None) -> Reference | None:
    """Parse a baseline or a run that may have been left out."""
    return None if text is None else Reference.parse(text)


def unless_empty(baseline: str | None) -> Reference | None:
    """Parse `--baseline`. An empty value, as from a CI variable that is not set, counts as none."""
    return optional_reference(baseline or None)


def show_progress(text: str) -> None:
    """Print a line of progress, apart from the command's output."""
    click.echo(text, err=True)


def echo(lines: Iterable[Line], to_stderr: bool = False) -> None:
    """Print lines in their colours, on a terminal. The variables that pytest obeys switch those on or off."""
    colour = None
    if os.environ.get("PY_COLORS") in ("0", "1"):
        colour = os.environ["PY_COLORS"] == "1"
    elif os.environ.get("NO_COLOR") or os.environ.get("FORCE_COLOR"):
        colour = not os.environ.get("NO_COLOR")
    for line in lines:
        click.secho(line.text, fg=line.colour, bold=line.bold or None, color=colour, err=to_stderr)


def conclude(run: Run, comparison: Comparison, origin: Origin, verbose: int, reports: Sequence[Path]) -> NoReturn:
    """Tell the verdict, write the reports, and exit with the gate's status."""
    tell(run, comparison, origin, verbose)
    for path in reports:
        outputs.write_report(path, run, comparison, origin)
    sys.exit(int(comparison.failed))


def tell(run: Run, comparison: Comparison, origin: Origin, verbose: int) -> None:
    """Print the verdict, and under GitHub Actions publish it there."""
    echo(terminal.verdict(comparison, verbose, origin, wording.caveats(run)))
    for annotation in outputs.publish_to_github(run, comparison, Path.cwd(), os.environ, origin):
        click.echo(annotation)


@contextmanager
def resumable() -> Iterator[None]:
    """End a long command at Ctrl-C, and say that it can be taken up again."""
    try:
        yield
    except KeyboardInterrupt:
        show_progress(f"\n{STOPPED}")
        sys.exit(_EXIT_INTERRUPTED)
