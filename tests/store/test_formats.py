"""What a release wrote must open, whole, in every later one. Never rewrite a sample: add a folder for a new format."""

import itertools
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from generated import MAIN, baseline_text, blamed, kernel, read_back, run, ungated
from programs import cli

from pytest_compiletime.baselines import finish
from pytest_compiletime.baselines.lookup import Baselines
from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model import facts, notes
from pytest_compiletime.model.changes import EntryChange, GoneKernel
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.model.verdicts import Basis, Difference, ListedLine, Measured, Policy
from pytest_compiletime.report import formats
from pytest_compiletime.report.facts import sentence, sentences
from pytest_compiletime.store import baseline_files, database, runs
from pytest_compiletime.store.migrations import migrations

SAMPLES = Path(__file__).parents[1] / "formats"


def test_there_is_a_sample_of_every_format():
    assert {path.parent.name for path in SAMPLES.glob("*/timings.db")} == {str(n + 1) for n in range(database.FORMAT)}
    assert {path.parent.name for path in SAMPLES.glob("*/baseline.json")} == {
        str(n + 1) for n in range(baseline_files.FORMAT)
    }


@pytest.mark.parametrize("written_to", [False, True])
def test_format_1(tmp_path, written_to):
    shutil.copytree(SAMPLES / "1", tmp_path, dirs_exist_ok=True)
    path = tmp_path / "timings.db"
    if written_to:
        new = run(kernel("f"))
        assert finish.store(path, new, ungated(new))[0] == 4
    with database.reading(path) as db:
        stored, comparison = runs.load(db, 3), runs.load_comparison(db, 3)
        query = "SELECT test, compilations, cache_hits FROM test_times WHERE run_id = 3"
        assert db.execute(query).fetchall() == [("test_sample.py::test_outer", 2, 0)]
        query = "SELECT sum(seconds) FROM phase_times WHERE run_id = 3"
        assert db.execute(query).fetchone()[0] == pytest.approx(sum(s.self_seconds for s in stored.compilations))
    outer, inner = stored.compilations
    assert outer.kernel == "test_sample.outer"
    assert inner.signature == "(int64)"
    assert inner.parent_id == outer.id
    # Ids are part of the format: a change to them would orphan every saved kernel.
    assert inner.kernel_id == kernel("test_sample.inner", signature="(int64)").kernel_id
    assert "native_lowering" in [each.name for each in inner.passes]
    assert [build.kernel for build in stored.builds] == ["scene"]
    assert stored.tests[0].limits.threshold == 0.15
    assert comparison.verdict == "regressed"
    assert comparison.findings[0].name == "test_sample.inner"
    assert all("test_sample.inner" in formats.render(name, stored, comparison) for name in formats.FORMATS)
    for reference in map(Reference.parse, ("main", "baseline.json")):
        [base] = Baselines(path, tmp_path).load(reference).setups.values()
        assert [(each.reason, list(each.names)) for each in base.accepted] == [
            ("a longer sum", ["test_sample.inner"]),
            ("a longer sum", ["test_sample.outer"]),
        ]
        again = pipeline.compare(base, stored, Policy(), reference, evidence=pipeline.Stored())
        assert again.verdict == "pass"
        assert again.compared == 2


def test_format_2_of_the_database(tmp_path):
    path = shutil.copy(SAMPLES / "2" / "timings.db", tmp_path / "timings.db")
    with database.reading(path) as db:
        base, stored, comparison = runs.load(db, 1), runs.load(db, 2), runs.load_comparison(db, 2)
        query = "SELECT sum(native_allocations) FROM phase_times WHERE run_id = 2 AND phase NOT IN ('startup', 'gc')"
        assert db.execute(query).fetchone()[0] == sum(span.native_allocations for span in stored.compilations) > 0
    assert all(span.target for span in stored.compilations)
    assert list(stored.deselected) == ["test_sample.py::test_left_out"]
    assert [result.test for result in stored.tests if result.draws] == ["test_sample.py::test_draws"]
    assert comparison.policy == Policy(
        fail_on=("regressed",), net_threshold=0.5, ignore=("unused*",), basis=(Basis.COUNT, Basis.WORK)
    )
    assert comparison.compared_share == 1
    assert blamed(comparison, "tolerated") == [("test_sample.small", "new-signature")]
    again = pipeline.compare(take_snapshot(base), stored, comparison.policy, MAIN)
    assert again.verdict == comparison.verdict == "pass"
    assert again.net_seconds == pytest.approx(comparison.net_seconds, rel=0.01)


def test_format_3_of_the_database(tmp_path):
    path = shutil.copy(SAMPLES / "3" / "timings.db", tmp_path / "timings.db")
    with database.reading(path) as db:
        [span] = runs.load(db, 1).compilations
        assert db.execute("SELECT environment FROM run_info").fetchall() == [("Python 3.11",)]
    stored = notes.from_text(span.notes)
    assert notes.Arguments((("x", "int64"),)) in stored
    assert "    return x + 1" in {note.place.source for note in stored if isinstance(note, notes.Measured)}


@pytest.mark.parametrize("sample", ["1", "2"])
def test_an_upgrade_names_the_setup_of_each_old_run(sample):
    with database.reading(SAMPLES / sample / "timings.db") as db:
        assert db.execute("SELECT DISTINCT environment FROM run_info").fetchall() == [("Python 3.11",)]


