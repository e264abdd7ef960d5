"""The HTML report: one file that works offline. Its scripts draw the long tables and the flame view."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_compiletime.model.changes import Standing
from pytest_compiletime.model.phases import OWN_PHASES
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.spans import Span
from pytest_compiletime.model.verdicts import Comparison, Finding, Status
from pytest_compiletime.report import causes, commands, pages, tables, wording
from pytest_compiletime.report.advice import text as advice
from pytest_compiletime.report.advice.text import Piece
from pytest_compiletime.report.changes import FunctionRow, KernelRow, SideBySide
from pytest_compiletime.report.figures import TestTotal, Totals, by_phase
from pytest_compiletime.report.formats import Context
from pytest_compiletime.report.tables import OUTSIDE_TESTS, STANDING_WORDS
from pytest_compiletime.report.text import fitted

_MAX_ADVICE = 20
_MAX_WAITS = 20
# Beyond these the page would be too large to open. Those that changed are kept first, and then the slowest.
_MAX_KERNELS = 15_000
_MAX_TESTS = 20_000
_NAME_WIDTH = 200
_NONE = -1  # in place of a position


class _Card(NamedTuple):
    """One cause, and those of its findings whose source is shown."""

    told: causes.Told
    listed: Sequence[Finding]


def render(run: Run, comparison: Comparison, context: Context) -> str:
    """Return the page."""
    totals = Totals(run)
    figures = SideBySide(totals, comparison)
    is_compared = comparison.baseline_run is not None
    pieces = [] if context.advised is None else advice.pieces(context.advised)
    pieces = sorted(pieces, key=lambda piece: (piece.is_for_later, -piece.seconds))[:_MAX_ADVICE]
    has_verdict = is_compared or comparison.failed or comparison.baseline is not None
    share = tables.share_sentence(totals)
    data = _page_data(figures, comparison, pieces)
    phases = tables.phases(figures, comparison)
    return pages.page(
        "report.html",
        data,
        info=run.info,
        comparison=comparison,
        compared=is_compared,
        headline=wording.headline(comparison) if has_verdict else share,
        share=share if has_verdict and not is_compared else "",
        ignored=tables.ignored_sentence(figures),
        wording=wording,
        causes=causes,
        reasons=wording.reasons(comparison),
        remarks=wording.remarks(comparison),
        caveats=wording.caveats(run),
        cards={status: _cards(comparison.with_status(status)) for status in Status},
        commands=commands.offered(comparison, context.origin),
        save_option=commands.to_save(comparison, context.origin),
        total=tables.total_sentence(totals),
        left_out=tables.left_out_sentence(totals),
        phases=phases,
        phase_names=list(figures.phases),
        longest=max((max(row.before or 0, row.after or 0) for row in figures.phases.values()), default=0) or 1,
        standings=tables.standings(figures),
        compilers=tables.compilers(totals),
        waits=tables.waits(totals, _MAX_WAITS),
        advice=pieces,
        was_advised=context.advised is not None,
        advise_command=commands.to_advise(context.origin) if context.origin.is_stored else None,
        omitted=data["omitted"],
    )


def _cards(findings: Sequence[Finding]) -> list[_Card]:
    cards = []
    for told in causes.tell(findings):
        by_function: dict[str, Finding] = {}
        for finding in told.findings:
            if finding.listing:
                by_function.setdefault(finding.name, finding)
        cards.append(_Card(told, list(by_function.values())))
    return cards


# The figures that the HTML report's scripts read. Rows are lists and texts stand once, to keep the page small.
#
# Times are whole microseconds. templates/report-data.js names the fields of each row.


class _Texts:
    """The page's list of texts, in which each stands once."""

    def __init__(self) -> None:
        self.positions: dict[str, int] = {}

    def add(self, text: str) -> int:
        return self.positions.setdefault(fitted(text, _NAME_WIDTH), len(self.positions))


