"""Format 2 of a run's tests, spans and costs. Each struct is a row of one table, and its fields are the columns."""

from __future__ import annotations

import json
from collections.abc import Mapping

import msgspec

from pytest_compiletime.model import events
from pytest_compiletime.model.runs import Limits, Outcome, TestResult
from pytest_compiletime.model.spans import Cost, Span
from pytest_compiletime.record import flat_fields, wire
from pytest_compiletime.store.decoding import from_json, to_json

# Most passes have no size, and saying so took an eighth of a row. The space shows where to put it back.
_NULL_SIZE = ",null]"
_OMITTED_SIZE = " ]"

_EventRow = tuple[str, str, str, int, str, str]


class _Limits(msgspec.Struct, omit_defaults=True):
    threshold: float | None = None
    max_seconds: float | None = None
    max_compilations: int | None = None
    ignore: list[str] = []


class TestRow(msgspec.Struct, gc=False):
    """A row of the table `tests`."""

    run_id: int
    position: int
    test: str
    outcome: str
    worker: str
    seconds: float
    build_seconds: float
    compilations: int
    cache_hits: int
    gc_seconds: float | None
    peak_memory: int | None
    limits: str | None
    draws: int
    stopped_early: str


class SpanRow(msgspec.Struct, gc=False):
    """A row of the table `spans`."""

    run_id: int
    id: int
    parent_id: int | None
    compiler: str | None
    kernel_id: str
    kernel: str
    signature: str
    file: str | None
    line: int | None
    internal: int
    code: str
    cache: str
    failed: int
    calls: str | None
    inherited: str
    conditions: str
    origin: str | None
    start: float
    seconds: float
    pace: float
    readings: int
    pass_list: int
    pass_figures: str
    thread: str
    counted: int
    process: int
    worker: str
    test: str | None
    collector: str | None
    stepwise: int
    target: str
    outline: str
    events: str | None


class CostRow(msgspec.Struct, gc=False):
    """A row of the table `costs`."""

    run_id: int
    span_id: int
    phase: str
    calls: int
    seconds: float
    cpu_seconds: float
    busy_seconds: float
    blocked_seconds: float
    allocations: int | None
    input_size: int | None
    native_allocations: int | None


def result_to_row(run_id: int, position: int, result: TestResult) -> TestRow:
    """Map a test's result to its row."""
    limits = None
    if result.limits is not None:
        marker = result.limits
        limits = to_json(_Limits(marker.threshold, marker.max_seconds, marker.max_compilations, list(marker.ignore)))
    return TestRow(
        run_id=run_id,
        position=position,
        test=result.test,
        outcome=result.outcome.value,
        worker=result.worker,
        seconds=result.seconds,
        build_seconds=result.build_seconds,
        compilations=result.compilations,
        cache_hits=result.cache_hits,
        gc_seconds=result.gc_seconds,
        peak_memory=result.peak_memory,
        limits=limits,
        draws=result.draws,
        stopped_early=result.stopped_early,
    )


def result_from_row(row: TestRow) -> TestResult:
    """Map a test's result from its row."""
    limits = None
    if row.limits is not None:
        marker = from_json(row.limits, _Limits)
        limits = Limits(marker.threshold, marker.max_seconds, marker.max_compilations, marker.ignore)
    return TestResult(
        test=row.test,
        outcome=Outcome(row.outcome),
        worker=row.worker,
        seconds=row.seconds,
        build_seconds=row.build_seconds,
        compilations=row.compilations,
        cache_hits=row.cache_hits,
        gc_seconds=row.gc_seconds,
        peak_memory=row.peak_memory,
        limits=limits,
        draws=bool(row.draws),
        stopped_early=row.stopped_early,
    )


def span_to_row(run_id: int, span: Span, pass_list: int) -> SpanRow:
    """Map a span to its row. `pass_list` is the id under which the names of its passes are stored."""
    calls = flat_fields.join_calls(span.calls, span.after_clear)
    return SpanRow(
        run_id=run_id,
        id=span.id,
        parent_id=span.parent_id,
        compiler=span.compiler,
        kernel_id=span.kernel_id,
        kernel=span.kernel,
        signature=span.signature,
        file=span.file,
        line=span.line,
        internal=span.internal,
        code=flat_fields.join_code(span.source, span.variant),
        cache=span.cache,
        failed=span.failed,
        calls=json.dumps(calls) if calls else None,
        inherited=span.inherited,
        conditions=flat_fields.interference_to_text(span.interference),
        origin=span.origin,
        start=span.start,
        seconds=span.seconds,
        pace=span.pace,
        readings=span.readings,
        pass_list=pass_list,
        pass_figures=span.pass_figures.replace(_NULL_SIZE, _OMITTED_SIZE),
        thread=span.thread,
        counted=span.counted,
        process=span.process,
        worker=span.worker,
        test=span.test,
        collector=span.collector,
        stepwise=span.stepwise,
        target=span.target,
        outline=span.outline,
        events=to_json(events.to_rows(span.events)) if span.events else None,
    )


def span_from_row(row: SpanRow, costs: Mapping[str, Cost], pass_names: str) -> Span:
    """Map a span from its row, given its costs and the names of its passes."""
    source, variant = flat_fields.split_code(row.code)
    calls, after_clear = flat_fields.split_calls(json.loads(row.calls) if row.calls else ())
    return Span(
        id=row.id,
        parent_id=row.parent_id,
        compiler=row.compiler,
        kernel_id=row.kernel_id,
        kernel=row.kernel,
        signature=row.signature,
        file=row.file,
        line=row.line,
        internal=bool(row.internal),
        source=source,
        variant=variant,
        cache=row.cache,
        failed=bool(row.failed),
        calls=calls,
        inherited=row.inherited,
        interference=flat_fields.interference_from_text(row.conditions),
        origin=row.origin,
        start=row.start,
        seconds=row.seconds,
        pace=row.pace,
        readings=row.readings,
        costs=costs,
        pass_names=pass_names,
        pass_figures=row.pass_figures.replace(_OMITTED_SIZE, _NULL_SIZE),
        thread=row.thread,
        counted=bool(row.counted),
        process=row.process,
        worker=row.worker,
        test=row.test,
        collector=row.collector,
        stepwise=bool(row.stepwise),
        after_clear=after_clear,
        target=row.target,
        outline=row.outline,
        events=events.from_rows(from_json(row.events, list[_EventRow])) if row.events else (),
    )


def cost_to_row(run_id: int, span_id: int, phase: str, cost: Cost) -> CostRow:
    """Map the cost of one phase of a span to its row."""
    return CostRow(
        run_id=run_id,
        span_id=span_id,
        phase=phase,
        calls=cost.calls,
        seconds=cost.seconds,
        cpu_seconds=cost.cpu_seconds,
        busy_seconds=cost.busy_seconds,
        blocked_seconds=cost.blocked_seconds,
        allocations=cost.allocations,
        input_size=cost.input_size,
        native_allocations=cost.native_allocations,
    )


def cost_from_row(row: CostRow) -> Cost:
    """Map the cost of one phase of a span from its row."""
    return wire.small_cost(
        calls=row.calls,
        seconds=row.seconds,
        cpu=row.cpu_seconds,
        busy=row.busy_seconds,
        blocked=row.blocked_seconds,
        allocations=row.allocations,
        size=row.input_size,
        native_allocations=row.native_allocations,
    )
