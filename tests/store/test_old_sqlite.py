"""An SQLite that cannot run our SQL is refused, with the fix."""

import sqlite3
from pathlib import Path

import pytest

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.store import database


def read(path):
    with database.reading(path) as db:
        return db.execute("SELECT count(*) FROM run_info").fetchone()


def write(path):
    with database.writing(path):
        pass


every_way_in = pytest.mark.parametrize("use", [read, write, database.check_writable])


def pretend(monkeypatch, *version):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    monkeypatch.setattr(sqlite3, "sqlite_version", ".".join(map(str, version)))


@every_way_in
def test_an_old_sqlite_is_refused(use, tmp_path, monkeypatch):
    pretend(monkeypatch, 3, 31, 1)
    with pytest.raises(UserError, match=r"has SQLite 3\.31\.1, and pytest-compiletime needs 3\.32 or later; use"):
        use(tmp_path / "timings.db")
    assert not (tmp_path / "timings.db").exists()


def test_the_oldest_sqlite_is_taken(tmp_path, monkeypatch):
    pretend(monkeypatch, 3, 32, 0)
    assert read(tmp_path / "timings.db") == (0,)


@every_way_in
def test_an_sqlite_without_json_is_refused(use, tmp_path, monkeypatch):
    class WithoutJson(sqlite3.Connection):
        def execute(self, sql, *values):
            return super().execute(sql.replace("json", "no_such_function"), *values)

    monkeypatch.setattr(sqlite3, "connect", WithoutJson)
    with pytest.raises(UserError, match="was built without the JSON functions"):
        use(tmp_path / "timings.db")


def test_the_manual_states_the_oldest_sqlite():
    page = Path(__file__).parents[2] / "docs" / "reference" / "versions.md"
    major, minor = database.OLDEST_SQLITE
    assert f"| SQLite | {major}.{minor} or later" in page.read_text(encoding="utf-8")
