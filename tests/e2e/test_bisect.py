import os

import pytest
from past import Past

from pytest_compiletime.gate.rules.margins import MARGINS
from pytest_compiletime.runner import commits


@pytest.fixture
def past(project, tmp_path, monkeypatch):
    return Past(project, tmp_path, monkeypatch)


def assert_found(done, commit):
    __tracebackhide__ = True
    assert done.outlines[-1].startswith(f"first bad commit: {commit} ")
    assert done.ret == 0


def test_it_follows_what_regressed_most_runs_only_its_tests_and_leaves_no_trace(past):
    past.commit(b=1300)
    past.commit()
    culprit = past.commit("Unroll \x1b[2J| a", a=5000)
    past.commit()
    past.project.write(toy="an edit that is not committed")
    before = past.tree()

    done = past.bisect("--", "test_lib.py")
    assert done.outlines[-1] == f"first bad commit: {culprit} Unroll \\x1b[2J| a"
    assert done.ret == 0
    assert "following lib.a(int), which regressed most" in done.text
    assert "also regressed: lib.b" in done.text
    assert "uncommitted edits are not measured" in done.text
    assert "creep" not in done.text
    assert past.visits() == ["a", "b", "a", "b", "a", "a"]
    assert past.tree() == before

    # The ends are remembered, so other questions about them cost little.
    done = past.bisect("--threshold", "50%", "b", "--", "test_lib.py")
    assert done.ret == 1
    assert "These did regress: lib.a." in done.text
    assert done.outlines[-1].startswith("nothing to bisect: lib.b has not grown")
    done = past.bisect("lib.c", "--", "test_lib.py")
    assert done.ret == 2
    assert "'lib.c' names no kernel" in done.text
    assert past.visits() == []


def test_a_kernel_and_its_test_are_followed_through_renames(past):
    past.commit(kernel="lib.between", test="test_between")
    culprit = past.commit(a=2000)
    past.commit(kernel="other.last", test="test_last")
    done = past.bisect("last")
    assert_found(done, culprit)
    assert "trying that commit with all tests" in done.text


def test_a_new_kernel_at_import_needs_no_test_and_is_not_blamed_on_its_neighbour(past):
    past.commit(at_import="build('lib.other')")
    culprit = past.commit(at_import="build('lib.other'); build('lib.eager')")
    past.commit()
    assert_found(past.bisect("eager"), culprit)
    assert past.visits() == ["a", "b", "a", "b"]


def test_creep_is_called_creep(past):
    past.commit(a=1080)
    crossing = past.commit(a=1160)
    past.commit(a=1600)
    done = past.bisect()
    assert_found(done, crossing)
    assert "This is creep" in done.text
    assert f"bisect with --good {crossing[:7]}" in done.text


def test_growth_that_only_a_total_shows_is_followed_too(past):
    sized = "for number in range(10): build(f'lib.k{{number}}', {})"
    past.first = past.commit(at_import=sized.format(1))
    culprit = past.commit(at_import=sized.format(2))
    past.commit()
    # One instruction costs at most 0.2 ms, so only all of the kernels together exceed this.
    done = past.bisect("--min-delta", "1ms", "--threshold", "0%")
    assert_found(done, culprit)
    assert "following all kernels" in done.text


def test_commits_that_cannot_tell_are_never_taken_for_good(past):
    hidden = [
        past.commit(a=2000, first="pytest.skip()"),
        past.commit(first="assert False"),
        past.commit(first="not python at all"),
        past.commit(first="return"),
        past.commit(first=""),
    ]
    done = past.bisect()
    assert done.ret == 1
    assert "first bad commit" not in done.text
    assert done.outlines[-1].endswith(f"one of 5, from {hidden[0][:7]} to {hidden[-1][:7]}")
    for reason in ("test_a was skipped", "test_a failed", "could not collect test_lib.py", "did not compile lib.a"):
        assert reason in done.text


@pytest.mark.parametrize("alone", ["1000", "pytest.fail()"], ids=["looks good alone", "fails alone"])
def test_a_regression_that_needs_another_test_is_searched_with_all_tests(past, alone):
    culprit = past.commit(first="build.ready = True", b=f"2000 if hasattr(build, 'ready') else {alone}")
    past.commit()
    done = past.bisect()
    assert_found(done, culprit)
    assert "starts again with all tests" in done.text


