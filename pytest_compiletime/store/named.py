"""The baselines that have a name in the database. Each points to a run, until `accept` gives it a text of its own."""

from __future__ import annotations

import sqlite3

from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Snapshot
from pytest_compiletime.store import baseline_files, runs


def run_numbers(db: sqlite3.Connection) -> dict[str, int]:
    """Return the number of each named baseline's run, sorted by name."""
    return dict(db.execute("SELECT name, run_id FROM baselines ORDER BY name").fetchall())


def load(db: sqlite3.Connection, name: str) -> Snapshot | Run | None:
    """Return what a name stands for: the amended baseline if there is one, else its run. None if it is unknown."""
    row = db.execute("SELECT run_id, amended FROM baselines WHERE name = ?", [name]).fetchone()
    if row is None:
        return None
    number, amended = row
    if amended:
        return baseline_files.from_text(amended, f"baseline {name}")
    return runs.load(db, number)


def point_to(db: sqlite3.Connection, name: str, number: int) -> None:
    """Make a stored run the baseline of this name."""
    db.execute("INSERT OR REPLACE INTO baselines (name, run_id, amended) VALUES (?, ?, NULL)", [name, number])


def amend(db: sqlite3.Connection, name: str, baseline: Snapshot) -> None:
    """Replace the figures of a named baseline."""
    db.execute("UPDATE baselines SET amended = ? WHERE name = ?", [baseline_files.to_text(baseline), name])
