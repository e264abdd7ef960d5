"""The hooks of a dry run. They report each test that has launched, or that rests on a launch, as compiled-only."""

from __future__ import annotations

import json
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_compiletime.compilers import dry_run
from pytest_compiletime.compilers.device import assertions, compile_errors, endings, tally, writes
from pytest_compiletime.compilers.device.journal import Journal
from pytest_compiletime.compilers.device.tally import Counter
from pytest_compiletime.compilers.device.writes import Phase
from pytest_compiletime.model.runs import Outcome
from pytest_compiletime.plugin.dry_run import rewriting
from pytest_compiletime.plugin.dry_run.shared_results import SharedResults, state_of
from pytest_compiletime.plugin.worker import COMPILED_ONLY_KEY
from pytest_compiletime.record.identity import printable

_IMPORTS_KEY = "compiletime_refused_imports"  # of a report, which is how a worker tells its controller


class DryRun:
    """Follows the launches of tests, of their fixtures, and of their modules' imports."""

    def __init__(self, refuse_run: Callable[[str], None]) -> None:
        self._refuse_run = refuse_run
        self._fixtures: set[pytest.FixtureDef[Any]] = set()  # those that have launched, until they are torn down
        self._files: set[Path] = set()  # those whose import has launched
        self._refused_fixtures: dict[pytest.FixtureDef[Any], str] = {}  # what each has gone on without
        self._refused_imports: dict[str, str] = {}  # likewise, by what was being imported
        self._note_refused_import("a conftest or a plugin")
        self._item: pytest.Item | None = None
        self._passed = False
        self._uses_result = False  # the test can get at one that an earlier launch has left
        self._launches_before_finalizer = 0
        self._shared = SharedResults()
        self._shared.imports_ended(tally.launched())  # those of the first conftests
        self._journal = Journal()  # of the test or the import that is running
        self._of_fixtures = Journal()
        self._first_launch = tally.read(Counter.FIRST_LAUNCH)  # its time in this process, or 0
        assertions.failures.append(pytest.fail.Exception)
        writes.switch_off()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Keep pytest's cache as it is, and let the tests write below `tmp_path`."""
        factory = getattr(session.config, "_tmp_path_factory", None)  # the public one is a fixture
        if factory is not None:
            writes.add_temporary(str(factory.getbasetemp()))
        if hasattr(session.config, "cache"):
            _keep_cache_in_memory(session.config.cache)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        """Undo what fixtures have written since the first launch. One may have gathered the results of many tests."""
        self._close_journal()
        if self._first_launch:
            self._of_fixtures.undo_results(self._first_launch)
        return (yield)  # which deletes the copies

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        """Note a test file that launches while it is imported, and skip it if the import then fails."""
        _start_afresh()
        with writes.guarding(self._journal, Phase.SET_UP):
            report = yield
        self._close_journal()
        self._shared.imports_ended(tally.launched())
        self._note_refused_import(collector.nodeid)
        if not isinstance(collector, pytest.File):
            return report
        if tally.launched():
            self._files.add(collector.path)
        if report.failed and endings.is_excused(error := report.call.excinfo.value):
            report.outcome = "skipped"
            report.longrepr = (str(collector.path), 1, _reason(_why_stopped(error)))
        return report

    def _note_refused_import(self, importer: str) -> None:
        if tally.refused():
            self._refused_imports[importer] = tally.refused()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Learn what a worker's imports were refused."""
        self._refused_imports.update(getattr(report, _IMPORTS_KEY, {}))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Name what imports were refused. Their code may have chosen a CPU path for all tests."""
        for importer, what in self._refused_imports.items():
            line = f"WARNING {tally.sentence_for(what)}, which importing {importer} called; kernels may be missed"
            terminalreporter.write_line(printable(line), yellow=True)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        """Refuse a suite that has imported what we cannot stand in for, and otherwise mute its assertions."""
        if dry_run.problems:
            items.clear()
            self._refuse_run(dry_run.problems[0])
        rewriting.mute_assertions(config, items)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        """Begin a test's tally."""
        self._item = item
        self._passed = False
        _start_afresh()
        self._uses_result = self._shared.test_begins(item)
        with writes.guarding(self._journal, Phase.SET_UP):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        """Guard the user's files while a test runs, and note the shared fixtures in which it leaves a result."""
        shared = [each for each in _fixtures_of(item) if each.scope != "function" and each.cached_result]
        before = [_state_of(each) for each in shared]
        try:
            with writes.guarding(self._journal, Phase.CALL), writes.undone_if_stopped():
                return (yield)
        finally:
            for fixture, state in zip(shared, before, strict=True):
                if tally.launched() and fixture not in self._fixtures and _state_of(fixture) != state:
                    self._note_result_in(fixture)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        """Note a fixture that launches, or that asks for one which has."""
        self._inherit_launches()
        before = tally.read(Counter.LAUNCHES)
        refusals = tally.read(Counter.REFUSALS)
        others = set(_fixtures_of(self._item))
        try:
            with writes.undone_if_stopped():
                return (yield)
        finally:
            asked_for = set(_fixtures_of(self._item)) - others
            if tally.read(Counter.LAUNCHES) > before or asked_for & self._fixtures:
                self._note_result_in(fixturedef)
            if tally.read(Counter.REFUSALS) > refusals:
                self._refused_fixtures[fixturedef] = tally.refused()

    def _note_result_in(self, fixture: pytest.FixtureDef[Any]) -> None:
        self._fixtures.add(fixture)
        fixture.addfinalizer(self._mute_finalizer)  # the last to be added is the first to run

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        """Forget a fixture, which may launch nothing the next time."""
        self._refused_fixtures.pop(fixturedef, None)
        if fixturedef in self._fixtures:
            self._fixtures.remove(fixturedef)
            tally.write(Counter.LAUNCHES, self._launches_before_finalizer)

    def _mute_finalizer(self) -> None:
        """Let a fixture that has launched check its results, though the test that outlives it has launched nothing."""
        self._launches_before_finalizer = tally.read(Counter.LAUNCHES)
        tally.write(Counter.LAUNCHES, max(1, self._launches_before_finalizer))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        """Lift the limits that the test may have reached, and forget the compile errors that it has reported."""
        launched, launch_time = tally.launched(), tally.read(Counter.FIRST_LAUNCH)
        _start_afresh()
        tally.write(Counter.FIRST_LAUNCH, launch_time)
        tally.write(Counter.LAUNCHES, int(launched))
        try:
            with writes.guarding(self._journal, Phase.TEAR_DOWN):
                return (yield)
        finally:
            if tally.launched():
                self._shared.test_has_launched(item)
            self._close_journal()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        """Change the report, after all other plugins have had their say."""
        report = yield
        error = call.excinfo.value if call.excinfo else None
        has_not_begun = call.when == "setup" and report.skipped  # so it has used nothing that its module holds
        if call.when != "teardown" and not has_not_begun:
            self._inherit_launches()
            self._inherit_refusals(item)
        if call.when == "teardown" and self._refused_imports:
            vars(report)[_IMPORTS_KEY] = dict(self._refused_imports)
        if endings.is_excused(error):
            self._change(item, report, error)
        self._passed = report.when == "call" and report.passed
        return report

    def pytest_runtest_logfinish(self) -> None:
        """Refuse the run after all, if a test has imported what we cannot stand in for."""
        if dry_run.problems and self._item is not None:
            self._item.session.shouldstop = dry_run.problems[0]
            self._refuse_run(dry_run.problems[0])

    def _close_journal(self) -> None:
        """If the test or the import has launched, undo what it has written since."""
        journal, self._journal = self._journal, Journal()
        launch_time = tally.read(Counter.FIRST_LAUNCH)
        self._first_launch = self._first_launch or launch_time
        if tally.launched():
            journal.undo_results(launch_time)
        self._of_fixtures.take_over(journal)

    def _change(self, item: pytest.Item, report: pytest.TestReport, error: BaseException | None) -> None:
        if report.when == "teardown":
            report.outcome, report.longrepr = "passed", None
            vars(report).pop("wasxfail", None)
            if self._passed:
                _report_as_compiled_only(item, report, stopped=_why_stopped(None))
        elif report.when == "call" or error is not None:
            _report_as_compiled_only(item, report, stopped=_why_stopped(error))

    def _inherit_launches(self) -> None:
        """Count one launch for the test if it has a result from its module, a shared fixture or an earlier test."""
        item = self._item
        if item is None or tally.launched():
            return
        if self._uses_result or item.path in self._files or not self._fixtures.isdisjoint(_fixtures_of(item)):
            tally.count_launch()

    def _inherit_refusals(self, item: pytest.Item) -> None:
        """Count a refusal for the test if a shared fixture of its has gone on after one."""
        if self._refused_fixtures:
            for fixture in _fixtures_of(item):
                if fixture in self._refused_fixtures:
                    tally.refusal(self._refused_fixtures[fixture])


