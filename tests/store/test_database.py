"""The database, also under races, full disks and foreign files."""

import sqlite3
from contextlib import closing

import pytest
from generated import build, compare, kernel, run

from pytest_compiletime.baselines import finish
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Limits
from pytest_compiletime.report.facts import sentences
from pytest_compiletime.store import database, runs

A, B = "t.py::a", "t.py::b'; DROP TABLE runs; --é"


def sample():
    f = kernel("f", A, calls=("g",))
    return run(f, kernel("g", A, parent=f), kernel("h", B), build("scene", B), limits={A: Limits(0.2, ignore=["x"])})


def without_details(finding):
    return finding._replace(details=(), entries=list(finding.entries))


def test_a_run_and_its_verdict_come_back_as_stored(tmp_path):
    path, new = tmp_path / "t.db", sample()
    comparison = compare(run(kernel("h", B, work=0.5)), new)
    number = finish.store(path, new, comparison).number
    with database.reading(path) as db:
        loaded = runs.load(db, runs.find(db, new.info.uuid[:8]))
        assert loaded.compilations == new.compilations
        assert loaded.builds == new.builds
        assert loaded.tests == new.tests
        assert loaded.info.number == number
        assert loaded.info.environment == new.info.environment
        findings = runs.load_comparison(db, number).findings
        assert [without_details(each) for each in findings] == [without_details(each) for each in comparison.findings]
        assert [sentences(each.details) for each in findings] == [
            sentences(each.details) for each in comparison.findings
        ]
        for view in ("phase_times", "pass_times"):
            total = db.execute(f"SELECT sum(seconds) FROM {view} WHERE compiler IS NOT NULL").fetchone()[0]
            assert total == pytest.approx(0.6)


def test_a_failed_write_leaves_nothing(tmp_path):
    path = tmp_path / "t.db"
    with database.writing(path) as db:
        runs.add(db, sample())
    with pytest.raises(KeyboardInterrupt), database.writing(path) as db:
        runs.add(db, sample())
        raise KeyboardInterrupt
    with database.reading(path) as db:
        assert db.execute("SELECT count(*), count(DISTINCT run_id) FROM spans").fetchone() == (4, 1)


@pytest.mark.parametrize("kind", ["text", "byte", "foreign", "newer"])
def test_what_is_not_our_database_is_refused_and_left_alone(tmp_path, kind):
    path = tmp_path / "t.db"
    if kind in ("text", "byte"):
        path.write_text("my notes\n" * 200 if kind == "text" else "\n")
    else:
        if kind == "newer":
            with database.writing(path):
                pass
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 99" if kind == "newer" else "CREATE TABLE mine (x)")
    before = path.read_bytes()
    message = "newer pytest-compiletime" if kind == "newer" else "not a pytest-compiletime database"
    with pytest.raises(UserError, match=message):
        database.check_writable(path)
    with pytest.raises(UserError, match=message), database.writing(path):
        pass
    assert path.read_bytes() == before
