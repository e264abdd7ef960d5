"""Format 1 of a kernel's figures in a baseline. Format 2 keeps them as they are."""

from __future__ import annotations

import sys

import msgspec

from pytest_compiletime.model import events
from pytest_compiletime.model.resources import Resources
from pytest_compiletime.model.snapshots import Member, PhaseCost
from pytest_compiletime.record import flat_fields
from pytest_compiletime.store.decoding import Amount, Count, Number, WholeAmount

_FAILED = "!"  # at the end of a member's code
# Finer figures would only be noise in a diff. Seconds are kept to ten microseconds, and a pace to four digits.
_SECONDS_DIGITS = 5
_PACE_FORMAT = ".4g"
# Outside these bounds a file has been damaged, and the gate would divide by zero or run out of memory.
_MIN_PACE = 1e-9
_MAX_BUILDS = 10**7


class _Phase(msgspec.Struct, array_like=True, gc=False):
    """A list and not an object, since a baseline holds thousands."""

    seconds: Amount
    busy_seconds: Amount
    blocked_seconds: Amount | WholeAmount  # so that a 0 is written back as it was read
    work: Count | None
    native: bool


class StoredMember(msgspec.Struct, omit_defaults=True):
    """The stored form of `Member`."""

    phases: dict[str, _Phase]
    pace: Number
    code: str = ""
    cache: str = "off"
    test: str | None = None
    parent: str | None = None
    calls: list[str] = []
    inherited: str = ""
    conditions: str = ""
    origin: str | None = None
    collector: str | None = None
    paced: bool = True
    stepwise: bool = False
    # Release 0.1 has none of the rest.
    native: dict[str, Count] = {}  # the native allocations, by phase
    rough: dict[str, Count] = {}  # the rough work, by phase
    target: str = ""
    outline: str = ""
    events: list[tuple[str, str, str, int, str, str]] = []
    resources: tuple[Count, Count, Count, Count] | None = None
    spills: dict[str, Count] = {}  # the last field of `Resources`, which few have
    needs: str | None = None
    cached: list[str] = []
    outdated: bool = False
    dropped: bool = False
    retired: bool = False


def check_counts(built: float, most_in_process: float) -> None:
    """Raise ValueError unless these could be the counts of a kernel."""
    if not 0 <= most_in_process <= built <= _MAX_BUILDS:
        raise ValueError("its counts do not add up")


def to_stored(member: Member) -> StoredMember:
    """Map a member to format 1."""
    code = flat_fields.join_code(member.source, member.variant)
    if member.failed:
        code += _FAILED
    costs = sorted(member.phases.items())
    return StoredMember(
        phases={phase: _phase_to_stored(cost) for phase, cost in costs},
        pace=float(format(member.pace, _PACE_FORMAT)),
        code=code,
        cache=sys.intern(member.cache),  # msgspec knows a default by its identity
        test=member.test,
        parent=member.parent,
        calls=flat_fields.join_calls(member.calls, member.after_clear),
        inherited=member.inherited,
        conditions=flat_fields.interference_to_text(member.interference),
        origin=member.origin,
        collector=member.collector,
        paced=member.pace_reliable,
        stepwise=member.stepwise,
        native={phase: cost.native_allocations for phase, cost in costs if cost.native_allocations is not None},
        rough={phase: cost.rough_work for phase, cost in costs if cost.rough_work is not None},
        target=member.target,
        outline=member.outline,
        events=events.to_rows(member.events),
        resources=member.resources and member.resources[:4],
        spills=dict(member.resources.spills) if member.resources else {},
        needs=member.needs,
        cached=list(member.cached_phases),
        outdated=member.outdated,
        dropped=member.dropped,
        retired=member.retired,
    )


def from_stored(stored: StoredMember) -> Member:
    """Map a member from format 1, or raise ValueError."""
    if stored.pace < _MIN_PACE:
        raise ValueError("its pace is not above 0")
    source, variant = flat_fields.split_code(stored.code.removesuffix(_FAILED))
    calls, after_clear = flat_fields.split_calls(stored.calls)
    phases = {}
    for phase, cost in stored.phases.items():
        phases[sys.intern(phase)] = _phase_from_stored(cost, stored.native.get(phase), stored.rough.get(phase))
    return Member(
        phases=phases,
        pace=stored.pace,
        source=source,
        variant=variant,
        failed=stored.code.endswith(_FAILED),
        cache=sys.intern(stored.cache),
        test=shared(stored.test),
        parent=stored.parent,
        calls=calls,
        inherited=stored.inherited,
        interference=flat_fields.interference_from_text(stored.conditions),
        origin=shared(stored.origin),
        collector=shared(stored.collector),
        pace_reliable=stored.paced,
        stepwise=stored.stepwise,
        after_clear=after_clear,
        target=sys.intern(stored.target),
        outline=sys.intern(stored.outline),
        events=events.from_rows(stored.events),
        resources=_resources_from_stored(stored),
        needs=stored.needs,
        cached_phases=tuple(map(sys.intern, stored.cached)),
        outdated=stored.outdated,
        dropped=stored.dropped,
        retired=stored.retired,
    )


def _resources_from_stored(stored: StoredMember) -> Resources | None:
    if stored.resources is None:
        return None
    registers, spill_bytes, shared_bytes, code_bytes = map(int, stored.resources)
    spills = tuple((name, int(size)) for name, size in stored.spills.items())
    return Resources(registers, spill_bytes, shared_bytes, code_bytes, spills)


def _phase_to_stored(cost: PhaseCost) -> _Phase:
    return _Phase(
        seconds=round(cost.seconds, _SECONDS_DIGITS),
        busy_seconds=round(cost.busy_seconds, _SECONDS_DIGITS),
        blocked_seconds=round(cost.blocked_seconds, _SECONDS_DIGITS) or 0,  # most are 0, which is shorter than 0.0
        work=cost.work,
        native=cost.native,
    )


def _phase_from_stored(stored: _Phase, native_allocations: float | None, rough_work: float | None) -> PhaseCost:
    return PhaseCost(
        stored.seconds,
        stored.busy_seconds,
        float(stored.blocked_seconds) or 0.0,
        None if stored.work is None else int(stored.work),
        stored.native,
        None if native_allocations is None else int(native_allocations),
        None if rough_work is None else int(rough_work),
    )


def shared(text: str | None) -> str | None:
    """Return the one copy of a text that many entries repeat."""
    return text and sys.intern(text)
