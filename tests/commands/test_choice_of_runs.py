"""Which run stands for each commit. The dashboard and the Datasette queries must choose the same."""

import itertools
import sqlite3

import pytest
from generated import ENVIRONMENT, kernel
from histories import TESTS, at, command, query, store, written

from pytest_compiletime.commands.dashboard.timeline import setup_of
from pytest_compiletime.model.runs import Clocks
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.store import database, history

WARM = {"cache": "keep"}
OTHER_PYTHON = {"python": "3.13.1"}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chosen(branch=""):
    """Return the numbers of the dashboard's runs, after checking that each trend in Datasette has the same."""
    arguments = ["--branch", branch] if branch else []
    numbers = [point["run"] for point in written(*arguments)["points"]]
    for name in ("suite_trend", "phase_trend", "kernel_trend", "cache_hit_rate"):
        assert list(dict.fromkeys(row["run_id"] for row in query(name, branch=branch))) == numbers, name
    return numbers


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        ({"dirty": True}, "with uncommitted edits"),
        ({"status": "interrupted"}, "cut short"),
        ({"tests_failed": 1}, "with failed tests"),
        ({"branch": "feature"}, "on another branch"),
        ({"branch": None}, "on another branch"),
        ({"filters": "-k a", "deselected": 1, "tests": TESTS[:1]}, "of selected tests"),
        ({"paths": ["t.py::a"], "tests": TESTS[:1]}, "of selected tests"),
        ({"varies": True}, "of selected tests"),
    ],
    ids=["dirty", "interrupted", "failed", "branch", "detached head", "filter", "path", "last failed"],
)
def test_an_odd_run_is_no_point(odd, reason):
    store(at(0, kernel("a")), at(1, kernel("a", work=3), **odd), at(2, kernel("a")))
    assert chosen() == [1, 3]
    assert f"0 changes. Left out: 1 {reason}." in command("site").text


def test_a_selection_that_every_run_makes_is_the_suite():
    store(*(at(day, kernel("a"), filters="-m 'not gpu'", deselected=3, paths=["tests"]) for day in range(2)))
    assert chosen() == [1, 2]


def test_a_joined_run_stands_for_its_shards():
    shards = [at(1, kernel("a"), filters=f"--group {number}", deselected=1, tests=[TESTS[number]]) for number in (0, 1)]
    joined = at(1, kernel("a"), varies=True, all_shards=True, shards=[each.info.uuid for each in shards])
    store(at(0, kernel("a")), joined, *shards)
    assert chosen() == [1, 2]


@pytest.mark.parametrize(
    "later",
    [
        lambda: at(1, kernel("a", cache="disk"), environment=WARM),
        lambda: at(1, kernel("a"), environment=OTHER_PYTHON),
        lambda: at(1, kernel("a", interference=Interference.TRACER)),
        lambda: at(1, kernel("a"), environment={"versions": {"numba": "0.1"}}),
    ],
    ids=["warm", "python", "coverage", "versions"],
)
def test_the_usual_cold_run_of_a_commit_is_not_displaced_by_a_later_one(later):
    store(at(0, kernel("a")), at(1, kernel("a")), at(1, kernel("a")), later())
    assert chosen() == [1, 3]


def test_a_commit_that_has_only_a_warm_run_says_so():
    store(at(0, kernel("a")), at(1, kernel("a", cache="disk"), environment=WARM))
    assert [point["warm"] for point in written()["points"]] == [False, True]
    assert [row["cache_mode"] for row in query("suite_trend")] == ["cold", "keep"]


@pytest.mark.parametrize(
    ("branches", "expected"),
    [
        (["next", "next", "master", "main"], [4]),
        (["next", "next", "master"], [3]),
        (["trunk", "trunk", "next", None, None, None], [1, 2]),
        ([None, None], [1, 2]),
    ],
)
def test_the_default_branch(branches, expected):
    store(*(at(day, kernel("a"), branch=branch) for day, branch in enumerate(branches)))
    assert chosen() == expected