@pytest.mark.parametrize("in_branch", [True, False], ids=["a commit of the branch", "the merge itself"])
def test_a_merged_branch_is_searched(past, in_branch):
    git = past.project.git
    git("checkout", "-qb", "topic")
    culprit = past.commit(a=2000 if in_branch else 1000)
    past.commit("the tip")
    git("checkout", "-q", "main")
    git("merge", "-q", "--no-ff", "--no-commit", "topic")
    merge = past.commit("Merge topic", a=2000)
    done = past.bisect()
    assert_found(done, culprit if in_branch else merge)
    assert ("came in with the merge" if in_branch else "It is a merge") in done.text


def test_a_slowdown_without_work_is_left_to_ab(past, monkeypatch):
    for scope in MARGINS:
        monkeypatch.setitem(MARGINS, scope, 1.0)
    toy = past.project.path / "toy.py"
    toy.write_text(toy.read_text().replace("sum(range(500_000))", "sum(range(500_000)); __import__('time').sleep(0.4)"))
    past.commit()
    done = past.bisect()
    assert done.ret == 1
    assert f"compiletime ab --base {past.first[:7]}" in done.text


def test_it_goes_on_after_ctrl_c_unless_anything_has_changed(past, monkeypatch):
    culprit = past.commit(a=2000)
    past.commit()
    run_at = commits.run_at

    def stop_at(stop):
        def run_or_stop(recipe, commit, tests):
            if stop in (None, commit.hash):
                raise KeyboardInterrupt
            return run_at(recipe, commit, tests)

        monkeypatch.setattr(commits, "run_at", run_or_stop)

    stop_at(culprit)
    done = past.bisect()
    assert done.ret == 130
    assert "The same command goes on from here" in done.text
    stop_at("no commit")
    monkeypatch.setenv("SSH_TTY", "another terminal")
    done = past.bisect()
    assert_found(done, culprit)
    assert "3 runs, 2 of them remembered" in done.text

    stop_at(None)
    assert past.bisect().ret == 0
    assert past.bisect("--", "-x").ret == 130
    assert past.bisect("--setup", "true").ret == 130
    monkeypatch.setenv("LIB_UNROLL", "8")
    assert past.bisect().ret == 130


def test_the_set_up_builds_each_commit_and_the_users_tree_is_never_measured(past, tmp_path, monkeypatch):
    project = past.project
    (project.path / ".gitignore").write_text("built.py\n")
    past.first = past.commit(at_import="import built")
    culprit = past.commit(a=2000)
    project.write(built="")
    monkeypatch.setenv("PYTHONPATH", str(project.path), prepend=os.pathsep)  # as an editable install would
    done = past.bisect()
    assert done.ret == 2
    assert "built.py, which is not that commit's code" in done.text
    done = past.bisect("--setup", "echo no compiler; false")
    assert done.ret == 2
    assert "the set-up command failed (no compiler)" in done.text
    script = tmp_path / "build.sh"
    script.write_text("touch built.py")
    assert_found(past.bisect("--setup", f"sh {script}"), culprit)
    script.write_text("exit 3")
    assert "exit status 3" in past.bisect("--setup", f"sh {script}").text


def test_bad_input_is_refused_before_anything_runs(past, tmp_path, monkeypatch):
    git = past.project.git
    git("checkout", "-qb", "topic")
    past.commit("elsewhere")
    git("checkout", "-q", "main")
    past.commit()
    for args, text in [
        (["--good", "mian"], "git knows no commit 'mian'"),
        (["--good", "^main"], "git knows no commit"),
        (["--good", "main"], "give an older commit"),
        (["--good", "main", "--bad", "main~"], "swap them"),
        (["--good", "topic"], f"--good {past.first[:7]}"),
        (["--good", "main~", "test_lib.py"], "put -- before"),
        (["--good", "main~", "-k", "a"], "go after --"),
        (["--good", "main~", "a", "b"], "go after --"),
        (["--good", "main~", "--threshold", "much"], "--threshold"),
    ]:
        done = past.run("bisect", *args)
        assert done.ret == 2
        assert text in done.text
    git("clone", "-q", "--depth=1", past.project.path.as_uri(), str(tmp_path / "shallow"))
    monkeypatch.chdir(tmp_path / "shallow")
    assert "git fetch --unshallow" in past.run("bisect", "--good", "HEAD~").text
    monkeypatch.chdir(tmp_path)
    assert "git finds no checkout" in past.run("bisect", "--good", "HEAD~").text
    assert past.visits() == []
