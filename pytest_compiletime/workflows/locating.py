"""Finds the baseline file that a stored run was gated against, from any folder and in any checkout."""

from __future__ import annotations

import functools
from pathlib import Path

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Setups
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.store import baseline_files, database
from pytest_compiletime.workflows import git
from pytest_compiletime.workflows.baselines import Baselines


def gated_file(baselines: Baselines, run: Run, verdict: Comparison) -> Path:
    """Return the file. In a monorepo several have its name, so it is known by the run that it was saved from."""
    assert verdict.baseline is not None
    top = git.repository_root(baselines.root)
    in_checkout = top / verdict.baseline_in_repository if top and verdict.baseline_in_repository else None
    above_here = baselines.path_of(verdict.baseline)
    beside_database = None
    if baselines.db.parent.name == database.DEFAULT.parent.name:
        beside_database = baselines.db.absolute().parent.parent / verdict.baseline.text
    where_it_was = Path(verdict.baseline_file) if verdict.baseline_file else None
    read = functools.cache(baseline_files.read)

    for path in _baselines_among(in_checkout, above_here, beside_database):
        if any(snapshot.info.uuid == verdict.baseline_run for snapshot in read(path).values()):
            return path
        if path == in_checkout and _is_of_same_suite(read(path), run):
            return path
    # It has been saved again since, or the command was typed outside its project.
    for path in _baselines_among(beside_database, above_here, where_it_was):
        if _is_of_same_suite(read(path), run):
            return path
    raise UserError(
        f"found no {verdict.baseline} that belongs to the project of run {run.info.number}; "
        "run this in that project's folder, or give the file as --baseline"
    )


def _baselines_among(*paths: Path | None) -> list[Path]:
    return [path for path in paths if path is not None and path.is_file()]


def _is_of_same_suite(setups: Setups, run: Run) -> bool:
    tests = {result.test for result in run.tests}
    kernels = {span.kernel_id for span in run.compilations if not span.internal}
    return any(not tests.isdisjoint(each.tests) or not kernels.isdisjoint(each.entries) for each in setups.values())
