"""Runs the script of the recipe that comments on a pull request, against a stand-in for `gh`."""

import json
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from ci_hosts import ROOT, FakeGitHub, expand, load

RECIPE = load(ROOT / "recipes" / "github" / "comment.yml")
DOWNLOAD, STEP = RECIPE["jobs"]["comment"]["steps"]
TESTED = "a" * 40
BRANCH = "fix/$(touch${IFS}ran)'\"&x=1"
BOT = "github-actions[bot]"


def pull(number, repository="visitor/project", branch=BRANCH, commit=TESTED, state="open"):
    head = {"sha": commit, "label": f"{repository.split('/')[0]}:{branch}", "repo": {"full_name": repository}}
    return {"number": number, "state": state, "head": head}


class GitHub(FakeGitHub):
    """A repository in which a fork's pull request 7 has been gated."""

    def __init__(self, folder):
        super().__init__(folder)
        self.pulls = [pull(7)]

    def add_comment(self, author, body):
        user = {"login": author, "type": "Bot" if author == BOT else "User"}
        self.comments.append({"id": len(self.comments), "pull": 7, "user": user, "body": body})

    def run(self, artifact):
        """Run the job, given the artifact's files as texts or as paths to link to."""
        temporary, workspace = (Path(tempfile.mkdtemp(dir=self.folder)) for _ in range(2))
        run = "github.event.workflow_run"
        context = {
            "github.token": "token",
            "runner.temp": str(temporary),
            f"{run}.head_repository.owner.login": "visitor",
            f"{run}.head_repository.full_name": "visitor/project",
            f"{run}.head_branch": BRANCH,
            f"{run}.head_sha": TESTED,
            f"{run}.html_url": "https://host.invalid/run",
            f"{run}.workflow_id": "5",
        }
        downloaded = Path(expand(DOWNLOAD["with"]["path"], context))
        downloaded.mkdir()
        for name, content in artifact.items():
            (downloaded / name).parent.mkdir(exist_ok=True)
            if isinstance(content, Path):
                (downloaded / name).symlink_to(content)
            else:
                (downloaded / name).write_text(content, encoding="utf-8")
        done = self.run_step(STEP, context, workspace, {})
        assert done.returncode == 0, done.stdout
        assert list(self.folder.rglob("ran")) == []


@pytest.fixture
def github(tmp_path):
    return GitHub(tmp_path)


def test_one_comment_is_posted_and_then_updated(github):
    github.run({"report.md": "failed"})
    github.run({"report.md": "passed"})
    [comment] = github.comments
    assert comment["pull"] == 7
    assert TESTED in comment["body"]
    assert comment["body"].endswith("\n\npassed")


def test_only_our_own_comment_is_edited_even_on_a_later_page(github):
    github.run({"report.md": "first"})
    ours = github.comments.pop()["body"]
    github.add_comment(BOT, f"Another workflow quotes it: {ours}")
    for _ in range(40):
        github.add_comment("visitor", ours)
    others = list(github.comments)
    github.add_comment(BOT, ours)
    github.run({"report.md": "second"})
    assert github.comments[:-1] == others
    assert github.comments[-1]["body"].endswith("second")


def test_the_artifact_is_only_text_and_does_not_choose_the_pull_request(github):
    github.pulls = [pull(1, "org/project"), pull(2, "visitor/other"), pull(3, branch="other"), pull(7)]
    report = '$(touch ran) `touch ran` "}, "pull": 1 %s\n::error::x\nEOF\né'
    github.run({"report.md": report, "number": "1", "pulls.json": json.dumps([pull(1)])})
    [comment] = github.comments
    assert comment["pull"] == 7
    assert comment["body"].endswith(report)


@pytest.mark.parametrize(
    "pulls",
    [[pull(7, commit="b" * 40)], [pull(7, state="closed")], [pull(7), pull(8)]],
    ids=["pushed to since", "closed", "two from one branch"],
)
def test_no_comment_unless_one_open_pull_request_is_at_the_tested_commit(github, pulls):
    github.pulls = pulls
    github.run({"report.md": "failed"})
    assert github.comments == []


def test_a_run_with_no_report_posts_nothing_but_withdraws_an_older_verdict(github):
    github.run({})
    assert github.comments == []
    github.run({"report.md": "passed"})
    github.run({})
    [comment] = github.comments
    assert comment["body"].endswith("That run left no report.\n")


def test_a_report_that_is_a_link_is_not_followed(github, tmp_path):
    (tmp_path / "private").write_text("private")
    github.run({"report.md": tmp_path / "private"})
    assert github.comments == []


def test_the_reports_of_a_matrix_share_the_comment(github):
    github.run({"compile-time-b/report.md": "failed", "compile-time-a/report.md": "passed"})
    [comment] = github.comments
    assert comment["body"].endswith("passed\n\nfailed")


def test_a_long_report_is_cut_to_fit(github):
    github.run({"report.md": "x" * 63_997 + "é" * 5_000})
    [comment] = github.comments
    assert 64_000 < len(comment["body"]) <= 65_536


@pytest.mark.parametrize(
    "name", ["ab", "architectures", "committed-baseline", "gpu-on-cpu", "main-branch-baseline", "shards"]
)
def test_it_follows_every_gating_recipe(name):
    gating = load(ROOT / "recipes" / "github" / f"{name}.yml")
    assert RECIPE[True]["workflow_run"]["workflows"] == [gating["name"]]
    assert fnmatchcase(gating["jobs"]["gate"]["steps"][-1]["with"]["name"], DOWNLOAD["with"]["pattern"])
