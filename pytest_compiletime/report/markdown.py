"""The Markdown report, for a pull request comment or a job summary."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence

from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison, Finding, Status, Verdict
from pytest_compiletime.report import rankings, wording
from pytest_compiletime.report.text import duration, fitted, wrapped

MAX_BYTES = 60_000  # GitHub takes 65,536 characters in a comment
# These keep any one part from using up that room.
_MAX_ROWS = 10
_MAX_FOLDED_FINDINGS = 5
_MAX_SENTENCES = 8
_MAX_FOLDED_ROWS = 30
_MAX_NOTES = 20
_NAME_WIDTH = 160
_SENTENCE_WIDTH = 400
_COMMAND_WIDTH = 600
_FOLDED_FINDINGS = {Status.TOLERATED: "Tolerated", Status.NOTICE: "Notices", Status.IMPROVED: "Improved"}


def render(run: Run, comparison: Comparison) -> str:
    """Return the report. The verdict and the culprits come first, so that they survive if it must be cut short."""
    blocks = []
    size = 0
    for block in (*_verdict(comparison), *_figures(run, comparison)):
        size += len(block.encode(errors="backslashreplace")) + len("\n\n")
        if size > MAX_BYTES:
            blocks.append("The rest is too long for a comment; see the HTML report.")
            break
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _verdict(comparison: Comparison) -> Iterator[str]:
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
    for label, command in wording.commands(comparison):
        yield f"{label.capitalize()}: {_code(command, _COMMAND_WIDTH)}"


def _figures(run: Run, comparison: Comparison) -> Iterator[str]:
    if comparison.phases:
        rows = []
        for phase, change in comparison.phases.items():
            rows.append((phase, duration(change.before), duration(change.after), f"*{wording.estimate(change.added)}*"))
        yield _table(("phase", "baseline, measured", "this run, measured", "*change, estimated from work*"), rows)
    for status, heading in _FOLDED_FINDINGS.items():
        findings = comparison.with_status(status)
        if findings:
            groups = wording.by_root_cause(findings)[:_MAX_FOLDED_FINDINGS]
            yield _folded(f"{heading}: {len(findings):,}", "\n\n".join(map(_finding, groups)))

    kernels = rankings.slowest_kernels(run.compilations, _MAX_ROWS)
    cells = [(_code(each.name), duration(each.seconds), str(each.compilations)) for each in kernels]
    yield from _folded_table("Slowest kernels", ("kernel", "self time", "compilations"), cells)

    compilers = rankings.by_compiler(run.compilations)[:_MAX_FOLDED_ROWS]
    cells = [(_code(each.label), duration(each.seconds), f"{each.compilations:,}") for each in compilers]
    yield from _folded_table("By compiler", ("compiler", "self time", "compilations"), cells)

    building = [result for result in run.tests if result.build_seconds]
    tests = heapq.nlargest(_MAX_ROWS, building, key=lambda result: result.build_seconds)
    cells = [(_code(each.test), duration(each.build_seconds), str(each.compilations)) for each in tests]
    yield from _folded_table("Slowest tests", ("test", "build time", "compilations"), cells)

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


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _folded_table(
    summary: str, heading: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1
) -> Iterator[str]:
    if rows:
        yield _folded(summary, _table(heading, rows, text_columns))
