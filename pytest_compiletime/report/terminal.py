"""A verdict for a terminal, as both pytest and the command line print it.

A pass has at most three lines. A failure has each cause once, and then the commands. The rest is for `-v`.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pytest_compiletime.model.facts import Ratio
from pytest_compiletime.model.verdicts import Comparison, Status, Verdict
from pytest_compiletime.model.words import duration, first_few, plural
from pytest_compiletime.report import commands, wording
from pytest_compiletime.report.facts import ratio_text
from pytest_compiletime.report.text import Line, visible, width, wrapped

if TYPE_CHECKING:  # a run with no findings can do without it
    from pytest_compiletime.report.causes import ShownLine, Told

_COLOURS = {
    Status.REGRESSED: "red",
    Status.INCONCLUSIVE: "yellow",
    Status.TOLERATED: "yellow",
    Status.NOTICE: "yellow",
    Status.IMPROVED: "green",
}
_STATUS_WORDS = {
    Status.REGRESSED: "",
    Status.INCONCLUSIVE: "unconfirmed: ",
    Status.TOLERATED: "tolerated: ",
    Status.NOTICE: "notice: ",
    Status.IMPROVED: "improved: ",
}
_CAUSES_SHOWN = 5  # without -v, which keeps a failure to about one screen
_FINDINGS_OF_A_CAUSE = 20  # with one -v
_LINES_OF_A_PASS = 3
_BRIEF_LINES = 3  # below a failure
_MORE = "(-v shows all)"
_TITLE_INDENT = 2
_DETAIL_INDENT = 4
_COMMENT = re.compile(r"""\s+(#|//)\s[^"']*$""")

EMPTY_BASELINE = (
    "WARNING the baseline is empty: nothing that is recorded was compiled or built, so it can gate nothing. "
    "`compiletime doctor` lists the compilers that are hooked, and --compile-timing-wrap adds others."
)


def verdict(
    comparison: Comparison, verbosity: int = 0, origin: commands.Origin = commands.LAST_RUN, caveats: Sequence[str] = ()
) -> Iterator[Line]:
    """Yield the headline, the causes and what to type next. `caveats` say what the run itself could not show."""
    headline = wrapped(wording.headline(comparison), colour=_headline_colour(comparison), bold=True)
    yield from headline
    offered = commands.offered(comparison, origin)
    if verbosity <= 0 and comparison.verdict is Verdict.PASS and not comparison.failed:
        room = max(1, _LINES_OF_A_PASS - len(headline))
        yield from [*_in_brief(comparison, caveats, (), room), *_commands(offered)][:room]
        return

    if verbosity > 0:
        for text in wording.accounting(comparison):
            yield from wrapped(text, _TITLE_INDENT)
    for problem, cure in wording.reasons(comparison):
        yield Line()
        yield from wrapped(problem, _TITLE_INDENT, "yellow", bold=True)
        yield from wrapped(cure and f"help: {cure}", _DETAIL_INDENT, "cyan")
    shown = list(Status) if verbosity > 0 else [Status.REGRESSED, Status.INCONCLUSIVE]
    for status in shown:
        yield from _causes(comparison, status, verbosity)

    if verbosity > 0:
        notes = [wrapped(f"note: {text}", _TITLE_INDENT) for text in wording.remarks(comparison)]
        rest = [line for note in notes for line in note]
    else:
        rest = _in_brief(comparison, caveats, shown, _BRIEF_LINES)
    for block in (rest, _commands(offered)):
        if block:
            yield from (Line(), *block)


def _headline_colour(comparison: Comparison) -> str:
    if comparison.failed:
        return "red"
    return "green" if comparison.verdict is Verdict.PASS else "yellow"


def _commands(offered: Sequence[tuple[str, str]]) -> list[Line]:
    return [Line(visible(f"  {label + ':':<10}{command}")) for label, command in offered]  # whole, to be copied


def _in_brief(comparison: Comparison, caveats: Sequence[str], shown: Sequence[Status], room: int) -> list[Line]:
    """Return all else that is worth knowing in at most `room` lines, the most important first."""
    texts = list(caveats)
    for status in Status:
        findings = comparison.with_status(status)
        if findings and status not in shown:
            from pytest_compiletime.report import causes

            first, *others = causes.tell(findings)
            more = f", and {len(others)} more" if others else ""
            texts.append(f"{_STATUS_WORDS[status].capitalize()}{first.title} ({first.change}){more}.")
    texts += [f"Note: {text}." for text in wording.brief_remarks(comparison)]
    lines = wrapped(" ".join(texts), _TITLE_INDENT, "yellow" if caveats else None, hanging=0)
    if len(lines) <= room:
        return lines
    *whole, last = lines[:room]
    kept = last.text[: width() - len(f"... {_MORE}")].rpartition(" ")[0]
    return [*whole, last._replace(text=f"{kept}... {_MORE}")]


def _causes(comparison: Comparison, status: Status, verbosity: int) -> Iterator[Line]:
    findings = comparison.with_status(status)
    if not findings:
        return
    from pytest_compiletime.report import causes

    all_told = causes.tell(findings)
    shown = all_told if verbosity > 0 else all_told[:_CAUSES_SHOWN]
    for told in shown:
        yield Line()
        yield from _cause(told, status)
        if verbosity <= 0:
            continue
        limit = _FINDINGS_OF_A_CAUSE if verbosity == 1 else sys.maxsize
        for finding in told.findings[:limit]:
            yield from wrapped(f"{causes.with_signature(finding)}:", _DETAIL_INDENT)
            for text in causes.accounting(finding):
                yield from wrapped(text, _DETAIL_INDENT + 2)
        if len(told.findings) > limit:
            yield Line(f"    and {len(told.findings) - limit:,} more; -vv shows them all")
    hidden = all_told[len(shown) :]
    if hidden:
        yield Line()
        yield from wrapped(f"and {len(hidden):,} more: {first_few([each.title for each in hidden])} {_MORE}", 2)


def _cause(told: Told, status: Status) -> Iterator[Line]:
    heading = f"{_STATUS_WORDS[status]}{told.title}: {told.change}"
    yield from wrapped(heading, _TITLE_INDENT, _COLOURS[status], bold=True)
    for text in told.what:
        yield from wrapped(text, _DETAIL_INDENT)
    yield from wrapped(told.place and f"defined at {told.place}", _DETAIL_INDENT)
    gutter = max((len(visible(line.place)) for line in told.lines), default=0)
    for line in told.lines:
        yield from _source_line(line, gutter)
    yield from wrapped(told.help and f"help: {told.help}", _DETAIL_INDENT, "cyan")


def _source_line(line: ShownLine, gutter: int) -> Iterator[Line]:
    """Yield a line of source with its cost. If they do not fit, the comment goes first, and the code is cut last."""
    start = f"    {visible(line.place):<{gutter}} |  "
    room = max(width() - len(start), width() // 2)
    source = visible(line.source)
    for code in (source, _COMMENT.sub("", source)):
        text = f"{code}    {line.cost}".rstrip()
        if len(text) <= room:
            yield Line(start + text)
            return
    yield Line(start + (code if len(code) <= room else code[: room - len("...")] + "..."))
    if line.cost:
        yield Line(f"    {'':<{gutter}} |  {line.cost}")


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
    what = f"{plural(suspects, 'possible slowdown')} again, in {plural(tests, 'test')}"
    return f"measuring {what} (round {round_number}, {seconds_left:.0f} s left)"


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