def _page_data(figures: SideBySide, comparison: Comparison, advice: Sequence[Piece]) -> dict[str, Any]:
    """Return the rows of the kernels, functions and tests, and the blocks of the flame view."""
    totals = figures.totals
    kernels = heapq.nlargest(_MAX_KERNELS, figures.entries, key=_importance)
    kernel_positions = {kernel.id: position for position, kernel in enumerate(kernels)}
    blocks = nested_blocks(totals, kernel_positions)
    needed_tests = {block.test for block in blocks}
    tests = heapq.nlargest(_MAX_TESTS, totals.tests, key=lambda test: (test.name in needed_tests, test.seconds))
    test_positions = {test.name: position for position, test in enumerate(tests)}
    needed_functions = {kernel.function for kernel in kernels if not kernel.is_build}
    functions = [each for each in figures.functions if (each.total.name, each.total.compiler) in needed_functions]
    function_positions = {(each.total.name, each.total.compiler): at for at, each in enumerate(functions)}
    advice_titles = {piece.function: piece.title for piece in reversed(advice)}  # so that the largest saving stays

    texts = _Texts()
    kernel_rows = [_kernel(each, function_positions.get(each.function, _NONE), texts) for each in kernels]
    function_rows = [_function(each, advice_titles.get(each.total.name, ""), texts) for each in functions]
    block_rows = []
    for block in blocks:
        parent = _NONE if block.parent is None else block.parent
        test = test_positions.get(block.test, _NONE)
        block_rows.append([kernel_positions[block.entry], test, parent, _by_phase(block.phases)])
    omitted = [each for each in figures.entries if each.id not in kernel_positions]
    return {
        "compared": comparison.baseline_run is not None,
        "phases": OWN_PHASES,
        "standings": {standing.value: words for standing, words in STANDING_WORDS.items()},
        "texts": list(texts.positions),
        "kernels": kernel_rows,
        "functions": function_rows,
        "tests": [_test(test) for test in tests],
        "blocks": block_rows,
        "net": _microseconds(comparison.net_seconds),
        "without": tables.without(comparison),
        "omitted": {
            "kernels": len(omitted),
            "time": _microseconds(sum(each.after or 0.0 for each in omitted)),
            "tests": len(totals.tests) - len(tests),
        },
    }


def _importance(kernel: KernelRow) -> tuple[bool, bool, float]:
    has_moved = bool(kernel.change.phases) or kernel.change.standing in (Standing.NEW, Standing.GONE)
    return kernel.status is not None, has_moved, kernel.after or 0.0


def _kernel(kernel: KernelRow, function: int, texts: _Texts) -> list[Any]:
    spans = [] if kernel.total is None else kernel.total.spans
    place = f"{spans[0].file}:{spans[0].line}" if spans and spans[0].file else ""
    compiler = spans[0].compiler if spans else kernel.function[1]
    change = kernel.change
    return [
        texts.add(kernel.name),
        texts.add(kernel.signature),
        texts.add(compiler or "build"),
        texts.add(place),
        function,
        len(spans),
        int(bool(spans) and spans[0].loaded),
        _microseconds(change.before),
        _microseconds(kernel.after),
        _microseconds(change.added),
        texts.add(change.standing),
        texts.add(kernel.status or ""),
        _by_phase(change.phases) if change.phases else 0,
        [OWN_PHASES.index(phase) for phase in change.uncompared],
    ]


def _function(function: FunctionRow, advice: str, texts: _Texts) -> list[Any]:
    total, figures = function.total, function.figures
    return [
        texts.add(total.name),
        texts.add(total.compiler),
        total.signatures,
        total.compilations,
        _microseconds(figures.before),
        _microseconds(figures.after),
        _microseconds(total.helper_seconds),
        _microseconds(figures.added),
        texts.add(function.status or ""),
        texts.add("" if function.status else advice),  # beside a finding it would read as that finding's cure
        texts.add(Standing.IGNORED if function.is_ignored else ""),
    ]


def _test(test: TestTotal) -> list[Any]:
    name = fitted(test.name or OUTSIDE_TESTS, _NAME_WIDTH)
    times = _microseconds(test.seconds), _microseconds(test.wall_seconds)
    return [name, *times, test.compilations, test.cache_hits, test.outcome]


def _by_phase(seconds: Mapping[str, float]) -> list[int | None]:
    return [_microseconds(seconds.get(phase, 0.0)) for phase in OWN_PHASES]


def _microseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1e6)


# Arranges a run's time by test, caller and callee, for the flame view.


@dataclass
class Block:
    """All compilations of one kernel inside one other block, or else directly inside one test."""

    entry: str
    test: str | None
    parent: int | None  # the position of an earlier block
    spans: list[Span] = field(default_factory=list)

    @property
    def phases(self) -> dict[str, float]:
        """Its own time by phase."""
        return by_phase(self.spans)


def nested_blocks(totals: Totals, shown: Collection[str]) -> list[Block]:
    """Return the blocks of the kernels and builds with these ids. Together they have all of those entries' time."""
    entry_of_span: dict[int, str] = {}
    for total in (*totals.kernels, *totals.builds):
        if total.id in shown:
            entry_of_span.update((span.id, total.id) for span in total.spans)

    found: list[Block] = []
    positions: dict[tuple[str, str | None, int | None], int] = {}
    position_of_span: dict[int | None, int | None] = {}
    for span in sorted(totals.run.spans, key=lambda each: each.id):  # so a caller comes before its callees
        parent = position_of_span.get(span.parent_id)
        if span.id not in entry_of_span:
            position_of_span[span.id] = parent  # its callees move up
            continue
        if parent is not None and found[parent].test != span.test:
            parent = None
        key = entry_of_span[span.id], span.test, parent
        if key not in positions:
            positions[key] = len(found)
            found.append(Block(*key))
        found[positions[key]].spans.append(span)
        position_of_span[span.id] = positions[key]
    return found
