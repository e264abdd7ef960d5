"""The hooks of the main pytest process. They receive the workers' records, finish the run, and print the outcome."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

import pytest

from pytest_compiletime.baselines import finish, outputs
from pytest_compiletime.baselines.ending import Ending, Repeating
from pytest_compiletime.baselines.lookup import Baselines
from pytest_compiletime.model.runs import PRECOMPILED, Run
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.plugin.assembly import Assembly
from pytest_compiletime.plugin.worker import XDIST_KEY, Worker
from pytest_compiletime.record.cold_cache import PRECOMPILE_VARIABLE
from pytest_compiletime.report import summary, terminal, wording
from pytest_compiletime.report.text import Line, wrapped
from pytest_compiletime.store import database

if TYPE_CHECKING:
    from pytest_compiletime.runner.rerun import PytestCommand

GATE_TEST = "compile-timing::gate"  # the name of a failed gate in JUnit XML


class Controller:
    """Ends the run. A failure of ours is said loudly, but never costs the user pytest's own summary."""

    def __init__(self, config: pytest.Config, worker: Worker, began: float) -> None:
        settings = worker.settings
        self._config = config
        self._settings = settings
        self._worker: Worker | None = worker  # None under xdist, whose workers run the tests
        self._environment = dict(worker.recording.original_environment)
        self._environment.pop(PRECOMPILE_VARIABLE, None)  # a run that measures again adds nothing
        self._db = settings.db or config.rootpath / database.DEFAULT
        baselines = Baselines(self._db, config.rootpath)
        folder = config.invocation_params.dir
        request = finish.Request(baselines, settings.policy, settings.baseline, settings.save, settings.reports, folder)
        finish.check(request)
        self._assembly = Assembly(config, began, self._db, worker.environment())
        self._ending = Ending(request, self._assembly.info, is_verbose=config.get_verbosity() > 0)
        self._has_shown_progress = False
        worker.deliver = self._assembly.receive

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """Under xdist, stop recording here. Its workers import for themselves all that this process has."""
        if self._worker is not None and self._config.pluginmanager.has_plugin("dsession"):
            self._config.pluginmanager.unregister(self._worker)
            self._worker.recording.stop()
            self._worker = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Tell one of xdist's workers what the project's folder is called."""
        node.workerinput[XDIST_KEY] = self._config.rootpath.name

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Take a worker's parcel off its report."""
        if self._worker is None and XDIST_KEY in vars(report):
            self._assembly.receive_text(vars(report).pop(XDIST_KEY))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Take a worker's last parcel, or note that it died without one."""
        text = getattr(node, "workeroutput", {}).get(XDIST_KEY)
        if text is None:
            self._assembly.lost_worker = True
        elif text:
            node.workeroutput[XDIST_KEY] = ""  # xdist may announce one node twice
            self._assembly.receive_text(text)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        """Judge and keep the run, and set pytest's exit status."""
        for problem in {facts.bad_marker for facts in self._assembly.facts} - {None}:
            self._ending.say(f"ERROR {problem}", "red")
            exitstatus = session.exitstatus = pytest.ExitCode.USAGE_ERROR
        if exitstatus == pytest.ExitCode.USAGE_ERROR:
            self._assembly.abandon()
            return

        try:
            self._finish(session, exitstatus)
        except KeyboardInterrupt:
            self._ending.say(
                "INTERRUPTED: the run, the baseline and each report are either written whole or not at all.", "red"
            )
            session.exitstatus = pytest.ExitCode.INTERRUPTED

    def _finish(self, session: pytest.Session, exit_status: int) -> None:
        settings, ending = self._settings, self._ending
        repeating = Repeating(self._command, settings.confirm_seconds, settings.explain_seconds, self._show_progress)
        ending.conclude(lambda: self._assemble(session, exit_status), repeating, self._environment)
        if ending.judged is not None and ending.gate_failed:
            self._tell_junit(ending.judged.comparison)

        if ending.failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        reporter = self._terminal_reporter()
        if ending.gate_failed and reporter is not None:
            # Or pytest's last line would say only that every test passed.
            reporter._add_stats("compile-time failure", [_gate_failure("")])

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        """Print the summary, the verdict and our messages."""
        lines = [] if self._ending.judged is None else self._about(*self._ending.judged)
        if not lines and not self._ending.messages:
            return
        terminalreporter.write_sep("=", "compile time")
        for line in (*lines, *self._ending.messages):
            markup = {line.colour: True} if line.colour else {}
            terminalreporter.write_line(line.text, **markup, bold=line.bold)

    def _about(self, run: Run, comparison: Comparison) -> list[Line]:
        """Return the verdict, or for a run that has none, what it shows by itself."""
        verbosity, settings = self._config.get_verbosity(), self._settings
        origin = self._ending.origin._replace(run=None)  # right after the run it is the last one
        is_judged = settings.baseline is not None or comparison.failed or bool(comparison.findings)
        is_precompiled = settings.cache == PRECOMPILED
        is_first_run = not is_judged and settings.save is None and not is_precompiled
        lines = [*summary.summary(run, verbosity, origin), Line()] if verbosity > 0 else []
        if is_judged:
            lines += terminal.verdict(comparison, verbosity, origin, wording.caveats(run))
        elif is_first_run or verbosity <= 0:
            advised = outputs.advice_for(run) if is_first_run and run.compilations else None
            lines += summary.first_run(run, advised, origin, with_caveats=verbosity <= 0)
        if is_precompiled:
            lines += summary.precompiled(run, verbosity)
        if settings.set_aside is not None:
            lines += wrapped(
                f"Not gated against {settings.set_aside}, since this run loads its kernels.", colour="yellow"
            )
        if is_first_run:
            lines.append(Line("Nothing was gated. To save a baseline, add --compile-timing-save=NAME.json."))
        return lines

    def _assemble(self, session: pytest.Session, exit_status: int) -> Run:
        if self._worker is not None:
            self._assembly.receive(self._worker.last_parcel())
            self._worker.recording.stop()
        run = self._assembly.finish(session, exit_status)
        if self._settings.precompiled is not None:
            from pytest_compiletime.plugin import precompiled

            run = precompiled.explained(self._config, run)
        self._warn_of_idle_wraps(run)
        return run

    def _command(self) -> PytestCommand:
        """Return the command that started this run."""
        from pytest_compiletime.runner.rerun import PytestCommand

        started = self._config.invocation_params
        return PytestCommand([os.fspath(arg) for arg in started.args], started.dir, self._environment)

    def _tell_junit(self, comparison: Comparison) -> None:
        """Add a failed gate to JUnit XML."""
        text = "\n".join(line.text for line in terminal.verdict(comparison, 1, self._ending.origin._replace(run=None)))
        # Only this plugin hears of it. The others would count it as a test, and --lf would look for it.
        for plugin in self._config.pluginmanager.get_plugins():
            if type(plugin).__name__ == "LogXML":
                plugin.pytest_runtest_logreport(_gate_failure(text))

    def _warn_of_idle_wraps(self, run: Run) -> None:
        if not self._settings.wraps:
            return
        called: set[str] = set()
        for names in {span.pass_names for span in run.spans}:
            called.update(name for _, name in json.loads(names))
        for wrap in self._settings.wraps:
            if wrap.pass_name not in called:
                self._ending.say(f"WARNING {wrap.target} was never called; check --compile-timing-wrap", "yellow")

    def _terminal_reporter(self) -> Any:
        return self._config.pluginmanager.get_plugin("terminalreporter")

    def _show_progress(self, text: str) -> None:
        reporter = self._terminal_reporter()
        if reporter is not None:
            # The first one has to end the line of pytest's own progress.
            start, self._has_shown_progress = "" if self._has_shown_progress else "\n", True
            reporter.write(f"{start}compile time: {text}\n", flush=True)


def _gate_failure(text: str) -> pytest.TestReport:
    return pytest.TestReport(GATE_TEST, ("compile-timing", None, "gate"), {}, "failed", text, "call")
