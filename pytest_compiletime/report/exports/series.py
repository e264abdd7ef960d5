"""Reduces a run to the figures that an outside tool follows from commit to commit."""

from __future__ import annotations

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.gate import take_snapshot, total_native_allocations
from pytest_compiletime.model.phases import main_input_size
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Entry, Member, Scope
from pytest_compiletime.model.verdicts import TOTAL_NAMES
from pytest_compiletime.report.figures import Totals, by_phase
from pytest_compiletime.report.text import visible

_MAX_NAME_BYTES = 900  # Bencher refuses a name over 1024, and a digest may follow
_DIGEST_LENGTH = 12


class Figures(NamedTuple):
    """The time of one entry or total, as in every report, and its work. Work that was not measured is None."""

    seconds: float
    allocations: int | None
    input_size: int | None
    phases: dict[str, float]
    native_allocations: dict[str, int]  # by target, since those of two targets cannot be compared


class RunSeries(NamedTuple):
    """The figures of one run."""

    totals: dict[Scope, Figures]  # of all kernels, and of all builds if there are any
    phases: dict[str, Figures]  # of all kernels
    entries: list[tuple[Entry, Figures]]


def series_of(run: Run) -> RunSeries:
    """Return a run's figures. Work counts each function once, so that order and workers move nothing."""
    times = Totals(run)
    by_id = {each.id: each for each in (*times.kernels, *times.builds)}
    entries = []
    members: dict[Scope, list[Member]] = defaultdict(list)
    for entry in take_snapshot(run).entries.values():
        # Whether a kernel that was built is also loaded depends on which worker got which test.
        counted = [member for member in entry.members if not member.loaded] or entry.members
        members[entry.scope] += counted
        if entry.scope is Scope.STARTUP:
            seconds = {item: cost.steady_seconds for item, cost in counted[0].phases.items()}
        else:
            seconds = by_id[entry.id].phases
        entries.append((entry, _figures(seconds, counted)))

    totals = {Scope.KERNEL: _figures(by_phase(times.compilations), members[Scope.KERNEL])}
    if times.builds:
        builds = [span for build in times.builds for span in build.spans]
        totals[Scope.BUILD] = _figures(by_phase(builds), members[Scope.BUILD])
    phases = {}
    for phase, total in times.phases.items():
        parts = [_only(member, phase) for member in members[Scope.KERNEL] if phase in member.phases]
        phases[phase] = _figures({phase: total.seconds}, parts)
    return RunSeries(totals, phases, entries)


def _only(member: Member, phase: str) -> Member:
    return member._replace(phases={phase: member.phases[phase]})


def _figures(seconds: Mapping[str, float], members: Sequence[Member]) -> Figures:
    counts = []
    input_size = 0
    native: dict[str, int] = defaultdict(int)
    for member in members:
        if total_native_allocations(member):
            native[member.target] += total_native_allocations(member)
        sizes = {}
        for phase, cost in member.phases.items():
            if cost.native:
                sizes[phase] = cost.work or 0
            else:
                counts.append(cost.work)
        input_size += main_input_size(sizes) or 0
    allocations = None
    if counts and None not in counts:
        allocations = sum(count or 0 for count in counts)
    return Figures(sum(seconds.values()), allocations, input_size or None, dict(seconds), dict(sorted(native.items())))


# Gives each of a run's figures a name that is the same in every run, and that a tracker can take.


class NamedSeries(NamedTuple):
    """One row of an export."""

    scope: Scope
    name: str
    figures: Figures
    place: str | None = None


def named_series(run: Run, unsafe: str = "") -> list[NamedSeries]:
    """Return the totals, the phases, and then each entry by name. The characters of `unsafe` are spelt out."""
    series = series_of(run)
    rows = [NamedSeries(Scope.SUITE, TOTAL_NAMES[scope], figures) for scope, figures in series.totals.items()]
    rows += [NamedSeries(Scope.PHASE, f"phase {phase}", figures) for phase, figures in series.phases.items()]

    uses = Counter(_plain_name(entry) for entry, _ in series.entries)
    entries = []
    for entry, figures in series.entries:
        plain = _plain_name(entry)
        name = _spelt_out(plain, unsafe).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        # A name that had to be changed ends in a digest, so that it is unique without depending on any other.
        if name != plain or uses[plain] > 1:
            name += " #" + hashlib.sha256(entry.id.encode(errors="backslashreplace")).hexdigest()[:_DIGEST_LENGTH]
        place = _spelt_out(f"{entry.file}:{entry.line or 1}", unsafe) if entry.file else None
        entries.append(NamedSeries(entry.scope, name, figures, place))
    return rows + sorted(entries, key=lambda row: (row.scope, row.name))


def native_measure(target: str) -> str:
    """Return the name of the native allocations for one target, which are a series of their own."""
    words = re.findall(r"[A-Za-z0-9_]+", target)
    return " ".join(["native allocations", *words])


def _plain_name(entry: Entry) -> str:
    if entry.scope is Scope.STARTUP:
        return entry.name
    if entry.scope is Scope.BUILD:
        return f"{entry.id} [build]"
    signature = entry.signature
    if signature and not signature.startswith("("):
        signature = f" {signature}"
    return f"{entry.name}{signature} [{entry.compiler}]"


def _spelt_out(text: str, unsafe: str) -> str:
    return visible(text).translate({ord(character): f"\\x{ord(character):02x}" for character in unsafe})
