"""`compiletime prune`: removes old runs, but none that a baseline needs."""

from __future__ import annotations

import json
import sqlite3
from pathlib import Path

import click

from pytest_compiletime.commands import common
from pytest_compiletime.model.words import plural
from pytest_compiletime.store import database, named, runs


@click.command("prune")
@click.option("--keep", type=click.IntRange(0), default=100, show_default=True, help="How many of the newest to keep.")
@click.option("--dry-run", is_flag=True, help="Say how many would go, and remove none.")
@common.db_option
def command(keep: int, dry_run: bool, db: Path) -> None:
    """Remove old runs, but none that a baseline needs."""
    database.check_exists(db)
    if dry_run:
        with database.reading(db) as connection:
            click.echo(f"Would remove {plural(len(prunable(connection, keep)), 'run')}.")
    else:
        click.echo(f"Removed {plural(prune(db, keep), 'run')}.")


def prunable(db: sqlite3.Connection, keep: int) -> list[int]:
    """Return the numbers of all runs but the newest `keep` and those that a baseline needs."""
    newest_first = runs.infos(db)
    kept = {info.number for info in newest_first[:keep]}
    kept.update(named.run_numbers(db).values())

    # `git:BRANCH` needs the run at each branch's newest commit.
    served: set[str | None] = set()
    last_runs: dict[str | None, int | None] = {}
    for info in newest_first:
        last_runs.setdefault(info.branch, info.number)
        if info.branch not in served and info.commit and info.dirty is False:
            best = runs.best_at_commit(db, info.commit)
            if best:
                served.add(info.branch)
                kept.update(best)

    # A branch that is still open needs the run at its merge base, which its last run was gated against.
    gated = kept | set(last_runs.values())
    query = "SELECT id, json_extract(comparison, '$.baseline_run') AS baseline FROM runs"
    baselines = {row["baseline"] for row in database.with_utils(db).query(query) if row["id"] in gated}
    return [info.number or 0 for info in newest_first if info.number not in kept and info.uuid not in baselines]


def prune(path: Path, keep: int) -> int:
    """Remove the prunable runs and shrink the file. Return how many runs were removed."""
    with database.writing(path) as connection:
        numbers = prunable(connection, keep)
        db = database.with_utils(connection)
        for table in runs.PART_TABLES:
            db.table(table).delete_where("run_id IN (SELECT value FROM json_each(?))", [json.dumps(numbers)])
        db.table("runs").delete_where("id IN (SELECT value FROM json_each(?))", [json.dumps(numbers)])
        db.table("pass_lists").delete_where("id NOT IN (SELECT pass_list FROM spans)")
    if numbers:
        database.shrink(path)
    return len(numbers)
