"""A run in version 0 of the Bencher Metric Format. A project on version 1 refuses it; see `bencher_v1.py`."""

from __future__ import annotations

import json

from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.report.exports.series import named_series, native_measure


def render(run: Run, comparison: Comparison) -> str:
    """Return the export."""
    return json.dumps(measures_by_name(run), allow_nan=False) + "\n"


def measures_by_name(run: Run) -> dict[str, dict[str, dict[str, int]]]:
    """Return the measures of each series. Each measure has one metric, called `value`."""
    document = {}
    for series in named_series(run):
        figures = series.figures
        # Bencher's own `latency` is in nanoseconds. It makes the other measures when it first sees them.
        measures = {
            "latency": round(figures.seconds * 1e9),
            "allocations": figures.allocations,
            "input-size": figures.input_size,
        }
        for target, count in figures.native_allocations.items():
            measures[native_measure(target).replace(" ", "-")] = count
        document[series.name] = {name: {"value": value} for name, value in measures.items() if value is not None}
    return document
