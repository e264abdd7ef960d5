"""The hooks of a process that runs tests. They say which test each span belongs to, and pass the records on."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_compiletime.compilers import registry
from pytest_compiletime.compilers import settings as compiler_settings
from pytest_compiletime.model import overlap
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.runs import Environment, Limits, Outcome, TestResult
from pytest_compiletime.model.spans import Span
from pytest_compiletime.plugin import uncollected
from pytest_compiletime.plugin.markers import limits_of
from pytest_compiletime.plugin.node_names import node_name
from pytest_compiletime.plugin.settings import Settings
from pytest_compiletime.record import environment, meters, wire
from pytest_compiletime.record.assemble import with_totals
from pytest_compiletime.record.children import Usage
from pytest_compiletime.record.paths import Paths
from pytest_compiletime.record.recorder import recorder
from pytest_compiletime.record.wire import Parcel, ProcessFacts
from pytest_compiletime.runner.recording import Recording

# Under xdist, parcels travel as this attribute of a test report, and under this key of `workeroutput`. The same key of
# `workerinput` holds the name of the controller's rootdir.
XDIST_KEY = "compile_timing"
# The report of a compiled-only test has this attribute. It says what stopped the test early, if anything did.
COMPILED_ONLY_KEY = "compiled_only"


class _Attempt:
    """One attempt at one test. A plugin may rerun a test that has failed.

    It is no dataclass, since defining one would slow the start of every run.
    """

    def __init__(self, test: str, position: int, limits: Limits | None, draws: bool, first: bool = True) -> None:
        self.test = test
        self.position = position
        self.limits = limits
        self.draws = draws
        self.first = first
        self.outcome = Outcome.PASSED
        self.stopped_early = ""
        self.usage = Usage()
        self.began = meters.now()
        self.gc_nanoseconds_before = recorder.gc_nanoseconds


class Worker:
    """Records the tests of the main process, or of one of xdist's workers."""

    def __init__(self, config: pytest.Config, settings: Settings, recording: Recording) -> None:
        self.settings = settings
        self.recording = recording
        self.deliver: Callable[[Parcel], None] | None = None  # set where the controller is in the same process
        self._config = config
        self._paths = Paths(config.rootpath)
        self._name = "main"
        self._parcel = Parcel([], [])
        self._attempt: _Attempt | None = None
        self._positions: dict[pytest.Item, int] = {}
        self._limits: dict[pytest.Item, Limits] = {}
        self._refusal: str | None = None
        self._collected: list[pytest.Item] = []
        self._deselected: list[str] = []
        self._withheld: list[str] = []
        self._not_collected: dict[str, Outcome] = {}
        self._compiler_settings = compiler_settings.changed()
        self._disabled = compiler_settings.disabled()

    def environment(self) -> Environment:
        """Return what this process measures with."""
        found = environment.describe(registry.distributions())
        forked = bool(getattr(self._config.option, "forked", False))
        return found._replace(
            forked=forked,
            cache=self.settings.cache,
            arch=self.settings.arch,
            simulator=compiler_settings.is_simulated(),
            dry_run=self.settings.dry_run,
            settings=self._compiler_settings,
            disabled=self._disabled,
        )

    def refuse_run(self, problem: str) -> None:
        """End the run with a usage error."""
        if self.deliver is not None:
            raise pytest.UsageError(problem) from None
        self._refusal = problem  # xdist would show a worker's error as a crash of its own

    def last_parcel(self) -> Parcel:
        """Return all that has not been passed on yet, with the facts about this process."""
        if self._attempt is not None:  # it never got to its teardown, as after Ctrl-C
            self._attempt.outcome = Outcome.CRASHED
            self._end_attempt(self._attempt)
        self._collect_spans()
        self.recording.report_losses()
        self._attempt = None
        facts = ProcessFacts(
            environment=self.environment(),
            modules=self._paths.modules(),
            problems=list(recorder.problems),
            deselected=len(self._deselected),
            deselected_tests=self._deselected,
            bad_marker=self._refusal,
            not_collected=self._not_collected,
            withheld=self._withheld,
        )
        return self._take_parcel()._replace(facts=facts)

    def pytest_sessionstart(self) -> None:
        """Learn which worker this is, and collect what the conftests have compiled."""
        from_controller = getattr(self._config, "workerinput", {})
        self._name = from_controller.get("workerid", "main")
        # A remote worker starts in the folder above its copy of the project.
        root = self._config.rootpath
        project_folder = from_controller.get(XDIST_KEY, root.name)
        if project_folder != root.name and (root / project_folder).is_dir():
            self._paths = Paths(root / project_folder)
        self._collect_spans()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        """Note which test file was being imported when something compiled, and what could not be collected."""
        if isinstance(collector, pytest.File):
            self._collect_spans()
        try:
            report = yield
        finally:
            if isinstance(collector, pytest.File):
                self._collect_spans(collector=node_name(collector, self._paths))
        outcome = uncollected.outcome_of(report)
        if outcome is not None:
            self._not_collected[node_name(collector, self._paths)] = outcome
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, Any, Any]:
        """Note the files and folders that the suite itself leaves out."""
        ignored = yield
        if ignored and uncollected.is_ignored_by_the_suite(collection_path, self._config):
            self._not_collected[self._paths.file(str(collection_path))] = Outcome.SKIPPED
        return ignored

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Read the markers, so that a bad one is refused before any test runs."""
        for item in items:
            try:
                limits = limits_of(item)
            except UserError as error:
                self.refuse_run(f"bad compile_timing marker on {item.nodeid}: {error}")
                items.clear()
                return
            if limits is not None:
                self._limits[item] = limits

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        """Note the tests that are left out, so that the gate can tell them from deleted ones."""
        names = [node_name(item, self._paths) for item in items]
        self._deselected += names
        if uncollected.is_called_by_the_suite(self._config):
            self._withheld += names

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """Note a test, which a hook may yet remove without a word."""
        self._collected.append(item)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Note the order of the tests, and the settings that they begin with, which a conftest may have changed."""
        self._compiler_settings = compiler_settings.changed()
        self._disabled = compiler_settings.disabled()
        self._positions = {item: position for position, item in enumerate(session.items)}
        removed = {node_name(item, self._paths) for item in self._collected if item not in self._positions}
        self._collected = []
        # A plugin that removes tests is picking a part of the suite. A conftest may do so for want of a dependency.
        silently = self._withheld if uncollected.suite_has_hook_that_picks(self._config) else self._deselected
        silently += sorted(removed.difference(self._deselected))
        self.recording.tests_begin()
        self._collect_spans()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        """Begin a test's first attempt."""
        self.recording.before_test()
        position = self._positions.get(item, len(self._positions))
        self._attempt = _Attempt(node_name(item, self._paths), position, self._limits.get(item), _draws(item))
        result = yield
        self._attempt = None  # not in a `finally`, so that `last_parcel` finds the test that was interrupted
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """Join steps in a forked test too, which unlike other children has a teardown to release them."""
        recorder.held_steps.holding = True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None]:
        """Read the test's usage, in the process that ran it."""
        try:
            return (yield)
        finally:
            recorder.held_steps.release_all()
            if self._attempt is not None:
                gc_seconds = (recorder.gc_nanoseconds - self._attempt.gc_nanoseconds_before) / 1e9
                self._attempt.usage = Usage(gc_seconds, meters.peak_memory())
                if self.recording.in_forked_child:
                    self.recording.send_usage(self._attempt.usage)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Follow the test's outcome, and pass its records on with the attempt's last report."""
        attempt = self._attempt
        if attempt is None or self.recording.in_forked_child:
            return
        # A failed subtest is not made good by the compiled-only report of its test.
        if attempt.outcome is not Outcome.FAILED or not hasattr(report, COMPILED_ONLY_KEY):
            attempt.outcome = _outcome_of(report) or attempt.outcome
        attempt.stopped_early = attempt.stopped_early or _what_stopped(report)
        if report.when in ("setup", "call") and str(report.outcome) != "rerun":
            return
        self._end_attempt(attempt)
        self._attempt = _Attempt(attempt.test, attempt.position, attempt.limits, attempt.draws, first=False)
        if self.deliver is not None:
            self.deliver(self._take_parcel())
        else:
            vars(report)[XDIST_KEY] = wire.parcel_to_text(self._take_parcel())

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        """Under xdist, send the last parcel."""
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[XDIST_KEY] = wire.parcel_to_text(self.last_parcel())

    def _collect_spans(self, attempt: _Attempt | None = None, collector: str | None = None) -> list[Span]:
        """Put the spans that have ended since the last call into the parcel, as those of this attempt or file."""
        received = self.recording.take()
        if attempt is not None and received.usage is not None:
            attempt.usage = received.usage
        spans = []
        for span in received.spans:
            labelled = self._paths.in_span(span)._replace(
                counted=span.counted and (attempt is None or attempt.first),
                test=attempt.test if attempt else None,
                collector=collector,
                worker=self._name,
            )
            spans.append(labelled)
        if len(spans) > 1:
            spans = overlap.without_waiting(spans)
        self._parcel.spans.extend(spans)
        return spans

    def _end_attempt(self, attempt: _Attempt) -> None:
        spans = self._collect_spans(attempt)
        result = TestResult(
            test=attempt.test,
            outcome=attempt.outcome,
            worker=self._name,
            seconds=meters.now() - attempt.began,
            gc_seconds=attempt.usage.gc_seconds,
            peak_memory=attempt.usage.peak_memory,
            limits=attempt.limits,
            draws=attempt.draws,
            stopped_early=attempt.stopped_early,
        )
        self._parcel.results.append((attempt.position, with_totals(result, spans)))

    def _take_parcel(self) -> Parcel:
        parcel = self._parcel
        self._parcel = Parcel([], [])
        return parcel


def _draws(item: pytest.Item) -> bool:
    """Say whether this is a Hypothesis test. `@given` marks its function, and a state machine its `runTest`."""
    return getattr(getattr(item, "obj", None), "is_hypothesis_test", False) is True


def _what_stopped(report: pytest.TestReport) -> str:
    """Return what has kept a test that counts as run from running all of its lines, as far as this report says."""
    if report.skipped and hasattr(report, "wasxfail"):
        return "an expected failure"
    if report.skipped and hasattr(report, "context") and not hasattr(report, COMPILED_ONLY_KEY):
        return "a skipped subtest"
    return getattr(report, COMPILED_ONLY_KEY, "")


def _outcome_of(report: pytest.TestReport) -> Outcome | None:
    """Return what one report says about its test's outcome, or None if all is well so far."""
    when, outcome = str(report.when), str(report.outcome)  # plugins add values to both
    if when not in ("setup", "call", "teardown"):
        return Outcome.CRASHED
    if outcome in ("failed", "rerun"):
        return Outcome.FAILED
    if hasattr(report, COMPILED_ONLY_KEY):
        return Outcome.COMPILED_ONLY
    # An expected failure has run, and a skipped subtest (which has a `context`) does not skip its test.
    if outcome == "skipped" and not hasattr(report, "wasxfail") and not hasattr(report, "context"):
        return Outcome.SKIPPED
    return None
