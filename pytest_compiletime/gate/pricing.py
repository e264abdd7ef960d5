"""Turns work into seconds."""

from __future__ import annotations

from pytest_compiletime.model.snapshots import Member, PhaseCost

# A phase can be mostly fixed cost (a library's set-up, a native call in a build), which more work does not multiply.
# So one unit of work is never priced above these, which are about ten times what it usually costs.
_MAX_SECONDS_PER_ALLOCATION = 5e-6
_MAX_SECONDS_PER_INSTRUCTION = 200e-6
# Compiling one IR instruction takes about as long as this many Python allocations.
_ALLOCATIONS_PER_INSTRUCTION = 40
# Two measurements whose work is closer than this are taken for the same function, measured twice.
SAME_WORK = 0.03


def max_unit_price(cost: PhaseCost) -> float:
    """Return the most seconds that one unit of this phase's work may cost."""
    if cost.native:
        return _MAX_SECONDS_PER_INSTRUCTION
    return _MAX_SECONDS_PER_ALLOCATION


def unit_price(cost: PhaseCost) -> float:
    """Return the seconds that one unit of work costs in a phase that has some."""
    assert cost.work
    return min(cost.busy_seconds / cost.work, max_unit_price(cost))


def seconds_at_pace(member: Member, pace: float) -> dict[str, float]:
    """Return the time that each of a member's phases would have taken on a machine of this pace."""
    factor = pace / member.pace
    return {phase: cost.busy_seconds * factor + cost.blocked_seconds for phase, cost in member.phases.items()}


def total_work(member: Member) -> int:
    """Return one rough figure for all of a member's work, in allocations. It serves to tell members apart."""
    total = 0
    for cost in member.phases.values():
        work = cost.work or 0
        if cost.native:
            work *= _ALLOCATIONS_PER_INSTRUCTION
        total += work
    return total


def has_same_work(one: Member, other: Member) -> bool:
    """Say whether two members did so nearly the same work that they are probably one function."""
    work = total_work(one)
    return abs(work - total_work(other)) <= SAME_WORK * work
