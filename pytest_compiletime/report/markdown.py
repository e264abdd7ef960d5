"""The Markdown report, for a pull request comment or a job summary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from pytest_compiletime.model import unrecorded
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison, Finding, Status, Verdict
from pytest_compiletime.model.words import duration
from pytest_compiletime.report import commands, tables, wording
from pytest_compiletime.report.changes import SideBySide
from pytest_compiletime.report.figures import Totals
from pytest_compiletime.report.formats import Context
from pytest_compiletime.report.text import fitted, wrapped

MAX_BYTES = 60_000  # GitHub takes 65,536 characters in a comment
# These keep any one part from using up that room.
_MAX_ROWS = 10
_MAX_FOLDED_FINDINGS = 5
_MAX_SENTENCES = 14
_MAX_FOLDED_ROWS = 30
_MAX_NOTES = 20
_NAME_WIDTH = 160
_SENTENCE_WIDTH = 400
_COMMAND_WIDTH = 600
_FOLDED_FINDINGS = {Status.TOLERATED: "Tolerated", Status.NOTICE: "Notices", Status.IMPROVED: "Improved"}


def render(run: Run, comparison: Comparison, context: Context) -> str:
    """Return the report. The verdict and the culprits come first, so that they survive if it must be cut short."""
    blocks = []
    size = 0
    for block in (*_verdict(comparison, context.origin), *_figures(run, comparison)):
        size += len(block.encode(errors="backslashreplace")) + len("\n\n")
        if size > MAX_BYTES:
            blocks.append("The rest is too long for a comment; see the HTML report.")
            break
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _verdict(comparison: Comparison, origin: commands.Origin) -> Iterator[str]:
    yield f"### {_mark(comparison)} {wording.headline(comparison, _code)}"
    net_change = wording.net_change(comparison)
    if net_change is not None:
        yield f"{net_change.capitalize()}."
    warnings = wording.warnings(comparison)
    if warnings:
        yield _code_block(warnings[:_MAX_ROWS])
    for status in (Status.REGRESSED, Status.INCONCLUSIVE):
        groups = wording.by_root_cause(comparison.with_status(status))
        yield from map(_finding, groups[:_MAX_ROWS])
        if len(groups) > _MAX_ROWS:
            yield f"And {sum(map(len, groups[_MAX_ROWS:])):,} more {status}."
    for label, command in commands.offered(comparison, origin):
        yield f"{label.capitalize()}: {_code(command, _COMMAND_WIDTH)}"
    save_option = commands.to_save(comparison, origin)
    if save_option is not None:
        yield f"To save a baseline for later runs, add {_code(save_option, _COMMAND_WIDTH)} to pytest's arguments."


def _figures(run: Run, comparison: Comparison) -> Iterator[str]:
    if run.info.environment.dry_run:
        yield wording.dry_run_sentence(run)
    blind = unrecorded.among(run.modules, {span.compiler for span in run.compilations})
    if blind:
        yield wording.blind_sentence(blind, "The tests import")
    totals = Totals(run)
    figures = SideBySide(totals, comparison)
    is_compared = comparison.baseline_run is not None
    yield f"{tables.total_sentence(totals)}. {tables.left_out_sentence(totals) or ''}".rstrip()
    if figures.phases or figures.besides_kernels:
        phases = tables.phases(figures, comparison)
        yield _table_of_figures(phases)
        if phases.footnote:
            yield phases.footnote
    if is_compared and figures.standings:
        yield _folded("What was compared", _table_of_figures(tables.standings(figures)))
    for status, heading in _FOLDED_FINDINGS.items():
        findings = comparison.with_status(status)
        if findings:
            groups = wording.by_root_cause(findings)[:_MAX_FOLDED_FINDINGS]
            yield _folded(f"{heading}: {len(findings):,}", "\n\n".join(map(_finding, groups)))

    cells: list[Sequence[str]] = []
    for total in totals.functions[:_MAX_ROWS]:
        times = duration(total.seconds), duration(total.helper_seconds or None)
        cells.append((_code(total.name), *times, str(total.signatures), str(total.compilations)))
    yield from _folded_table("Slowest kernels", ("function", "time", "in helpers", "signatures", "compilations"), cells)

    cells = [(_code(label.strip()), *rest) for label, *rest in tables.compilers(totals)[:_MAX_FOLDED_ROWS]]
    yield from _folded_table("By compiler", ("compiler", "time", "compilations"), cells)

    cells = []
    for test in totals.tests[:_MAX_ROWS]:
        if test.wall_seconds or test.seconds:
            times = duration(test.seconds), duration(test.wall_seconds)
            cells.append((_code(test.name or tables.OUTSIDE_TESTS), *times, str(test.compilations)))
    yield from _folded_table("Slowest tests", ("test", "time", "wall clock", "compilations"), cells)

    differences = comparison.differences[:_MAX_FOLDED_ROWS]
    cells = [(_code(each.what), _code(each.before), _code(each.after)) for each in differences]
    yield from _folded_table("Differences in the environment", ("what", "baseline", "this run"), cells, text_columns=3)

    remarks = wording.remarks(comparison)
    if remarks:
        yield _folded("Notes", _code_block(remarks[:_MAX_NOTES]))


def _mark(comparison: Comparison) -> str:
    if comparison.failed:
        return "❌"
    if comparison.verdict is Verdict.PASS:
        return "✅"
    return "⚠️"


def _finding(group: Sequence[Finding]) -> str:
    finding = group[0]
    heading = f"**{wording.cause(finding)}** in {_code(wording.title(finding))}"
    if finding.file:
        heading += f" at {_code(wording.place(finding))}"
    lines = wording.explanation(finding)[:_MAX_SENTENCES]
    if len(group) > 1:
        lines.append(wording.likewise(group))
    return f"{heading}\n\n{_code_block(lines)}"


def _code(text: str, width: int = _NAME_WIDTH) -> str:
    """Return a text as inline code. Users' text goes only into code, where nothing is markup, a mention or a link."""
    text = fitted(text, width)
    if "|" in text:  # it would end a table's cell, even between backticks
        return "<code>" + re.sub(r"[^\w\s]|_", lambda match: f"&#{ord(match[0])};", text) + "</code>"
    if "`" in text or not text.strip():
        text = f" {text} "
    fence = _fence(text, shortest=1)
    return f"{fence}{text}{fence}"


def _code_block(texts: Iterable[str]) -> str:
    lines = [line.text for text in texts for line in wrapped(fitted(text, _SENTENCE_WIDTH))]
    body = "\n".join(lines)
    fence = _fence(body, shortest=3)
    return f"{fence}text\n{body}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    """Return more backticks than the text has in a row."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(shortest, longest_run + 1)


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    """Return a table whose first columns are text, and whose others are figures, aligned right."""
    rule = ["---"] * text_columns + ["--:"] * (len(heading) - text_columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, rule, *rows))


def _table_of_figures(table: tables.Table) -> str:
    rows = []
    for row in table.rows:
        cells = list(row.cells)
        if table.ends_in_estimate:
            cells[-1] = f"*{cells[-1]}*"
        rows.append([f"**{row.label}**" if row.is_sum else row.label, *cells])
    return _table(table.heading, rows)


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _folded_table(
    summary: str, heading: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1
) -> Iterator[str]:
    if rows:
        yield _folded(summary, _table(heading, rows, text_columns))
