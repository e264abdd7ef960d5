"""The steps from an empty database to the newest format.

sqlite-utils records in each database which of them it has had, and applies the rest. Never edit or rename a released
one. For a new format, add a function here and raise `database.FORMAT`.
"""

from __future__ import annotations

from pathlib import Path

import sqlite_utils

migrations = sqlite_utils.Migrations("pytest-compiletime")


@migrations()
def format_1(db: sqlite_utils.Database) -> None:
    """Create the tables, and the views that are the public interface."""
    db.executescript(Path(__file__).with_name("schema_1.sql").read_text(encoding="utf-8"))


@migrations()
def format_2(db: sqlite_utils.Database) -> None:
    """Add native allocations, targets, and which tests were deselected or draw their inputs at random."""
    db.executescript(Path(__file__).with_name("schema_2.sql").read_text(encoding="utf-8"))
