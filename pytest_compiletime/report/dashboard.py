"""The dashboard's page, which shows a branch's history. templates/dashboard.js draws its charts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_compiletime.history.events import Event, History
from pytest_compiletime.history.steps import SUITE, Move, SeriesKey
from pytest_compiletime.history.timeline import LeftOut
from pytest_compiletime.model.history import StoredRun
from pytest_compiletime.model.phases import PHASES
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.report import pages
from pytest_compiletime.report.facts import tools_text
from pytest_compiletime.report.text import plural, visible
from pytest_compiletime.report.wording import short_commit

PLOTLY_FILE = "compiletime-plotly.js"
# These keep the page, with Plotly, under 15 MB.
MAX_CELLS = 400_000  # kernels times commits
_MAX_KERNELS = 3000
_MAX_NAMES = 5  # in one event
_NAME_WIDTH = 200
_REASON_WIDTH = 1000
# Times go into the page in tenths of a millisecond, since whole numbers take the least room.
_UNITS_PER_SECOND = 1e4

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
    phases = [SeriesKey(Scope.PHASE, phase) for phase in PHASES]
    keys = [SUITE, *(key for key in phases if key in history.trends.series), *shown]
    positions = {key: position for position, key in enumerate(keys)}

    notes = _baseline_notes(history)
    if len(shown) < len(kernels):
        notes.append(
            f"{len(shown):,} of {len(kernels):,} kernels have a trend of their own: those that moved, then the "
            "slowest. The totals cover all."
        )
    if timeline.left_out:
        notes.append(f"Runs left out: {left_out_text(timeline.left_out)}.")
    data = {
        "points": [_point(point, history) for point in timeline.points],
        "series": [_series(key, history) for key in keys],
        "events": [{"at": at, **_event(event, history, positions)} for at, event in history.events.items()],
        "hits": [None if rate is None else round(100 * rate, 1) for rate in history.trends.hit_rates],
    }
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
    stepped = {move.series for moves in trends.steps.values() for move in moves[:_MAX_NAMES] if move.before}

    def importance(key: SeriesKey) -> tuple[bool, float]:
        series = trends.series[key]
        moved = key in stepped or series.creeps(history.policy)
        last_work = series.work[-1]
        return not moved, 0.0 if math.isnan(last_work) else -last_work

    return sorted((key for key in trends.series if key.scope is Scope.KERNEL), key=importance)


def _point(point: StoredRun, history: History) -> dict[str, str]:
    info = point.info
    return {
        "label": short_commit(info.commit) if info.commit else f"run {info.number}",
        "date": info.started.partition("T")[0],
        "subject": _text(history.subjects.get(info.commit or "", "")),
    }


def _series(key: SeriesKey, history: History) -> dict[str, Any]:
    series = history.trends.series[key]
    kernel = series.kernel
    return {
        "scope": key.scope,
        "name": _name(key, history),
        "signature": _text(kernel.signature) if kernel else "",
        "about": _text(f"{kernel.compiler} {kernel.place}".strip()) if kernel else "",
        "time": _whole_numbers(series.time),
        "work": _whole_numbers(series.work),
        "creep": series.creep if series.creeps(history.policy) else None,
    }


def _name(key: SeriesKey, history: History) -> str:
    kernel = history.trends.series[key].kernel
    if kernel is None:
        return "Whole suite" if key == SUITE else key.id
    return _text(f"helpers of {kernel.compiler}" if kernel.name is None else kernel.name)


def _event(event: Event, history: History, positions: Mapping[SeriesKey, int]) -> dict[str, Any]:
    changes = [f"{each.what} {each.before} → {each.after}" for each in event.setup_changes]
    if event.new_interference is not None:
        changes.append(tools_text(event.new_interference) or "no tracer")
    accepted = []
    for each in event.accepted:
        accepted.append({"reason": _text(each.reason, _REASON_WIDTH), "names": _texts(each.names[:_MAX_NAMES])})
    data = {
        "moves": [_move(move, history, positions) for move in event.steps[:_MAX_NAMES]],
        "more": max(0, len(event.steps) - _MAX_NAMES),
        "series": [positions[move.series] for move in event.steps if move.series in positions],
        "upgrades": _texts(f"{each.package} {each.before} → {each.after}" for each in event.upgrades),
        "changes": _texts(changes),
        "slower": _texts(event.slower[:_MAX_NAMES]),
        "accepted": accepted,
    }
    if event.steps:
        data["added"] = sum(move.added for move in event.steps)
    return data


def _move(move: Move, history: History, positions: Mapping[SeriesKey, int]) -> dict[str, Any]:
    return {
        "series": positions.get(move.series),
        "was": move.before,
        "now": move.after,
        "phase": move.phase,
        "name": _name(move.series, history),
    }


def _whole_numbers(seconds: Iterable[float]) -> list[int | None]:
    return [None if math.isnan(value) else round(value * _UNITS_PER_SECOND) for value in seconds]


def _texts(texts: Iterable[str]) -> list[str]:
    return [_text(text) for text in texts]


def _text(text: str, width: int = _NAME_WIDTH) -> str:
    text = visible(text)
    if len(text) <= width:
        return text
    return text[: width - 1] + "…"
