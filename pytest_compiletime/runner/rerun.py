"""Runs the user's pytest command once more, in a new process that leaves no trace in their project."""

from __future__ import annotations

import abc
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Run
from pytest_compiletime.runner import progress, scratch
from pytest_compiletime.store import database, runs

REPEAT_PLUGIN = "pytest_compiletime.plugin.repeat"
PLAN_VARIABLE = "COMPILETIME_PLAN"  # the path of a JSON file that tells that plugin what to do
IMPORTED_PREFIX = "imported-"  # of the files, beside the plan, in which each process lists what it imported
# The options of pytest and of common plugins that write a file, stop for a person, or pick tests by the last run's
# outcome. They are grouped by whether a value follows.
_WITH_VALUE = re.compile(
    r"--(junit-?xml|html|css|json-report-file|report-log|alluredir|log-file|basetemp|pastebin|md|md-report-output"
    r"|cov-report|cov-fail-under|benchmark-(save|json|compare-fail)|durations-path|ctrf|testmon-env"
    r"|compile-timing-(save|report|precompiled))"
)
_WITH_OPTIONAL_VALUE = re.compile(r"--(debug|benchmark-(histogram|cprofile-dump))")
_WITHOUT_VALUE = re.compile(
    r"--(pdb|trace|lf|last-failed|ff|failed-first|nf|new-first|sw|stepwise.*|sw-.*|cache-clear|json-report"
    r"|self-contained-html|clean-alluredir|md-report|cov-append|benchmark-(autosave|save-data)|store-durations"
    r"|snapshot-update|testmon.*|no-compile-timing)"
)


class Rerun(NamedTuple):
    """A repeated run, and the files of the modules that it imported."""

    run: Run
    imported_files: list[str]
    output: str = ""


@dataclass(frozen=True)
class Command(abc.ABC):
    """The arguments that make a run, with the folder, the environment and the interpreter to use them in."""

    args: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    python: str = sys.executable

    @abc.abstractmethod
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


class PytestCommand(Command):
    """A pytest command line."""

    def run(
        self,
        tests: Sequence[str] | None = None,
        timeout: float | None = None,
        keep_coverage: bool = False,
        count_calls: bool = False,
        by_line: bool = False,
        any_order: bool = False,
    ) -> Rerun:
        """Run pytest with a plugin that does as these arguments say, and read its run from a temporary database."""
        with scratch.folder() as temporary:
            folder = temporary.path
            db, plan = folder / "run.db", folder / "plan.json"
            settings = {"tests": tests, "traced": keep_coverage, "calls": count_calls, "lines": by_line}
            settings["any_order"] = any_order
            plan.write_text(json.dumps(settings))
            environment = {**self.environment, PLAN_VARIABLE: str(plan), "COVERAGE_FILE": str(folder / "coverage")}
            environment.pop("GITHUB_ACTIONS", None)
            with progress.shown(folder, None if tests is None else len(tests)):
                temporary.run(self._command_line(db, folder), self.folder, environment, timeout)

            if not db.exists():
                raise UserError(f"pytest recorded no run in {self.folder}: {temporary.last_output()}")
            with database.reading(db) as connection:
                run = runs.load(connection, runs.find(connection, None))
            imported = []
            for path in folder.glob(f"{IMPORTED_PREFIX}*"):
                imported += json.loads(path.read_text())
            return Rerun(run, imported, temporary.output())

    def _command_line(self, db: Path, temporary: Path) -> list[str]:
        options = [
            *("-p", REPEAT_PLUGIN),
            f"--compile-timing-db={db}",
            "--compile-timing-baseline=none",
            "--compile-timing-cache=cold",
            *("-o", "compile_timing_save="),
            *("-o", "compile_timing_report="),
            *("-o", "compile_timing_precompiled="),
            *("-o", f"cache_dir={temporary / 'cache'}"),
            *("-o", f"log_file={os.devnull}"),
        ]
        start = [self.python, "-m", "pytest"]
        if os.path.basename(sys.argv[0]) in ("pytest", "py.test", "pytest.exe"):
            start.insert(1, "-P")  # `python -m pytest` puts the current folder on the path, and the script does not
        return start + with_options(without_outputs(self.args), options)


# Edits pytest's command line for a repeated run.


def without_outputs(args: Sequence[str]) -> list[str]:
    """Return the arguments without the options that a repeated run must not have, and without their values."""
    kept = []
    value_may_follow = False
    for arg in args:
        # As in argparse, what starts with a dash is the next option, and not a value.
        is_value = value_may_follow and (arg == "-" or not arg.startswith("-"))
        value_may_follow = False
        if is_value:
            continue
        name, equals, _ = arg.partition("=")
        if _WITH_VALUE.fullmatch(name) or _WITH_OPTIONAL_VALUE.fullmatch(name):
            value_may_follow = not equals
        elif not _WITHOUT_VALUE.fullmatch(name):
            kept.append(arg)
    return kept


def with_options(args: Sequence[str], options: Sequence[str]) -> list[str]:
    """Return the arguments with more options, which come last so that they win, but before any `--`."""
    end = args.index("--") if "--" in args else len(args)
    return [*args[:end], *options, *args[end:]]
