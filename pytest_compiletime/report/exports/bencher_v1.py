"""A run in version 1 of the Bencher Metric Format, which new Bencher projects use."""

from __future__ import annotations

import json

from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.report.exports.bencher import measures_by_name


def render(run: Run, comparison: Comparison) -> str:
    """Return the export. Each series is one variant with no parameters, and has the name that it has in version 0."""
    document = {name: [{"measures": measures}] for name, measures in measures_by_name(run).items()}
    return json.dumps(document, allow_nan=False) + "\n"
