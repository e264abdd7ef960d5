"""Says what `accept` or `resolve` has taken into a baseline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_compiletime.model.verdicts import Finding, Status
from pytest_compiletime.report import causes
from pytest_compiletime.report.text import Line, wrapped

_LEFT = {
    Status.REGRESSED: "still a regression",
    Status.INCONCLUSIVE: "unconfirmed",
    Status.NOTICE: "a notice",
    Status.IMPROVED: "dropped only by the tests that ran (name it to take it)",
}
NAMES_SHOWN = 10


def regressions_left(findings: Sequence[Finding]) -> Iterator[Line]:
    """Yield the regressions that the baseline has not taken."""
    for finding in findings:
        yield from wrapped(f"not taken, {_LEFT[finding.status]}: {causes.with_signature(finding)}", 2, "yellow")
