"""What `accept` takes, what it leaves, and which file it changes."""

import shutil

import pytest
from desk import Desk
from generated import blamed, build, kernel, run
from programs import cli

from pytest_compiletime.model.spans import Interference
from pytest_compiletime.report.facts import sentences

A, B, C = "t.py::a", "t.py::b", "t.py::c"
ONLY_A = {"filters": "-k a", "left_out": [B]}


@pytest.fixture
def desk(project):
    return Desk(project.path)


def said(result):
    return " ".join((result.stdout + result.stderr).split())


def test_a_named_kernel_is_taken_with_its_helpers_and_nothing_else(desk):
    desk.save(run(kernel("lib.f"), kernel("lib.g"), kernel("lib.creep")))
    f = kernel("lib.f", work=2)
    new = (f, kernel("numba.sort", parent=f), kernel("lib.g", work=2), kernel("lib.creep", work=1.08))
    desk.gate(run(*new))
    assert "names nothing in that run; choose from: lib.f, lib.g" in said(desk.accept("nope"))
    assert "not taken, still a regression: lib.g(float64)" in said(desk.accept("f"))
    assert blamed(desk.gate(run(*new))) == [("lib.g", "more-work")]
    assert desk.accept().ret == 0
    assert desk.gate(run(*new)).verdict == "pass"
    assert blamed(desk.gate(run(*new[:3], kernel("lib.creep", work=1.16)))) == [("lib.creep", "more-work")]


def test_the_diff_says_which_function_from_what_to_what_and_why(desk):
    desk.save(run(kernel("lib.f"), kernel("lib.g")))
    before = desk.file.read_text().splitlines()
    desk.gate(run(kernel("lib.f", work=2), kernel("lib.g", slow=1.1)))
    desk.accept(reason="a wider stencil")
    after = desk.file.read_text().splitlines()
    added = [line for line in after if line not in before]
    assert len([line for line in before if line not in after]) == 1
    assert '{"reason":"a wider stencil","change":"200 ms -> 400 ms"' in added[1]
    assert after[after.index(added[0]) - 1].startswith('  {"name":"lib.f","signature":"(float64)"')


def test_a_dry_run_prints_the_same_and_writes_nothing(desk):
    desk.save(run(kernel("lib.f")))
    desk.gate(run(kernel("lib.f", work=2), kernel("lib.g", B)))
    before = desk.file.read_bytes()
    shown = said(desk.accept("--dry-run"))
    assert desk.file.read_bytes() == before
    assert shown == said(desk.accept()).replace("Accepted", "Would accept") + " Nothing was written."
    assert "1 new test: t.py::b compiled by new tests: lib.g(float64)" in shown


@pytest.mark.timed
@pytest.mark.parametrize(("slow", "word"), [(1.7, "a notice"), (4, "unconfirmed")])
def test_time_that_nothing_confirmed_is_never_taken(desk, slow, word):
    others = [kernel(f"lib.k{n}") for n in range(6)]
    desk.save(run(kernel("lib.f"), kernel("lib.noisy"), *others))
    desk.gate(run(kernel("lib.f"), kernel("lib.noisy", slow=slow), *others))
    assert "only suspects and notices" in said(desk.accept())
    assert "only looked slower" in said(desk.accept("noisy"))
    desk.gate(run(kernel("lib.f", work=2), kernel("lib.noisy", slow=slow), *others))
    assert f"not taken, {word}: lib.noisy" in said(desk.accept())
    [snapshot] = desk.setups().values()
    assert snapshot.entries[kernel("lib.noisy").kernel_id].members[0].seconds == pytest.approx(0.2)


def test_a_gain_is_taken_with_the_regression_that_it_paid_for(desk):
    desk.save(run(kernel("lib.f", work=2), kernel("lib.g")))
    traded = (kernel("lib.f"), kernel("lib.g", work=2))
    assert desk.gate(run(*traded), net_threshold=0.03).verdict == "pass"
    desk.accept()
    assert desk.gate(run(*traded), net_threshold=0.03).findings == []


def closure(test, **fields):
    return kernel("lib.make.<locals>.power", test, variant=test[-1], **fields)


def test_a_run_passes_once_its_new_tests_are_accepted(desk):
    old, new = kernel("lib.f", A), kernel("lib.g", B)
    base = (old, kernel("numba.power", A, parent=old), closure(A))
    desk.save(run(*base))
    more = (*base, new, kernel("numba.power", B, parent=new), closure(B), closure(C, work=3), build("scene", C))
    desk.gate(run(*more))
    desk.accept()
    again = desk.gate(run(*more))
    assert (again.findings, again.new_tests, again.stale) == ([], [], [])


def test_a_new_test_that_ran_alone_adds_to_what_the_others_compile(desk):
    same = [kernel("lib.make.<locals>.power", test) for test in (A, B, C)]
    desk.save(run(*same[:2]))
    desk.gate(run(same[2], filters="-k c", left_out=[A, B]))
    desk.accept()
    assert desk.gate(run(*same)).findings == []
    assert blamed(desk.gate(run(*same, kernel("lib.make.<locals>.power", A)))) == [
        ("lib.make.<locals>.power", "recompiled")
    ]


