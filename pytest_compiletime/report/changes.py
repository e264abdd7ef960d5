"""Sets a run's totals beside the baseline's figures and the gate's estimates, by kernel, function, phase and standing.

`before` and `after` are measured, without waiting for a CPU. `added` is estimated, and by phase adds up to the net
change of the suite. So it does by kernel, but for a slowdown of the whole suite that `ab` has measured. None stands
for a figure that does not exist, and so is never shown as a zero.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pytest_compiletime.model.changes import BUILDS, STARTUP, EntryChange, Standing
from pytest_compiletime.model.phases import OWN_PHASES
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Comparison, Status
from pytest_compiletime.report.figures import FunctionKey, FunctionTotal, KernelTotal, Totals

_SMALLEST_STARTUP_CHANGE = 0.0005  # seconds; less would be a row with nothing in it
_UNMATCHED = EntryChange(Standing.UNMATCHED)


class KernelRow(NamedTuple):
    """One kernel or build. `total` is None if only the baseline has it."""

    id: str
    name: str
    signature: str
    function: FunctionKey
    is_build: bool
    total: KernelTotal | None
    change: EntryChange
    status: Status | None  # of its gravest finding

    @property
    def after(self) -> float | None:
        """Its time in this run."""
        return None if self.total is None else self.total.seconds

    @property
    def uncompared(self) -> dict[str, float]:
        """The part of its time, by phase, that the estimated change says nothing about."""
        if self.total is None:
            return {}
        if self.change.standing in (Standing.COMPARED, Standing.NEW) or self.change.added is not None:
            return {phase: each for phase, each in self.total.phases.items() if phase in self.change.uncompared}
        return self.total.phases


@dataclass
class Row:
    """The figures of several kernels together."""

    before: float | None = None
    after: float | None = None
    added: float | None = None
    kernels: int = 0
    uncompared: float = 0.0  # part of `after`

    def take(self, kernel: KernelRow) -> None:
        """Add a kernel's figures."""
        self.before = _plus(self.before, kernel.change.before)
        self.after = _plus(self.after, kernel.after)
        self.added = _plus(self.added, kernel.change.added)
        self.kernels += 1


class FunctionRow(NamedTuple):
    """One function, with the compiler's helpers that it pulled in."""

    total: FunctionTotal
    figures: Row
    status: Status | None  # the gravest among its kernels
    is_ignored: bool  # some of its kernels are, and none has a change


