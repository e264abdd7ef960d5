"""Reads summaries of many runs for the dashboard, without loading any run whole."""

from __future__ import annotations

import sqlite3
from collections import defaultdict

from pytest_compiletime.model.history import Slowdown, StoredRun
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.store import database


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
