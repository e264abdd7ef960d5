"""Ends a run that has just been recorded, by pytest or by `compiletime run`, and collects what to tell the user.

Unlike a stored run, such a run can be repeated: to settle its suspects, and to find the lines to blame.
"""

import functools
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from pytest_compiletime.baselines import finish, outputs
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import Run, RunInfo
from pytest_compiletime.model.snapshots import Snapshot
from pytest_compiletime.model.verdicts import FailOn, Judged, Verdict
from pytest_compiletime.model.words import plural
from pytest_compiletime.record.collector import collector_paused
from pytest_compiletime.report import commands, terminal
from pytest_compiletime.report.text import Line, wrapped
from pytest_compiletime.runner import git

if TYPE_CHECKING:
    from pytest_compiletime.runner.rerun import Command

_NOT_DONE = {
    finish.Step.STORE: "the run was not stored",
    finish.Step.SAVE: "the baseline was not saved",
    finish.Step.REPORT: "a report was not written",
}


class Repeating(NamedTuple):
    """How a run may be repeated, and for how long."""

    command: "Callable[[], Command]"  # called only if there is a baseline, which saves other runs an import
    confirm_seconds: float | None  # None leaves it to the length of the run
    explain_seconds: float
    progress: Callable[[str], None]


class Ending:
    """The end of one run. A failure of ours becomes a message, so that it never costs the user their own output."""

    def __init__(self, request: finish.Request, subject: RunInfo, is_verbose: bool) -> None:
        """Load the baselines, before the run begins. `subject` is all that is known of the run so far."""
        self.judged: Judged | None = None
        self.origin = commands.LAST_RUN
        self.messages: list[Line] = []
        self.gate_failed = False
        self._all_done = True  # all that the user has asked for
        self._request = request
        self._plan = finish.prepare(request, subject)
        self._is_verbose = is_verbose
        refusal = git.why_refused(request.baselines.root) if subject.commit is None else None
        if refusal is not None:
            self.say(f"WARNING the run is stored without its commit; {refusal}", "yellow")

    @property
    def failed(self) -> bool:
        """Whether the command must not exit with 0."""
        return self.gate_failed or not self._all_done

    def conclude(self, assemble: Callable[[], Run], repeating: Repeating, environment: Mapping[str, str]) -> None:
        """Judge, store, save and report the run that `assemble` returns. `environment` is the user's own."""
        request = self._request
        try:
            with collector_paused():
                self.judged = self._judge(assemble(), repeating)
        except Exception as error:
            self._say_failure("the run could not be gated", error)
            self.gate_failed = request.baseline is not None and FailOn.INCONCLUSIVE in request.policy.fail_on
            self._all_done = request.save is None
            return

        self.gate_failed = self.judged.comparison.failed
        self._keep(self.judged)
        try:
            annotations = outputs.publish_to_github(*self.judged, request.baselines.root, environment, self.origin)
            self.messages += map(Line, annotations)
        except Exception as error:
            self._say_failure("the step summary was not written", error)
        if self.judged.comparison.baseline_run is None:  # otherwise they are among the verdict's reasons
            for problem in self.judged.run.info.problems:
                self.say(f"WARNING {problem}", "yellow")

    def say(self, text: str, colour: str | None = None) -> None:
        """Add a message."""
        self.messages += wrapped(text, colour=colour, bold=colour is not None)

    def _judge(self, run: Run, repeating: Repeating) -> Judged:
        base, request = self._plan.base, self._request
        if base is not None and base.on_branch and request.baseline and repeating.confirm_seconds != 0:
            from pytest_compiletime.baselines import merge_base

            self._plan.base = merge_base.measured_if_needed(
                base, request.baseline, run, request.policy, repeating.command(), repeating.progress
            )
        del base  # so that `judge` can let go of it
        return finish.judge(self._plan, run, functools.partial(self._compare, repeating))

    def _compare(self, repeating: Repeating, run: Run, base: Snapshot, reference: Reference) -> Judged:
        # Imported only here, since a run with no baseline needs neither these nor the gate's stages.
        from pytest_compiletime.runner import lines, suspects

        command, policy = repeating.command(), self._request.policy
        remeasuring = suspects.Remeasuring(command, repeating.confirm_seconds, repeating.progress)
        run, comparison = suspects.gate_and_confirm(base, reference, run=run, policy=policy, remeasuring=remeasuring)
        seconds, root = repeating.explain_seconds, self._request.baselines.root
        return Judged(run, lines.with_lines(comparison, run, base, command, seconds, repeating.progress, root))

    def _keep(self, judged: Judged) -> None:
        """Store, save and report the run, and say so."""
        run, comparison = judged
        kept = finish.keep(self._plan, run, comparison)
        self.origin = kept.origin
        save = self._request.save
        saved_kind = save.kind if save is not None and kept.saved else None
        if kept.refusal is not None:
            self.say(f"REFUSED to save the baseline {save}: {kept.refusal}", "red")
        if kept.killed_runs:
            self.say(f"Stored what {plural(kept.killed_runs, 'killed run')} had measured, marked partial.")
        if saved_kind is ReferenceKind.NAME:
            self.say(f"Stored as run {kept.number}, and saved as the baseline {save}.")
        elif kept.number is not None and self._is_verbose:
            self.say(f"Stored as run {kept.number}.")
        if saved_kind is ReferenceKind.FILE:
            self.say(f"Saved the baseline {save}.")
        if kept.saved:
            for text in terminal.what_saving_kept(kept.setup, kept.other_setups, kept.kept_tests, kept.kept_functions):
                self.say(text)
        if kept.saved and not run.compilations and not run.builds:
            self.say(terminal.EMPTY_BASELINE, "red")
        for path in kept.reports if self._is_verbose or comparison.verdict is not Verdict.PASS else ():
            as_typed = os.fspath(path).removeprefix(f"{self._request.folder}{os.sep}")
            self.say(f"Wrote {as_typed}.")
        for failure in kept.failures:
            self._say_failure(_NOT_DONE[failure.step], failure.error)
        self._all_done = kept.refusal is None and not any(failure.requested for failure in kept.failures)

    def _say_failure(self, what: str, error: Exception) -> None:
        cause = error if isinstance(error, UserError) else f"pytest-compiletime failed with {error!r}"
        self.say(f"ERROR {what}: {cause}", "red")
