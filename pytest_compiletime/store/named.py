"""The baselines that have a name in the database. Each points to a run, until it has to hold more than that run."""

from __future__ import annotations

import sqlite3

from pytest_compiletime.model.runs import Run
from pytest_compiletime.store import runs


def run_numbers(db: sqlite3.Connection) -> dict[str, int]:
    """Return the number of the run that each named baseline was last saved from, sorted by name."""
    return dict(db.execute("SELECT name, run_id FROM baselines ORDER BY name").fetchall())


def load(db: sqlite3.Connection, name: str) -> str | Run | None:
    """Return what a name stands for: a text as in a baseline file if it has one, else its run. None if unknown."""
    row = db.execute("SELECT run_id, amended FROM baselines WHERE name = ?", [name]).fetchone()
    if row is None:
        return None
    number, amended = row
    return amended or runs.load(db, number)


def point_to(db: sqlite3.Connection, name: str, number: int) -> None:
    """Make a stored run the baseline of this name."""
    db.execute("INSERT OR REPLACE INTO baselines (name, run_id, amended) VALUES (?, ?, NULL)", [name, number])


def amend(db: sqlite3.Connection, name: str, text: str) -> None:
    """Give a named baseline a text of its own."""
    db.execute("UPDATE baselines SET amended = ? WHERE name = ?", [text, name])
