"""Finds, loads and writes baselines, whether they are given by name, file, run or branch."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.gate import take_snapshot
from pytest_compiletime.model import facts
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import Run, RunInfo
from pytest_compiletime.model.snapshots import Setups, Snapshot
from pytest_compiletime.model.words import plural
from pytest_compiletime.report.wording import short_commit
from pytest_compiletime.runner import git, sources
from pytest_compiletime.store import baseline_files, database, named, runs, setup_names

_VALID_NAME = re.compile(r"\w[\w.+@/-]{0,199}")
_TEST_FILES = ("test_*.py", "*_test.py")
# This is how far back a stored run is looked for. An older one would be no useful baseline.
_COMMITS_SEARCHED = 5000
_DEEPEN = "this is a shallow clone: run `git fetch --unshallow`, or set fetch-depth: 0 (GitLab: GIT_DEPTH: 0)"


class Baseline(NamedTuple):
    """A loaded baseline, with what a verdict should say about where it is from."""

    setups: Setups
    notes: Sequence[facts.Note] = ()
    on_branch: "BranchRuns | None" = None  # for `git:`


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

    def check_savable(self, reference: Reference) -> None:
        """Refuse a reference that a baseline cannot be saved under."""
        fix = "give a name such as main, or a path that ends in .json"
        if reference.kind is ReferenceKind.NAME and self._looks_like_a_path(reference.text):
            raise UserError(
                f"{reference.text!r} looks like a path for pytest, and is refused as a baseline's name; {fix}, "
                f"as in --compile-timing-save=main {reference}"
            )
        is_name = reference.kind is ReferenceKind.NAME and _VALID_NAME.fullmatch(reference.text)
        if reference.text == "none" or not (is_name or reference.kind is ReferenceKind.FILE):
            raise UserError(f"cannot save a baseline as {reference.text!r}; {fix}")

    def load(self, reference: Reference, subject: RunInfo | None = None) -> Baseline:
        """Return a baseline, or say which ones exist. `subject` is the run that is to be gated against it, if any."""
        found = self.find(reference, subject)
        if found is not None:
            return found
        fix = f"Save this one with --compile-timing-save={reference}"
        if reference.kind is ReferenceKind.NAME and self._looks_like_a_path(reference.text):
            fix = "This looks like a path for pytest; put the baseline's name before it"
        raise UserError(f"there is no baseline {reference.text!r}. {self._those_that_exist(reference)} {fix}")

    def find(self, reference: Reference, subject: RunInfo | None = None) -> Baseline | None:
        """Return a baseline, or None for a name or a file that has not been saved yet."""
        if reference.kind is ReferenceKind.FILE:
            path = self.path_of(reference)
            return Baseline(baseline_files.read(path)) if path.exists() else None
        if reference.kind is ReferenceKind.NAME:
            return self._find_named(reference.text)
        if reference.kind is ReferenceKind.BRANCH:
            found = at_merge_base(self.db, self.root, reference.branch, subject)
            with database.reading(self.db) as db:
                setups = _as_setups(runs.load(db, number) for number in found.numbers)
            where = f"{plural(found.behind, 'commit')} behind" if found.behind else "at"
            note = facts.Message(f"the baseline's run is {where} the merge base with {reference.branch}")
            return Baseline(setups, [note], found)
        with database.reading(self.db) as db:
            return Baseline(_as_setups([runs.load(db, runs.find(db, reference.text))]))

    def write(self, reference: Reference, changes: baseline_files.Changes) -> None:
        """Change some setups of a baseline file, or of a name that exists."""
        if reference.kind is ReferenceKind.FILE:
            baseline_files.write(self.path_of(reference), changes)
            return
        with database.writing(self.db) as db:
            named.amend(db, reference.text, changed_text(db, reference.text, changes))

    def stamp(self, reference: Reference) -> object:
        """Return a value that changes whenever a baseline is written."""
        if reference.kind is ReferenceKind.FILE:
            path = self.path_of(reference)
            return path.exists() and (path.stat().st_ino, path.stat().st_mtime_ns)
        if not self.db.exists():
            return None
        with database.reading(self.db) as db:
            return named.run_numbers(db).get(reference.text)

    def _find_named(self, name: str) -> Baseline | None:
        if not self.db.exists() or not _VALID_NAME.fullmatch(name):
            return None
        with database.reading(self.db) as db:
            found = named.load(db, name)
        if isinstance(found, str):
            return Baseline(baseline_files.from_text(found, f"baseline {name}"))
        return None if found is None else Baseline(_as_setups([found]))

    def _looks_like_a_path(self, name: str) -> bool:
        """Say whether an option has probably swallowed pytest's argument. A name such as release/2.0 is fine."""
        if name.endswith(("/", "\\", ".py")) or name.startswith((".", "/")) or "::" in name:
            return True
        if not _VALID_NAME.fullmatch(name):
            return False
        folders = (Path(name), self.root / name)
        has_tests = any(any(folder.rglob(pattern)) for folder in folders for pattern in _TEST_FILES)
        return has_tests and self._find_named(name) is None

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


def changed_text(db: sqlite3.Connection, name: str, changes: baseline_files.Changes) -> str:
    """Return the text that a named baseline has once some of its setups are changed."""
    found = named.load(db, name)
    if isinstance(found, Run):
        found = baseline_files.to_text(_as_setups([found]))
    return baseline_files.to_text(changes, found, f"baseline {name}")


def _as_setups(some_runs: Iterable[Run]) -> Setups:
    setups: dict[str, Snapshot] = {}
    for run in some_runs:
        snapshot = take_snapshot(run)
        setups[setup_names.name_of(snapshot, setups)] = snapshot
    return setups


# Finds the stored runs that `git:BRANCH` stands for.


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
    program = None if subject is None else subject.environment.program
    if db.exists():
        commits = git.ask(root, "rev-list", "--date-order", f"--max-count={_COMMITS_SEARCHED}", merge_base)
        with database.reading(db) as connection:
            for commit in (commits or "").split():
                numbers = runs.best_at_commit(connection, commit, program)
                if numbers and commit != under_test:
                    behind = int(git.ask(root, "rev-list", "--count", f"{commit}..{merge_base}") or 0)
                    if merge_base in (commit, under_test):
                        return BranchRuns(numbers, behind)
                    is_outdated = not sources.has_same_code(commit, merge_base, root)
                    return BranchRuns(numbers, behind, merge_base, is_outdated)
            if merge_base == under_test and subject is not None and subject.dirty:
                numbers = runs.best_at_commit(connection, merge_base, program)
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
