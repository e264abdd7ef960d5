"""Writes, finds and reads whole runs. Every run of pytest comes through here, so it uses plain SQL for speed."""

import json
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pytest_compiletime.gate import Purpose, find_duplicates, setup_name
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import PRECOMPILED, Run, RunInfo
from pytest_compiletime.model.spans import Cost
from pytest_compiletime.model.verdicts import Comparison, Verdict
from pytest_compiletime.record import wire
from pytest_compiletime.record.assemble import run_of_spans
from pytest_compiletime.store import setup_names
from pytest_compiletime.store.decoding import from_json, to_json
from pytest_compiletime.store.format1 import run_info
from pytest_compiletime.store.format2 import comparison as comparison_format
from pytest_compiletime.store.format2 import rows

# The tables that hold the parts of a run, each before the one that it refers to.
PART_TABLES = ("costs", "spans", "tests")
# A shorter start of a UUID could be mistaken for a run's number, or match several runs.
_MIN_UUID_PREFIX = 8
# A backfilled run is stored late but stands for the past. So those come after all others, in the order of their dates.
# This looks at the text, since SQLite's JSON functions would fail on one damaged run.
_NEWEST_FIRST = """CASE WHEN instr(info, '"backfill":"') THEN started ELSE 'now' END DESC, id DESC"""


class Totals(NamedTuple):
    """What `compiletime runs` lists about a run."""

    verdict: Verdict | None
    tests: int
    compile_seconds: float


def add(db: sqlite3.Connection, run: Run) -> int:
    """Store a run, and return its number. A run that is there already is replaced, and keeps its number."""
    number = number_of(db, run.info.uuid)
    if number is not None:  # shards that are merged again, or a run that was taken for killed
        for table in PART_TABLES:
            db.execute(f"DELETE FROM {table} WHERE run_id = ?", [number])
        db.execute("DELETE FROM runs WHERE id = ?", [number])
    info = run.info
    description, modules = to_json(run_info.to_stored(info)), to_json(list(run.modules))
    deselected = None if run.deselected is None else to_json(list(run.deselected))
    number = db.execute(
        "INSERT INTO runs (id, uuid, started, commit_hash, info, modules, deselected) VALUES (?, ?, ?, ?, ?, ?, ?)",
        [number, info.uuid, info.started, info.commit, description, modules, deselected],
    ).lastrowid
    assert number is not None

    tests = (rows.result_to_row(position, result) for position, result in enumerate(run.tests))
    _insert(db, "tests", rows.TEST_COLUMNS, number, tests)
    spans = sorted(run.all_spans, key=lambda span: span.id)
    pass_lists = {names: pass_list_id(db, names) for names in {span.pass_names for span in spans}}
    span_rows = (rows.span_to_row(span, pass_lists[span.pass_names]) for span in spans)
    _insert(db, "spans", rows.SPAN_COLUMNS, number, span_rows)
    costs = ((span.id, phase, *cost) for span in spans for phase, cost in sorted(span.costs.items()))
    _insert(db, "costs", rows.COST_COLUMNS, number, costs)
    name_setup(db, number, info)
    mark_duplicates(db, number, run)
    return number


def name_setup(db: sqlite3.Connection, number: int, info: RunInfo) -> None:
    """Store the name of a run's setup, by which the view `trend_runs` tells runs apart."""
    name = setup_name(Purpose.TREND, info.environment)
    db.execute("UPDATE runs SET setup = ? WHERE id = ?", [name, number])


def mark_duplicates(db: sqlite3.Connection, number: int, run: Run) -> None:
    """Mark those spans of a stored run that the view `kernel_times` leaves out."""
    keys = [(number, span_id) for span_id in find_duplicates(run)]
    db.executemany("UPDATE spans SET duplicate = 1 WHERE run_id = ? AND id = ?", keys)


def set_comparison(
    db: sqlite3.Connection, number: int, comparison: Comparison, in_words: comparison_format.InWords
) -> None:
    """Store a run's verdict. `in_words` turns a fact into the sentence that is kept of it."""
    text = to_json(comparison_format.to_stored(comparison, in_words))
    db.execute("UPDATE runs SET verdict = ?, comparison = ? WHERE id = ?", [comparison.verdict.value, text, number])


def load(db: sqlite3.Connection, number: int) -> Run:
    """Return a whole run."""
    query = "SELECT info, modules, deselected FROM runs WHERE id = ?"
    info, modules, deselected = db.execute(query, [number]).fetchone()
    tests = [rows.result_from_row(row) for row in _select(db, "tests", rows.TEST_COLUMNS, number, "position")]
    costs: dict[int, dict[str, Cost]] = defaultdict(dict)
    for row in _select(db, "costs", rows.COST_COLUMNS, number, "span_id, phase"):
        span_id, phase = row[:2]
        costs[span_id][sys.intern(phase)] = wire.small_cost(*row[2:])
    pass_lists = pass_lists_of(db, number)
    spans = []
    for row in _select(db, "spans", rows.SPAN_COLUMNS, number, "id"):
        spans.append(rows.span_from_row(wire.interned(row), costs, pass_lists))
    run = run_of_spans(info_from_text(number, info), tests, spans, json.loads(modules))
    if deselected is None:
        return run
    return run._replace(deselected=from_json(deselected, list[str]))


