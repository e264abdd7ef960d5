"""The dashboard's page, with as many trends as fit. Its scripts draw the figures that it holds."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from pytest_compiletime.commands.dashboard.events import Event, History, explains, is_about
from pytest_compiletime.commands.dashboard.steps import SUITE, SeriesKey, Step
from pytest_compiletime.commands.dashboard.trends import Series
from pytest_compiletime.model.phases import INCIDENTAL_PHASES, PHASES
from pytest_compiletime.model.snapshots import Acceptance, Scope
from pytest_compiletime.model.words import first_few, plural, tools_text
from pytest_compiletime.report import pages
from pytest_compiletime.report.text import visible
from pytest_compiletime.report.wording import short_commit
from pytest_compiletime.store.history import LeftOut, Slowdown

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
MAX_NAMES = 5  # in one list of an event, and among a kernel's former names
_SUITE_NAME = "Whole suite"
_NAME_WIDTH = 200
_REASON_WIDTH = 1000
# Times go into the page in tenths of a millisecond, since whole numbers take the least room.
UNITS_PER_SECOND = 1e4
_Positions = Mapping[SeriesKey | None, int]


def render(history: History) -> str:
    """Return the page."""
    timeline = history.timeline
    kernels = _kernels_by_importance(history)
    shown = kernels[: min(_MAX_KERNELS, max(1, MAX_CELLS // len(timeline.points)))]
    with_phases = _with_room_for_phases(shown, history)

    notes = _baseline_notes(history)
    if len(shown) < len(kernels):
        notes.append(
            f"{len(shown):,} of {len(kernels):,} signatures have a trend of their own: those that moved, then the "
            "slowest. The totals cover all."
        )
    if len(with_phases) < len(shown):
        notes.append(
            f"{len(with_phases):,} signatures have a trend for each phase: those that moved, then the slowest."
        )
    if timeline.left_out:
        notes.append(f"Runs left out: {left_out_text(timeline.left_out)}.")
    data = _page_data(history, shown, set(with_phases))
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
    text += f", {plural(len(history.trends.steps), 'change')}."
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
        stepped.update(step.series for step in steps[:MAX_NAMES] if not step.is_whole)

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


# Turns a branch's history into the JSON that the dashboard's scripts read. Trends refer to each other by position.


def _page_data(history: History, kernels: Sequence[SeriesKey], with_phases: Collection[SeriesKey]) -> dict[str, Any]:
    """Return the page's data, with a trend for each of `kernels`, and for each phase of those in `with_phases`."""
    phases = [SeriesKey(Scope.PHASE, phase) for phase in PHASES]
    keys = [SUITE, *(key for key in phases if key in history.trends.series), *kernels]
    positions: _Positions = {key: position for position, key in enumerate(keys)}
    return {
        "unitsPerSecond": UNITS_PER_SECOND,
        "threshold": history.policy.threshold,
        "kernelCount": sum(key.scope is Scope.KERNEL for key in history.trends.series),
        "points": [_point(position, history) for position in range(len(history.timeline.points))],
        "series": [_series(key, history, key in with_phases) for key in keys],
        "events": [{"at": at, **_event(event, history, positions)} for at, event in history.events.items()],
        "hits": [None if rate is None else round(100 * rate, 1) for rate in history.hit_rates],
    }


def _point(position: int, history: History) -> dict[str, Any]:
    info = history.timeline.points[position].info
    return {
        "run": info.number,
        "label": short_commit(info.commit) if info.commit else f"run {info.number}",
        "date": info.started.partition("T")[0],
        "subject": _text(history.subjects.get(info.commit or "", "")),
        "setup": history.trends.setups[position],
        "warm": info.environment.cache != "cold",
    }


def _series(key: SeriesKey, history: History, with_phases: bool) -> dict[str, Any]:
    series = history.trends.series[key]
    data = {"scope": key.scope.value, "name": _name(key, history), "signature": "", **_figures(series), "creep": None}
    if history.trends.creeps(key, history.policy):
        data["creep"] = series.creep
    if key.scope is Scope.PHASE and key.id in INCIDENTAL_PHASES:
        data["scope"] = "incidental"  # so the trends of the scope "phase" add up to the suite's

    kernel = series.kernel
    if kernel is None:
        return data
    *former_ids, data["id"] = series.identities
    data["signature"] = _text(kernel.signature)
    # A function that is no longer compiled may be gone, and its old line would mislead.
    place = "" if math.isnan(series.time[-1]) else kernel.place
    data["about"] = _text(f"{kernel.compiler} {place}".strip())
    data["formerly"] = []
    for kernel_id in former_ids[-MAX_NAMES:]:
        former = series.identities[kernel_id]
        data["formerly"].append(
            {"id": kernel_id, "name": _text(former.name or ""), "signature": _text(former.signature)}
        )
    if with_phases:
        data["phases"] = {phase: _figures(series.phases[phase]) for phase in PHASES if phase in series.phases}
    return data


