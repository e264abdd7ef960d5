"""Steps and creep in the stored runs, and the page that shows them."""

import json
import random
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from browsing import HOSTILE, opened
from generated import baseline_text, compare, kernel, run
from programs import cli

from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.snapshots import Acceptance
from pytest_compiletime.report import dashboard
from pytest_compiletime.report.facts import sentence
from pytest_compiletime.report.text import visible
from pytest_compiletime.store import database, named, runs

TESTS = ["t.py::a", "t.py::b"]


def when(day):
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)).isoformat()


def at(day, *spans, **info):
    made = run(
        *spans, **{"tests": TESTS, "commit": f"{day:07}".ljust(40, "a"), "branch": "main", "dirty": False, **info}
    )
    return made._replace(info=made.info._replace(started=when(day)))


def store(*stored, comparison=None):
    with database.writing(database.DEFAULT) as db:
        for each in stored:
            number = runs.add(db, each)
            if comparison is not None:
                runs.set_comparison(db, number, comparison, sentence)


def command(*args):
    return cli("dashboard", *args)


def written(*args):
    result = command("site", *args)
    assert result.ret == 0, result.text
    text = Path("site/index.html").read_text(encoding="utf-8")
    return json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', text)[1])


def steps(data):
    return [(event["at"], move["name"]) for event in data["events"] for move in event["moves"]]


def creeping(data):
    return {each["name"] for each in data["series"] if each["creep"] and each["scope"] != "phase"}


def accepted(base, *notes):
    return baseline_text(base, notes)


