"""A run in the format of github-action-benchmark's `customSmallerIsBetter` tool."""

from __future__ import annotations

import json

from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.report.exports.series import named_series

# The action puts names into Markdown tables, between backticks, and does not escape them.
_UNSAFE_IN_MARKDOWN = "`|"


def render(run: Run, comparison: Comparison) -> str:
    """Return the export."""
    rows = []
    for series in named_series(run, _UNSAFE_IN_MARKDOWN):
        figures = series.figures
        for measure, unit, value in (
            ("time", "ms", round(figures.seconds * 1e3, 3)),
            ("allocations", "allocations", figures.allocations),
            ("input size", "input size", figures.input_size),
        ):
            if value is None:
                continue
            row = {"name": f"{series.name}: {measure}", "unit": unit, "value": value}
            if series.place:
                row["extra"] = series.place
            rows.append(row)
    return json.dumps(rows, allow_nan=False) + "\n"