def load_comparison(db: sqlite3.Connection, number: int) -> Comparison | None:
    """Return a run's stored verdict. A run that was killed has none."""
    (text,) = db.execute("SELECT comparison FROM runs WHERE id = ?", [number]).fetchone()
    if text is None:
        return None
    return comparison_format.from_stored(from_json(text, comparison_format.StoredComparison))


def number_of(db: sqlite3.Connection, uuid: str) -> int | None:
    """Return the number of the run with this UUID, or None if the database lacks it."""
    row = db.execute("SELECT id FROM runs WHERE uuid = ?", [uuid]).fetchone()
    return None if row is None else int(row[0])


def find(db: sqlite3.Connection, text: str | None) -> int:
    """Return the number of the run that a user means by `7`, `run:7` or the start of a UUID. None means the last."""
    first, last = db.execute("SELECT min(id), max(id) FROM runs").fetchone()
    if last is None:
        raise UserError("the database holds no run yet; record one with pytest --compile-timing")
    if text is None:
        return int(db.execute(f"SELECT id FROM runs ORDER BY {_NEWEST_FIRST} LIMIT 1").fetchone()[0])
    key = text.removeprefix("run:")
    found = []
    if key.isdecimal():
        found = db.execute("SELECT id FROM runs WHERE id = ?", [key]).fetchall()
    if not found and len(key) >= _MIN_UUID_PREFIX and key.isascii():
        found = db.execute("SELECT id FROM runs WHERE substr(uuid, 1, ?) = ?", [len(key), key]).fetchall()
    if len(found) != 1:
        listed = f"`compiletime runs` lists them (run:{first} to run:{last})"
        raise UserError(f"there is no run {text!r}; {listed}. For a run in CI, give that job's database as --db")
    return int(found[0][0])


def infos(db: sqlite3.Connection, limit: int = -1) -> list[RunInfo]:
    """Return the descriptions of the stored runs, the newest first."""
    found = db.execute(f"SELECT id, info FROM runs ORDER BY {_NEWEST_FIRST} LIMIT ?", [limit])
    return [info_from_text(number, text) for number, text in found]


def usable_at_commit(db: sqlite3.Connection, commit: str) -> Iterator[RunInfo]:
    """Yield the runs that `git:BRANCH` may take for a commit: clean ones that failed no test, and no regression."""
    # The fullest comes first, so that a quick look at a few tests does not displace the whole suite.
    query = """
        SELECT id, info FROM runs WHERE commit_hash = ?
            AND (verdict IS NOT 'regressed' OR json_extract(comparison, '$.failed') IS NOT 1)
        ORDER BY (SELECT max(position) FROM tests WHERE run_id = id) DESC, id DESC"""
    for number, text in db.execute(query, [commit]).fetchall():
        info = info_from_text(number, text)
        if info.dirty is False and info.succeeded and info.environment.cache != PRECOMPILED:
            yield info


def best_at_commit(db: sqlite3.Connection, commit: str, program: str | None = None) -> list[int]:
    """Return the numbers of the runs that `git:BRANCH` takes for a commit, which are the fullest of each setup.

    Given a `program`, which is empty for a suite, only its runs count.
    """
    query = "SELECT conditions FROM spans WHERE run_id = ? GROUP BY conditions ORDER BY count(*) DESC LIMIT 1"
    best: dict[object, int] = {}
    for info in usable_at_commit(db, commit):
        if program not in (None, info.environment.program):
            continue
        setup = setup_names.name_of(Run(info)), db.execute(query, [info.number]).fetchone() or ("",)
        best.setdefault(setup, info.number or 0)
    return list(best.values())


def totals(db: sqlite3.Connection, number: int | None) -> Totals:
    """Return a run's verdict and size, without loading it."""
    query = """
        SELECT verdict, (SELECT count(*) FROM tests WHERE run_id = :run),
            (SELECT total(steady_seconds) FROM kernel_times WHERE run_id = :run)
        FROM runs WHERE id = :run"""
    verdict, tests, seconds = db.execute(query, {"run": number}).fetchone()
    return Totals(verdict and Verdict(verdict), tests, seconds)


def pass_list_id(db: sqlite3.Connection, names: str) -> int:
    """Return the id of a list of pass names, which is stored if it is new."""
    row = db.execute("SELECT id FROM pass_lists WHERE length(names) = ? AND names = ?", [len(names), names]).fetchone()
    if row is not None:
        return int(row[0])
    return db.execute("INSERT INTO pass_lists (names) VALUES (?)", [names]).lastrowid or 0


def pass_lists_of(db: sqlite3.Connection, number: int) -> dict[int, str]:
    """Return the lists of pass names that a run uses, by id."""
    query = "SELECT id, names FROM pass_lists WHERE id IN (SELECT pass_list FROM spans WHERE run_id = ?)"
    return dict(db.execute(query, [number]).fetchall())


def info_from_text(number: int, text: str) -> RunInfo:
    """Return a run's description, given its column `info`."""
    return run_info.from_stored(from_json(text, run_info.StoredRunInfo), number)


def _insert(
    db: sqlite3.Connection, table: str, columns: Sequence[str], number: int, values: Iterable[Sequence[Any]]
) -> None:
    places = ", ".join("?" for _ in columns)
    db.executemany(f"INSERT INTO {table} (run_id, {', '.join(columns)}) VALUES ({number:d}, {places})", values)


def _select(db: sqlite3.Connection, table: str, columns: Sequence[str], number: int, order: str) -> sqlite3.Cursor:
    return db.execute(f"SELECT {', '.join(columns)} FROM {table} WHERE run_id = ? ORDER BY {order}", [number])
