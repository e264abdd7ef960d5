"""Deleting old runs."""

from generated import compare, kernel, run, ungated

from pytest_compiletime.baselines import finish
from pytest_compiletime.commands import prune
from pytest_compiletime.store import database, runs


def test_prune_keeps_what_a_baseline_needs(tmp_path):
    path = tmp_path / "t.db"

    def store(branch, commit, against=None, name=None, dirty=False):
        new = run(kernel("f"), branch=branch, commit=commit, dirty=dirty)
        finish.store(path, new, compare(against, new) if against else ungated(new), name)
        return new

    store("main", "a", name="release")
    store("main", "b")
    merge_base = store("main", "c")
    store("feature", "d", against=merge_base, dirty=True)
    store("main", "e")
    for _ in range(3):
        store("main", "e", dirty=True)
    assert prune.prune(path, keep=1) == 4
    with database.reading(path) as db:
        assert [info.number for info in runs.infos(db)] == [8, 5, 3, 1]
        assert db.execute("SELECT count(DISTINCT run_id) FROM costs").fetchone() == (4,)
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
