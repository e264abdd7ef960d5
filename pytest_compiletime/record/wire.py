"""Records as JSON text, for the trip from an xdist worker or a child process, and for the journal.

The other process may run another release, as when a test starts another interpreter. So each field has a fixed place in
its row, whatever the model calls it. A new field goes at the end of its row, and must be optional to the reader.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytest_compiletime.model import events
from pytest_compiletime.model.runs import Clocks, Environment, Limits, Outcome, TestResult
from pytest_compiletime.model.spans import Cost, Span
from pytest_compiletime.record import flat_fields

dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

_SPAN_FIELDS = (
    *("id", "parent_id", "compiler", "kernel_id", "kernel", "signature", "file", "line", "internal", "code", "cache"),
    *("failed", "calls", "inherited", "conditions", "origin", "start", "seconds", "pace", "readings", "costs"),
    *("pass_names", "pass_figures", "thread", "counted", "process", "worker", "test", "collector", "stepwise"),
    *("target", "outline", "events"),
)
_RESULT_FIELDS = (
    *("test", "outcome", "worker", "seconds", "build_seconds", "compilations", "cache_hits", "gc_seconds"),
    *("peak_memory", "limits", "draws", "stopped_early"),
)
_COST_FIELDS = 8
_LIMITS_FIELDS = ("threshold", "max_seconds", "max_compilations", "ignore")


class ProcessFacts(NamedTuple):
    """What a process that ran tests knows once they have ended."""

    environment: Environment
    modules: Sequence[str]
    problems: Sequence[str]
    deselected: int
    bad_marker: str | None  # why it refused to run the tests, such as a marker that could not be read
    not_collected: Mapping[str, Outcome] = {}
    deselected_tests: Sequence[str] | None = None
    withheld: Sequence[str] = ()  # the tests that a conftest has removed


class Parcel(NamedTuple):
    """All that a process has recorded since it last reported."""

    spans: list[Span]
    results: list[tuple[int, TestResult]]  # each with the test's position in the collection
    facts: ProcessFacts | None = None  # only in the last parcel


def parcel_to_text(parcel: Parcel) -> str:
    """Return a parcel as one line of JSON."""
    spans = [span_to_row(span) for span in parcel.spans]
    results = [(position, _result_to_row(result)) for position, result in parcel.results]
    facts = {}
    if parcel.facts is not None:
        facts = parcel.facts._asdict() | {"environment": parcel.facts.environment._asdict()}
    return dumps([spans, results, facts])


def parcel_from_text(text: str) -> Parcel:
    """Return the parcel that `parcel_to_text` has written."""
    span_rows, result_rows, *rest = json.loads(text)
    spans = [span_from_row(row) for row in span_rows]
    results = [(position, _result_from_row(row)) for position, row in result_rows]
    facts = None
    if rest and rest[0]:
        facts = _facts(rest[0])
    return Parcel(spans, results, facts)


def span_to_row(span: Span) -> list[Any]:
    """Return a span as a list of JSON values."""
    fields = span._asdict()
    fields["code"] = flat_fields.join_code(span.source, span.variant)
    fields["calls"] = flat_fields.join_calls(span.calls, span.after_clear)
    fields["conditions"] = flat_fields.interference_to_text(span.interference)
    fields["costs"] = {phase: _cost_to_row(cost) for phase, cost in span.costs.items()}
    fields["events"] = span.events and events.to_rows(span.events)
    return [fields[name] for name in _SPAN_FIELDS]


def span_from_row(row: Sequence[Any]) -> Span:
    """Return the span that `span_to_row` has written."""
    fields = dict(zip(_SPAN_FIELDS, interned(row), strict=False))
    fields["source"], fields["variant"] = flat_fields.split_code(fields.pop("code"))
    fields["calls"], fields["after_clear"] = flat_fields.split_calls(fields["calls"])
    fields["interference"] = flat_fields.interference_from_text(fields.pop("conditions"))
    fields["costs"] = {sys.intern(phase): small_cost(*cost[:_COST_FIELDS]) for phase, cost in fields["costs"].items()}
    fields["events"] = events.from_rows(fields.get("events", ()))
    return Span(**fields)


def interned(row: Sequence[Any]) -> list[Any]:
    """Return a row whose strings are shared. A large run repeats the same few a hundred thousand times."""
    return [sys.intern(value) if type(value) is str else value for value in row]


def small_cost(
    calls: int,
    seconds: float,
    cpu: float,
    busy: float,
    blocked: float,
    allocations: int | None,
    size: int | None,
    native_allocations: int | None = None,
) -> Cost:
    """Return a cost whose equal figures are one object. A large run holds a million costs."""
    if busy == cpu:
        busy = cpu
    return Cost(calls, seconds, cpu, busy, blocked or 0.0, allocations, size, native_allocations)


def _facts(fields: dict[str, Any]) -> ProcessFacts:
    fields["environment"] = _environment(fields["environment"])
    facts = ProcessFacts(**fields)
    return facts._replace(not_collected={name: Outcome(outcome) for name, outcome in facts.not_collected.items()})


def _environment(fields: dict[str, Any]) -> Environment:
    environment = Environment(**fields)
    return environment._replace(clocks=Clocks(environment.clocks))


def _cost_to_row(cost: Cost) -> tuple[Any, ...]:
    return (
        cost.calls,
        cost.seconds,
        cost.cpu_seconds,
        cost.busy_seconds,
        cost.blocked_seconds,
        cost.allocations,
        cost.input_size,
        cost.native_allocations,
    )


def _result_to_row(result: TestResult) -> list[Any]:
    fields = result._asdict()
    if result.limits is not None:
        fields["limits"] = [getattr(result.limits, name) for name in _LIMITS_FIELDS]
    return [fields[name] for name in _RESULT_FIELDS]


def _result_from_row(row: Sequence[Any]) -> TestResult:
    fields = dict(zip(_RESULT_FIELDS, row, strict=False))
    fields["outcome"] = Outcome(fields["outcome"])
    if fields["limits"] is not None:
        fields["limits"] = Limits(**dict(zip(_LIMITS_FIELDS, fields["limits"], strict=False)))
    return TestResult(**fields)
