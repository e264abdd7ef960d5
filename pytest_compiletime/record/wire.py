"""Records as JSON text, for the trip from an xdist worker or a child process, and for the journal.

A row holds a record's fields in the model's own order, so only the release that wrote it can read it. Every message
therefore starts with its writer's version.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytest_compiletime import __version__
from pytest_compiletime.model import events
from pytest_compiletime.model.runs import Clocks, Environment, Limits, Outcome, TestResult
from pytest_compiletime.model.spans import Cost, Interference, Span

dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class OtherRelease(ValueError):
    """A message comes from another release, whose rows may have another layout."""

    def __init__(self, version: str = "") -> None:
        theirs = f"pytest-compiletime {version}" if version else "an older pytest-compiletime"
        super().__init__(f"it has {theirs}, and this run has {__version__}; install {__version__} for its Python too")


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


def pack(*values: object) -> str:
    """Return a message that holds these values, as one line of JSON."""
    return dumps((__version__, *values))


def unpack(text: str | bytes) -> list[Any]:
    """Return the values that `pack` was given, or raise OtherRelease. Text that is no JSON raises ValueError."""
    match json.loads(text):
        case [version, *values] if version == __version__:
            return values
        case [str(version), *_] if version[:1].isdigit():
            raise OtherRelease(version)
    raise OtherRelease  # release 0.1 names no version


def parcel_to_text(parcel: Parcel) -> str:
    """Return a parcel as a message."""
    spans = [span_to_row(span) for span in parcel.spans]
    return pack(spans, parcel.results, parcel.facts)


def parcel_from_text(text: str) -> Parcel:
    """Return the parcel that `parcel_to_text` has written, or raise OtherRelease."""
    span_rows, result_rows, facts_row = unpack(text)
    spans = [span_from_row(row) for row in span_rows]
    results = [(position, _result_from_row(row)) for position, row in result_rows]
    facts = None if facts_row is None else _facts_from_row(facts_row)
    return Parcel(spans, results, facts)


def span_to_row(span: Span) -> list[Any]:
    """Return a span as a list of values that JSON can hold."""
    fields = span._asdict()
    fields["interference"] = span.interference.value
    return list(fields.values())


def span_from_row(row: Sequence[Any]) -> Span:
    """Return the span that `span_to_row` has written."""
    fields = dict(zip(Span._fields, interned(row), strict=True))
    fields["calls"] = tuple(interned(fields["calls"]))
    fields["interference"] = Interference(fields["interference"])
    fields["costs"] = {sys.intern(phase): small_cost(*cost) for phase, cost in fields["costs"].items()}
    fields["events"] = events.from_rows(fields["events"])
    return Span._make(fields.values())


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
    native_allocations: int | None,
    rough_work: int | None,
) -> Cost:
    """Return a cost whose equal figures are one object. A large run holds a million costs."""
    if busy == cpu:
        busy = cpu
    return Cost._make((calls, seconds, cpu, busy, blocked or 0.0, allocations, size, native_allocations, rough_work))


def _facts_from_row(row: Sequence[Any]) -> ProcessFacts:
    facts = ProcessFacts(*row)
    environment = Environment(*facts.environment)
    return facts._replace(
        environment=environment._replace(clocks=Clocks(environment.clocks)),
        not_collected={name: Outcome(outcome) for name, outcome in facts.not_collected.items()},
    )


def _result_from_row(row: Sequence[Any]) -> TestResult:
    result = TestResult(*row)
    limits = None if result.limits is None else Limits(*result.limits)
    return result._replace(outcome=Outcome(result.outcome), limits=limits)
