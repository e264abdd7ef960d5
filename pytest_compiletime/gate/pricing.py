"""Chooses the work that a phase is compared by, and turns work into seconds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_compiletime.model.snapshots import Member, PhaseCost

if TYPE_CHECKING:  # every recorded run imports this module
    from pytest_compiletime.gate.setups import Usable

# A phase can be mostly fixed cost (a library's set-up, a native call in a build), which more work does not multiply.
# So one unit of work is never priced above these, which are about ten times what it usually costs.
_MAX_SECONDS_PER_ALLOCATION = 5e-6
_MAX_SECONDS_PER_NATIVE_ALLOCATION = 25e-6
_MAX_SECONDS_PER_INSTRUCTION = 200e-6
# A process's first compilation takes longer than its allocations explain, and more work does not multiply that. So
# rough work is priced at no more than this part of the reference loop's time, which is half as much again as usual.
_MAX_PACES_PER_ROUGH_UNIT = 0.05
# Compiling one IR instruction takes about as long as this many Python allocations.
_ALLOCATIONS_PER_INSTRUCTION = 40
# Two measurements whose work is closer than this are taken for the same function, measured twice.
_SAME_WORK = 0.03
_SAME_ROUGH_WORK = 1.5  # as a factor


def added_seconds(
    before: PhaseCost, after: PhaseCost, usable: Usable, max_rough_price: float = _MAX_SECONDS_PER_ALLOCATION
) -> float | None:
    """Estimate what a phase's change in work costs on the baseline's machine. Return None if no work is comparable.

    A native phase is compared by its native allocations, or failing that by the size of its input. A Python phase is
    compared by its allocations, together with those of any native library that it calls. So is one with rough work.
    """
    if before.native != after.native:
        return None
    native_before = native_after = 0
    if usable.native_allocations and before.native_allocations and after.native_allocations:
        native_before, native_after = before.native_allocations, after.native_allocations

    if before.rough_work is not None and after.rough_work is not None and native_before <= before.rough_work:
        if usable.allocations and before.rough_work:
            work_before, work_after = before.rough_work + native_before, after.rough_work + native_after
            return _priced(before, work_before, work_after, max_rough_price)
    elif before.native and native_before:
        return _priced(before, native_before, native_after, _MAX_SECONDS_PER_NATIVE_ALLOCATION)
    if not before.work or not after.work or not has_usable_work(before, usable):
        return None
    return _priced(before, before.work + native_before, after.work + native_after, max_unit_price(before))


def is_mostly_native(cost: PhaseCost) -> bool:
    """Say whether a phase's rough work is mostly done in native code."""
    return cost.rough_work is not None and (cost.native_allocations or 0) > cost.rough_work


def max_rough_price(member: Member) -> float:
    """Return the most seconds that one unit of a member's rough work may cost."""
    if member.interference:  # that slows the compiler, and not the reference loop
        return _MAX_SECONDS_PER_ALLOCATION
    return _MAX_PACES_PER_ROUGH_UNIT * member.pace


def explained_seconds(member: Member, cost: PhaseCost) -> float:
    """Return a phase's time, but no more than its rough work is priced at. Growth is relative to this."""
    if not cost.rough_work or is_mostly_native(cost):
        return cost.steady_seconds
    return min(cost.steady_seconds, (cost.rough_work + (cost.native_allocations or 0)) * max_rough_price(member))


def has_usable_work(cost: PhaseCost, usable: Usable) -> bool:
    """Say whether the kind of work that this phase always has, a size or allocations, can be compared."""
    return usable.sizes if cost.native else usable.allocations


def max_unit_price(cost: PhaseCost) -> float:
    """Return the most seconds that one unit of this phase's `work` may cost."""
    if cost.native:
        return _MAX_SECONDS_PER_INSTRUCTION
    return _MAX_SECONDS_PER_ALLOCATION


def seconds_at_pace(member: Member, pace: float) -> dict[str, float]:
    """Return the time that each of a member's phases would have taken on a machine of this pace."""
    factor = pace / member.pace
    return {phase: cost.busy_seconds * factor + cost.blocked_seconds for phase, cost in member.phases.items()}


def total_work(member: Member) -> int:
    """Return one rough figure for a member's work that holds on any target. It serves to tell members apart."""
    total = 0
    for cost in member.phases.values():
        work = cost.work or 0
        if cost.native:
            work *= _ALLOCATIONS_PER_INSTRUCTION
        total += work
    return total


def total_native_allocations(member: Member) -> int:
    """Return a member's native allocations, which are 0 if none were counted."""
    return sum(cost.native_allocations or 0 for cost in member.phases.values())


def total_rough_work(member: Member) -> int:
    """Return a member's rough work with its native allocations, or 0 if its work is exact."""
    costs = member.phases.values()
    return sum(cost.rough_work + (cost.native_allocations or 0) for cost in costs if cost.rough_work is not None)


def has_same_work(one: Member, other: Member) -> bool:
    """Say whether two members did so nearly the same work that they are probably one function."""
    return is_close(total_work(one), total_work(other))


def is_close(work: int, other: int) -> bool:
    """Say whether two amounts of work could be two measurements of one thing."""
    return abs(work - other) <= _SAME_WORK * work


def is_roughly_close(work: int, other: int) -> bool:
    """Say the same of two amounts of rough work."""
    return max(work, other) <= _SAME_ROUGH_WORK * min(work, other)


def _priced(before: PhaseCost, work_before: int, work_after: int, max_price: float) -> float:
    return (work_after - work_before) * min(before.busy_seconds / work_before, max_price)
