"""A run in the format of github-action-benchmark's `customSmallerIsBetter` tool."""

from __future__ import annotations

import json

from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.report.exports.series import named_series, native_measure

# The action puts names into Markdown tables, between backticks, and does not escape them.
_UNSAFE_IN_MARKDOWN = "`|"


def render(run: Run, comparison: Comparison) -> str:
    """Return the export of time and work."""
    return export(run, with_time=True)


def export(run: Run, with_time: bool) -> str:
    """Return a row for each measure of each series. Time is left out unless `with_time` is true."""
    rows = []
    for series in named_series(run, _UNSAFE_IN_MARKDOWN):
        figures = series.figures
        measures: list[tuple[str, str, float | None]] = []
        if with_time:
            measures.append(("time", "ms", round(figures.seconds * 1e3, 3)))
        measures.append(("allocations", "allocations", figures.allocations))
        measures.append(("input size", "input size", figures.input_size))
        for target, count in figures.native_allocations.items():
            measures.append((native_measure(target), "allocations", count))
        for measure, unit, value in measures:
            if value is None:
                continue
            row = {"name": f"{series.name}: {measure}", "unit": unit, "value": value}
            if series.place:
                row["extra"] = series.place
            rows.append(row)
    return json.dumps(rows, allow_nan=False) + "\n"
