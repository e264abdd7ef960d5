"""Turns an open span's running tallies into the `Span` record that listeners get."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Iterable

from pytest_compiletime.model.events import EventKind, of_kind
from pytest_compiletime.model.outlines import with_options
from pytest_compiletime.model.phases import RECORDING_PASS
from pytest_compiletime.model.spans import CACHE_HITS, Cost, Span
from pytest_compiletime.record import options, outlines, private, wire
from pytest_compiletime.record.identity import Identity, kernel_id, printable
from pytest_compiletime.record.meters import Real
from pytest_compiletime.record.stack import OpenSpan, Tally

# The pace of the calling thread is not used for a span that spent more than this share of its CPU time on others.
_MAX_HELPER_SHARE = 1 / 3
# A compiler runs the same passes for most kernels, so a run has few different lists of them.
_PASS_LISTS_KEPT = 64

PassName = tuple[str, str]  # the phase and the pass


def to_record(span: OpenSpan, end: int, pace: float, process: int) -> Span:
    """Return the record of a span that ended at the wall time `end`, in nanoseconds."""
    names = _in_order(span.tallies)
    figures = []
    phases: dict[str, Tally] = {}
    for name in names:
        tally = span.tallies[name]
        allocations = tally.allocations if span.counting else None
        figures.append((tally.calls, tally.wall // 1000, tally.cpu // 1000, allocations, tally.size))
        phase, _ = name
        if phase not in phases:
            phases[phase] = Tally()
        phases[phase].add(tally)
    for (phase, _), tally in span.line_tallies.items():
        phases[phase].add(tally)

    who = _without_private_values(span.identify())
    own_id = kernel_id(span.compiler, who.kernel, who.signature)
    if span.meets is not None:
        span.meets.kernel_id = own_id
    return Span(
        id=span.id,
        parent_id=_parent_compilation(span),
        compiler=span.compiler,
        kernel_id=own_id,
        kernel=who.kernel,
        signature=who.signature,
        file=who.file,
        line=who.line,
        internal=who.internal,
        source=who.source,
        variant=who.variant,
        cache=span.cache,
        failed=span.failed and not (span.events and of_kind(span.events, EventKind.FALLBACK)),  # that is no error
        calls=tuple(sorted(span.calls)),
        inherited=span.inherited,
        interference=span.interference,
        origin=span.origin,
        start=(Real.epoch + span.start) / 1e9,
        seconds=(end - span.start) / 1e9,
        pace=pace,
        readings=_usable_readings(span, phases),
        costs={phase: _cost(span, phase, tally) for phase, tally in phases.items()},
        pass_names=_names_as_text(names),
        pass_figures=wire.dumps(figures),
        thread=printable(threading.current_thread().name),
        counted=span.counted,
        process=process,
        stepwise=span.step is not None,
        after_clear=span.after_clear,
        target=span.target,
        outline=_outline(span, who),
        events=span.events,
        notes=_notes(span, who),
        needs=" ".join(sorted({need.kernel_id for need in span.needs} - {"", own_id})),
    )


def _without_private_values(who: Identity) -> Identity:
    # A function's name is from the source. Any other may have been put together, as a build's often is.
    name = who.kernel if "." in who.kernel else private.hidden(who.kernel)
    return who._replace(kernel=name, signature=private.hidden(who.signature))


def _outline(span: OpenSpan, who: Identity) -> str:
    """Return the outline of a user's kernel that was built. No other needs one."""
    if who.internal or span.compiler is None or span.cache in CACHE_HITS:
        return ""
    function = None if who.function is None else who.function()
    try:
        text = span.outline
        if function is not None and not text:
            if span.own_outline[0] != span.inputs:  # the steps of one compilation can share it
                span.own_outline = span.inputs, outlines.of_function(function, span.inputs)
            _, text = span.own_outline
        return sys.intern(with_options(text, options.spelt(span.options)))
    except Exception:  # an odd value of the user's must not cost the run a record
        return ""


def _notes(span: OpenSpan, who: Identity) -> str:
    function = who.function() if span.by_line and who.function and not who.internal else None
    if function is not None:
        from pytest_compiletime.record import decorators

        with contextlib.suppress(Exception):  # as for the outline
            span.notes += decorators.notes_for(function)
    if not (span.notes or span.weights or span.line_tallies or who.formerly):
        return ""
    from pytest_compiletime.model import notes

    measured = [notes.Measured(place, phase, tally.cpu / 1e9) for (phase, place), tally in span.line_tallies.items()]
    weights = [notes.Weight(at, weight, phases, callers) for (at, phases, callers), weight in span.weights.items()]
    former = [notes.FormerId(kernel_id(span.compiler, *map(private.hidden, who.formerly)))] if who.formerly else []
    return notes.to_text([*span.notes, *measured, *weights, *former])


def _in_order(names: Iterable[PassName]) -> tuple[PassName, ...]:
    """Put what can come at any moment last, so that spans with the same passes share one list of names."""
    usual, recording, gc, startup = [], [], [], []
    for name in names:
        phase, pass_name = name
        if phase == "startup":
            startup.append(name)
        elif phase == "gc":
            gc.append(name)
        elif pass_name == RECORDING_PASS:
            recording.append(name)
        else:
            usual.append(name)
    return (*usual, *recording, *gc, *startup)


@functools.lru_cache(_PASS_LISTS_KEPT)
def _names_as_text(names: tuple[PassName, ...]) -> str:
    return sys.intern(wire.dumps(names))


def _cost(span: OpenSpan, phase: str, tally: Tally) -> Cost:
    return Cost(
        calls=tally.calls,
        seconds=tally.wall / 1e9,
        cpu_seconds=tally.cpu / 1e9,
        busy_seconds=tally.busy / 1e9,
        blocked_seconds=tally.blocked / 1e9,
        allocations=tally.allocations if span.counting else None,
        input_size=tally.size,
        native_allocations=tally.native if phase in span.native_phases else None,
        rough_work=_rough_work(span, phase, tally) if span.is_rough else None,
    )


def _rough_work(span: OpenSpan, phase: str, tally: Tally) -> int | None:
    # Where most of a phase is done elsewhere and nothing stands for that, Python's allocations say little about it.
    if not span.counting or (phase in span.native_gaps and phase not in span.added_work):
        return None
    return tally.allocations + span.added_work.get(phase, 0)


def _parent_compilation(span: OpenSpan) -> int | None:
    """Return the id of the nearest compilation around a span, passing over builds."""
    parent = span.parent
    while parent is not None:
        if parent.compiler is not None:
            return parent.id
        parent = parent.parent
    return None


def _usable_readings(span: OpenSpan, phases: dict[str, Tally]) -> int:
    if span.helper_cpu:
        gated_cpu = sum(tally.busy for phase, tally in phases.items() if phase != "startup")
        if span.helper_cpu > _MAX_HELPER_SHARE * gated_cpu:
            return 0
    return span.readings
