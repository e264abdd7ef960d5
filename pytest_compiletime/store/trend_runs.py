"""Asks the view `trend_runs` which runs stand for a branch's commits. The Datasette queries ask the same view."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Collection

from pytest_compiletime.model.history import LeftOut, StoredRun
from pytest_compiletime.record import flat_fields
from pytest_compiletime.store import database, runs


def default_branch(db: sqlite3.Connection) -> str | None:
    """Return `main` or `master` if it has a run, and else the branch with the most commits."""
    row = db.execute("SELECT branch FROM trend_runs WHERE default_branch LIMIT 1").fetchone()
    return None if row is None else row[0]


def stored_runs(db: sqlite3.Connection, branch: str | None, commits: Collection[str]) -> list[StoredRun]:
    """Return every run, the newest first, and say of each whether it stands for a commit of this branch.

    `commits` are those that git knows the branch to have. One that has no usable run on the branch may have been run
    on a detached head or before a fast-forward merge. Its runs count as the branch's own.
    """
    query = "SELECT commit_hash FROM trend_runs WHERE branch IS ? AND left_out IS NULL"
    covered = {commit for (commit,) in db.execute(query, [branch])}
    adopted = [commit for commit in commits if commit not in covered]

    reasons: dict[int | None, LeftOut | None] = {}
    values = {"branch": branch, "adopted": json.dumps(adopted)}
    for number, its_branch, left_out in db.execute(_with_adopted_commits(db), values):
        if its_branch != branch and left_out != LeftOut.SHARD:
            reasons[number] = LeftOut.OTHER_BRANCH
        else:
            reasons[number] = LeftOut(left_out) if left_out else None

    tools = dict(db.execute("SELECT run_id, coalesce(tools, '') FROM run_info"))
    stored = []
    for info in runs.infos(db):
        stored.append(StoredRun(info, flat_fields.interference_from_text(tools[info.number]), reasons[info.number]))
    return stored


def _with_adopted_commits(db: sqlite3.Connection) -> str:
    """Return a query that applies the view's own rules as if the commits in `:adopted` had been run on `:branch`.

    A view takes no parameters. So its text is run under a `run_info` of our own, which differs in the branch alone.
    """
    utils = database.with_utils(db)
    _, _, rules = utils.view("trend_runs").schema.partition(" AS")
    other_columns = ", ".join(name for name in utils.view("run_info").columns_dict if name != "branch")
    return f"""
        WITH run_info AS (
            SELECT iif(commit_hash IN (SELECT value FROM json_each(:adopted)), :branch, branch) AS branch,
                {other_columns}
            FROM main.run_info)
        SELECT run_id, branch, left_out FROM ({rules})"""
