"""Merges of a baseline file that the team's state machine does not come across."""

import shutil
import subprocess
from pathlib import Path

import pytest
from desk import Desk
from generated import blamed, kernel, run

from pytest_compiletime.commands import resolve
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.store import database, runs
from pytest_compiletime.store.format2 import layout

SAMPLE = run(kernel("f"), kernel("g", "t.py::b"))
FORMAT_1 = Path(__file__).parents[1] / "formats" / "1"


def merge(desk, ours, theirs):
    """Make two changes to the file as it is now, and have git merge them. Return whether that was clean."""
    base = desk.file.read_bytes()
    for name, change in (("ours", ours), ("theirs", theirs)):
        change()
        desk.file.replace(name)
        desk.file.write_bytes(base)
    merged = subprocess.run(["git", "merge-file", "-p", "ours", desk.file, "theirs"], capture_output=True)
    desk.file.write_bytes(merged.stdout)
    return merged.returncode == 0


def accepting(desk, *spans, reason="worth it"):
    return lambda: (desk.gate(run(*spans)), desk.accept(reason=reason))


@pytest.mark.parametrize("slots", [(1, 2), (2, 1), (1000, 999)])
def test_a_kernel_that_both_branches_add_is_gated_by_the_side_that_has_its_code(project, monkeypatch, slots):
    desk = Desk(project.path)
    desk.save(SAMPLE)
    places = iter(slots)
    monkeypatch.setattr(layout, "slot_for", lambda records: next(places))
    old, edited = kernel("lib.n", "t.py::n"), kernel("lib.n", "t.py::n", work=3, source="edited")
    assert merge(desk, accepting(desk, *SAMPLE.compilations, old), accepting(desk, *SAMPLE.compilations, edited))
    assert desk.gate(run(*SAMPLE.compilations, edited)).findings == []
    again = kernel("lib.n", "t.py::n", work=4, source="edited again")
    assert blamed(desk.gate(run(*SAMPLE.compilations, again))) == [("lib.n", "more-work")]


def test_a_save_that_drops_the_last_kernel_merges_with_an_accept_of_its_neighbour(project):
    desk = Desk(project.path)
    desk.save(SAMPLE)
    assert merge(
        desk, lambda: desk.save(run(kernel("f"))), accepting(desk, kernel("f", work=2), kernel("g", "t.py::b"))
    )
    assert desk.gate(run(kernel("f", work=2))).findings == []


def test_a_branch_that_still_writes_format_1_is_resolved_against_an_upgraded_file(project):
    desk = Desk(project.path)
    with database.reading(shutil.copy(FORMAT_1 / "timings.db", project.path / "old.db")) as db:
        released = runs.load(db, 3)
    text = (FORMAT_1 / "baseline.json").read_text(encoding="utf-8")
    desk.file.write_text(text, encoding="utf-8")
    project.git("init", "-q", "-b", "main")
    project.git("add", "b.json")
    project.git("commit", "-qm", "Start")
    project.git("checkout", "-qb", "old")
    note = '{"when":"2026-01-01","commit":null,"reason":"from the old release","names":[]},'
    desk.file.write_text(text.replace('"accepted": [', f'"accepted": [\n  {note}'), encoding="utf-8")
    project.git("commit", "-qam", "Accept")
    project.git("checkout", "-q", "main")
    desk.save(released)
    project.git("commit", "-qam", "Upgrade")
    with pytest.raises(subprocess.CalledProcessError):
        project.git("merge", "-q", "old")
    resolve.resolve(desk.file, lambda: released)
    assert desk.reasons() >= {"a longer sum", "from the old release"}
    assert desk.gate(released).verdict == "pass"


def test_two_branches_that_fill_one_slot_conflict_and_are_resolved(project, monkeypatch):
    monkeypatch.setattr(layout, "slot_for", lambda records: 7)
    desk = Desk(project.path)
    desk.save(SAMPLE)
    added = {side: kernel(f"lib.{side}", f"t.py::{side}") for side in ("ours", "theirs")}
    assert not merge(desk, *(accepting(desk, *SAMPLE.compilations, new, reason=side) for side, new in added.items()))
    desk.file.write_bytes(desk.file.read_bytes().replace(b"\n", b"\r\n"))

    both = run(*SAMPLE.compilations, *added.values())
    with pytest.raises(UserError, match="left as it is"):
        resolve.resolve(desk.file, lambda: run(*both.compilations, tests_failed=1))
    resolve.resolve(desk.file, lambda: both)
    verdict = desk.gate(both)
    assert (verdict.compared, verdict.new_tests, desk.reasons()) == (4, [], {"ours", "theirs", resolve.REASON})
    with pytest.raises(UserError, match="has no merge conflict"):
        resolve.resolve(desk.file, lambda: both)


def test_the_command_resolves_a_real_conflict(project):
    test = (
        "def test_scene(compile_timer):\n    with compile_timer.build('scene'):\n        [str(i) for i in range({})]\n"
    )
    desk = Desk(project.path)
    project.write(test_scene=test.format(300_000))
    project.run("--compile-timing-save=b.json")

    def grow(size):
        project.write(test_scene=test.format(size))
        project.run("--compile-timing-baseline=b.json", "--compile-timing-min-delta=1ms")
        desk.accept(reason=f"{size} objects")

    assert not merge(desk, lambda: grow(600_000), lambda: grow(900_000))
    project.write(test_scene=test.format(1_200_000))
    assert "compiletime resolve" in project.run("--compile-timing-baseline=b.json").text
    done = project.compiletime("resolve", "b.json", "--", "test_scene.py")
    assert "Resolved b.json, and kept 2 reasons. scene: at most" in done.text
    assert project.run("--compile-timing-baseline=b.json", "--compile-timing-min-delta=1ms").report["findings"] == []


@pytest.mark.parametrize("shared", ["numba.sort", "lib.callee"])
def test_one_branch_stops_needing_what_the_other_begins_to_need_and_their_merge_passes(project, shared):
    def suite(*callers):
        spans = []
        for name in "ab":
            calls = [shared] if name in callers and shared.startswith("lib") else []
            work = 1.5 if name in callers else 1
            spans.append(kernel(f"lib.{name}", f"t.py::{name}", work=work, source=f"{name} {work}", calls=calls))
            if callers[:1] == (name,):
                spans.append(kernel(shared, f"t.py::{name}", 2, parent=spans[-1]))
        return run(*spans)

    def accept_and_commit(*callers):
        desk.gate(suite(*callers))
        assert desk.accept().ret == 0
        project.git("commit", "-qam", "Accept")

    desk = Desk(project.path)
    desk.save(suite("a"))
    project.git("init", "-q", "-b", "main")
    project.git("add", "b.json")
    project.git("commit", "-qm", "Start")
    project.git("checkout", "-qb", "one")
    accept_and_commit()
    # On that branch alone, the cost is new to whichever kernel brings it back.
    for caller in "ab":
        assert desk.gate(suite(caller)).findings[0].added_seconds == pytest.approx(2.1)
    project.git("checkout", "-q", "main")
    accept_and_commit("a", "b")
    project.git("merge", "-q", "--no-edit", "one")
    assert desk.gate(suite("b")).verdict == "pass"
