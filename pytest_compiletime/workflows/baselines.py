"""Finds, loads and writes baselines, whether they are given by name, file, run or branch."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import Run, RunInfo
from pytest_compiletime.model.snapshots import Snapshot
from pytest_compiletime.report.wording import short_commit
from pytest_compiletime.store import baseline_files, database, named, runs
from pytest_compiletime.workflows import git

_VALID_NAME = re.compile(r"\w[\w.+@/-]{0,199}")
# `git:BRANCH` looks this far back for a stored run. An older one would be no useful baseline.
_COMMITS_SEARCHED = 5000
_DEEPEN = "this is a shallow clone: run `git fetch --unshallow`, or set fetch-depth: 0 (GitLab: GIT_DEPTH: 0)"


class NoBaselineYet(UserError):
    """A `git:` reference is valid, but has no stored run so far."""


def check_savable(reference: Reference) -> None:
    """Refuse a reference that a baseline cannot be saved under."""
    is_name = reference.kind is ReferenceKind.NAME and _VALID_NAME.fullmatch(reference.text)
    if reference.text == "none" or not (is_name or reference.kind is ReferenceKind.FILE):
        raise UserError(
            f"cannot save a baseline as {reference.text!r}; give a name such as main, or a path that ends in .json"
        )


def nearest(relative: Path, start: Path) -> Path | None:
    """Return the first place where a path exists, looking upwards from a folder as pytest does for its rootdir."""
    for folder in (start, *start.parents):
        if (folder / relative).exists():
            return folder / relative
    return None


class Baselines(NamedTuple):
    """The baselines of one project: those in its database, and files whose paths start at `root`."""

    db: Path
    root: Path
    search_upwards: bool = False  # for commands, which can be typed in any folder of the project

    def path_of(self, reference: Reference) -> Path:
        """Return where a baseline file is, or would be."""
        found = nearest(Path(reference.text), self.root) if self.search_upwards else None
        return found or self.root / reference.text

    def load(self, reference: Reference, subject: RunInfo | None = None) -> Snapshot:
        """Return a baseline, or say which ones exist. `subject` is the run that is to be gated against it, if any."""
        found = self.find(reference, subject)
        if found is None:
            raise UserError(
                f"there is no baseline {reference.text!r}. {self._those_that_exist(reference)} "
                f"Save this one with --compile-timing-save={reference}"
            )
        return found

    def find(self, reference: Reference, subject: RunInfo | None = None) -> Snapshot | None:
        """Return a baseline, or None for a name or a file that has not been saved yet."""
        if reference.kind is ReferenceKind.FILE:
            path = self.path_of(reference)
            return baseline_files.read(path) if path.exists() else None
        if reference.kind is ReferenceKind.NAME:
            return self._find_named(reference.text)
        if reference.kind is ReferenceKind.BRANCH:
            number = str(self._run_at_merge_base(reference.branch, subject))
        else:
            number = reference.text
        with database.reading(self.db) as db:
            return take_snapshot(runs.load(db, runs.find(db, number)))

    def write(self, reference: Reference, baseline: Snapshot) -> None:
        """Replace the figures of a baseline file, or of a name that exists."""
        if reference.kind is ReferenceKind.FILE:
            baseline_files.write(self.path_of(reference), baseline)
            return
        with database.writing(self.db) as db:
            named.amend(db, reference.text, baseline)

    def _find_named(self, name: str) -> Snapshot | None:
        if not self.db.exists() or not _VALID_NAME.fullmatch(name):
            return None
        with database.reading(self.db) as db:
            found = named.load(db, name)
        return take_snapshot(found) if isinstance(found, Run) else found

    def _those_that_exist(self, missing: Reference) -> str:
        known: list[str] = []
        if self.db.exists():
            with database.reading(self.db) as db:
                known += named.run_numbers(db)
        folder = self.path_of(missing).parent if missing.kind is ReferenceKind.FILE else self.root
        for path in sorted({*folder.glob("*.json"), *self.db.parent.glob("*.json")}):
            if baseline_files.is_baseline(path):
                known.append(str(path.relative_to(self.root) if path.is_relative_to(self.root) else path))
        if not known:
            return "None has been saved yet."
        return f"These exist: {', '.join(known)}."

    def _run_at_merge_base(self, branch: str, subject: RunInfo | None) -> int:
        """Return the number of the newest usable run at or before the commit where HEAD left a branch."""
        if git.head_commit(self.root) is None:
            raise UserError(f"git:{branch} needs a git checkout with a commit, and {self.root} is none; use a file")
        shallow = git.ask(self.root, "rev-parse", "--is-shallow-repository") == "true"
        if_shallow = f"; {_DEEPEN}" if shallow else ""
        tip = git.commit_of(self.root, branch)
        if tip is None:
            fetch = f"check the spelling, or run `git fetch origin {branch}:refs/remotes/origin/{branch}`"
            raise UserError(f"git knows neither {branch} nor origin/{branch}; {fetch}{if_shallow}")
        merge_base = git.ask(self.root, "merge-base", "HEAD", tip)
        if merge_base is None:
            raise UserError(f"HEAD and {branch} share no commit; {_DEEPEN if shallow else 'name another branch'}")

        # A run of the very code under test would pass whatever that code does.
        under_test = subject.commit if subject is not None and not subject.dirty else None
        if self.db.exists():
            commits = git.ask(self.root, "rev-list", "--date-order", f"--max-count={_COMMITS_SEARCHED}", merge_base)
            with database.reading(self.db) as db:
                for commit in (commits or "").split():
                    number = runs.best_at_commit(db, commit)
                    if number is not None and commit != under_test:
                        return number
        where = f"at or before {short_commit(merge_base)}, where HEAD left {branch}"
        if merge_base == under_test:
            where = f"before {short_commit(merge_base)}, which is the commit under test"
        raise NoBaselineYet(
            f"no clean, complete run is stored {where}; record one on {branch} into the same database{if_shallow}"
        )
