"""The Markdown report, for a pull request comment or a job summary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison, Status, Verdict
from pytest_compiletime.model.words import duration
from pytest_compiletime.report import causes, commands, tables, wording
from pytest_compiletime.report.changes import SideBySide
from pytest_compiletime.report.figures import Totals
from pytest_compiletime.report.formats import Context
from pytest_compiletime.report.text import fitted, wrapped

MAX_BYTES = 60_000  # GitHub takes 65,536 characters in a comment
# These keep any one part from using up that room.
_MAX_ROWS = 10
_MAX_FOLDED_FINDINGS = 5
_MAX_FOLDED_ROWS = 30
_MAX_NOTES = 20
_NAME_WIDTH = 160
_SENTENCE_WIDTH = 400
_COMMAND_WIDTH = 600
_COLUMNS = 110  # that GitHub shows of a code block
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
    reasons = [text for problem, cure in wording.reasons(comparison) for text in (problem, cure and f"  help: {cure}")]
    if reasons:
        yield _code_block(reasons[: 2 * _MAX_ROWS])
    for status in (Status.REGRESSED, Status.INCONCLUSIVE):
        all_told = causes.tell(comparison.with_status(status))
        yield from map(_cause, all_told[:_MAX_ROWS])
        if len(all_told) > _MAX_ROWS:
            yield f"And {len(all_told) - _MAX_ROWS:,} more."
    for label, command in commands.offered(comparison, origin):
        yield f"{label.capitalize()}: {_code(command, _COMMAND_WIDTH)}"
    save_option = commands.to_save(comparison, origin)
    if save_option is not None:
        yield f"To save a baseline for later runs, add {_code(save_option, _COMMAND_WIDTH)} to pytest's arguments."


def _figures(run: Run, comparison: Comparison) -> Iterator[str]:
    yield from wording.caveats(run)
    totals = Totals(run)
    figures = SideBySide(totals, comparison)
    is_compared = comparison.baseline_run is not None
    parts = [f"{tables.total_sentence(totals)}. {tables.left_out_sentence(totals) or ''}".rstrip()]
    parts += [f"{text[0].upper()}{text[1:]}." for text in wording.accounting(comparison)]
    if figures.phases or figures.besides_kernels:
        phases = tables.phases(figures, comparison)
        parts += filter(None, [_table_of_figures(phases), phases.footnote])
    if not is_compared:
        yield tables.share_sentence(totals)
    yield _folded("The figures", "\n\n".join(parts))
    if is_compared and figures.standings:
        yield _folded("What was compared", _table_of_figures(tables.standings(figures)))
    for status, heading in _FOLDED_FINDINGS.items():
        findings = comparison.with_status(status)
        if findings:
            all_told = causes.tell(findings)
            yield _folded(f"{heading}: {len(all_told):,}", "\n\n".join(map(_cause, all_told[:_MAX_FOLDED_FINDINGS])))

    cells: list[Sequence[str]] = []
    for total in totals.functions[:_MAX_ROWS]:
        times = duration(total.seconds), duration(total.helper_seconds or None)
        cells.append((_code(total.name), *times, str(total.signatures), str(total.compilations)))
    yield from _folded_table(
        "Slowest functions", ("function", "time", "in helpers", "signatures", "compilations"), cells
    )

    cells = [(_code(label), *rest) for label, *rest in tables.waits(totals, _MAX_ROWS)]
    yield from _folded_table("Waits in a fresh process", ("import or first call", "time", "in callees"), cells)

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


def _cause(told: causes.Told) -> str:
    heading = f"**{told.label}** in {_code(told.title)}: {told.change}"
    lines = [f"{line.place} |  {line.source}    {line.cost}".rstrip() for line in told.lines]
    place = told.place and f"defined at {told.place}"
    return f"{heading}\n\n{_code_block([*told.what, place, *lines, told.help and f'help: {told.help}'])}"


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
    lines = [line.text for text in texts for line in wrapped(fitted(text, _SENTENCE_WIDTH), columns=_COLUMNS)]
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
