"""Two read-only mappings that take less memory than a dict, for the figures that every kernel has."""

from __future__ import annotations

import functools
import struct
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pytest_compiletime.model.snapshots import PhaseCost, Snapshot

_COST = struct.Struct("=dddq?qq")  # the fields of a PhaseCost
_NOT_COUNTED = -1


def compacted(baseline: Snapshot) -> Snapshot:
    """Return an equal baseline in half the memory, to hold while the tests run.

    It has no occurrences, since only the run's side of a comparison needs them.
    """
    entries = {}
    for key, entry in baseline.entries.items():
        members = [member._replace(phases=_CostsByPhase(member.phases)) for member in entry.members]
        entries[key] = entry._replace(members=members, occurrences=())
    return baseline._replace(entries=entries)


@functools.lru_cache(maxsize=256)
def _positions(phases: tuple[str, ...]) -> dict[str, int]:
    """Return the position of each phase. Kernels with the same phases share the result."""
    return {phase: position for position, phase in enumerate(phases)}


class SecondsByPhase(Mapping[str, float]):
    """Seconds by phase, in an array."""

    __slots__ = ("_positions", "_seconds")

    def __init__(self, seconds: Mapping[str, float]) -> None:
        self._positions = _positions(tuple(seconds))
        self._seconds = array("d", list(seconds.values()))

    def __getitem__(self, phase: str) -> float:
        return self._seconds[self._positions[phase]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def of(self, phase: str | None) -> float:
        """Return the seconds of one phase, or with None the sum of all."""
        if phase is None:
            return sum(self._seconds)
        if phase in self._positions:
            return self[phase]
        return 0.0


class _CostsByPhase(Mapping[str, PhaseCost]):
    """Costs by phase, packed into bytes."""

    __slots__ = ("_packed", "_positions")

    def __init__(self, costs: Mapping[str, PhaseCost]) -> None:
        self._positions = _positions(tuple(costs))
        self._packed = b"".join(map(_pack, costs.values()))

    def __getitem__(self, phase: str) -> PhaseCost:
        row = _COST.unpack_from(self._packed, self._positions[phase] * _COST.size)
        return _as_costs([row])[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    # The inherited `values` and `items` would look up each phase in turn, which is slower.
    def values(self) -> Any:
        return _as_costs(_COST.iter_unpack(self._packed))

    def items(self) -> Any:
        return list(zip(self._positions, self.values(), strict=True))


def _pack(cost: PhaseCost) -> bytes:
    work = _NOT_COUNTED if cost.work is None else cost.work
    native_allocations = _NOT_COUNTED if cost.native_allocations is None else cost.native_allocations
    rough_work = _NOT_COUNTED if cost.rough_work is None else cost.rough_work
    times = cost.seconds, cost.busy_seconds, cost.blocked_seconds
    return _COST.pack(*times, work, cost.native, native_allocations, rough_work)


def _as_costs(rows: Iterable[tuple[Any, ...]]) -> list[PhaseCost]:
    costs = []
    for seconds, busy, blocked, work, native, native_allocations, rough_work in rows:
        if work == _NOT_COUNTED:
            work = None
        if native_allocations == _NOT_COUNTED:
            native_allocations = None
        if rough_work == _NOT_COUNTED:
            rough_work = None
        # A large run makes millions of these, and this takes a third of the time of the class's own constructor.
        costs.append(tuple.__new__(PhaseCost, (seconds, busy, blocked, work, native, native_allocations, rough_work)))
    return costs
