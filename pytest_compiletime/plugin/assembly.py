"""Puts the parcels of all workers together into one run."""

from __future__ import annotations

import os
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import pytest

from pytest_compiletime.model.runs import Code, Environment, Outcome, Run, RunInfo, RunStatus, Selection, TestResult
from pytest_compiletime.model.spans import Span
from pytest_compiletime.record import meters, wire
from pytest_compiletime.record.assemble import assemble_run
from pytest_compiletime.record.identity import printable
from pytest_compiletime.record.paths import Paths
from pytest_compiletime.record.private import without_home
from pytest_compiletime.record.wire import Parcel, ProcessFacts
from pytest_compiletime.runner import git, sources
from pytest_compiletime.store import journal

_ENDED_EARLY = (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR)


class Assembly:
    """The run in progress. Each parcel also goes into the journal, in case this process is killed."""

    def __init__(self, config: pytest.Config, began: float, db: Path, environment: Environment) -> None:
        self.facts: list[ProcessFacts] = []
        self.lost_worker = False
        self._config = config
        self._began = began
        self._db = db
        self._spans: list[Span] = []
        self._problems: list[str] = []
        self._results: dict[tuple[int, str], TestResult] = {}  # by position and worker
        self._checkout = checkout = git.checkout(config.rootpath)  # before the tests, which may write into the tree
        self.info = RunInfo(
            uuid=str(uuid.uuid4()),
            started=datetime.fromtimestamp(began, UTC).isoformat(timespec="seconds"),
            environment=environment,
            commit=checkout.commit,
            branch=checkout.branch,
            dirty=checkout.dirty,
            selection=Selection(_paths(config), pyargs=bool(config.option.pyargs)),
            status=RunStatus.PARTIAL,
        )
        self._journal = journal.Journal(db, self.info)

    def receive(self, parcel: Parcel, text: str | None = None) -> None:
        """Add a parcel. `text` is its form on the wire, if it came that way."""
        self._spans += parcel.spans
        self._journal.add(parcel, text)
        for position, result in parcel.results:
            key = position, result.worker
            if key in self._results:  # a rerun keeps the first attempt's figures, and takes the last one's outcome
                result = self._results[key]._replace(outcome=result.outcome, stopped_early=result.stopped_early)
            self._results[key] = result
        if parcel.facts is not None:
            self.facts.append(parcel.facts)

    def receive_text(self, text: str) -> None:
        """Add a parcel from one of xdist's workers."""
        try:
            parcel = wire.parcel_from_text(text)
        except wire.OtherRelease as error:
            self.lost_worker = True
            self._problems.append(f"what an xdist worker compiled is missing, since {error}")
        else:
            self.receive(parcel, text)

    def abandon(self) -> None:
        """Forget the run, so that the next one does not take it for killed."""
        journal.discard(self._db, self.info.uuid)

    def finish(self, session: pytest.Session, exit_status: int) -> Run:
        """Return the whole run."""
        tests = [self._results[key] for key in sorted(self._results)]
        problems = [problem for facts in self.facts for problem in facts.problems]
        info = self.info._replace(
            environment=self.facts[0].environment if self.facts else self.info.environment,
            seconds=round(meters.now() - self._began, 3),
            selection=self._selection(),
            workers=len({result.worker for result in tests} - {"main"}),
            status=self._status(tests, session, exit_status),
            tests_failed=session.testsfailed,
            problems=list(dict.fromkeys(problems + self._problems)),
            not_collected=self._not_collected(),
            dirty=True if self._has_untracked(tests) else self.info.dirty,
            code=Code(withheld=self.facts[0].withheld if self.facts else ()),
        )
        modules = sorted({name for facts in self.facts for name in facts.modules})
        spans, self._spans = self._spans, []
        run = assemble_run(info, tests, spans, modules)._replace(deselected=self._deselected())
        return sources.described(run, self._config.rootpath)

    def _has_untracked(self, tests: list[TestResult]) -> bool:
        """Say whether the run has used a test file or a conftest that git does not track."""
        if not self._checkout.untracked:
            return False
        files = {self._config.rootpath / file for file in {result.test.partition("::")[0] for result in tests}}
        conftests = {folder / "conftest.py" for file in files for folder in file.parents}
        return any(map(self._checkout.is_untracked, files | conftests))

    def _deselected(self) -> Sequence[str] | None:
        option = self._config.option
        # These keep pytest from even collecting some files.
        if not self.facts or getattr(option, "lf", False) or option.ignore or option.ignore_glob:
            return None
        return self.facts[0].deselected_tests

    def _status(self, tests: list[TestResult], session: pytest.Session, exit_status: int) -> RunStatus:
        if exit_status in _ENDED_EARLY:
            return RunStatus.INTERRUPTED
        if self.lost_worker:
            return RunStatus.PARTIAL
        if len(tests) < session.testscollected:
            return RunStatus.INTERRUPTED
        if any(result.outcome is Outcome.CRASHED for result in tests):
            return RunStatus.PARTIAL
        return RunStatus.COMPLETE

    def _not_collected(self) -> dict[str, Outcome]:
        found: dict[str, Outcome] = {}
        for facts in self.facts:
            found.update(facts.not_collected)
        return dict(sorted(found.items()))

    def _selection(self) -> Selection:
        option = self._config.option
        filters = []
        if option.keyword:
            filters.append(f"-k {option.keyword}")
        if option.markexpr:
            filters.append(f"-m {option.markexpr}")
        filters += [f"--deselect {prefix}" for prefix in option.deselect or ()]

        deselected = max((facts.deselected for facts in self.facts), default=0)
        by_last_run = getattr(option, "lf", False) or getattr(option, "stepwise", False)
        by_a_plugin = deselected > 0 and not filters
        for path in (*(option.ignore or ()), *(option.ignore_glob or ())):
            filters.append(f"--ignore {path}")
        return self.info.selection._replace(
            filters=printable(without_home(", ".join(filters))),
            varies=bool(by_last_run or by_a_plugin),
            deselected=deselected,
        )


def _paths(config: pytest.Config) -> list[str]:
    """Return the files and folders that pytest was given, as seen from the rootdir."""
    if config.option.pyargs:
        return sorted(map(printable, config.args))
    paths = Paths(config.rootpath)
    found = set()
    for arg in config.args:
        path = os.path.normpath(os.path.join(config.invocation_params.dir, arg))
        found.add("." if path == str(config.rootpath) else paths.file(path))
    return sorted(found)
