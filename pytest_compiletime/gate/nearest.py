"""Chooses among a baseline's setups: the run's own if it is there, and otherwise the one that loses least."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from pytest_compiletime.gate.setups import Part, Purpose, differing_parts
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Member, Setups, Snapshot
from pytest_compiletime.model.spans import Span, is_gpu_target

_Values = Mapping[str, set[Hashable]]  # by the id of a kernel or build


class Choice(NamedTuple):
    """The setup of a baseline that a run is compared with."""

    name: str
    snapshot: Snapshot
    is_own: bool


class _Conditions(NamedTuple):
    """The parts of a setup that each compilation records for itself."""

    interference: _Values
    gpu_targets: _Values


def nearest_setup(setups: Setups, run: Run | Snapshot) -> Choice:
    """Return the setup that is nearest to a run's."""
    conditions = _conditions(run)
    distances = {name: _distance(base, run, conditions) for name, base in setups.items()}
    name = min(setups, key=lambda each: (distances[each], _tie_breaker(setups[each], run)))
    return Choice(name, setups[name], is_own=not any(distances[name]))


def _distance(base: Snapshot, run: Run | Snapshot, conditions: _Conditions) -> list[bool]:
    """Say of each part whether it differs. The parts that cost most come first, so that a smaller list is nearer."""
    differing = differing_parts(Purpose.SHARE_FIGURES, base.info.environment, run.info.environment)
    of_base = _conditions(base)
    if _mostly_differ(of_base.interference, conditions.interference):
        differing.add(Part.INTERFERENCE)
    if _mostly_differ(of_base.gpu_targets, conditions.gpu_targets):
        differing.add(Part.ARCH)
    return [part in differing for part in Purpose.SHARE_FIGURES.value]


def _tie_breaker(base: Snapshot, run: Run | Snapshot) -> tuple[bool, int]:
    """Prefer a setup whose settings were recorded, and then the closest Python."""
    before, after = base.info.environment, run.info.environment
    return before.settings is None, abs(_minor_version(before.python) - _minor_version(after.python))


def _minor_version(python: str) -> int:
    minor = python.partition(".")[2].partition(".")[0]
    return int(minor) if minor.isdecimal() else 0


def _mostly_differ(base: _Values, run: _Values) -> bool:
    """Say whether two sides disagree on most of what both have. One test may have a tracer or a target of its own."""
    common = base.keys() & run.keys()
    if common:
        differing = sum(base[key].isdisjoint(run[key]) for key in common)
        return differing > len(common) / 2
    if not base or not run:
        return False
    return _commonest(base) != _commonest(run)


def _commonest(values: _Values) -> Hashable:
    [(value, _)] = Counter(value for each in values.values() for value in each).most_common(1)
    return value


def _conditions(side: Run | Snapshot) -> _Conditions:
    interference: dict[str, set[Hashable]] = defaultdict(set)
    gpu_targets: dict[str, set[Hashable]] = defaultdict(set)
    for key, measured in _measurements(side):
        interference[key].add(measured.interference)
        if is_gpu_target(measured.target):
            gpu_targets[key].add(measured.target)
    return _Conditions(interference, gpu_targets)


def _measurements(side: Run | Snapshot) -> Iterator[tuple[str, Span | Member]]:
    if isinstance(side, Run):
        yield from ((span.kernel_id, span) for span in side.compilations)
        yield from ((span.build_id, span) for span in side.builds)
    else:
        yield from ((entry.id, member) for entry in side.entries.values() for member in entry.members)
