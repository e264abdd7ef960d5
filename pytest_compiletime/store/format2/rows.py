"""Format 2 of a run's tests, spans and costs. A row is a tuple, in the order of its table's columns here."""

from __future__ import annotations

import json
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from pytest_compiletime.model import events
from pytest_compiletime.model.runs import Limits, Outcome, TestResult
from pytest_compiletime.model.spans import Cost, Span
from pytest_compiletime.record import flat_fields
from pytest_compiletime.store.decoding import from_json, to_json
from pytest_compiletime.store.same_fields import to_record, to_struct

# The fields of a span that are stored in another form, in the order in which `span_from_row` makes them.
_MADE_FIELDS = (
    *("source", "variant", "calls", "after_clear", "interference", "costs", "pass_names", "pass_figures", "events"),
    *("internal", "failed", "counted", "stepwise"),
)
_PLAIN_FIELDS = tuple(name for name in Span._fields if name not in _MADE_FIELDS)
_plain_values = operator.attrgetter(*_PLAIN_FIELDS)
# Putting the values in order is much quicker than passing this many keywords.
_in_span_order = operator.itemgetter(*map((_MADE_FIELDS + _PLAIN_FIELDS).index, Span._fields))

# Most columns have the name of the model's field. Every table also has `run_id`.
TEST_COLUMNS = ("position", *TestResult._fields)
SPAN_COLUMNS = (
    *("code", "conditions", "pass_list", "calls", "pass_figures", "events"),
    *("internal", "failed", "counted", "stepwise"),
    *_PLAIN_FIELDS,
)
COST_COLUMNS = ("span_id", "phase", *Cost._fields)

# Most passes have no size, and saying so took an eighth of a row. The space shows where to put it back.
_NULL_SIZE = ",null]"
_OMITTED_SIZE = " ]"

_EventRow = tuple[str, str, str, int, str, str]


class _Limits(msgspec.Struct, omit_defaults=True):
    threshold: float | None = None
    max_seconds: float | None = None
    max_compilations: int | None = None
    ignore: list[str] = []


def result_to_row(position: int, result: TestResult) -> tuple[Any, ...]:
    """Map a test's result to its row."""
    fields = result._asdict()
    fields["outcome"] = result.outcome.value
    if result.limits is not None:
        fields["limits"] = to_json(to_struct(result.limits, _Limits, ignore=list(result.limits.ignore)))
    return position, *fields.values()


def result_from_row(row: Sequence[Any]) -> TestResult:
    """Map a test's result from its row."""
    fields = dict(zip(TestResult._fields, row[1:], strict=True))
    fields["outcome"] = Outcome(fields["outcome"])
    fields["draws"] = bool(fields["draws"])
    if fields["limits"] is not None:
        fields["limits"] = to_record(from_json(fields["limits"], _Limits), Limits)
    return TestResult._make(fields.values())


def span_to_row(span: Span, pass_list: int) -> tuple[Any, ...]:
    """Map a span to its row. `pass_list` is the id under which the names of its passes are stored."""
    calls = flat_fields.join_calls(span.calls, span.after_clear)
    return (
        flat_fields.join_code(span.source, span.variant),
        flat_fields.interference_to_text(span.interference),
        pass_list,
        json.dumps(calls) if calls else None,
        span.pass_figures.replace(_NULL_SIZE, _OMITTED_SIZE),
        to_json(events.to_rows(span.events)) if span.events else None,
        span.internal,
        span.failed,
        span.counted,
        span.stepwise,
        *_plain_values(span),
    )


def span_from_row(row: Sequence[Any], costs: Mapping[int, Mapping[str, Cost]], pass_lists: Mapping[int, str]) -> Span:
    """Map a span from its row, given the run's costs by span and its lists of pass names."""
    code, conditions, pass_list, calls, pass_figures, event_rows, internal, failed, counted, stepwise, *plain = row
    span_id = plain[0]
    values = (
        *flat_fields.split_code(code),
        *flat_fields.split_calls(json.loads(calls) if calls else ()),
        flat_fields.interference_from_text(conditions),
        costs[span_id],
        pass_lists[pass_list],
        pass_figures.replace(_OMITTED_SIZE, _NULL_SIZE),
        events.from_rows(from_json(event_rows, list[_EventRow])) if event_rows else (),
        bool(internal),
        bool(failed),
        bool(counted),
        bool(stepwise),
        *plain,
    )
    return Span._make(_in_span_order(values))
