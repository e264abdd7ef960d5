"""Part of stage 1: joins the steps of one compilation.

Some compilers cache each step separately, so one test may pay for tracing a kernel and another for the rest.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from pytest_compiletime.model.phases import STEPS
from pytest_compiletime.model.snapshots import Member, Occurrence, PhaseCost


def join_steps(occurrences: Sequence[Occurrence]) -> list[Occurrence]:
    """Return one occurrence for each whole build. In one process, the second tracing goes with the second lowering."""
    builds: dict[Hashable, list[Occurrence]] = defaultdict(list)
    times_taken: Counter[Hashable] = Counter()
    for occurrence in occurrences:
        function = occurrence.process, occurrence.member.code
        # A record with no step at all, such as a cache load, is counted under None.
        keys = [(function, step) for step in _steps(occurrence.member) or [None]]
        build_number = max(times_taken[key] for key in keys)
        for key in keys:
            times_taken[key] = build_number + 1
        builds[function, build_number, occurrence.member.loaded].append(occurrence)
    return [_join(parts) for parts in builds.values()]


def without_unfinished(occurrences: Sequence[Occurrence]) -> list[Occurrence]:
    """Drop each that took fewer steps than another with the same code, as on a worker that only traced the kernel."""
    steps_taken: dict[Hashable, set[frozenset[str]]] = defaultdict(set)
    for occurrence in occurrences:
        member = occurrence.member
        steps_taken[member.code, member.loaded].add(_steps(member))
    kept = []
    for occurrence in occurrences:
        member = occurrence.member
        own = _steps(member)
        if not any(own < other for other in steps_taken[member.code, member.loaded]):
            kept.append(occurrence)
    return kept


def add_phases(members: Sequence[Member]) -> dict[str, PhaseCost]:
    """Add up the costs of several members, phase by phase."""
    by_phase: dict[str, list[PhaseCost]] = defaultdict(list)
    for member in members:
        for phase, cost in member.phases.items():
            by_phase[phase].append(cost)
    return {phase: _add_costs(costs) for phase, costs in by_phase.items()}


def _add_costs(costs: Sequence[PhaseCost]) -> PhaseCost:
    return PhaseCost(
        seconds=sum(cost.seconds for cost in costs),
        busy_seconds=sum(cost.busy_seconds for cost in costs),
        blocked_seconds=sum(cost.blocked_seconds for cost in costs),
        work=_sum_if_all_known([cost.work for cost in costs]),
        native=costs[0].native,
        native_allocations=_sum_if_all_known([cost.native_allocations for cost in costs]),
    )


def _sum_if_all_known(counts: Sequence[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    if len(known) < len(counts):
        return None
    return sum(known)


def _steps(member: Member) -> frozenset[str]:
    return frozenset(member.phases).intersection(STEPS)


def _join(parts: Sequence[Occurrence]) -> Occurrence:
    """Add up the steps of one build. The result belongs to the test that took the last step."""
    last = parts[-1]
    if len(parts) == 1:
        return last
    members = [part.member for part in parts]
    slowest = max(members, key=lambda member: member.steady_seconds)
    whole = last.member._replace(
        phases=add_phases(members),
        pace=slowest.pace,
        pace_reliable=slowest.pace_reliable,
        calls=sorted({name for member in members for name in member.calls}),
        after_clear=any(member.after_clear for member in members),
        target=max(member.target for member in members),  # the steps before code generation have none
    )
    return last._replace(member=whole, span_ids=[span_id for part in parts for span_id in part.span_ids])
