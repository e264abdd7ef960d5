"""The journal, from which the next run stores what a killed one had measured."""

import pytest
from generated import compare, kernel, run, ungated

from pytest_compiletime.baselines import finish
from pytest_compiletime.record import wire
from pytest_compiletime.store import database, runs
from pytest_compiletime.store.journal import Journal


def test_a_run_does_not_take_its_own_journal_for_a_killed_run(tmp_path):
    new = run(kernel("f", pass_figures="[[1,2,3,null,null],[1,2,3,4,5]]"))
    Journal(tmp_path / "t.db", new.info).add(wire.Parcel(list(new.compilations), []))
    assert finish.store(tmp_path / "t.db", new, compare(new, new)) == (1, 0)
    with database.reading(tmp_path / "t.db") as db:
        assert runs.load(db, 1).compilations == new.compilations


@pytest.mark.parametrize(
    ("start", "is_stored"),
    [(f'["{wire.__version__}",', True), ('["99.0",', False), ("[", False)],
    ids=["this release", "newer", "older"],
)
def test_a_killed_run_is_left_to_the_release_that_made_it(tmp_path, monkeypatch, start, is_stored):
    monkeypatch.setattr("pytest_compiletime.store.journal._may_be_running", lambda *_: False)
    killed, new = run(kernel("f")), run(kernel("g"))
    Journal(tmp_path / "t.db", killed.info).add(wire.Parcel(list(killed.compilations), []))
    [path] = tmp_path.glob("*.partial")
    path.write_text(path.read_text().replace(f'["{wire.__version__}",', start))
    finish.store(tmp_path / "t.db", new, ungated(new))
    with database.reading(tmp_path / "t.db") as db:
        assert (runs.number_of(db, killed.info.uuid) is not None) == is_stored
    assert path.exists() != is_stored
