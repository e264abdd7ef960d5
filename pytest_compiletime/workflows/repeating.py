"""Sets up pytest to run a stored run's tests again in the working tree, as `explain` and `advise` do."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from pytest_compiletime.model.runs import Run
from pytest_compiletime.store import database
from pytest_compiletime.workflows import sides


def side_like(run: Run, db: Path, args: Sequence[str]) -> sides.Side:
    """Return the working tree with the run's device, and with its paths unless the user has given `args`."""
    folder = None
    if not args:
        args = [os.path.expanduser(each) for each in run.info.selection.arguments]
        # The stored paths start in the rootdir, which holds the default database's folder.
        if db.parent.name == database.DEFAULT.parent.name:
            folder = db.absolute().parent.parent
    environment = run.info.environment
    options = []
    if environment.arch:
        options.append(f"--compile-timing-arch={environment.arch}")
    if environment.dry_run:
        options.append("--compile-timing-dry-run")
    return sides.head([*options, *args], folder)


def line_profile(side: sides.Side, tests: Sequence[str] | None) -> Run:
    """Run these tests of one side, or with None all of them, and return their line profile."""
    profile, imported_files = side.pytest.run(tests, by_line=True)
    if side.check_imports is not None:
        side.check_imports(imported_files)
    return profile
