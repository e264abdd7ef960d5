"""Steps, creep and figures in the stored runs, as the dashboard's data and the Datasette queries give them."""

import random
import subprocess
import sys
from pathlib import Path

import pytest
from generated import compare, kernel
from histories import ROOT, accepted, at, command, creeping, query, steps, store, story, trend, when, written

from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.snapshots import Acceptance
from pytest_compiletime.model.verdicts import Basis
from pytest_compiletime.store import database, named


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


def test_creep_is_not_summed_across_setups():
    sizes = (1, 1.07, 1.07, 1.14)
    pythons = ("3.11.7", "3.11.7", "3.13.1", "3.13.1")
    store(*(at(day, kernel("a", seconds=1, work=sizes[day]), environment={"python": pythons[day]}) for day in range(4)))
    assert creeping(written()) == set()


@pytest.mark.parametrize(
    "renamed",
    [
        {"name": "lib.new", "source": "same", "test": "t.py::b"},
        {"name": "lib.old", "signature": "(int32)", "test": "t.py::b"},
        {"name": "other.old", "source": "edited", "test": "t.py::b"},
        {"name": "lib.new", "source": "edited"},
    ],
    ids=["name", "signature", "module", "name and source"],
)
def test_a_renamed_kernel_keeps_its_trend_and_only_its_difference_is_a_step(renamed):
    # The new name is measured on a slower machine, which must not change the price of its work.
    store(
        at(0, kernel("lib.old", source="same")),
        at(1, kernel(**renamed, slow=1.5)),
        at(2, kernel(**renamed, slow=1.5, work=2)),
    )
    data = written()
    assert steps(data) == [(2, renamed["name"])]
    followed = trend(data, renamed["name"])
    assert followed["work"] == [2000, 2000, 4000]
    assert [former["name"] for former in followed["formerly"]] == ["lib.old"]


def test_a_rename_that_is_undone_is_no_step_and_a_kernel_that_returns_beside_its_successor_is_one():
    old, new = ({"name": name, "source": "same"} for name in ("old", "new"))
    days = [[old], [new], [old], [new], [old, new]]
    store(*(at(day, *(kernel(**each) for each in kernels)) for day, kernels in enumerate(days)))
    data = written()
    assert steps(data) == [(4, "old")]
    assert data["series"][0]["work"] == [2000, 2000, 2000, 2000, 4000]


def test_a_signature_is_told_from_a_kernel():
    both = [kernel("a"), kernel("a", signature="(int32)"), kernel("b", test="t.py::b", seconds=0.1)]
    store(at(0, kernel("a")), at(1, *both), at(2, kernel("a"), removed=["b"]))
    kinds = [[move["kind"] for move in event["moves"]] for event in written()["events"]]
    assert kinds == [["new signature", "new kernel"], ["dropped signature", "dropped kernel"]]


def test_what_the_gate_does_not_judge_is_named_and_is_no_step():
    tests = ["t.py::a", "t.py::new"]
    grown = at(1, kernel("a"), kernel("b", test=tests[1]), tests=tests)
    store(at(0, kernel("a"), tests=tests[:1]), grown, at(2, kernel("a"), tests=tests))
    events = [(each["moves"], each["appeared"], each["unreached"]) for each in written()["events"]]
    assert events == [([], "b(float64)", ""), ([], "", "b(float64)")]


