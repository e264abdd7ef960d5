"""Finding a baseline, and saving one."""

import pytest
from desk import Desk
from generated import MAIN, baseline_text, blamed, build, kernel, read_back, run, ungated

from pytest_compiletime.baselines import save
from pytest_compiletime.baselines.lookup import Baselines
from pytest_compiletime.commands import prune
from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.runs import Limits
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.model.verdicts import Policy
from pytest_compiletime.report.facts import sentences
from pytest_compiletime.store import database, named, runs

A, B = "t.py::a", "t.py::b'; DROP TABLE runs; --é"


def sample():
    f = kernel("f", A, calls=("g",))
    return run(f, kernel("g", A, parent=f), kernel("h", B), build("scene", B), limits={A: Limits(0.2, ignore=("x",))})


def test_an_unknown_baseline_lists_those_that_exist(tmp_path):
    store = Baselines(tmp_path / "t.db", tmp_path)
    with database.writing(store.db) as db:
        named.point_to(db, "main", runs.add(db, sample()))
    store.write(Reference.parse("kept.json"), {"a setup": take_snapshot(sample())})
    (tmp_path / "package.json").write_text("{}")
    with pytest.raises(UserError, match=r"These exist: main, kept\.json\. "):
        store.load(Reference.parse("mian"))


def test_a_file_gates_as_its_run_does():
    base = read_back(baseline_text(sample()))
    assert pipeline.compare(base, sample(), Policy(threshold=0.001, min_delta=0.0002), MAIN).findings == []
    assert blamed(pipeline.compare(base, run(kernel("h", B, work=2), filters="-k b"), Policy(), MAIN)) == [
        ("h", "more-work")
    ]


def test_saving_again_changes_only_the_lines_that_moved(project):
    desk = Desk(project.path)
    desk.save(run(*(kernel(f"f{i}", f"t.py::t{i}") for i in range(20))))
    old = desk.file.read_text()
    desk.save(run(*(kernel(f"f{i}", f"t.py::t{i}", work=2 if i == 7 else 1.002, slow=1.1) for i in range(19, -1, -1))))
    new = desk.file.read_text()
    changed = [now for was, now in zip(old.splitlines(), new.splitlines(), strict=True) if was != now]
    assert len(changed) == 2
    assert '"run"' in changed[0]
    assert '"t.py::t7"' in changed[1]


@pytest.mark.parametrize(
    ("info", "refused"), [({"status": "interrupted"}, "cut short"), ({"tests_failed": 1}, "tests failed")]
)
def test_a_run_that_may_lack_compilations_is_not_saved(info, refused):
    new = run(kernel("f", A), **info)
    assert refused in save.refusal(new, ungated(new))


@pytest.mark.parametrize(
    ("info", "tests"),
    [({}, [A]), ({"paths": ["t.py"]}, [A]), ({"paths": ["t.py::a"]}, [A, B]), ({"filters": "-k a"}, [A, B])],
)
def test_a_deleted_test_leaves_a_baseline_and_a_deselected_one_stays(project, info, tests):
    desk = Desk(project.path)
    desk.save(run(kernel("f", A), kernel("g", B)))
    desk.save(run(kernel("f", A), **info))
    [saved] = desk.setups().values()
    assert list(saved.tests) == tests
    assert sorted(entry.name for entry in saved.entries.values()) == ["f", "g"][: len(tests)]


@pytest.mark.parametrize("name", ["tests/", "tests", "tests/test_a.py", "./unit", "t.py::a"])
def test_a_name_that_looks_like_a_path_is_refused(project, name):
    (project.path / "tests").mkdir()
    project.write(**{"tests/test_a": ""})
    with pytest.raises(UserError, match="looks like a path for pytest"):
        Desk(project.path, name).save(sample())
    with pytest.raises(UserError, match="looks like a path for pytest"):
        Desk(project.path, name).gate(sample())


@pytest.mark.parametrize("name", ["release/2.0", "ci"])
def test_other_names_may_have_a_slash_or_be_a_folder(project, name):
    (project.path / "ci").mkdir()
    assert Desk(project.path, name).save(sample()).saved


def test_a_branch_stands_for_its_last_run_that_did_not_fail_in_this_setup(project):
    def commit():
        project.git("commit", "-qm", "Change", "--allow-empty")
        return {"commit": project.git("rev-parse", "HEAD"), "dirty": False}

    project.git("init", "-q", "-b", "main")
    desk = Desk(project.path, "git:main")
    first = commit()
    desk.gate(run(kernel("f"), **first))
    desk.gate(run(kernel("f", work=5, interference=Interference.TRACER), **first))
    desk.gate(run(kernel("f", work=5), environment={"python": "3.12.0"}, **first))
    for behind in ("1 commit behind", "2 commits behind", "3 commits behind"):
        verdict = desk.gate(run(kernel("f", work=2), **commit()))
        assert blamed(verdict) == [("f", "more-work")]
        assert sentences(verdict.notes) == [f"the baseline's run is {behind} the merge base with main"]
    prune.prune(desk.baselines.db, keep=0)
    assert blamed(desk.gate(run(kernel("f", work=2), **commit()))) == [("f", "more-work")]


def test_a_save_keeps_a_signature_that_a_skipped_test_may_need(project):
    desk = Desk(project.path)
    f, wide = kernel("lib.f", A), kernel("lib.f", A, signature="(int8)")
    desk.save(run(f, wide, tests=[A, B]))
    assert desk.save(run(f, outcomes={B: "skipped"})).kept_tests == 1
    assert desk.gate(run(f, wide._replace(test=B))).findings == []
    assert blamed(desk.gate(run(f, wide, tests=[A, B]))) == [("lib.f", "new-signature")]
