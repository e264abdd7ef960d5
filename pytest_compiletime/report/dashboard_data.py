"""Turns a branch's history into the JSON that the dashboard's scripts read. Trends refer to each other by position."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from pytest_compiletime.history.events import Event, History, is_about
from pytest_compiletime.history.steps import SUITE, Move, SeriesKey
from pytest_compiletime.history.trends import Series
from pytest_compiletime.model.history import Slowdown
from pytest_compiletime.model.phases import INCIDENTAL_PHASES, PHASES
from pytest_compiletime.model.snapshots import Acceptance, Scope
from pytest_compiletime.report.facts import tools_text
from pytest_compiletime.report.text import visible
from pytest_compiletime.report.wording import short_commit

MAX_NAMES = 5  # in one list of an event, and among a kernel's former names
_NAME_WIDTH = 200
_REASON_WIDTH = 1000
# Times go into the page in tenths of a millisecond, since whole numbers take the least room.
UNITS_PER_SECOND = 1e4

_Positions = Mapping[SeriesKey, int]


def of(history: History, kernels: Sequence[SeriesKey], with_phases: Collection[SeriesKey]) -> dict[str, Any]:
    """Return the page's data, with a trend for each of `kernels`, and for each phase of those in `with_phases`."""
    phases = [SeriesKey(Scope.PHASE, phase) for phase in PHASES]
    keys = [SUITE, *(key for key in phases if key in history.trends.series), *kernels]
    positions = {key: position for position, key in enumerate(keys)}
    return {
        "unitsPerSecond": UNITS_PER_SECOND,
        "threshold": history.policy.threshold,
        "kernelCount": sum(key.scope is Scope.KERNEL for key in history.trends.series),
        "points": [_point(position, history) for position in range(len(history.timeline.points))],
        "series": [_series(key, history, key in with_phases) for key in keys],
        "events": [{"at": at, **_event(event, history, positions)} for at, event in history.events.items()],
        "hits": [None if rate is None else round(100 * rate, 1) for rate in history.trends.hit_rates],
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
    data["about"] = _text(f"{kernel.compiler} {kernel.place}".strip())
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
        return "Whole suite" if key == SUITE else key.id
    if kernel.name is None:
        return _text(f"helpers of {kernel.compiler}")
    return _text(kernel.name)


def _event(event: Event, history: History, positions: _Positions) -> dict[str, Any]:
    changes = [f"{each.what} {each.before} → {each.after}" for each in event.setup_changes]
    if event.new_interference is not None:
        changes.append(tools_text(event.new_interference) or "no tracer")
    return {
        "moves": [_move(move, history, positions) for move in event.steps[:MAX_NAMES]],
        "more": max(0, len(event.steps) - MAX_NAMES),
        "added": sum(move.added for move in event.steps),
        "series": [positions[move.series] for move in event.steps if move.series in positions],
        "phases": _steps_by_phase(event.steps, history),
        "upgrades": _texts(f"{each.package} {each.before} → {each.after}" for each in event.upgrades),
        "changes": _texts(changes),
        "slower": [_slowdown(each) for each in event.slower[:MAX_NAMES]],
        "accepted": [_reason(each, event.steps, history, positions) for each in event.accepted],
    }


def _move(move: Move, history: History, positions: _Positions) -> dict[str, Any]:
    kernel = history.trends.series[move.series].kernel
    return {
        "series": positions.get(move.series),
        "name": _name(move.series, history),
        "signature": _text(kernel.signature) if kernel else "",
        "was": move.before,
        "now": move.after,
        "kind": _kind(move),
        "phase": move.phase,
    }


def _kind(move: Move) -> str:
    if move.series.scope is not Scope.KERNEL or (move.before and move.after):
        return "changed"
    if move.has_siblings:
        return "new signature" if move.after else "dropped signature"
    return "new kernel" if move.after else "dropped kernel"


def _steps_by_phase(steps: Sequence[Move], history: History) -> dict[str, Any]:
    """Return what a commit's steps add to each phase that they moved notably, and whose steps those are."""
    by_phase: dict[str, list[Move]] = defaultdict(list)
    for move in steps:
        for phase in move.by_phase:
            by_phase[phase].append(move)
    data = {}
    for phase, moves in by_phase.items():
        names = [_name(move.series, history) for move in moves[:MAX_NAMES]]
        data[phase] = {"added": sum(move.by_phase[phase] for move in moves), "names": names}
    return data


def _slowdown(slowdown: Slowdown) -> dict[str, Any]:
    return {"name": _text(slowdown.name), "phase": slowdown.phase}


def _reason(acceptance: Acceptance, steps: Sequence[Move], history: History, positions: _Positions) -> dict[str, Any]:
    """Return an accepted reason, with the trends that it is marked on. Those include the phases of its steps."""
    marked = {key for key in positions if is_about(acceptance, key, history.trends)}
    for move in steps:
        # A step of the suite or of a phase is spread over all kernels, so any reason at its commit may explain it.
        if move.series.scope is not Scope.KERNEL or is_about(acceptance, move.series, history.trends):
            marked.update(SeriesKey(Scope.PHASE, phase) for phase in move.by_phase)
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
