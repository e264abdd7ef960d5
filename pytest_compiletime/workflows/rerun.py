"""Runs the user's pytest command once more, in a new process that leaves no trace in their project."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Run
from pytest_compiletime.store import database, runs
from pytest_compiletime.workflows import scratch
from pytest_compiletime.workflows.arguments import with_options, without_outputs

REPEAT_PLUGIN = "pytest_compiletime.plugin.repeat"
PLAN_VARIABLE = "COMPILETIME_PLAN"  # the path of a JSON file that tells that plugin what to do
IMPORTED_PREFIX = "imported-"  # of the files, beside the plan, in which each process lists what it imported


class Rerun(NamedTuple):
    """A repeated run, and the files of the modules that it imported."""

    run: Run
    imported_files: list[str]


@dataclass(frozen=True)
class PytestCommand:
    """A pytest command line, with the folder, the environment and the interpreter to run it in."""

    args: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    python: str = sys.executable

    def run(
        self,
        tests: Sequence[str] | None = None,
        timeout: float | None = None,
        keep_coverage: bool = False,
        count_calls: bool = False,
        by_line: bool = False,
        any_order: bool = False,
    ) -> Rerun:
        """Run it with cold caches, and return what it recorded. Given `tests`, run only those, in that order.

        With `count_calls`, the new process also counts the Python calls that compiling makes. With `by_line`, it takes
        a line profile. With `any_order`, the tests may be spread over workers as the command asks.
        """
        with scratch.folder() as temporary:
            folder = temporary.path
            db, plan = folder / "run.db", folder / "plan.json"
            settings = {"tests": tests, "traced": keep_coverage, "calls": count_calls, "lines": by_line}
            settings["any_order"] = any_order
            plan.write_text(json.dumps(settings))
            environment = {**self.environment, PLAN_VARIABLE: str(plan), "COVERAGE_FILE": str(folder / "coverage")}
            environment.pop("GITHUB_ACTIONS", None)
            temporary.run(self._command_line(db, folder), self.folder, environment, timeout)

            if not db.exists():
                raise UserError(f"pytest recorded no run in {self.folder}: {temporary.last_output()}")
            with database.reading(db) as connection:
                run = runs.load(connection, runs.find(connection, None))
            imported = []
            for path in folder.glob(f"{IMPORTED_PREFIX}*"):
                imported += json.loads(path.read_text())
            return Rerun(run, imported)

    def _command_line(self, db: Path, temporary: Path) -> list[str]:
        options = [
            *("-p", REPEAT_PLUGIN),
            f"--compile-timing-db={db}",
            "--compile-timing-baseline=none",
            "--compile-timing-cache=cold",
            *("-o", "compile_timing_save="),
            *("-o", "compile_timing_report="),
            *("-o", f"cache_dir={temporary / 'cache'}"),
            *("-o", f"log_file={os.devnull}"),
        ]
        start = [self.python, "-m", "pytest"]
        if os.path.basename(sys.argv[0]) in ("pytest", "py.test", "pytest.exe"):
            start.insert(1, "-P")  # `python -m pytest` puts the current folder on the path, and the script does not
        return start + with_options(without_outputs(self.args), options)
