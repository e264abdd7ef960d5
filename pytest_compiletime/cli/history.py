"""The commands that run the tests at past commits. Each imports its workflow only when it is used."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from pytest_compiletime.cli import common
from pytest_compiletime.model.commits import Found
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report.commits import STOPPED
from pytest_compiletime.workflows import units

_EXIT_INTERRUPTED = 130  # as a shell reports Ctrl-C; 1 would read as an answer
_setup_option = click.option("--setup", metavar="COMMAND", help="A shell command that builds each commit's worktree.")


@click.command(cls=common.WithPytestArguments)
@click.argument("kernel", required=False)
@click.option("--good", required=True, metavar="REF", help="A commit from before the regression.")
@click.option("--bad", metavar="REF", help="A commit that has the regression. Default: HEAD.")
@_setup_option
@click.option("--threshold", default="10%", show_default=True, help="Relative limit.")
@click.option("--min-delta", default="20ms", show_default=True, help="A regression must exceed this as well.")
@common.db_option
def bisect(
    kernel: str | None,
    pytest_args: tuple[str, ...],
    good: str,
    bad: str | None,
    setup: str | None,
    threshold: str,
    min_delta: str,
    db: Path,
) -> None:
    """Find the commit that made a kernel slower to compile.

    Without KERNEL, it follows what has regressed most. It stores no run, so --db has no effect.
    """
    from pytest_compiletime.report import bisection as report
    from pytest_compiletime.workflows.bisection import command as workflow

    has_dashes = click.get_current_context().meta["has_dashes"]
    if kernel is not None and not has_dashes and os.path.exists(kernel.partition("::")[0]):
        raise UserError(f"{kernel} is a path, and no kernel; put -- before pytest's arguments")
    policy = Policy(units.parse_percent(threshold, "--threshold"), units.parse_duration(min_delta, "--min-delta"))
    with _resumable():
        done = workflow.bisect(workflow.Request(good, bad, kernel, pytest_args, setup, policy), common.show_progress)
    common.echo(report.lines(done.answer, done.runs, done.remembered))
    sys.exit(0 if isinstance(done.answer, Found) else 1)


@click.command(cls=common.WithPytestArguments)
@click.argument("commits", metavar="RANGE")
@click.option("--since", metavar="DATE", help="Leave out older commits, as with '1 year ago'.")
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Record one commit in N, and both ends.")
@_setup_option
@common.db_option
def backfill(
    commits: str, pytest_args: tuple[str, ...], since: str | None, every: int, setup: str | None, db: Path
) -> None:
    """Record past commits, for git: baselines and the dashboard.

    RANGE is OLD..NEW, one ref for all of its history, or REF^! for one commit.
    """
    from pytest_compiletime.report import backfill as report
    from pytest_compiletime.workflows import backfill as workflow

    with _resumable():
        done = workflow.backfill(workflow.Request(commits, since, every, pytest_args, setup, db), common.show_progress)
    common.echo(report.lines(done, db))
    sys.exit(0 if done.recorded or done.present else 1)


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        common.show_progress(f"\n{STOPPED}")
        sys.exit(_EXIT_INTERRUPTED)


COMMANDS = [bisect, backfill]
