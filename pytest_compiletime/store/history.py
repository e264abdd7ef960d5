"""Reads which runs stand for a branch's commits, and what else the dashboard needs of many runs."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import RunInfo
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.record import flat_fields
from pytest_compiletime.store import database, runs


class LeftOut(StrEnum):
    """Why a run does not stand for a commit of a branch. All but the first are spelled as in the view `trend_runs`."""

    OTHER_BRANCH = "other branch"
    SHARD = "shard"
    UNCOMMITTED_EDITS = "uncommitted edits"
    CUT_SHORT = "cut short"
    FAILED_TESTS = "failed tests"
    SELECTED_TESTS = "selected tests"
    SAME_COMMIT = "same commit"


class StoredRun(NamedTuple):
    """A run that may stand for its commit."""

    info: RunInfo
    interference: Interference
    left_out: LeftOut | None  # None if it does stand for its commit


class Slowdown(NamedTuple):
    """What the gate confirmed to take longer for the same work."""

    name: str
    phase: str | None


# Asks the view `trend_runs` which runs stand for a branch's commits. The Datasette queries ask the same view.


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


# Reads summaries of many runs for the dashboard, without loading any run whole.


class Summaries:
    """The queries that the dashboard needs, on one open database."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = database.with_utils(connection)

    def hit_rate(self, run: StoredRun) -> float | None:
        """Return the share of a run's compilations that were loads from a cache."""
        query = "SELECT cache_hits, compilations FROM run_info WHERE run_id = ?"
        hits, compilations = self._db.execute(query, [run.info.number]).fetchone()
        return hits / compilations if compilations else None

    def baselines_with_reasons(self) -> list[Reference]:
        """Return the names that `accept` has changed, and the files that runs were gated against."""
        amended = self._db.table("baselines").rows_where("amended IS NOT NULL", select="name", order_by="name")
        references = [Reference.parse(row["name"]) for row in amended]
        query = "SELECT DISTINCT json_extract(comparison, '$.baseline') AS baseline FROM runs ORDER BY 1"
        for row in self._db.query(query):
            reference = Reference.parse(row["baseline"] or "")
            if reference.kind is ReferenceKind.FILE:
                references.append(reference)
        return references

    def confirmed_slowdowns(self) -> dict[int, list[Slowdown]]:
        """Return, by run, what the gate confirmed to take longer for the same work."""
        query = """
            SELECT runs.id, json_extract(finding.value, '$.name'), json_extract(finding.value, '$.phase')
            FROM runs, json_each(runs.comparison, '$.findings') finding
            WHERE verdict = 'regressed' AND json_extract(finding.value, '$.cause') = 'slower'
                AND json_extract(finding.value, '$.status') = 'regressed'"""
        slowdowns = defaultdict(list)
        for number, name, phase in self._db.execute(query):
            slowdowns[number].append(Slowdown(name, phase))
        return slowdowns