class SideBySide:
    """The figures of a run and of its comparison."""

    def __init__(self, totals: Totals, comparison: Comparison) -> None:
        self.totals = totals
        self._comparison = comparison
        self._changes = comparison.changes

    @functools.cached_property
    def entries(self) -> list[KernelRow]:
        """Each kernel and build of the run, and then those that are gone."""
        statuses = _statuses(self._comparison)
        rows = []
        for total in (*self.totals.kernels, *self.totals.builds):
            first = total.spans[0]
            change = self._changes.entries.get(total.id, _UNMATCHED)
            names = total.id, first.kernel, first.signature, total.function
            rows.append(KernelRow(*names, first.compiler is None, total, change, statuses.get(total.id)))
        for key, change in self._changes.entries.items():
            gone = change.gone
            if gone is not None:
                names = key, gone.name, gone.signature, (gone.function, gone.compiler or "")
                rows.append(KernelRow(*names, gone.compiler is None, None, change, statuses.get(key)))
        return rows

    @functools.cached_property
    def functions(self) -> list[FunctionRow]:
        """Each function, the slowest first."""
        totals = {(each.name, each.compiler): each for each in self.totals.functions}
        figures: dict[FunctionKey, Row] = defaultdict(Row)
        statuses: dict[FunctionKey, list[Status]] = defaultdict(list)
        for kernel in self._kernels():
            totals.setdefault(kernel.function, FunctionTotal(*kernel.function))
            figures[kernel.function].take(kernel)
            if kernel.status is not None:
                statuses[kernel.function].append(kernel.status)
        ignored = {each.function for each in self.ignored if figures[each.function].added is None}
        return [
            FunctionRow(total, figures[key], _gravest(statuses[key]), key in ignored) for key, total in totals.items()
        ]

    @functools.cached_property
    def ignored(self) -> list[KernelRow]:
        """The kernels and builds that are in the times of both sides, but in no change."""
        return [entry for entry in self.entries if entry.change.standing is Standing.IGNORED]

    @functools.cached_property
    def standings(self) -> dict[Standing, Row]:
        """The kernels of both sides, by what the gate could do with them."""
        rows: dict[Standing, Row] = defaultdict(Row)
        for kernel in self._kernels():
            rows[kernel.change.standing].take(kernel)
        if self._changes.unreached_seconds:
            rows[Standing.UNREACHED] = Row(before=self._changes.unreached_seconds, kernels=self._changes.unreached)
        return {standing: rows[standing] for standing in Standing if standing in rows}

    @functools.cached_property
    def phases(self) -> dict[str, Row]:
        """Each phase of all kernels."""
        uncompared: dict[str, float] = defaultdict(float)
        for kernel in self._kernels():
            for phase, seconds in kernel.uncompared.items():
                uncompared[phase] += seconds
        rows = {}
        for phase in OWN_PHASES:
            total = self.totals.phases.get(phase)
            before, added = self._changes.before.get(phase), self._changes.added.get(phase)
            if total is not None or before is not None or added:
                rows[phase] = Row(before, None if total is None else total.seconds, added, 0, uncompared[phase])
        return rows

    @functools.cached_property
    def all_kernels(self) -> Row:
        """The sum of the phases."""
        whole = Row(after=self.totals.seconds, kernels=len(self.totals.kernels))
        for row in self.phases.values():
            whole.before = _plus(whole.before, row.before)
            whole.added = _plus(whole.added, row.added)
            whole.uncompared += row.uncompared
        return whole

    @functools.cached_property
    def besides_kernels(self) -> dict[str, Row]:
        """The builds and the startup, which make up the net change together with `all_kernels`."""
        rows = {}
        builds = Row()
        for entry in self.entries:
            if entry.is_build:
                builds.take(entry)
                builds.uncompared += sum(entry.uncompared.values())
        if builds.kernels:
            if builds.added is not None:
                builds.added = self._changes.added.get(BUILDS, builds.added)
            rows[BUILDS] = builds
        if abs(self._changes.added.get(STARTUP, 0.0)) >= _SMALLEST_STARTUP_CHANGE:
            rows[STARTUP] = Row(added=self._changes.added[STARTUP])
        return rows

    def split_by_ignored(self, whole: Row, of_builds: bool) -> tuple[Row, Row]:
        """Return the ignored part of the row of all kernels or all builds, and the rest, which has all its change."""
        ignored = Row()
        for entry in self.ignored:
            if entry.is_build == of_builds:
                ignored.take(entry)
                ignored.uncompared += entry.after or 0.0
        before, after = _minus(whole.before, ignored.before), _minus(whole.after, ignored.after)
        uncompared = max(0.0, whole.uncompared - ignored.uncompared)
        return ignored, Row(before, after, whole.added, whole.kernels - ignored.kernels, uncompared)

    @functools.cached_property
    def both_sides(self) -> Row:
        """The sum of the standings, which is all of the baseline and all of the run."""
        whole = Row()
        for row in self.standings.values():
            whole.before = _plus(whole.before, row.before)
            whole.after = _plus(whole.after, row.after)
            whole.kernels += row.kernels
        return whole

    def _kernels(self) -> Iterator[KernelRow]:
        return (entry for entry in self.entries if not entry.is_build)


def _statuses(comparison: Comparison) -> Mapping[str, Status]:
    """Return the status of each entry that a finding is about, or that is part of a total which has regressed."""
    statuses: dict[str, Status] = {}
    for finding in comparison.findings:  # the gravest comes first
        statuses.setdefault(finding.subject, finding.status)
    for finding in comparison.with_status(Status.REGRESSED):
        if finding.scope in (Scope.SUITE, Scope.PHASE):
            for key in finding.entries:
                statuses.setdefault(key, finding.status)
    return statuses


def _gravest(statuses: Sequence[Status]) -> Status | None:
    return min(statuses, key=list(Status).index, default=None)


def _minus(whole: float | None, part: float | None) -> float | None:
    return None if whole is None else max(0.0, whole - (part or 0.0))


def _plus(one: float | None, other: float | None) -> float | None:
    if one is None or other is None:
        return other if one is None else one
    return one + other
