"""The steps from an empty database to the newest format.

sqlite-utils records in each database which of them it has had, and applies the rest. Never edit or rename a released
one. For a new format, add a function here and raise `database.FORMAT`.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import sqlite_utils

from pytest_compiletime.store import decoding, runs

migrations = sqlite_utils.Migrations("pytest-compiletime")


def upgrade(db: sqlite_utils.Database) -> None:
    """Apply the steps that a database lacks, and work out for its runs what their own release did not."""
    migrations.apply(db)
    _run_script(db, "views.sql")
    # These are no steps of their own, since reading a run needs the newest tables.
    for number, text in db.execute("SELECT id, info FROM runs WHERE setup = ''").fetchall():
        with suppress(decoding.Invalid):  # one damaged run must not lock the user out of all others
            runs.name_setup(db.conn, number, runs.info_from_text(number, text))
    query = """
        SELECT run_id FROM spans GROUP BY run_id
        HAVING NOT max(duplicate) AND (count(DISTINCT kernel_id) < count(*) OR NOT min(counted))"""
    for (number,) in db.execute(query).fetchall():
        with suppress(decoding.Invalid):
            runs.mark_duplicates(db.conn, number, runs.load(db.conn, number))


@migrations()
def format_1(db: sqlite_utils.Database) -> None:
    """Create the tables."""
    _run_script(db, "schema_1.sql")


@migrations()
def format_2(db: sqlite_utils.Database) -> None:
    """Add native allocations, targets, outlines, and more about each test."""
    _run_script(db, "schema_2.sql")


@migrations()
def format_3(db: sqlite_utils.Database) -> None:
    """Add each run's setup and each span's notes."""
    _run_script(db, "schema_3.sql")


def _run_script(db: sqlite_utils.Database, name: str) -> None:
    db.executescript(Path(__file__).with_name(name).read_text(encoding="utf-8"))