def story(days=24, others=0, name="lib.stencil"):
    """A step a third of the way in, an upgrade at two thirds, and creep throughout, on a noisy machine."""
    noise = random.Random(0).uniform
    for day in range(days):
        upgraded = day >= 2 * days // 3
        spans = [
            kernel(name, work=1 + (day >= days // 3), slow=noise(0.8, 1.3)),
            kernel("lib.reduce", seconds=0.3, work=1 + 0.6 * day / days, slow=noise(0.8, 1.3)),
            kernel("lib.matmul", seconds=0.9, work=0.8 if upgraded else 1, slow=noise(0.8, 1.3)),
            *(kernel(f"lib.small{i}", seconds=0.01) for i in range(others)),
        ]
        spans += [kernel("lib.matmul", seconds=0.001, cache="memory")] * upgraded
        yield at(day, *spans, environment={"versions": {"numba": "0.69.0" if upgraded else "0.68.1"}})


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_steps_creep_and_upgrades_are_told_apart_from_noise():
    store(*story())
    data = written()
    assert steps(data) == [(8, "lib.stencil"), (16, "lib.matmul")]
    assert creeping(data) == {"lib.reduce", "Whole suite"}
    assert [(e["at"], e["upgrades"]) for e in data["events"] if e["upgrades"]] == [(16, ["numba 0.68.1 → 0.69.0"])]
    assert data["hits"][0] == 0
    assert data["hits"][-1] == 25


def test_what_jumps_along_with_a_step_is_no_creep():
    sizes = (1, 2.5, 4)
    store(*(at(day, kernel("a", work=w), kernel("link", seconds=0.01, work=w)) for day, w in enumerate(sizes)))
    data = written()
    assert steps(data) == [(1, "a"), (2, "a")]
    assert creeping(data) == set()


def test_a_thin_cost_is_a_step_of_the_suite():
    store(*(at(day, *(kernel(f"k{i}", seconds=0.02, work=1 + day / 4) for i in range(20))) for day in range(2)))
    assert steps(written()) == [(1, "Whole suite")]


@pytest.mark.parametrize(
    "odd",
    [
        {"dirty": True},
        {"status": "interrupted"},
        {"tests_failed": 1},
        {"branch": "feature"},
        {"filters": "-k a", "deselected": 1, "tests": TESTS[:1]},
        {"paths": ["t.py::a"], "tests": TESTS[:1]},
    ],
    ids=lambda odd: next(iter(odd)),
)
def test_an_odd_run_is_no_point(odd):
    store(at(0, kernel("a")), at(1, kernel("a", work=3), **odd), at(2, kernel("a")))
    data = written()
    assert len(data["points"]) == 2
    assert steps(data) == []


def test_a_selection_that_every_run_makes_is_the_suite():
    store(*(at(day, kernel("a"), filters="-m 'not gpu'", deselected=3, paths=["tests"]) for day in range(2)))
    assert len(written()["points"]) == 2


def test_shards_workers_repeats_and_loads_count_once():
    shards = [at(1, kernel("a")), at(1, kernel("b"))]
    joined = at(1, kernel("a"), kernel("a", process=2), kernel("b"), shards=[each.info.uuid for each in shards])
    loaded = at(2, kernel("a"), kernel("b", seconds=0.001, cache="disk"))
    store(*(at(0, kernel("a"), kernel("b")) for _ in range(2)), joined, *shards, loaded)
    data = written()
    assert data["series"][0]["work"] == [4000] * 3
    assert steps(data) == []


def test_work_is_not_compared_across_pythons():
    store(at(0, kernel("a")), at(1, kernel("a", work=2), environment={"python": "3.13.1"}))
    data = written()
    assert steps(data) == []
    assert data["events"][0]["changes"] == ["python 3.11.7 → 3.13.1"]


def test_git_gives_the_order_and_the_subjects(project):
    project.git("init", "-q", "-b", "main")
    commits = []
    for subject in ("first", "second"):
        project.git("commit", "-q", "--allow-empty", "-m", subject)
        commits.append(project.git("rev-parse", "HEAD"))
    store(at(0, kernel("a"), commit=commits[1]), at(1, kernel("a"), commit=commits[0], branch=None))
    assert [point["subject"] for point in written()["points"]] == ["first", "second"]


def test_branches():
    store(at(0, kernel("a")), at(1, kernel("a"), branch="next"), at(2, kernel("a"), branch="next"))
    assert len(written()["points"]) == 1
    assert len(written("--branch", "next")["points"]) == 2
    result = command("site", "--branch", "nxet")
    assert result.ret == 2
    assert "stored: main, next" in result.text


def test_reasons_come_from_names_and_files_and_land_on_their_step():
    history = list(story())
    notes = [Acceptance(when(7), history[7].info.commit, why, ["lib.stencil"]) for why in ("named", "gated", "given")]
    gated = compare(history[0], history[1])
    store(*history[:-2])
    store(history[-2], comparison=gated._replace(baseline=Reference.parse("gated.json")))
    store(history[-1], comparison=gated._replace(baseline=Reference.parse("moved.json")))
    with database.writing(database.DEFAULT) as db:
        named.point_to(db, "main", 1)
        db.execute("UPDATE baselines SET amended = ?", [accepted(history[0], notes[0])])
    Path("gated.json").write_text(accepted(history[0], notes[1]))
    Path("given.json").write_text(accepted(history[0], notes[1], notes[2]))
    data = written("--baseline", "given.json")
    marked = sorted((event["at"], each["reason"]) for event in data["events"] for each in event["accepted"])
    assert marked == [(8, "gated"), (8, "given"), (8, "named")]
    assert "moved.json is missing" in command("site").text
    assert command("site", "--baseline", "absent.json").ret == 2


def test_bad_input_is_refused_and_a_users_page_is_kept():
    assert "there is no database" in command("site").text
    store(at(0, kernel("a")))
    Path("own").mkdir()
    Path("own/index.html").write_text("mine")
    for folder, cause in (("own", "is left as it is"), ("own/index.html", "is not a folder")):
        result = command(folder)
        assert result.ret == 2
        assert cause in result.text
    assert [path.read_text() for path in Path("own").iterdir()] == ["mine"]


def test_the_page_picks_sorts_and_filters_and_names_stay_text():
    name = '<a href="x">b</a>' + HOSTILE
    history = list(story(name=name))
    store(*history)
    Path("b.json").write_text(accepted(history[0], Acceptance(when(8), None, name, [name])))
    written("--baseline", "b.json")
    shown = visible(name)
    with opened(Path("site/index.html").absolute(), width=390, scheme="dark") as page:
        names = page.locator("#kernels tbody button")
        assert names.all_text_contents() == ["lib.matmul", "lib.reduce", shown]
        assert f"Accepted: {shown}" in page.text_content("#events")
        for trace in (2, 4):  # the step and its reason
            page.evaluate("n => Plotly.Fx.hover('trend', [{curveNumber: n, pointNumber: 0}])", trace)
            page.locator("#trend .hovertext", has_text='<a href="x">').wait_for()
            assert page.locator("img, #trend a").count() == 0
            page.evaluate("Plotly.Fx.unhover('trend')")
        page.press("[data-sort=change]", "Enter")
        assert names.all_text_contents() == [shown, "lib.reduce", "lib.matmul"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.fill("#filter", "REDU")
        names.press("Enter")
        assert page.text_content("#picked").startswith("lib.reduce(float64)")
        work = page.evaluate("document.getElementById('trend').data[1].y")
        assert work[-1] / work[0] == pytest.approx(1.575, abs=0.01)
        page.select_option("#measure", "time")
        page.locator("#phases button", has_text="typing").click()
        assert page.locator("#pick option:checked").text_content() == "typing"


def test_a_thousand_runs_stay_small_and_usable(monkeypatch):
    most = dashboard.MAX_CELLS
    monkeypatch.setattr(dashboard, "MAX_CELLS", 8000)
    store(*story(1000, others=7))
    kept = [each for each in written()["series"] if each["scope"] == "kernel"]
    assert len(kept) == 8
    assert {each["name"] for each in kept[:3]} == {"lib.stencil", "lib.reduce", "lib.matmul"}
    # At the limit each cell adds two figures, of six characters each for a kernel that takes up to ten seconds.
    assert sum(path.stat().st_size for path in Path("site").iterdir()) + most * 12 < 15e6
    with opened(Path("site/index.html").absolute()) as page:
        page.select_option("#pick", label="lib.stencil(float64)")
        page.evaluate("Plotly.relayout('trend', {'xaxis.range': [330, 335]}).then(() => null)")
        page.locator("#trend .xtick", has_text="0000333").wait_for()
        assert page.evaluate("document.getElementById('trend').data.map(trace => trace.x.length)")[:3] == [
            1000,
            1000,
            1,
        ]


def test_the_demo_history_has_a_step_with_its_reason(project, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k seven_points")
    script = Path(__file__).parents[2] / "dashboards" / "demo_history.py"
    subprocess.run([sys.executable, script, "demo", "--commits=2", "--tests=tests/test_stencil.py"], check=True)
    monkeypatch.chdir("demo")
    [event] = written()["events"]
    assert event["moves"][0]["name"] == "gpusim.stencil.laplace3d"
    assert event["accepted"][0]["reason"] == "The wider stencil is needed for accuracy"
