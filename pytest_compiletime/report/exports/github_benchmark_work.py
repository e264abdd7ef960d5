"""A run's work alone, for github-action-benchmark.

The action has one threshold for all rows. One that is tight enough for work would go off on the noise in time.
"""

from __future__ import annotations

from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.report.exports import github_benchmark


def render(run: Run, comparison: Comparison) -> str:
    """Return the export."""
    return github_benchmark.export(run, with_time=False)
