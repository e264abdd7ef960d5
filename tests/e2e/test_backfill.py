import pytest
from past import Past

from pytest_compiletime.runner import commits

STORED = "SELECT commit_hash, branch, dirty FROM run_info ORDER BY run_id"


@pytest.fixture
def past(project, tmp_path, monkeypatch):
    return Past(project, tmp_path, monkeypatch)


def test_past_commits_serve_git_baselines_and_the_dashboard(past, monkeypatch):
    project = past.project
    past.commit("broken", first="assert False")
    # None of a commit's own options may gate its run, or write anything.
    project.write_ini(
        """
        [pytest]
        addopts = --compile-timing-save=main --compile-timing-db=elsewhere.db
        compile_timing_baseline = absent.json
        compile_timing_fail_on = no-baseline
        """
    )
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-03-04T23:30:00-02:00")
    slower = past.commit("Unroll the loop", first="", a=50_000)
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    project.git("checkout", "-qb", "topic")
    project.write_ini("[pytest]")
    past.commit(b=2000)
    before = past.tree()

    done = past.run("backfill", "main", "--setup", "echo >> toy.py")
    assert done.ret == 0
    assert "Recorded 2 commits" in done.text
    assert "skipped: test_lib.py::test_a failed" in done.text
    assert project.sql(STORED) == [(past.first, "main", 0), (slower, "main", 0)]
    assert project.sql("SELECT started FROM run_info WHERE run_id = 2") == [("2020-03-05T01:30:00+00:00",)]
    assert past.tree() == ("!! .compiletime/", *before[1:])

    result = project.run("--compile-timing-baseline=git:main", "--compile-timing-min-delta=0")
    assert result.ret == 1 and f"against git:main ({slower[:7]})" in result.text
    assert past.run("dashboard", "site", "--min-delta", "0").ret == 0
    assert "Unroll the loop" in (project.path / "site" / "index.html").read_text()


def test_it_resumes_never_duplicates_and_leaves_the_users_run_the_last(past, monkeypatch):
    project = past.project
    second = past.commit()
    own = past.commit()
    project.pytest("--compile-timing", "-p", "no:cacheprovider")
    past.visits()
    run_at = commits.run_at

    def run_or_stop(recipe, commit):
        if commit.hash == second:
            raise KeyboardInterrupt
        return run_at(recipe, commit)

    with monkeypatch.context() as patch:
        patch.setattr(commits, "run_at", run_or_stop)
        assert past.run("backfill", "main").ret == 130
    assert "which had 2 already" in past.run("backfill", "main").text
    assert "Recorded 0 commits" in past.run("backfill", "main").text
    assert past.visits() == ["a", "b", "a", "b"]

    monkeypatch.setenv("LIB_UNROLL", "8")
    assert "Recorded 1 commit" in past.run("backfill", "main~2..main~1").text
    assert project.sql(STORED) == [(own, "main", 0), (past.first, "main", 0), (second, "main", 0)]
    assert past.run("show").outlines[0].startswith("run 1,")
    assert past.run("prune", "--keep", "1").ret == 0
    assert project.sql(STORED) == [(own, "main", 0)]


def test_it_fails_if_no_commit_can_run(past):
    done = past.run("backfill", "main", "--", "absent.py")
    assert done.ret == 1
    assert "No commit could run" in done.text
    assert not (past.project.path / ".compiletime").exists()


def test_thinning_keeps_both_ends_and_the_same_commits_when_the_range_moves(past):
    made = [past.first] + [past.commit() for _ in range(7)]

    def chosen(text):
        line = commits.in_range(past.project.path, text, None)
        return [made.index(commit.hash) for commit in commits.thinned(past.project.path, line, 3)]

    assert chosen("main") == [0, 2, 5, 7]
    assert chosen("main~7..main~1") == [1, 2, 5, 6]


def test_a_range_is_named_after_the_branch_that_it_ends_on(past):
    git = past.project.git
    git("tag", "v1")
    git("checkout", "-qb", "topic")
    git("update-ref", "refs/remotes/origin/release/2", past.commit())
    for text, branch in [("v1", "main"), ("v1..", "topic"), ("topic~0", "topic"), ("v1..release/2", "release/2")]:
        assert commits.branch_of(past.project.path, text) == branch


def test_bad_ranges_are_refused(past):
    past.commit()
    for args, text in [
        (["main..main~"], "put the older end first"),
        (["main~...main"], "two dots"),
        (["v9..main"], "git knows no commit 'v9'"),
        ([""], "git knows no commit"),
        (["main", "--since", "2090-01-01"], "give an earlier date"),
        (["main", "--every", "0"], "--every"),
        (["main", "--db", "toy.py"], "not a pytest-compiletime database"),
        (["--", "tests"], "Missing argument 'RANGE'"),
    ]:
        done = past.run("backfill", *args)
        assert done.ret == 2
        assert text in done.text
