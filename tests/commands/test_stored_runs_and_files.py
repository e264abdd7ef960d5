"""Commands that must agree with pytest and with each other, on generated runs."""

import json
from pathlib import Path

import pytest
from generated import baseline_text, build, compare, kernel, read_back, run, ungated
from programs import cli

from pytest_compiletime.baselines import finish, outputs
from pytest_compiletime.model.spans import Cost
from pytest_compiletime.store import database

TESTS = [f"t.py::t{number}" for number in range(20)]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def builds(tests, lowering):
    """Return a run with one build a test. Each build's share of the growth is below both limits."""

    def cost(seconds):
        return Cost(1, seconds, seconds, seconds, 0.0, round(seconds * 1e6), None)

    costs = {"other": cost(0.16), "lowering": cost(0.04 * lowering)}
    return run(*(build("scene", test)._replace(costs=costs) for test in tests))


def test_a_confirmed_regression_of_a_phase_total_fails_in_every_command():
    base, grown = builds(TESTS, lowering=1), builds(TESTS[::-1], lowering=1.3)
    assert compare(base, grown).verdict == "inconclusive"
    confirmed = compare(base, grown, [builds(TESTS, lowering=1.3)])
    assert [(each.scope, each.status) for each in confirmed.findings] == [("phase", "regressed")]
    finish.store(database.DEFAULT, base, ungated(base), "main")
    finish.store(Path("shard.db"), grown, confirmed)

    assert "FAILED" in cli("show", "--db", "shard.db").text
    for args in (["merge", "shard.db", "--baseline", "main"], ["compare", "main", "2"]):
        result = cli(*args)
        assert result.ret == 1, args
        assert "FAILED" in result.text, args


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("layout", [{"indent": 4}, {"separators": (",", ":")}, {"sort_keys": True}], ids=str)
def test_export_never_overwrites_a_baseline_however_it_was_reformatted(layout, encoding):
    stored = run(*(kernel(f"f{number}") for number in range(50)))
    finish.store(database.DEFAULT, stored, ungated(stored))
    document = json.loads(baseline_text(stored))
    saved = json.dumps(document, **layout).encode(encoding)
    Path("base.json").write_bytes(saved)

    result = cli("export", "-o", "base.json")
    assert result.ret == 2
    assert "would overwrite a baseline" in result.text
    assert Path("base.json").read_bytes() == saved


def test_export_overwrites_its_own_earlier_report():
    stored = run(kernel("f"))
    finish.store(database.DEFAULT, stored, ungated(stored))
    assert [cli("export", "-o", "report.json").ret for _ in range(2)] == [0, 0]


def test_merge_saves_a_first_baseline_though_a_missing_one_would_fail():
    shard = run(kernel("f"))
    finish.store(Path("shard.db"), shard, ungated(shard))
    assert cli("merge", "shard.db", "--save", "x.json", "--fail-on", "regressed,no-baseline").ret == 0
    assert [entry.name for entry in read_back(Path("x.json").read_text()).entries.values()] == ["f"]


def test_accept_is_offered_only_for_a_baseline_that_it_can_change():
    base, grown = run(kernel("f")), run(kernel("f", work=2))
    finish.store(database.DEFAULT, base, ungated(base), "main")
    finish.store(database.DEFAULT, grown, ungated(grown))
    assert "compiletime accept" in cli("compare", "main", "2").text
    for stored_run in (base.info.uuid, "run:1", "1"):
        result = cli("compare", stored_run, "2")
        assert result.ret == 1
        assert "compiletime accept" not in result.text


@pytest.mark.parametrize("name", ["md", "html", "json", "trace"])
def test_a_stored_verdict_reports_as_it_did_when_it_was_made(name):
    def side(work, more=()):
        signatures = [kernel("f", signature=f"(int{bits})", work=work) for bits in (8, 16, 32)]
        others = [kernel(name, test, signature="(int8)") for name, test in more]
        return run(*signatures, *others, kernel("g"), build("scene", work=work), number=1)

    grown = side(2, more=[("g", "t.py::a"), ("h", "t.py::new")])
    comparison = compare(side(1), grown)
    finish.store(database.DEFAULT, grown, comparison)
    origin = outputs.origin_of(grown, database.DEFAULT, Path.cwd(), is_stored=True)
    exported, live = cli("export", "--format", name).stdout, outputs.render(name, grown, comparison, origin)
    if name in ("json", "trace"):  # whose objects may list their keys in any order
        exported, live = json.loads(exported), json.loads(live)
    assert exported == live


@pytest.mark.parametrize("damage", ["comparison = substr(comparison, 1, 20)", "info = '[]'"])
def test_merge_copies_nothing_from_a_database_with_a_damaged_run(damage):
    for path in (database.DEFAULT, Path("shard.db"), Path("shard.db")):
        stored = run(kernel("f"))
        finish.store(path, stored, ungated(stored))
    with database.writing(Path("shard.db")) as db:
        db.execute(f"UPDATE runs SET {damage} WHERE id = 1")
    before = database.DEFAULT.read_bytes()

    result = cli("merge", "shard.db")
    assert result.ret == 2
    assert "shard.db holds a damaged run" in result.text
    assert database.DEFAULT.read_bytes() == before


def test_merge_takes_an_empty_baseline_for_none_and_leaves_a_users_own_column_behind():
    shard = run(kernel("f"))
    finish.store(Path("shard.db"), shard, ungated(shard))
    with database.writing(Path("shard.db")) as db:
        db.execute("ALTER TABLE runs ADD COLUMN note")
    result = cli("merge", "shard.db", "--baseline", "")
    assert result.ret == 0
    assert "Copied 1 run" in result.text