@pytest.mark.parametrize(
    "suite",
    [
        lambda **edit: [closure(A, **edit), closure(B, **edit)],
        lambda **edit: [kernel("lib.f", A, **edit), kernel("lib.f", B, signature="(int8)", **edit)],
        lambda **edit: [kernel("lib.f", A, **edit), kernel("lib.caller", B, calls=("lib.f",), size=edit.get("work"))],
    ],
    ids=["closures", "signatures", "a caller"],
)
def test_what_a_narrowed_run_did_not_reach_waits_for_the_next_accept(desk, suite):
    desk.save(run(*suite()))
    grown = suite(work=3, source="edited")
    desk.gate(run(grown[0], **ONLY_A))
    assert "not gated until accepted again" in said(desk.accept())
    whole = desk.gate(run(*grown))
    assert (whole.verdict, whole.findings) == ("pass", [])
    assert "accepted from a run that did not reach them" in " ".join(sentences(whole.notes))
    assert whole.stale
    assert desk.accept().ret == 0
    whole = desk.gate(run(*grown))
    assert (whole.findings, whole.notes, whole.stale) == ([], [], [])
    assert blamed(desk.gate(run(suite(work=3, source="edited")[0], suite(work=9, source="edited")[1])))


def test_a_signature_that_a_narrowed_run_dropped_may_still_serve_another_test(desk):
    f, wide, g = kernel("lib.f", A), kernel("lib.f", A, signature="(int8)"), kernel("lib.g", B)
    desk.save(run(f, wide, g))
    assert blamed(desk.gate(run(f, **ONLY_A)), "improved") == [("lib.f", "dropped")]
    assert not desk.gate(run(f, **ONLY_A)).stale
    assert "others may need it" in said(desk.accept())
    desk.accept("f")
    assert desk.gate(run(f, g)).findings == []
    assert desk.gate(run(f, wide._replace(test=B), g)).findings == []
    assert blamed(desk.gate(run(f, wide, g))) == [("lib.f", "new-signature")]
    assert cli("compare", "b.json", "b.json").ret == 0


def test_moved_tests_change_no_line_that_was_not_accepted(desk):
    desk.save(run(kernel("lib.f", A), kernel("lib.g", B), build("scene", B)))
    before = desk.file.read_text().splitlines()
    moved = (kernel("lib.f", f"unit/{A}", work=2), kernel("lib.g", f"unit/{B}"), build("scene", f"unit/{B}"))
    desk.gate(run(*moved))
    desk.accept()
    assert len(set(before) - set(desk.file.read_text().splitlines())) == 1
    assert desk.gate(run(*moved)).findings == []


def test_a_run_that_did_not_pass_is_refused(desk):
    desk.save(run(kernel("lib.f")))
    desk.gate(run(kernel("lib.f", work=2), status="interrupted"))
    assert "cut short or had failing tests" in said(desk.accept())


def traced(name, test=A, **fields):
    return kernel(name, test, interference=Interference.TRACER, **fields)


def test_a_run_from_another_setup_is_added_beside_the_figures_that_it_was_compared_with(desk):
    desk.save(run(kernel("lib.f", A), kernel("lib.g", B)))
    plain = desk.setups()
    desk.gate(run(traced("lib.f", work=3), **ONLY_A))
    assert "leaves out tests such as t.py::b" in said(desk.accept())
    desk.gate(run(traced("lib.f", work=3), traced("lib.g", B, work=3)))
    assert "with it the regression in lib.g" in said(desk.accept("f"))
    assert "as the new setup Python 3.11, Linux x86_64, coverage" in said(desk.accept())
    assert desk.gate(run(traced("lib.f", work=3), traced("lib.g", B, work=3))).verdict == "pass"
    assert {name: desk.setups()[name] for name in plain} == plain


@pytest.mark.parametrize("databases", [("--db", "ci"), ("--db", "ci/3.11.db", "--db", "ci/3.12.db")])
def test_the_databases_of_a_matrix_are_taken_at_once(project, desk, databases):
    def job(python, work):
        return run(kernel("lib.f", work=work), environment={"python": f"{python}.0"})

    for python in ("3.11", "3.12", "3.13"):
        desk.save(job(python, 1))
    for python in ("3.11", "3.12"):
        Desk(project.path, db=project.path / "ci" / f"{python}.db").gate(job(python, 2))
    assert "put --db before each" in said(cli("accept", "--reason", "x", "--db", "ci/3.11.db", "ci/3.12.db"))
    done = cli("accept", "f", "--reason", "x", *databases)
    assert "These setups are left as they are: Python 3.13, Linux x86_64." in said(done)
    assert [desk.gate(job(python, 2)).verdict for python in ("3.11", "3.12", "3.13")] == ["pass", "pass", "regressed"]


