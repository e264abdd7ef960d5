"""The figures that the HTML report's scripts read. Rows are lists and texts stand once, to keep the page small.

Times are whole microseconds. templates/report-data.js names the fields of each row.
"""

from __future__ import annotations

import heapq
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_compiletime.figures import tree
from pytest_compiletime.figures.changes import FunctionRow, KernelRow, SideBySide
from pytest_compiletime.figures.totals import TestTotal
from pytest_compiletime.model.changes import Standing
from pytest_compiletime.model.phases import OWN_PHASES
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.report.advice import Piece
from pytest_compiletime.report.tables import OUTSIDE_TESTS, STANDING_WORDS, has_unconfirmed
from pytest_compiletime.report.text import fitted

# Beyond these the page would be too large to open. Those that changed are kept first, and then the slowest.
_MAX_KERNELS = 15_000
_MAX_TESTS = 20_000
_NAME_WIDTH = 200
_NONE = -1  # in place of a position


class _Texts:
    """The page's list of texts, in which each stands once."""

    def __init__(self) -> None:
        self.positions: dict[str, int] = {}

    def add(self, text: str) -> int:
        return self.positions.setdefault(fitted(text, _NAME_WIDTH), len(self.positions))


def data(figures: SideBySide, comparison: Comparison, advice: Sequence[Piece]) -> dict[str, Any]:
    """Return the rows of the kernels, functions and tests, and the blocks of the flame view."""
    totals = figures.totals
    kernels = heapq.nlargest(_MAX_KERNELS, figures.entries, key=_importance)
    kernel_positions = {kernel.id: position for position, kernel in enumerate(kernels)}
    blocks = tree.blocks(totals, kernel_positions)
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
        "hasUnconfirmed": has_unconfirmed(comparison),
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
        texts.add(advice),
    ]


def _test(test: TestTotal) -> list[Any]:
    name = fitted(test.name or OUTSIDE_TESTS, _NAME_WIDTH)
    times = _microseconds(test.seconds), _microseconds(test.wall_seconds)
    return [name, *times, test.compilations, test.cache_hits, test.outcome]


def _by_phase(seconds: Mapping[str, float]) -> list[int | None]:
    return [_microseconds(seconds.get(phase, 0.0)) for phase in OWN_PHASES]


def _microseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1e6)
