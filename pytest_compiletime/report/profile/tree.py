"""Reads a run as trees of compilations, with the cost of each shared among its places."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_compiletime.model import constructs, notes
from pytest_compiletime.model.events import EventKind
from pytest_compiletime.model.notes import Place
from pytest_compiletime.model.phases import OWN_PHASES, RECORDING_PASS
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.signatures import TYPES_ALONE, Arguments
from pytest_compiletime.model.spans import LINK_SUFFIX, UFUNC_LOOP_SUFFIX, Span

_NATIVE_PHASES = ("optimize", "link", "codegen", "validate")

Weights = Mapping[Place, int]


class Share(NamedTuple):
    """The part of a compilation's own cost that belongs to one place."""

    place: Place  # an empty one where that is not known
    seconds: float
    native_seconds: float


@dataclass(eq=False)
class Compilation:
    """One compilation, with what a line profile has noted of it. In any other run, it has one share with no place."""

    span: Span
    shares: Sequence[Share] = ()
    asked_at: Place = field(default_factory=Place)
    arguments: Arguments = field(default_factory=dict)
    options: str = ""
    option_places: dict[tuple[str, str], Place] = field(default_factory=dict)  # by inlined callee and option
    inlined: Counter[notes.Inlined] = field(default_factory=Counter)  # the copies of each function
    source: Sequence[tuple[str, Place]] = ()  # as in `notes.Source`
    ways: dict[Place, Counter[tuple[Place, ...]]] = field(default_factory=dict)  # each place's weight, by its callers
    retraced: str | None = None  # as in `notes.Retraced`; None if its compiler has not said
    declared: bool = False
    parent: Compilation | None = None
    children: list[Compilation] = field(default_factory=list)

    def with_descendants(self) -> Iterator[Compilation]:
        """Yield it, and all that were compiled inside it."""
        pending = [self]
        while pending:
            compilation = pending.pop()
            yield compilation
            pending += compilation.children

    def ancestors(self) -> Iterator[Compilation]:
        """Yield the compilations around it, the nearest first."""
        outer = self.parent
        while outer is not None:
            yield outer
            outer = outer.parent

    @property
    def is_local(self) -> bool:
        """Whether its function is defined inside another, and so is made anew whenever that one runs."""
        return "<locals>" in self.span.kernel

    @property
    def is_made_anew(self) -> bool:
        """Whether it is known to be compiled again because its function, or a wrapper around it, is a new object."""
        if self.retraced is not None:
            return not self.retraced
        has_events = any(event.kind is not EventKind.NOT_CACHED for event in self.span.events)
        return not has_events and (self.is_local or self.span.compiler in TYPES_ALONE)

    @property
    def seconds(self) -> float:
        """Its cost with all that was compiled inside it, without startup."""
        return sum(share.seconds for each in self.with_descendants() for share in each.shares)


class Step(NamedTuple):
    """A compilation, and the place in it that a cost comes from or passes through."""

    compilation: Compilation
    place: Place


class Charge(NamedTuple):
    """One share, with the way to it from an outer compilation."""

    steps: tuple[Step, ...]
    seconds: float
    native_seconds: float


def read(run: Run) -> list[Compilation]:
    """Return all compilations of a run in the order that they began, each linked to its parent and its children."""
    by_id = {span.id: _compilation(span) for span in run.compilations}
    for compilation in by_id.values():
        parent = by_id.get(compilation.span.parent_id or 0)
        if parent is not None:
            compilation.parent = parent
            parent.children.append(compilation)
    return list(by_id.values())


def called_signatures(run: Run) -> set[tuple[str, str]]:
    """Return the name and the signature of each declared kernel that a line profile saw being called."""
    called = set()
    for span in run.builds:
        if notes.Called() in notes.from_text(span.notes):
            called.add((span.kernel, span.signature))
    return called


def outermost(compilations: Iterable[Compilation]) -> list[Compilation]:
    """Leave out each compilation that ran inside another of them, so that nothing counts twice."""
    chosen = dict.fromkeys(compilations)
    return [each for each in chosen if not any(outer in chosen for outer in each.ancestors())]


def charges(root: Compilation) -> Iterator[Charge]:
    """Yield every share of a compilation and of those inside it."""
    pending: list[tuple[tuple[Step, ...], Compilation]] = [((), root)]
    while pending:
        way, compilation = pending.pop()
        for share in compilation.shares:
            yield Charge((*way, Step(compilation, share.place)), share.seconds, share.native_seconds)
        for child in compilation.children:
            pending.append(((*way, Step(compilation, child.asked_at)), child))


def _compilation(span: Span) -> Compilation:
    compilation = Compilation(span)
    unclaimed = {phase: cost.cpu_seconds + cost.blocked_seconds for phase, cost in span.costs.items()}
    measured: dict[str, dict[Place, float]] = defaultdict(dict)
    weights: dict[str | None, Counter[Place]] = defaultdict(Counter)  # by phase, and under None for any other
    for each in span.passes:
        if each.name == RECORDING_PASS:
            unclaimed[each.phase] -= each.cpu_seconds
    for note in notes.from_text(span.notes):
        match note:
            case notes.Measured(place, phase, spent):
                measured[phase][place] = spent
                unclaimed[phase] -= spent
            case notes.Weight(place, weight, phases, callers):
                compilation.ways.setdefault(place, Counter())[callers] += weight
                for weighed_phase in phases or (None,):
                    weights[weighed_phase][place] += weight
            case notes.AskedAt(place) if not compilation.asked_at.line:  # of several steps, the first counts
                compilation.asked_at = place
            case notes.Arguments(values) if not compilation.arguments:
                compilation.arguments = dict(values)
            case notes.Options(text):
                compilation.options = text
            case notes.OptionAt(callee, name, place):
                compilation.option_places[callee, name] = place
            case notes.Inlined():
                compilation.inlined[note] += 1
            case notes.Source(lines):
                compilation.source = lines
            case notes.Retraced(reason):
                compilation.retraced = reason
            case notes.Declared():
                compilation.declared = True

    seconds: dict[Place, float] = defaultdict(float)
    native_seconds: dict[Place, float] = defaultdict(float)
    for phase in OWN_PHASES:
        parts = list(measured[phase].items())
        parts += _shared(unclaimed.get(phase, 0.0), _weights_of(phase, span, weights))
        for place, part in parts:
            seconds[place] += part
            if phase in _NATIVE_PHASES:
                native_seconds[place] += part
    compilation.shares = [Share(place, part, native_seconds[place]) for place, part in seconds.items()]
    return compilation


def _weights_of(phase: str, span: Span, weights: Mapping[str | None, Weights]) -> Weights:
    """Return the weights by which the unclaimed time of a phase is shared."""
    if span.signature.endswith(UFUNC_LOOP_SUFFIX):
        return {Place(construct=constructs.UFUNC_LOOP): 1}
    if span.signature.endswith(LINK_SUFFIX):
        return {Place(construct=constructs.LINKING): 1}
    if phase == "cache":
        return {Place(construct=constructs.DISK_CACHE): 1}
    return weights.get(phase) or weights.get(None) or {Place(): 1}


def _shared(seconds: float, weights: Weights) -> list[tuple[Place, float]]:
    if seconds <= 0:
        return []
    total = sum(weights.values())
    return [(place, seconds * weight / total) for place, weight in weights.items()]