def test_time_is_the_same_in_the_page_and_in_the_queries_and_its_parts_add_up():
    built = kernel("a", sleep=0.05)
    waiting = {phase: cost._replace(seconds=cost.seconds + 1) for phase, cost in built.costs.items()}
    left_out = dict.fromkeys(("startup", "gc", "cache"), built.costs["lowering"])
    spans = [
        built._replace(costs=waiting | left_out),
        kernel("a", sleep=0.05, process=2),
        kernel("a", seconds=0.01, cache="memory"),
        *(kernel("twice", seconds=0.1) for _ in range(2)),
        kernel("loaded", seconds=0.02, cache="disk"),
        kernel("numba.helper", seconds=0.03),
    ]
    store(at(0, *spans))
    data = written()
    times = {each["name"]: each["time"][0] / data["unitsPerSecond"] for each in data["series"]}
    kernels = {"a": 0.25, "twice": 0.2, "loaded": 0.02, "helpers of numba": 0.03}
    assert {name: times[name] for name in kernels} == kernels
    assert times["Whole suite"] == 0.5
    assert [row["steady_seconds"] for row in query("suite_trend")] == [0.5]
    assert [row["steady_seconds"] for row in query("dearest_kernels")] == [0.25, 0.2, 0.03, 0.02]
    assert [row["steady_seconds"] for row in query("kernel_trend", kernel="twice", phase="typing")] == [0.04]

    phases = {each["name"]: times[each["name"]] for each in data["series"] if each["scope"] == "phase"}
    assert sum(phases.values()) == pytest.approx(0.5)
    assert {row["phase"]: row["steady_seconds"] for row in query("phase_trend")} == phases | {
        "gc": None,
        "startup": None,
    }
    assert sum(phase["time"][0] for phase in trend(data, "a")["phases"].values()) == 2500
    assert data["hits"] == [row["percent"] for row in query("cache_hit_rate")] == [33.3]


def test_compare_runs_counts_neither_loads_nor_workers_nor_another_setup():
    hits = [kernel("a", seconds=0.001, cache="memory") for _ in range(3)]
    store(
        at(0, kernel("a"), *hits, kernel("b"), kernel("c")),
        at(1, kernel("a"), kernel("a", process=2), kernel("b", work=1.5), kernel("c", cache="disk"), kernel("d")),
        at(2, kernel("a", work=2), environment={"python": "3.13.1"}),
    )
    rows = {row["kernel"]: (row["percent"], row["not_compared"]) for row in query("compare_runs", base="1", new="2")}
    assert rows == {"a": (0, None), "b": (50, None), "c": (None, "loaded from a cache"), "d": (None, "only in new")}
    [row] = [row for row in query("compare_runs", base="1", new="3") if row["kernel"] == "a"]
    assert row["percent"] is None
    assert row["not_compared"] == "other setup"
    assert {row["percent"] for row in query("compare_runs", base="1", new="1")} == {0}


def test_a_confirmed_slowdown_is_marked_once_with_its_phase():
    before, after = at(0, kernel("a")), at(1, kernel("a", sleep=2))
    store(before)
    store(after, at(2, kernel("a", sleep=2)), comparison=compare(before, after, samples=[after] * 3))
    assert [(event["at"], event["slower"]) for event in written()["events"]] == [
        (1, [{"name": "a", "phase": "typing"}])
    ]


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


