"""The journal, from which the next run stores what a killed one had measured."""

from generated import compare, kernel, run

from pytest_compiletime.record import wire
from pytest_compiletime.store import database, runs
from pytest_compiletime.store.journal import Journal
from pytest_compiletime.workflows import finish


def test_a_run_does_not_take_its_own_journal_for_a_killed_run(tmp_path):
    new = run(kernel("f", pass_figures="[[1,2,3,null,null],[1,2,3,4,5]]"))
    Journal(tmp_path / "t.db", new.info).add(wire.Parcel(list(new.compilations), []))
    assert finish.store(tmp_path / "t.db", new, compare(new, new)) == (1, 0)
    with database.reading(tmp_path / "t.db") as db:
        assert runs.load(db, 1).compilations == new.compilations