def test_a_note_of_a_later_release_is_left_out():
    assert notes.from_text('[{"type": "Novel"}, {"type": "Missed", "reason": "why"}]') == [notes.Missed("why")]


def test_there_is_a_migration_for_every_format():
    with closing(sqlite3.connect(":memory:")) as empty:
        assert len(migrations.pending(database.with_utils(empty))) == database.FORMAT


def test_format_2_of_a_baseline_file():
    text = (SAMPLES / "2" / "baseline.json").read_text(encoding="utf-8")
    setups = baseline_files.from_text(text, "baseline.json")
    plain, traced = setups["Python 3.11, Linux x86_64"], setups["Python 3.11, Linux x86_64, coverage"]
    assert sorted((each.reason, *each.names) for each in plain.accepted) == [
        ("a longer sum", "test_sample.total"),
        ("a new kernel", "test_sample.scaled"),
    ]
    assert plain.tests == [f"test_sample.py::test_{name}" for name in ("floats", "ints", "scaled")]
    totals = [entry for entry in plain.entries.values() if entry.name == "test_sample.total"]
    assert [entry.members[0].outdated for entry in totals] == [False, True]
    assert {entry.members[0].interference for entry in traced.entries.values()} == {Interference.TRACER}
    assert baseline_files.to_text(setups, text) == text


def verdicts(folder):
    """Gate each released run against each released baseline."""
    found = []
    for baseline in ("main", "baseline.json"):
        for number in (1, 2, 3):
            done = cli("export", number, "--db", folder / "timings.db", "--baseline", baseline)
            found.append(json.loads(done.stdout))
    return found


UPGRADE = """
import os, pathlib, signal, sqlite3, sys
from pytest_compiletime.model.references import Reference
from pytest_compiletime.baselines.lookup import Baselines

steps_left = int(sys.argv[1])

def step(*_):
    global steps_left
    steps_left -= 1
    if steps_left == 0:
        os.kill(os.getpid(), signal.SIGKILL)

def watch(event, args):
    if event == "os.rename":
        step()

def connect(*args, real=sqlite3.connect, **kwargs):
    db = real(*args, **kwargs)
    db.set_trace_callback(lambda sql: sql.lstrip().startswith(("DROP", "UPDATE", "COMMIT")) and step())
    return db

baselines = Baselines(pathlib.Path("timings.db"), pathlib.Path())
loaded = {each: baselines.load(each).setups for each in map(Reference.parse, ("main", "baseline.json"))}
sys.addaudithook(watch)
sqlite3.connect = connect
for reference, setups in loaded.items():
    baselines.write(reference, setups)
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
def test_an_upgrade_changes_no_verdict_and_a_kill_at_any_step_of_it_loses_nothing(project):
    shutil.copytree(SAMPLES / "1", project.path, dirs_exist_ok=True)
    released = {path.name: path.read_bytes() for path in (SAMPLES / "1").iterdir()}
    setups = baseline_files.read(project.path / "baseline.json")
    before = verdicts(project.path)
    assert {"improved"} == {finding["status"] for each in before for finding in each["findings"]}
    assert all((project.path / name).read_bytes() == data for name, data in released.items())

    for steps in itertools.count(1):
        shutil.copytree(SAMPLES / "1", project.path, dirs_exist_ok=True)
        status = subprocess.run([sys.executable, "-c", UPGRADE, str(steps)], cwd=project.path).returncode
        assert verdicts(project.path) == before
        assert baseline_files.read(project.path / "baseline.json") == setups
        if status != -signal.SIGKILL:
            break
    assert (status, steps > 3) == (0, True)
    assert json.loads((project.path / "baseline.json").read_text())["format"] == 2


def test_a_released_run_loses_nothing_on_its_way_through_the_model(tmp_path):
    sample = shutil.copy(SAMPLES / "1" / "timings.db", tmp_path / "sample.db")
    with database.reading(sample) as source, database.writing(tmp_path / "copy.db") as copy:
        for number in (1, 2, 3):
            runs.add(copy, runs.load(source, number))
            runs.set_comparison(copy, number, runs.load_comparison(source, number), sentence)
            assert runs.load_comparison(copy, number) == runs.load_comparison(source, number)
        for query in (
            "SELECT info, modules FROM runs",
            "SELECT code, calls, inherited, conditions, origin, pace, readings FROM spans",
            *(f"SELECT * FROM {table}" for table in ("tests", "costs", "test_times", "phase_times", "pass_times")),
        ):
            assert Counter(copy.execute(query)) == Counter(source.execute(query)), query


@pytest.mark.parametrize(
    ("record", "stored_order"),
    [
        (Measured, "before after extra"),
        (ListedLine, "file line source baseline_seconds added_seconds is_new construct"),
        (Difference, "what before after"),
        (EntryChange, "standing before added phases uncompared gone"),
        (GoneKernel, "name signature compiler function"),
        (facts.Upgrade, "package before after"),
    ],
)
def test_a_record_that_is_stored_as_a_list_keeps_the_order_of_its_fields(record, stored_order):
    assert list(record._fields) == stored_order.split()


def test_work_under_a_tool_that_this_release_does_not_know_is_not_compared():
    text = baseline_text(run(kernel("f", interference=Interference.PROFILER)))
    base = read_back(text.replace("a profiler", "a sampler"))
    result = pipeline.compare(base, run(kernel("f", work=2, size=1)), Policy(), MAIN, evidence=pipeline.Stored())
    assert result.findings == []
    assert "an unknown tool" in " ".join(sentences(result.notes))
