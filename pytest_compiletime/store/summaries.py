"""Reads summaries of many runs for the dashboard, without loading any run whole."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from typing import Any

from pytest_compiletime.model.history import KernelFigures, RunFigures, Slowdown, StoredRun
from pytest_compiletime.model.phases import INCIDENTAL_PHASES, UNCOMPARED_PHASES
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.snapshots import PhaseCost
from pytest_compiletime.record import flat_fields
from pytest_compiletime.store import database

# All helpers of one compiler share a key, and so count as one kernel.
_KEY = "iif(internal, 'helpers ' || compiler, kernel_id)"
# With min(), SQLite takes the other columns from the kernel's first compilation.
_KERNELS = f"""
    SELECT {_KEY} AS key, internal, kernel, signature, compiler, coalesce(file || ':' || line, '') AS place, code, test,
        min(id)
    FROM spans WHERE run_id = :run AND compiler IS NOT NULL AND NOT duplicate GROUP BY kernel_id"""
_TIME = f"""
    SELECT {_KEY} AS key, phase, total(steady_seconds) AS seconds
    FROM kernel_times WHERE run_id = :run GROUP BY key, phase"""
# How often a kernel is compiled follows how the tests fell to the workers. So a member's work counts once, at its mean.
_ONE_BUILD = f"""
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
_INCIDENTAL = """
    SELECT phase, total(seconds) FROM phase_times
    WHERE run_id = :run AND compiler IS NOT NULL AND phase IN (SELECT value FROM json_each(:incidental))
    GROUP BY phase"""
_HITS = "SELECT cache_hits, compilations FROM run_info WHERE run_id = :run"


class Summaries:
    """The queries that the dashboard needs, on one open database."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = database.with_utils(connection)

    def figures(self, run: StoredRun) -> RunFigures:
        """Return one run's cost by kernel and phase."""
        values = {
            "run": run.info.number,
            "uncompared": json.dumps(UNCOMPARED_PHASES),
            "incidental": json.dumps(INCIDENTAL_PHASES),
        }
        kernels = {row["key"]: _kernel(row) for row in self._db.query(_KERNELS, values)}
        for key, phase, seconds in self._db.execute(_TIME, values):
            kernels[key].time[phase] = seconds
        for row in self._db.query(_ONE_BUILD, values):
            kernels[row["key"]].one_build[row["phase"]] = _phase_cost(row)
        incidental = dict(self._db.execute(_INCIDENTAL, values))
        hits, compilations = self._db.execute(_HITS, values).fetchone()
        return RunFigures(kernels, incidental, hits, compilations)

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


def _kernel(row: dict[str, Any]) -> KernelFigures:
    """Return a kernel whose figures are yet to be filled in."""
    if row["internal"]:
        return KernelFigures(None, "", row["compiler"], place="", source="", test=None, time={}, one_build={})
    source, _ = flat_fields.split_code(row["code"])
    return KernelFigures(
        row["kernel"], row["signature"], row["compiler"], row["place"], source, row["test"], time={}, one_build={}
    )


def _phase_cost(row: dict[str, Any]) -> PhaseCost:
    work = None if row["work"] is None else round(row["work"])
    return PhaseCost(row["seconds"], row["busy"], 0.0, work, bool(row["native"]))
