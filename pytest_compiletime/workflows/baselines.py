"""Finds, loads and writes baselines, whether they are given by name, file, run or branch."""

from __future__ import annotations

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
from pytest_compiletime.store import baseline_files, database, named, runs, setup_names
from pytest_compiletime.workflows import branch_runs

_VALID_NAME = re.compile(r"\w[\w.+@/-]{0,199}")
_TEST_FILES = ("test_*.py", "*_test.py")


class Baseline(NamedTuple):
    """A loaded baseline, with what a verdict should say about where it is from."""

    setups: Setups
    notes: Sequence[facts.Note] = ()
    on_branch: branch_runs.BranchRuns | None = None  # for `git:`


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
            found = branch_runs.at_merge_base(self.db, self.root, reference.branch, subject)
            with database.reading(self.db) as db:
                setups = _as_setups(runs.load(db, number) for number in found.numbers)
            return Baseline(setups, [facts.RunOfBranch(reference.branch, found.behind)], found)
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
