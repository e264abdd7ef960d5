"""`compiletime setups`: lists the setups of a baseline, or removes one."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import click

from pytest_compiletime.commands import common
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.snapshots import Scope, Setups
from pytest_compiletime.report.text import Line, table, visible, wrapped


@click.command("setups")
@click.argument("baseline")
@click.option("--remove", metavar="SETUP", help="Remove the figures of this setup. Its reasons stay.")
@common.db_option
def command(baseline: str, remove: str | None, db: Path) -> None:
    """List the setups of a baseline, or remove one."""
    baselines, reference = common.baselines_of(db), Reference.parse(baseline)
    found = baselines.load(reference).setups
    if remove is None:
        common.echo(_lines(found))
        return
    if remove not in found:
        raise UserError(f"{reference} has no setup {remove!r}; choose from: {'; '.join(found)}")
    if not reference.writable:
        raise UserError(f"{reference} is a stored run, which cannot be changed; give a name or a file")
    if len(found) == 1:
        raise UserError(f"that is the only setup of {reference}; save another one first")
    baselines.write(reference, {remove: None})
    common.echo(wrapped(f"Removed the setup {remove} from {reference}."))


def _lines(found: Setups) -> Iterator[Line]:
    """Yield a table of a baseline's setups. Their names are not shortened, since `--remove` takes them."""
    rows = []
    for snapshot in found.values():
        kernels = sum(entry.scope is Scope.KERNEL for entry in snapshot.entries.values())
        rows.append((snapshot.info.started[:10], f"{kernels:,}", f"{len(snapshot.tests):,}", ""))
    _, heading, *lines = table(("saved", "kernels", "tests", "setup"), rows)
    yield heading
    for line, name in zip(lines, found, strict=True):
        yield Line(line.text + visible(name))
