"""`compiletime export`: writes a stored run or a baseline in any format."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from pytest_compiletime.baselines import outputs, stored
from pytest_compiletime.commands import common
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report import formats
from pytest_compiletime.store import files


@click.command("export")
@click.argument("run", required=False)
@click.option(
    "--format", "name", type=click.Choice(list(formats.FORMATS)), help="Default: by the output's ending, or json."
)
@click.option("-o", "--output", type=common.PATH, help="Default: standard output.")
@click.option("--baseline", help="Compare with this, in place of the stored verdict.")
@common.db_option
@common.policy_options
def command(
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
