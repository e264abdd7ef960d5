"""Compares the two ends of a bisection, and chooses the regression to follow."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Sequence

from pytest_compiletime import gate
from pytest_compiletime.gate import find_moves, take_snapshot
from pytest_compiletime.model.commits import Commit, NoRegression
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, ReferenceKind, kernel_named
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import TOTAL_NAMES, Basis, Cause, Finding, Policy, Status
from pytest_compiletime.report.text import first_few
from pytest_compiletime.workflows import past_runs

GOOD_END = Reference(ReferenceKind.BRANCH, "the good end")
TOTAL_SCOPES = (Scope.SUITE, Scope.PHASE)
_NAMES_SHOWN = 5


def full_name(run: Run, name: str) -> str:
    """Return the name of the kernel or build that a user means. Its id or a unique end of its name will do."""
    if name in TOTAL_NAMES.values():
        return name
    spans = [(span.kernel_id, span.kernel, span.signature) for span in run.spans]
    found = kernel_named(name, spans, "at the bad commit")
    if found is None:
        known = {span.kernel for span in run.spans if not span.internal}
        closest = difflib.get_close_matches(name, known, n=_NAMES_SHOWN, cutoff=0)
        raise UserError(
            f"{name!r} names no kernel that the tests compile at the bad commit; leave it out, or give the name that "
            f"it has there (the closest: {first_few(closest, _NAMES_SHOWN) or 'they compile nothing'})"
        )
    return found


class Ends:
    """The runs of the good and the bad end, and what has regressed between them by work or by count."""

    def __init__(self, good_run: Run, bad_run: Run, policy: Policy) -> None:
        self.good_run, self.bad_run = good_run, bad_run
        self.good, self.bad = take_snapshot(good_run), take_snapshot(bad_run)
        self.policy = policy
        self.moves = find_moves(self.good, self.bad)  # the bad end's id of each test that has another one there
        comparison = gate.compare(self.good, bad_run, policy, GOOD_END, evidence=gate.Paired())
        # A budget is exceeded whatever the good end costs, so it is no difference between the ends.
        self.regressions = [each for each in comparison.with_status(Status.REGRESSED) if each.cause is not Cause.BUDGET]

    def names(self) -> list[str]:
        """Return the names of all that has regressed, by the sum over its signatures, the largest first."""
        added: dict[str, float] = defaultdict(float)
        for finding in self.regressions:
            added[finding.name] += finding.added_seconds
        return sorted(added, key=added.__getitem__, reverse=True)

    def findings_for(self, kernel: str | None) -> list[Finding]:
        """Return the findings to follow, which share one name. With no kernel, take what has regressed most."""
        names = self.names()
        if kernel in names:
            names = [kernel]
        elif kernel is not None:
            # A new callee is charged to its caller, and a caller's growth to the callee that was edited.
            names = [each.name for each in self.regressions if self._covers(each, kernel)]
        if not names:
            return []
        return [finding for finding in self.regressions if finding.name == names[0]]

    def no_regression(self, good: Commit, bad: Commit, kernel: str | None) -> NoRegression:
        """Return what can be said where there is nothing to follow."""
        comparison = gate.compare(self.good, self.bad_run, self.policy, GOOD_END)
        slower = []
        for finding in comparison.findings:
            by_time = finding.basis is Basis.TIME and finding.status in (Status.INCONCLUSIVE, Status.NOTICE)
            if by_time and (kernel in (None, finding.name) or self._covers(finding, kernel)):
                slower.append(finding)
        failed = dict.fromkeys([*past_runs.failed_tests(self.good_run), *past_runs.failed_tests(self.bad_run)])
        is_new = kernel in comparison.appeared
        return NoRegression(good, bad, kernel, comparison, slower, self.names(), is_new, list(failed))

    def _covers(self, finding: Finding, kernel: str | None) -> bool:
        return kernel in self._names_of(finding.entries)

    def _names_of(self, ids: Sequence[str]) -> set[str]:
        return {self.bad.entries[key].name for key in ids if key in self.bad.entries}
