"""Finds the commits of a timeline at which something happened that is worth a mark on the dashboard."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_compiletime import gate
from pytest_compiletime.commands.dashboard.steps import SeriesKey, Step
from pytest_compiletime.commands.dashboard.timeline import Timeline, setup_of
from pytest_compiletime.commands.dashboard.trends import Trends
from pytest_compiletime.model.facts import Upgrade
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.snapshots import Acceptance, Scope
from pytest_compiletime.model.spans import Interference
from pytest_compiletime.model.verdicts import Difference, Policy
from pytest_compiletime.store.history import Slowdown, StoredRun

# These may differ without making work incomparable, so they do not explain a change of setup.
_NO_PART_OF_A_SETUP = ("cpu", "cores", "system", "cache")


@dataclass
class Event:
    """What happened at one commit."""

    steps: Sequence[Step] = ()
    appeared: Sequence[str] = ()  # as in `Trends`
    unreached: Sequence[str] = ()
    upgrades: Sequence[Upgrade] = ()
    setup_changes: Sequence[Difference] = ()  # empty unless work cannot be compared across this commit
    new_interference: Interference | None = None  # set if that is among the changes
    slower: Sequence[Slowdown] = ()  # what the gate first confirmed here to take longer for the same work
    accepted: list[Acceptance] = field(default_factory=list)


class History(NamedTuple):
    """All that the dashboard shows."""

    timeline: Timeline
    trends: Trends
    events: Mapping[int, Event]  # by point
    hit_rates: Sequence[float | None]  # by point
    policy: Policy
    subjects: Mapping[str, str]  # by commit
    unreadable_baselines: Sequence[Reference]


def find_events(
    points: Sequence[StoredRun],
    trends: Trends,
    accepted: Sequence[Acceptance],
    slower: Mapping[int, Sequence[Slowdown]],
) -> dict[int, Event]:
    """Return the events by point. `slower` holds the gate's confirmed slowdowns, by run number."""
    events: dict[int, Event] = defaultdict(Event)
    for position, steps in trends.steps.items():
        events[position].steps = steps
    for position, names in trends.appeared.items():
        events[position].appeared = names
    for position, names in trends.unreached.items():
        events[position].unreached = names
    for position in range(1, len(points)):
        before, after = points[position - 1], points[position]
        upgrades = gate.upgrades(before.info.environment, after.info.environment)
        if upgrades:
            events[position].upgrades = upgrades
        if setup_of(before) != setup_of(after):
            _note_setup_change(events[position], before, after)
        # The gate repeats a finding until it is accepted, and only the first time is news.
        known = {each.name for each in slower.get(before.info.number or 0, ())}
        newly_slower = {each.name: each for each in slower.get(after.info.number or 0, ()) if each.name not in known}
        if newly_slower:
            events[position].slower = [newly_slower[name] for name in sorted(newly_slower)]
    explained: set[int] = set()
    for acceptance in sorted(accepted, key=lambda each: each.when):
        landing = _landing(acceptance, points, trends, explained)
        if landing is not None:
            events[landing].accepted.append(acceptance)
    return dict(sorted(events.items()))


def is_about(acceptance: Acceptance, key: SeriesKey, trends: Trends) -> bool:
    """Say whether a reason was given for a trend, under any name that the trend has had."""
    if key.scope is Scope.KERNEL:
        return any(kernel.name in acceptance.names for kernel in trends.series[key].identities.values())
    return key.scope is Scope.PHASE and key.id in acceptance.names


def _note_setup_change(event: Event, before: StoredRun, after: StoredRun) -> None:
    differences = gate.differences(before.info.environment, after.info.environment)
    event.setup_changes = [each for each in differences if each.what not in _NO_PART_OF_A_SETUP]
    if before.interference != after.interference:
        event.new_interference = after.interference


def explains(acceptance: Acceptance, step: Step, trends: Trends) -> bool:
    """Say whether a reason was given for what has made a step."""
    if step.finding.name in acceptance.names:
        return True
    return step.series is not None and is_about(acceptance, step.series, trends)


def _landing(acceptance: Acceptance, points: Sequence[StoredRun], trends: Trends, explained: set[int]) -> int | None:
    """Return where an accepted change reached the branch: at its next step, or else where it was accepted.

    A change is accepted before it is committed, so the step at that commit may be an earlier one. `explained` keeps
    the `id` of each step that has its reason.
    """
    start = _accepted_at(acceptance, points)
    if start is None:
        return None
    own = [(at, step) for at, steps in trends.steps.items() for step in steps if explains(acceptance, step, trends)]
    own = [(at, step) for at, step in own if at >= start]
    open_steps = [(at, step) for at, step in own if id(step) not in explained]
    landing = min((at for at, _ in open_steps or own), default=start)
    explained.update(id(step) for at, step in own if at == landing)
    return landing


def _accepted_at(acceptance: Acceptance, points: Sequence[StoredRun]) -> int | None:
    for position, point in enumerate(points):
        if point.info.commit and point.info.commit == acceptance.commit:
            return position
    # It was accepted on another branch. If that was before the first run, it is older than this history.
    for position, point in enumerate(points):
        if point.info.started >= acceptance.when:
            return position or None
    return None