def test_the_demo_history_has_a_step_with_its_reason(project, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k seven_points")
    script = ROOT / "dashboards" / "demo_history.py"
    subprocess.run([sys.executable, script, "demo", "--commits=2", "--tests=tests/test_stencil.py"], check=True)
    monkeypatch.chdir("demo")
    [event] = written()["events"]
    assert event["moves"][0]["name"] == "gpusim.stencil.laplace3d"
    assert event["accepted"][0]["reason"] == "The wider stencil is needed for accuracy"


def test_the_helpers_that_a_kernel_pulls_in_are_its_own_step_with_its_reason():
    small = kernel("lib.k", seconds=0.01)
    edited = kernel("lib.k", seconds=0.01, source="edited")
    history = [at(0, small), *(at(day, edited, kernel("numba.sort", seconds=0.46, parent=edited)) for day in (1, 2))]
    store(*history)
    # It was accepted before its commit was made, and no stored run names the file, as after a backfill.
    Path("b.json").write_text(accepted(history[0], Acceptance(when(1), history[0].info.commit, "sorts", ["lib.k"])))
    Path("pytest.ini").write_text("[pytest]\ncompile_timing_baseline = b.json")
    data = written()
    assert steps(data) == [(1, "lib.k")]
    assert trend(data, "lib.k")["work"] == trend(data, "lib.k")["time"] == [100, 4700, 4700]
    assert [(event["at"], each["reason"]) for event in data["events"] for each in event["accepted"]] == [(1, "sorts")]


def test_each_of_two_steps_in_a_row_gets_its_own_reason():
    history = [at(day, kernel("a", work=work)) for day, work in enumerate((1, 2, 4))]
    store(*history)
    notes = [Acceptance(when(day + 0.5), history[day].info.commit, f"after {day}", ["a"]) for day in (0, 1)]
    Path("b.json").write_text(accepted(history[0], *notes))
    events = written("--baseline", "b.json")["events"]
    assert [(event["at"], each["reason"]) for event in events for each in event["accepted"]] == [
        (1, "after 0"),
        (2, "after 1"),
    ]


def test_native_work_from_a_source_of_the_same_size_is_a_step():
    store(at(0, kernel("a", seconds=1, native=1)), at(1, kernel("a", seconds=1, native=3)))
    data = written()
    assert data["events"][0]["added"] == pytest.approx(0.8)
    assert trend(data, "a")["work"] == [10_000, 18_000]
    assert [row["native_allocations"] for row in query("suite_trend")] == [200_000, 600_000]
    [row] = query("compare_runs", base="1", new="2")
    assert (row["was_native"], row["now_native"]) == (200_000, 600_000)


def test_a_step_keeps_the_name_of_its_time():
    names_and_work = (("old", 1), ("old", 2), ("new", 2))
    store(*(at(day, kernel(name, work=work, source="same")) for day, (name, work) in enumerate(names_and_work)))
    assert steps(written()) == [(1, "old")]


def changed_at_random(kernels, rng):
    """Return the settings of some kernels after one commit, by name."""
    kernels = {name: dict(settings) for name, settings in kernels.items()}
    name = rng.choice(sorted(kernels))
    edit = rng.choice(["work", "native", "helpers", "times", "signatures", "rename", "all", "nothing"])
    if edit in ("work", "native"):
        kernels[name][edit] *= rng.choice([0.5, 1.03, 3])
    elif edit == "rename":
        kernels[f"{name}x"] = kernels.pop(name)
    elif edit == "all":
        for settings in kernels.values():
            settings["work"] *= 1.2
    elif edit != "nothing":
        kernels[name][edit] = rng.randint(1, 3)
    return kernels


def spans_of(kernels, rng):
    for name, each in kernels.items():
        fields = {key: each[key] for key in ("seconds", "work", "native", "source")} | {"slow": rng.uniform(0.8, 1.3)}
        for signature in [*range(each["signatures"]), *[0] * (each["times"] - 1)]:
            own = kernel(name, signature=f"(int{signature})", **fields)
            yield own
        for number in range(each["helpers"]):
            yield kernel(f"numba.{each['source']}{number}", seconds=0.1, parent=own)


@pytest.mark.parametrize("seed", range(15))
def test_a_step_has_the_kernel_and_the_size_that_the_gate_finds_between_its_two_commits(seed):
    rng = random.Random(seed)
    plain = {"work": 1, "native": 1, "helpers": 0, "times": 1, "signatures": 1}
    kernels = {name: {"seconds": rng.choice([0.05, 0.3]), "source": name, **plain} for name in "abcd"}
    history = []
    for day in range(12):
        history.append(at(day, *spans_of(kernels, rng)))
        kernels = changed_at_random(kernels, rng)
    store(*history)

    expected = {}
    for day in range(1, len(history)):
        for finding in compare(history[day - 1], history[day], basis=(Basis.COUNT, Basis.WORK)).findings:
            if finding.status in ("regressed", "improved"):
                name = "Whole suite" if finding.name == "all kernels" else finding.name
                expected.setdefault(day, []).append((name, round(finding.added_seconds, 6)))
    assert expected
    shown = {each["at"]: each for each in written()["events"] if each["moves"]}
    assert shown.keys() == expected.keys()
    for day, event in shown.items():
        assert len(event["moves"]) + event["more"] == len(expected[day])
        assert {(move["name"], round(move["added"], 6)) for move in event["moves"]} <= set(expected[day])
