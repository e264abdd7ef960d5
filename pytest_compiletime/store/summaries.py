"""Reads summaries of many runs for the dashboard, without loading any run whole."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from typing import Any

from pytest_compiletime.model.history import KernelFigures, RunFigures, StoredRun
from pytest_compiletime.model.phases import UNCOMPARED_PHASES
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.snapshots import PhaseCost
from pytest_compiletime.record import flat_fields
from pytest_compiletime.store import database, runs

# All helpers of one compiler share a key, and so count as one kernel.
_KEY = "iif(s.internal, 'helpers ' || s.compiler, s.kernel_id)"
_KERNELS = f"""
    SELECT {_KEY} AS key, internal, kernel, signature, compiler, coalesce(file || ':' || line, '') AS place,
        count(*) AS compilations, sum(cache IN ('memory', 'disk')) AS hits
    FROM spans s WHERE run_id = :run AND compiler IS NOT NULL AND counted GROUP BY kernel_id"""
# Each worker may build a kernel again, so a member counts once, at its mean.
_PHASES = f"""
    WITH members AS (
        SELECT {_KEY} AS key, c.phase, avg(c.seconds) AS seconds, avg(c.busy_seconds) AS busy,
            count(c.input_size) > 0 AS native,
            iif(count(c.input_size), avg(nullif(c.input_size, 0)), avg(c.allocations)) AS work
        FROM spans s JOIN costs c ON c.run_id = s.run_id AND c.span_id = s.id
        WHERE s.run_id = :run AND s.compiler IS NOT NULL AND s.counted AND s.cache IN ('miss', 'off')
            AND c.phase NOT IN (SELECT value FROM json_each(:uncompared))
        GROUP BY s.kernel_id, s.code, s.failed, c.phase)
    SELECT key, phase, total(seconds) AS seconds, total(busy) AS busy, sum(work) AS work, max(native) AS native
    FROM members GROUP BY key, phase"""
_UNCOMPARED = """
    SELECT phase, total(seconds) AS seconds FROM phase_times
    WHERE run_id = :run AND compiler IS NOT NULL AND phase IN (SELECT value FROM json_each(:uncompared))
    GROUP BY phase"""


class Summaries:
    """The queries that the dashboard needs, on one open database."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = database.with_utils(connection)

    def stored_runs(self) -> list[StoredRun]:
        """Return every run, the newest first."""
        query = "SELECT run_id, count(*) AS tests FROM tests GROUP BY run_id"
        tests = {row["run_id"]: row["tests"] for row in self._db.query(query)}
        # The least is empty if any compilation had none, since one test that logs does not set the whole run apart.
        query = "SELECT run_id, min(conditions) AS conditions FROM spans WHERE compiler IS NOT NULL GROUP BY run_id"
        conditions = {row["run_id"]: row["conditions"] for row in self._db.query(query)}
        stored = []
        for info in runs.infos(self._db.conn):
            interference = flat_fields.interference_from_text(conditions.get(info.number, ""))
            stored.append(StoredRun(info, tests.get(info.number, 0), interference))
        return stored

    def figures(self, run: StoredRun) -> RunFigures:
        """Return one run's cost by kernel and phase."""
        values = {"run": run.info.number, "uncompared": json.dumps(UNCOMPARED_PHASES)}
        kernels = {}
        hits = compilations = 0
        for row in self._db.query(_KERNELS, values):
            if row["internal"]:
                kernels[row["key"]] = KernelFigures(None, "", row["compiler"], "", {})
            else:
                kernels[row["key"]] = KernelFigures(row["kernel"], row["signature"], row["compiler"], row["place"], {})
                hits += row["hits"]
                compilations += row["compilations"]
        for row in self._db.query(_PHASES, values):
            if row["key"] in kernels:
                kernels[row["key"]].phases[row["phase"]] = _phase_cost(row)
        uncompared = {row["phase"]: row["seconds"] for row in self._db.query(_UNCOMPARED, values)}
        return RunFigures(kernels, uncompared, hits, compilations)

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

    def confirmed_slowdowns(self) -> dict[int, list[str]]:
        """Return, by run, the names of what the gate confirmed to take longer for the same work."""
        query = """
            SELECT runs.id AS run, json_extract(finding.value, '$.name') AS name
            FROM runs, json_each(runs.comparison, '$.findings') finding
            WHERE verdict = 'regressed' AND json_extract(finding.value, '$.cause') = 'slower'
                AND json_extract(finding.value, '$.status') = 'regressed'"""
        names = defaultdict(list)
        for row in self._db.query(query):
            names[row["run"]].append(row["name"])
        return names


def _phase_cost(row: dict[str, Any]) -> PhaseCost:
    work = None if row["work"] is None else round(row["work"])
    return PhaseCost(row["seconds"], row["busy"], 0.0, work, bool(row["native"]))
