"""Finding a baseline, saving one, and accepting a change into one."""

import pytest
from generated import MAIN, blamed, build, kernel, run, ungated

from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Limits, RunStatus
from pytest_compiletime.model.snapshots import Acceptance
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.store import baseline_files, database, named, runs
from pytest_compiletime.workflows import saving
from pytest_compiletime.workflows.accept import amended
from pytest_compiletime.workflows.baselines import Baselines

A, B = "t.py::a", "t.py::b'; DROP TABLE runs; --é"
NOTE = Acceptance("2026-01-02", None, "worth it", ())


def sample():
    f = kernel("f", A, calls=("g",))
    return run(f, kernel("g", A, parent=f), kernel("h", B), build("scene", B), limits={A: Limits(0.2, ignore=("x",))})


def test_an_unknown_baseline_lists_those_that_exist(tmp_path):
    store = Baselines(tmp_path / "t.db", tmp_path)
    with database.writing(store.db) as db:
        named.point_to(db, "main", runs.add(db, sample()))
    store.write(Reference.parse("kept.json"), take_snapshot(sample()))
    (tmp_path / "package.json").write_text("{}")
    with pytest.raises(UserError, match=r"These exist: main, kept\.json\. "):
        store.load(Reference.parse("mian"))


def test_a_file_gates_as_its_run_does():
    base = baseline_files.from_text(baseline_files.to_text(take_snapshot(sample())), "b.json")
    assert pipeline.compare(base, sample(), Policy(threshold=0.001, min_delta=0.0002), MAIN).findings == []
    assert blamed(pipeline.compare(base, run(kernel("h", B, work=2), filters="-k b"), Policy(), MAIN)) == [
        ("h", "more-work")
    ]


def test_saving_again_changes_only_the_lines_that_moved():
    first = take_snapshot(run(*(kernel(f"f{i}", f"t.py::t{i}") for i in range(20))))
    again = [kernel(f"f{i}", f"t.py::t{i}", work=2 if i == 7 else 1.002, slow=1.1) for i in reversed(range(20))]
    old = baseline_files.to_text(first)
    new = baseline_files.to_text(saving.with_small_diff(baseline_files.from_text(old, "b"), take_snapshot(run(*again))))
    changed = [now for was, now in zip(old.splitlines(), new.splitlines(), strict=True) if was != now]
    assert len(changed) == 2
    assert '"run"' in changed[0]
    assert '"f7"' in changed[1]


@pytest.mark.parametrize(
    ("info", "refused"),
    [
        ({}, None),
        ({"paths": ["t.py"]}, None),
        ({"paths": ["t.py::a"]}, "leaves out 1"),
        ({"filters": "-k a"}, "leaves out 1"),
        ({"status": "interrupted"}, "cut short"),
        ({"tests_failed": 1}, "tests failed"),
    ],
)
def test_a_deleted_test_may_leave_a_baseline_but_a_deselected_one_may_not(info, refused):
    new = run(kernel("f", A), **info)
    reason = saving.refusal(new, ungated(new), take_snapshot(sample()))
    assert reason is None if refused is None else refused in reason


def test_accept_takes_the_named_kernel_with_its_helpers_and_nothing_else():
    base = take_snapshot(run(kernel("lib.f"), kernel("lib.g"), kernel("lib.creep")))
    f = kernel("lib.f", work=2)
    new = run(f, kernel("numba.sort", parent=f), kernel("lib.g", work=2), kernel("lib.creep", work=1.08))
    findings = pipeline.compare(base, new, Policy(), MAIN).findings
    one = amended(base, take_snapshot(new), findings, ["f"], NOTE)
    assert blamed(pipeline.compare(one, new, Policy(), MAIN)) == [("lib.g", "more-work")]
    assert one.accepted == [NOTE._replace(names=["lib.f"])]
    every = amended(base, take_snapshot(new), findings, [], NOTE)
    assert pipeline.compare(every, new, Policy(), MAIN).verdict == "pass"
    assert [key for key in base.entries if every.entries[key] is base.entries[key]] == [kernel("lib.creep").kernel_id]
    with pytest.raises(UserError, match=r"names nothing.*lib\.f"):
        amended(base, take_snapshot(new), findings, ["nope"], NOTE)
    cut = take_snapshot(new._replace(info=new.info._replace(status=RunStatus.INTERRUPTED)))
    with pytest.raises(UserError, match="cut short"):
        amended(base, cut, findings, [], NOTE)


def test_a_run_passes_once_its_new_tests_are_accepted():
    old, new = kernel("lib.f", A), kernel("lib.g", B)
    base = run(old, kernel("numba.power", A, parent=old))
    more = run(*base.compilations, new, kernel("numba.power", B, parent=new))
    accepted = amended(take_snapshot(base), take_snapshot(more), [], [], NOTE)
    assert pipeline.compare(accepted, more, Policy(), MAIN).findings == []