def _figures(series: Series) -> dict[str, Any]:
    return {"time": _whole_numbers(series.time), "work": _whole_numbers(series.work)}


def _name(key: SeriesKey, history: History) -> str:
    kernel = history.trends.series[key].kernel
    if kernel is None:
        return _SUITE_NAME if key == SUITE else key.id
    if kernel.name is None:
        return _text(f"helpers of {kernel.compiler}")
    return _text(kernel.name)


def _event(event: Event, history: History, positions: _Positions) -> dict[str, Any]:
    changes = [f"{each.what} {each.before} → {each.after}" for each in event.setup_changes]
    if event.new_interference is not None:
        changes.append(tools_text(event.new_interference) or "no tracer")
    return {
        "moves": [_move(step, positions) for step in event.steps[:MAX_NAMES]],
        "more": max(0, len(event.steps) - MAX_NAMES),
        "added": sum(step.finding.added_seconds for step in event.steps),
        "series": [positions[step.series] for step in event.steps if step.series in positions],
        "phases": _steps_by_phase(event.steps),
        "appeared": _text(first_few(event.appeared)),
        "unreached": _text(first_few(event.unreached)),
        "upgrades": _texts(f"{each.package} {each.before} → {each.after}" for each in event.upgrades),
        "changes": _texts(changes),
        "slower": [_slowdown(each) for each in event.slower[:MAX_NAMES]],
        "accepted": [_reason(each, event.steps, history, positions) for each in event.accepted],
    }


def _move(step: Step, positions: _Positions) -> dict[str, Any]:
    """Return a step, under the name that its kernel had at the time."""
    finding = step.finding
    return {
        "series": positions.get(step.series),
        "name": _step_name(step),
        "signature": _text(finding.signature or ""),
        "added": finding.added_seconds,
        # All that comes or goes has changed by 100%, which says nothing.
        "base": finding.added_seconds / finding.change if finding.change and not step.is_whole else 0.0,
        "kind": _kind(step),
        "phase": next(iter(step.by_phase), None),
    }


def _step_name(step: Step) -> str:
    return _SUITE_NAME if step.series == SUITE else _text(step.finding.name)


def _kind(step: Step) -> str:
    if not step.is_whole:
        return "changed"
    what = "signature" if step.has_siblings else "kernel"
    return f"new {what}" if step.finding.added_seconds > 0 else f"dropped {what}"


def _steps_by_phase(steps: Sequence[Step]) -> dict[str, Any]:
    """Return what a commit's steps add to each phase that they moved notably, and whose steps those are."""
    by_phase: dict[str, list[Step]] = defaultdict(list)
    for step in steps:
        for phase in step.by_phase:
            by_phase[phase].append(step)
    data = {}
    for phase, own in by_phase.items():
        names = [_step_name(step) for step in own[:MAX_NAMES]]
        data[phase] = {"added": sum(step.by_phase[phase] for step in own), "names": names}
    return data


def _slowdown(slowdown: Slowdown) -> dict[str, Any]:
    return {"name": _text(slowdown.name), "phase": slowdown.phase}


def _reason(acceptance: Acceptance, steps: Sequence[Step], history: History, positions: _Positions) -> dict[str, Any]:
    """Return an accepted reason, with the trends that it is marked on. Those include the phases of its steps."""
    marked = {key for key in positions if key is not None and is_about(acceptance, key, history.trends)}
    for step in steps:
        # A step of the suite or of a phase is spread over all kernels, so any reason at its commit may explain it.
        if step.finding.scope is not Scope.KERNEL or explains(acceptance, step, history.trends):
            marked.update(SeriesKey(Scope.PHASE, phase) for phase in step.by_phase)
    return {
        "reason": _text(acceptance.reason, _REASON_WIDTH),
        "names": _texts(acceptance.names[:MAX_NAMES]),
        "series": sorted(positions[key] for key in marked if key in positions),
    }


def _whole_numbers(seconds: Iterable[float]) -> list[int | None]:
    return [None if math.isnan(value) else round(value * UNITS_PER_SECOND) for value in seconds]


def _texts(texts: Iterable[str]) -> list[str]:
    return [_text(text) for text in texts]


def _text(text: str, width: int = _NAME_WIDTH) -> str:
    text = visible(text)
    if len(text) <= width:
        return text
    return text[: width - 1] + "…"
