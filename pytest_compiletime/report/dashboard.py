"""The dashboard's page, with as many trends as fit. dashboard_data.py has its figures, which its scripts draw."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from pytest_compiletime.history.events import History
from pytest_compiletime.history.steps import SeriesKey
from pytest_compiletime.model.history import LeftOut
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.report import dashboard_data, pages
from pytest_compiletime.report.text import plural

PLOTLY_FILE = "compiletime-plotly.js"
# These keep the page, with Plotly, under 15 MB. A cell is one trend's time and work at one commit.
MAX_CELLS = 400_000  # of kernels
MAX_PHASE_CELLS = 300_000  # of the phases of kernels
_MAX_KERNELS = 3000

_LEFT_OUT = {
    LeftOut.SHARD: "a shard of a joined run",
    LeftOut.OTHER_BRANCH: "on another branch",
    LeftOut.UNCOMMITTED_EDITS: "with uncommitted edits",
    LeftOut.CUT_SHORT: "cut short",
    LeftOut.FAILED_TESTS: "with failed tests",
    LeftOut.SELECTED_TESTS: "of selected tests",
    LeftOut.SAME_COMMIT: "of a commit that has another run",
}


def render(history: History) -> str:
    """Return the page."""
    timeline = history.timeline
    kernels = _kernels_by_importance(history)
    shown = kernels[: min(_MAX_KERNELS, max(1, MAX_CELLS // len(timeline.points)))]
    with_phases = _with_room_for_phases(shown, history)

    notes = _baseline_notes(history)
    if len(shown) < len(kernels):
        notes.append(
            f"{len(shown):,} of {len(kernels):,} kernels have a trend of their own: those that moved, then the "
            "slowest. The totals cover all."
        )
    if len(with_phases) < len(shown):
        notes.append(f"{len(with_phases):,} kernels have a trend for each phase: those that moved, then the slowest.")
    if timeline.left_out:
        notes.append(f"Runs left out: {left_out_text(timeline.left_out)}.")
    data = dashboard_data.of(history, shown, set(with_phases))
    last = timeline.points[-1].info
    return pages.page(
        "dashboard.html", data, line=timeline, last=last, notes=notes, policy=history.policy, plotly=PLOTLY_FILE
    )


def summary(history: History) -> str:
    """Return in a sentence or two what the page shows."""
    timeline = history.timeline
    text = plural(len(timeline.points), "run")
    if timeline.branch:
        text += f" on {timeline.branch}"
    text += f", {plural(len(history.trends.steps), 'step')}."
    if timeline.left_out:
        text += f" Left out: {left_out_text(timeline.left_out)}."
    return " ".join([text, *_baseline_notes(history)])


def left_out_text(left_out: Mapping[LeftOut, int]) -> str:
    """Say how many runs were left out for each reason."""
    return ", ".join(f"{number:,} {_LEFT_OUT[reason]}" for reason, number in left_out.items())


def _baseline_notes(history: History) -> list[str]:
    return [
        f"The baseline {reference} is missing or unreadable, so its accepted reasons are not shown."
        for reference in history.unreadable_baselines
    ]


def _kernels_by_importance(history: History) -> list[SeriesKey]:
    """Return first the kernels that have stepped or crept, and within each kind the slowest first."""
    trends = history.trends
    stepped: set[SeriesKey | None] = set()
    for steps in trends.steps.values():
        stepped.update(step.series for step in steps[: dashboard_data.MAX_NAMES] if not step.is_whole)

    def importance(key: SeriesKey) -> tuple[bool, float]:
        moved = key in stepped or trends.creeps(key, history.policy)
        last_work = trends.series[key].work[-1]
        return not moved, 0.0 if math.isnan(last_work) else -last_work

    return sorted((key for key in trends.series if key.scope is Scope.KERNEL), key=importance)


def _with_room_for_phases(kernels: Sequence[SeriesKey], history: History) -> Sequence[SeriesKey]:
    """Return as many of these kernels, from the first on, as the page has room to give the phases of."""
    cells = 0
    for number, key in enumerate(kernels):
        cells += len(history.trends.series[key].phases) * len(history.timeline.points)
        if cells > MAX_PHASE_CELLS:
            return kernels[:number]
    return kernels
