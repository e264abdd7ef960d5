"""A verdict for a terminal, as both pytest and the command line print it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_compiletime.model.facts import Ratio
from pytest_compiletime.model.verdicts import Comparison, Finding, Status, Verdict
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.report import commands, wording
from pytest_compiletime.report.facts import ratio_text
from pytest_compiletime.report.text import WIDTH, Line, visible, wrapped

_COLOURS = {
    Status.REGRESSED: "red",
    Status.INCONCLUSIVE: "yellow",
    Status.TOLERATED: "yellow",
    Status.NOTICE: None,
    Status.IMPROVED: "green",
}
# Without -v, this many groups of findings are shown, which keeps a verdict to about one screen.
_GROUPS_SHOWN = {Status.REGRESSED: 8, Status.INCONCLUSIVE: 3, Status.TOLERATED: 3, Status.NOTICE: 2, Status.IMPROVED: 3}
_MAX_LINES = 15  # of one group, without -v
_TITLE_INDENT = 2
_DETAIL_INDENT = 4


EMPTY_BASELINE = (
    "WARNING the baseline is empty: nothing that is recorded was compiled or built, so it can gate nothing. "
    "`compiletime doctor` lists the compilers that are hooked, and --compile-timing-wrap adds others."
)


def verdict(comparison: Comparison, verbosity: int = 0, origin: commands.Origin = commands.LAST_RUN) -> Iterator[Line]:
    """Yield the headline, the findings, what to type next, and the notes."""
    yield from wrapped(wording.headline(comparison), colour=_headline_colour(comparison), bold=True)
    net_change = wording.net_change(comparison)
    if net_change is not None:
        yield from wrapped(net_change, _TITLE_INDENT)
    for reason in wording.warnings(comparison):
        yield from wrapped(reason, _TITLE_INDENT, "yellow")
    for status in Status:
        yield from _findings(comparison, status, verbosity)

    offered = commands.offered(comparison, origin)
    if offered:
        yield Line()
    for label, command in offered:
        yield Line(visible(f"  {label + ':':<9}{command}"))  # not wrapped, so that it can be copied

    remarks = wording.remarks(comparison)
    if remarks and comparison.findings:
        yield Line()
    for remark in remarks:
        yield from wrapped(f"note: {remark}", _TITLE_INDENT)


def what_saving_kept(setup: str, other_setups: Sequence[str], tests: int, functions: Sequence[str]) -> Iterator[str]:
    """Yield what a baseline holds besides the run that was saved into it."""
    if other_setups:
        yield f"That is its setup {setup}. It keeps these too: {'; '.join(other_setups)}."
    if tests:
        yield f"Kept the figures of {plural(tests, 'test')} that did not run here, or not to the end."
    if functions:
        yield f"Kept the figures of {first_few(functions)}, which no test reached. Name one to `accept` to drop it."


def remeasuring(suspects: int, tests: int, round_number: int, seconds_left: float) -> str:
    """Return the progress line of one round of re-measuring."""
    what = f"{plural(suspects, 'suspect')} in {plural(tests, 'test')}"
    return f"re-measuring {what}, round {round_number} ({seconds_left:.0f} s left)"


def checking_needs(names: Sequence[str], tests: int) -> str:
    """Return the progress line of the run that shows whether old tests need a new kernel."""
    return f"running {plural(tests, 'older test')} alone, to see whether any needs {first_few(names)}"


def finding_lines(tests: int) -> str:
    """Return the progress line of the line profile that follows a regression."""
    where = f"in {plural(tests, 'test')}" if tests else "at import"
    return f"finding the lines to blame, {where}"


def ab_round(round_number: int, seconds: float, ratio: Ratio | None, suspects: int) -> str:
    """Return the progress line of one round of `compiletime ab`."""
    text = f"round {round_number}, {duration(seconds)}"
    if ratio is not None:
        text += f": {ratio_text(ratio)}"
    if suspects:
        text += f", {suspects:,} in doubt"
    return text


def _headline_colour(comparison: Comparison) -> str:
    if comparison.failed:
        return "red"
    if comparison.verdict is Verdict.PASS:
        return "green"
    return "yellow"


def _findings(comparison: Comparison, status: Status, verbosity: int) -> Iterator[Line]:
    findings = comparison.with_status(status)
    if verbosity > 0:
        groups = [[finding] for finding in findings]
    else:
        groups = wording.by_root_cause(findings)[: _GROUPS_SHOWN[status]]
    for group in groups:
        yield Line()
        lines = list(_finding(group[0]))
        likewise = wrapped(wording.likewise(group), _DETAIL_INDENT) if len(group) > 1 else []
        if verbosity <= 0 and len(lines) + len(likewise) > _MAX_LINES:
            lines[max(1, _MAX_LINES - len(likewise) - 1) :] = wrapped("(-v shows more)", _DETAIL_INDENT)
        yield from (*lines, *likewise)
    hidden = len(findings) - sum(map(len, groups))
    if hidden:
        yield Line()
        yield Line(f"  and {hidden:,} more with the status {status}; -v shows them all")


def _finding(finding: Finding) -> Iterator[Line]:
    title = wording.title(finding)
    if finding.status is not Status.REGRESSED:
        title = f"{finding.status}: {title}"
    place = wording.place(finding)
    colour = _COLOURS[finding.status]
    one_line = f"{title}   {place}"
    if _TITLE_INDENT + len(one_line) <= WIDTH:
        yield from wrapped(one_line, _TITLE_INDENT, colour, bold=True)
    else:
        yield from wrapped(title, _TITLE_INDENT, colour, bold=True)
        yield from wrapped(place, _DETAIL_INDENT)
    for sentence in wording.explanation(finding):
        yield from wrapped(sentence, _DETAIL_INDENT)
