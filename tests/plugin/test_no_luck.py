"""The verdict does not depend on a file's name, on what is uncommitted, or on which commits happen to be recorded."""

import pytest
from programs import cli
from sized import FILE, GATED, SAVE, commit, findings, set_up, write_lib, write_tests

OLD = "def test_api(): call(lib.a)\n"
NEEDING = "def test_api(): call(lib.a); call(lib.big)\n"
NEW = "def test_big(): call(lib.big)\n"
MAIN = "--compile-timing-baseline=git:main"


@pytest.fixture
def saved(project):
    set_up(project, OLD, a=1000)
    project.pytest(SAVE)
    commit(project)
    write_lib(project, a=1000, big=9000)
    return project


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n", "1")], ids=["alone", "xdist"])
@pytest.mark.parametrize("file", ["test_first", "test_zlast"])
def test_a_new_kernel_that_an_old_test_needs_is_gated_wherever_its_own_test_stands(saved, file, workers):
    write_tests(saved, test_lib=NEEDING, **{file: NEW})
    result = saved.run(GATED, *workers)
    assert (result.ret, findings(result)) == (1, [("lib.big", "regressed")])
    assert result.report["findings"][0]["test"] == "test_lib.py::test_api"
    assert "lib.big" in cli("compare", FILE, "2", "--min-delta=0").text
    assert cli("accept", "big", "--reason", "needed").ret == 0
    assert saved.pytest(GATED).ret == 0


@pytest.mark.parametrize("file", ["test_first", "test_zlast"])
def test_a_new_kernel_that_only_its_own_test_needs_passes_with_a_word(saved, file):
    write_tests(saved, **{file: NEW})
    result = saved.run(GATED, "--compile-timing-net-threshold=3%")
    assert (result.ret, findings(result)) == (0, [])
    assert "past the net threshold, but not gated: lib.big" in result.text
    assert ("older test alone" in result.text) == (file == "test_first")


def test_where_the_old_tests_cannot_be_run_alone_there_is_no_verdict_until_the_new_ones_are_accepted(saved):
    write_tests(saved, test_first=NEW)
    result = saved.run(GATED, "--compile-timing-confirm=0")
    assert (result.ret, result.report["verdict"]) == (1, "inconclusive")
    assert "(--compile-timing-confirm is 0)" in result.text
    assert "compiletime accept --reason" in result.text
    assert cli("accept", "--reason", "new tests").ret == 0
    assert saved.pytest(GATED, "--compile-timing-confirm=0").ret == 0


def test_ab_and_bisect_see_such_a_kernel_too(saved):
    write_tests(saved, test_lib=NEEDING, test_first=NEW)
    culprit = commit(saved)
    assert "lib.big: new, " in saved.compiletime("ab", "--base", "HEAD~", "--min-delta=0").text
    assert f"first bad commit: {culprit}" in saved.compiletime("bisect", "--good", "HEAD~", "--min-delta=0").text


@pytest.fixture
def recorded(project):
    set_up(project, OLD, a=1000)
    (project.path / "README").write_text("a")
    commit(project)
    project.pytest("--compile-timing")
    return project


def test_a_commit_is_never_compared_with_itself_whatever_is_uncommitted(recorded):
    (recorded.path / "README").write_text("b")
    assert recorded.run(MAIN).report["verdict"] == "no-baseline"
    write_lib(recorded, a=5000)
    assert findings(recorded.run(MAIN)) == [("lib.a", "regressed")]  # which only the uncommitted edit can have done
    commit(recorded)
    recorded.pytest("--compile-timing")
    (recorded.path / "README").write_text("c")
    assert findings(recorded.run(MAIN)) == [("lib.a", "regressed")]


@pytest.mark.parametrize(("file", "dirty"), [("test_new.py", True), ("conftest.py", True), ("scratch.py", False)])
def test_an_untracked_test_or_conftest_is_an_edit(recorded, file, dirty):
    (recorded.path / file).write_text("def test_new(): pass")
    assert recorded.run().report["dirty"] is dirty


def test_a_branch_is_not_blamed_for_a_main_that_has_no_run_yet(recorded):
    write_lib(recorded, a=5000)
    base = commit(recorded)
    recorded.git("checkout", "-qb", "docs")
    (recorded.path / "README").write_text("b")
    commit(recorded)
    result = recorded.run(MAIN)
    assert (result.ret, findings(result)) == (0, [])
    assert "so it was measured now" in result.text

    for unmeasured in (
        recorded.pytest(MAIN, "--compile-timing-confirm=0"),
        cli("compare", "git:main", "2", "--min-delta=0"),
    ):
        assert unmeasured.ret == 1
        assert "cannot judge" in unmeasured.text
        assert f"compiletime backfill '{base[:12]}^!'" in unmeasured.text
    write_lib(recorded, a=15000)
    assert findings(recorded.run(MAIN)) == [("lib.a", "regressed")]

    write_lib(recorded, a=5000)
    assert "Recorded 1 commit" in recorded.compiletime("backfill", f"{base[:12]}^!").text
    assert recorded.pytest(MAIN, "--compile-timing-confirm=0").ret == 0


def test_nor_does_a_gain_on_such_a_main_hide_its_regression(recorded):
    write_lib(recorded, a=200)
    commit(recorded)
    recorded.git("checkout", "-qb", "slower")
    write_lib(recorded, a=1000)
    for _ in ("uncommitted", "committed"):
        assert findings(recorded.run(MAIN)) == [("lib.a", "regressed")]
        assert recorded.run(MAIN, "--compile-timing-confirm=0").report["verdict"] == "inconclusive"
        commit(recorded)


def test_the_first_edit_on_a_new_branch_is_not_blamed_for_mains_last_commit(recorded):
    write_lib(recorded, a=5000)
    commit(recorded)
    recorded.pytest("--compile-timing")
    recorded.git("checkout", "-qb", "docs")
    (recorded.path / "README").write_text("b")
    assert recorded.pytest(MAIN).ret == 0


def test_a_run_with_no_verdict_can_still_stand_for_its_commit(recorded):
    write_lib(recorded, a=1000, other=2000)
    write_tests(
        recorded,
        test_lib=OLD.replace(
            "test_api(): call(lib.a)", "test_other(): call(lib.other)\n" + "def test_api(): pytest.skip()"
        ),
    )
    commit(recorded)
    assert recorded.run(MAIN).report["verdict"] == "inconclusive"
    commit(recorded)
    assert recorded.run(MAIN).report["verdict"] == "pass"
