"""Copies runs and baseline names from one database into another, row by row."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_compiletime.store import database, runs

if TYPE_CHECKING:
    from sqlite_utils import Database


def copy_runs(sources: Sequence[Path], target: Path) -> int:
    """Copy the runs and the baseline names that `target` lacks, in one transaction. Return how many runs that was."""
    copied = 0
    with database.writing(target) as target_connection:
        into = database.with_utils(target_connection)
        for path in sources:
            if path.resolve() == target.resolve():
                continue
            with database.reading(path) as source_connection:
                source = database.with_utils(source_connection)
                for run in source.table("runs").rows_where(order_by="id"):
                    if runs.number_of(target_connection, run["uuid"]) is None:
                        _check_readable(source, run["id"])
                        _copy_run(source, into, run)
                        copied += 1
                _copy_names(source, into)
    return copied


def _check_readable(source: Database, number: int) -> None:
    """Refuse a damaged run, which would otherwise spoil a database with a long history."""
    runs.load(source.conn, number)
    runs.load_comparison(source.conn, number)


def _copy_run(source: Database, into: Database, run: dict[str, Any]) -> None:
    """Copy one run, under the next free number."""
    old_number = run.pop("id")
    # Someone may have added a column of their own to the source.
    columns = into.table("runs").columns_dict
    known = {column: value for column, value in run.items() if column in columns}
    new_number = into.table("runs").insert(known).last_pk
    new_pass_lists = {}
    for old_id, names in runs.pass_lists_of(source.conn, old_number).items():
        new_pass_lists[old_id] = runs.pass_list_id(into.conn, names)

    def renumbered(row: dict[str, Any]) -> dict[str, Any]:
        row["run_id"] = new_number
        if "pass_list" in row:
            row["pass_list"] = new_pass_lists[row["pass_list"]]
        return row

    for table in reversed(runs.PART_TABLES):
        into.table(table).insert_all(map(renumbered, source.table(table).rows_where("run_id = ?", [old_number])))


def _copy_names(source: Database, into: Database) -> None:
    for row in source.query("SELECT name, amended, uuid FROM baselines JOIN runs ON id = run_id"):
        row["run_id"] = runs.number_of(into.conn, row.pop("uuid"))
        # A name that the target has already stays where it is, since a baseline moves only on purpose.
        into.table("baselines").insert_all([row], ignore=True)
