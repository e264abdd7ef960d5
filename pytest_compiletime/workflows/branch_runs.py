"""Finds the stored runs that `git:BRANCH` stands for."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import RunInfo
from pytest_compiletime.report.wording import short_commit
from pytest_compiletime.store import database, runs
from pytest_compiletime.workflows import git, sources

# This is how far back a stored run is looked for. An older one would be no useful baseline.
_COMMITS_SEARCHED = 5000
_DEEPEN = "this is a shallow clone: run `git fetch --unshallow`, or set fetch-depth: 0 (GitLab: GIT_DEPTH: 0)"


class NoBaselineYet(UserError):
    """A `git:` reference is valid, but has no stored run so far."""


class BranchRuns(NamedTuple):
    """The numbers of one commit's runs, one for each setup, and how many commits it lies before the merge base."""

    numbers: list[int]
    behind: int
    unrecorded: str | None = None  # the merge base, if it has no run and is not the commit under test
    is_outdated: bool = False  # that has other code than the runs, which then cannot stand for it
    error: str = ""  # why that could not be measured now
    of_own_commit: bool = False  # only the commit under test has a run, from before its uncommitted edits


def at_merge_base(db: Path, root: Path, branch: str, subject: RunInfo | None) -> BranchRuns:
    """Return the newest usable runs at or before the commit where HEAD left a branch. `subject` is the run to gate."""
    if git.head_commit(root) is None:
        refusal = git.why_refused(root)
        if refusal is not None:
            raise UserError(f"git:{branch} cannot be looked up; {refusal}")
        raise UserError(f"git:{branch} needs a git checkout with a commit, and {root} is none; use a file")
    shallow = git.ask(root, "rev-parse", "--is-shallow-repository") == "true"
    if_shallow = f"; {_DEEPEN}" if shallow else ""
    tip = git.commit_of(root, branch)
    if tip is None:
        fetch = f"check the spelling, or run `git fetch origin {branch}:refs/remotes/origin/{branch}`"
        raise UserError(f"git knows neither {branch} nor origin/{branch}; {fetch}{if_shallow}")
    merge_base = git.ask(root, "merge-base", "HEAD", tip)
    if merge_base is None:
        raise UserError(f"HEAD and {branch} share no commit; {_DEEPEN if shallow else 'name another branch'}")

    # A run of the very code under test would pass whatever that code does.
    under_test = None if subject is None or _is_edit_on_new_branch(root, branch, subject) else subject.commit
    if db.exists():
        commits = git.ask(root, "rev-list", "--date-order", f"--max-count={_COMMITS_SEARCHED}", merge_base)
        with database.reading(db) as connection:
            for commit in (commits or "").split():
                numbers = runs.best_at_commit(connection, commit)
                if numbers and commit != under_test:
                    behind = int(git.ask(root, "rev-list", "--count", f"{commit}..{merge_base}") or 0)
                    if merge_base in (commit, under_test):
                        return BranchRuns(numbers, behind)
                    is_outdated = not sources.has_same_code(commit, merge_base, root)
                    return BranchRuns(numbers, behind, merge_base, is_outdated)
            if merge_base == under_test and subject is not None and subject.dirty:
                numbers = runs.best_at_commit(connection, merge_base)
                if numbers:
                    return BranchRuns(numbers, 0, of_own_commit=True)
    raise NoBaselineYet(why_no_run(branch, merge_base, under_test) + if_shallow)


def _is_edit_on_new_branch(root: Path, branch: str, subject: RunInfo) -> bool:
    """Say whether a run has uncommitted edits on another branch, whose commit may well be the named one's."""
    if not subject.dirty or subject.branch is None:
        return False
    full_name = git.ask(root, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", branch) or ""
    return full_name.startswith(("refs/heads/", "refs/remotes/")) and not full_name.endswith(f"/{subject.branch}")


def why_no_run(branch: str, merge_base: str, under_test: str | None) -> str:
    """Say which run is lacking, and what to do."""
    where = f"at or before {short_commit(merge_base)}, where HEAD left {branch}"
    if merge_base == under_test:
        where = f"before {short_commit(merge_base)}, which is the commit under test"
    return (
        f"no clean, complete run is stored {where}, or each has failed its gate; "
        f"record one on {branch} into the same database"
    )