def _start_afresh() -> None:
    """Forget the launches and the failed compiles so far."""
    tally.clear()
    compile_errors.test_runs_here()


def _fixtures_of(item: pytest.Item | None) -> list[pytest.FixtureDef[Any]]:
    """Return the fixtures that a test names, and those that it has asked for since. pytest has no public way."""
    request = getattr(item, "_request", None)
    if not isinstance(request, pytest.FixtureRequest):
        return []
    named = [overrides[-1] for overrides in request._arg2fixturedefs.values() if overrides]
    return [*named, *request._fixture_defs.values()]


def _state_of(fixture: pytest.FixtureDef[Any]) -> object:
    return fixture.cached_result and state_of(fixture.cached_result[0], with_attributes=True)


def _why_stopped(error: BaseException | None) -> str:
    """Say what has kept a test from the end of its GPU path, or return nothing if it got there."""
    if isinstance(error, pytest.skip.Exception | pytest.xfail.Exception):
        return endings.why_stopped("it skipped the rest")
    if str(error).startswith("Unexpected success"):  # unittest's word for an expected failure that was muted
        return endings.why_stopped("")
    return endings.why_stopped(endings.ending_of(error))


def _reason(stopped: str) -> str:
    if stopped:
        return f"Skipped: {Outcome.COMPILED_ONLY}, stopped early: {stopped}"
    return f"Skipped: {Outcome.COMPILED_ONLY}"


def _report_as_compiled_only(item: pytest.Item, report: pytest.TestReport, stopped: str) -> None:
    path, line, _ = item.reportinfo()
    report.outcome = "skipped"
    report.longrepr = (str(path), (line or 0) + 1, _reason(stopped))
    vars(report).pop("wasxfail", None)
    vars(report)[COMPILED_ONLY_KEY] = stopped


# Keeps what a dry run puts into pytest's cache in memory. That includes the list of the tests that failed last.


def _keep_cache_in_memory(cache: pytest.Cache) -> None:
    """Have a cache write no value from now on. Reading one that was set after a launch counts as a launch."""
    values: dict[str, tuple[str, bool]] = {}
    read_from_disk = cache.get

    def set_value(key: str, value: object) -> None:
        values[key] = json.dumps(value), tally.launched()

    def get_value(key: str, default: Any) -> Any:
        if key not in values:
            return read_from_disk(key, default)
        text, is_made_up = values[key]
        if is_made_up and not tally.launched():
            tally.count_launch()
        return json.loads(text)

    vars(cache).update(set=set_value, get=get_value)