def test_nothing_is_written_if_one_database_is_refused(project, desk):
    desk.save(run(kernel("lib.f")))
    before = desk.file.read_bytes()
    Desk(project.path, db=project.path / "ci" / "a.db").gate(run(kernel("lib.f", work=2)))
    Desk(project.path, db=project.path / "ci" / "b.db").gate(run(kernel("lib.f", work=2), tests_failed=1))
    assert "b.db was cut short or had failing tests" in said(cli("accept", "--reason", "x", "--db", "ci"))
    assert desk.file.read_bytes() == before


@pytest.mark.parametrize("in_git", [False, True])
@pytest.mark.parametrize("typed_in", [".", "pkg", "pkg/deep", "other"])
def test_in_a_monorepo_the_runs_own_file_is_changed(project, monkeypatch, in_git, typed_in):
    if in_git:
        project.git("init", "-q")
    (project.path / "pkg" / "deep").mkdir(parents=True)
    desks = {name: Desk(project.path / name) for name in (".", "pkg", "other")}
    for each in desks.values():
        each.save(run(kernel("lib.f")))
    desks["pkg"].gate(run(kernel("lib.f", work=2)))
    monkeypatch.chdir(typed_in)
    assert desks["pkg"].accept().ret == 0
    assert [name for name, each in desks.items() if each.reasons()] == ["pkg"]


def test_a_database_from_ci_changes_the_file_in_this_checkout(project, tmp_path):
    project.git("init", "-q")
    for name in (".", "pkg"):
        Desk(project.path / name).save(run(kernel("lib.f")))
    shutil.copytree(project.path, tmp_path / "runner")
    on_runner = Desk(tmp_path / "runner" / "pkg")
    on_runner.gate(run(kernel("lib.f", work=2)))
    Desk(project.path / "pkg").save(run(kernel("lib.f")))
    assert "Accepted into pkg/b.json" in said(on_runner.accept())
    assert [bool(each.reasons()) for each in (Desk(project.path), Desk(project.path / "pkg"), on_runner)] == [
        False,
        True,
        False,
    ]


def test_another_projects_file_is_never_changed(project, tmp_path):
    Desk(project.path).save(run(kernel("other.g", "u.py::a")))
    elsewhere = Desk(tmp_path, db=tmp_path / "t.db")
    elsewhere.save(run(kernel("lib.f")))
    elsewhere.gate(run(kernel("lib.f", work=2)))
    elsewhere.file.unlink()
    assert "found no b.json that belongs to the project of run 2" in said(elsewhere.accept())


def test_closures_that_differ_in_their_values_pass_after_one_of_them_is_accepted(desk):
    def closures(edit, work):
        return [kernel("lib.make.<locals>.power", test, source=f"{edit} {test}", work=work) for test in (A, B, C)]

    desk.save(run(*closures("old", 1)))
    desk.gate(run(closures("new", 3)[0], filters="-k a", left_out=[B, C]))
    desk.accept("power")
    assert desk.gate(run(*closures("new", 3))).findings == []
    desk.accept()
    assert len(blamed(desk.gate(run(*closures("newer", 5))))) == 3


def test_an_old_run_does_not_undo_what_was_accepted_since(project, desk):
    desk.save(run(kernel("lib.f"), kernel("lib.g")))
    desk.gate(run(kernel("lib.f", work=2), kernel("lib.g")))
    colleague = Desk(project.path, db=project.path / "theirs.db")
    colleague.gate(run(kernel("lib.f"), kernel("lib.g", work=2)))
    colleague.accept()
    assert "not taken, changed in the baseline since the run: lib.g" in said(desk.accept())
    assert "the baseline of lib.g has changed since that run" in said(desk.accept())
    assert "from run 2: lib.g" in said(desk.accept("--baseline", "b.json", "--dry-run"))
    assert desk.gate(run(kernel("lib.f", work=2), kernel("lib.g", work=2))).findings == []


def test_a_new_tests_kernel_that_is_named_brings_its_helpers(desk):
    desk.save(run(kernel("lib.f")))
    new = kernel("lib.n", B)
    more = (kernel("lib.f"), new, kernel("numba.sort", B, parent=new))
    desk.gate(run(*more))
    assert desk.accept("lib.n(float64)").ret == 0
    assert desk.gate(run(*more)).findings == []


def test_runs_of_one_setup_from_two_commits_are_refused(project, desk):
    desk.save(run(kernel("lib.f")))
    for commit, work in (("a", 2), ("b", 3)):
        Desk(project.path, db=project.path / "ci" / f"{commit}.db").gate(run(kernel("lib.f", work=work), commit=commit))
    assert "another commit" in said(cli("accept", "--reason", "x", "--db", "ci"))


@pytest.mark.timed
def test_a_suspect_does_not_get_in_with_a_new_setup(desk):
    others = [kernel(f"lib.k{n}") for n in range(6)]
    desk.save(run(kernel("lib.f"), *others))
    desk.gate(run(kernel("lib.f", slow=9), *others, environment={"python": "3.13.0"}))
    assert "the suspect time of lib.f" in said(desk.accept())