def test_another_branch_can_be_asked_for():
    store(at(0, kernel("a")), at(1, kernel("a"), branch="next"), at(2, kernel("a"), branch="next"))
    assert chosen("next") == [2, 3]
    result = command("site", "--branch", "nxet")
    assert result.ret == 2
    assert "stored: main, next" in result.text


def test_git_gives_the_dashboard_the_order_the_subjects_and_the_commits_that_were_run_elsewhere(project):
    project.git("init", "-q", "-b", "main")
    commits = []
    for subject in ("first", "second", "third"):
        project.git("commit", "-q", "--allow-empty", "-m", subject)
        commits.append(project.git("rev-parse", "HEAD"))
    store(
        at(0, kernel("a"), commit=commits[1]),
        at(1, kernel("a"), commit=commits[0], branch=None),
        at(2, kernel("a"), commit=commits[1], branch=None),  # the branch has its own run of this commit
        at(3, kernel("a"), commit=commits[2], branch="merged", filters="-k a", deselected=1, tests=TESTS[:1]),
    )
    assert [(point["run"], point["subject"]) for point in written()["points"]] == [(2, "first"), (1, "second")]
    assert [row["run_id"] for row in query("suite_trend")] == [1]


def test_a_backfilled_run_is_early_in_a_trend_and_is_not_the_last_run():
    store(at(5, kernel("own", test="t.py::own"), tests=["t.py::own"]), at(1, kernel("past"), backfill="digest"))
    assert [row["run_id"] for row in query("suite_trend")] == [2, 1]
    assert [row["run_id"] for row in query("recent_runs")] == [1, 2]
    assert [row["kernel"] for row in query("dearest_kernels")] == ["own"]
    assert [row["test"] for row in query("dearest_tests")] == ["t.py::own"]
    assert query("dearest_passes") == query("dearest_passes", run="1")


@pytest.mark.parametrize("name", ["suite_trend", "phase_trend", "kernel_trend", "dearest_kernels", "compare_runs"])
def test_a_query_takes_no_more_than_linear_time(name, monkeypatch):
    steps = 0
    connect = sqlite3.connect

    def count():
        nonlocal steps
        steps += 1

    def counting(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(count, 100)  # SQLite's instructions, which unlike its time are the same everywhere
        return db

    monkeypatch.setattr(sqlite3, "connect", counting)
    costs = []
    for days in (range(20), range(20, 100)):
        store(*(at(day, *(kernel(f"k{number}") for number in range(20))) for day in days))
        steps = 0
        assert query(name, base="1", new="2")
        costs.append(steps)
    # Five times the runs. A query about one or two of them must not read the kernels of all.
    assert costs[1] < costs[0] * (6 if "trend" in name else 2)


def test_the_view_tells_setups_apart_exactly_as_the_gate_does():
    changes = {
        "python": ["3.11.9", "3.12.7", "3.1.1"],
        "system": ["Darwin arm64"],
        "cpu": ["Another CPU"],
        "cores": [64],
        "counter": [False],
        "forked": [True],
        "cache": ["keep"],
        "arch": ["sm_80", "sm_90"],
        "simulator": [True],
        "versions": [{"numba": "0.69.0"}],
        "clocks": [Clocks.CPU],
        "settings": [
            {},
            {"numba": {"A": "1", "B": "2"}},
            {"numba": {"B": "2"}, "numba-cuda": {"A": "1", "B": "2"}},
            {"numba": {"A": "2", "B": "2"}},
        ],
        "disabled": [{"numba": "NUMBA_DISABLE_JIT"}],
        "dry_run": [True],
        "program": ["train.py", "-m train"],
        "arguments": ["0a1b2c3d"],
    }
    assert set(changes) == set(ENVIRONMENT._fields)
    store(*(at(0, kernel("a"), environment={name: value}) for name in changes for value in changes[name]))
    store(*(at(0, kernel("a", interference=tool)) for tool in Interference))
    with database.reading(database.DEFAULT) as db:
        texts = dict(db.execute("SELECT run_id, setup FROM trend_runs"))
        stored = history.stored_runs(db, "main", commits=[])
    for one, other in itertools.combinations(stored, 2):
        assert (texts[one.info.number] == texts[other.info.number]) == (setup_of(one) == setup_of(other)), (one, other)
