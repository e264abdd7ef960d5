"""Format 1 of a baseline: sorted JSON with one kernel on each line, so that a diff shows what moved."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from pytest_compiletime.model.runs import Outcome
from pytest_compiletime.model.snapshots import Acceptance, Entry, Member, PhaseCost, Scope, Snapshot
from pytest_compiletime.record import flat_fields
from pytest_compiletime.store.decoding import Amount, Count, Invalid, Number, WholeNumber, convert
from pytest_compiletime.store.format1 import run_info

_FAILED = "!"  # at the end of a member's code
# Finer figures would only be noise in a diff. Seconds are kept to ten microseconds, and a pace to four digits.
_SECONDS_DIGITS = 5
_PACE_FORMAT = ".4g"
# Outside these bounds a file has been damaged, and the gate would divide by zero or run out of memory.
_MIN_PACE = 1e-9
_MAX_BUILDS = 10**7

_compact_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


class _Phase(msgspec.Struct, array_like=True, gc=False):
    """A list and not an object, since a baseline holds thousands."""

    seconds: Amount
    busy_seconds: Amount
    blocked_seconds: Amount
    work: Count | None
    native: bool


class _Member(msgspec.Struct, omit_defaults=True):
    phases: dict[str, _Phase]
    pace: Number
    code: str = ""
    cache: str = "off"
    test: str | None = None
    parent: str | None = None
    calls: list[str] = []
    inherited: str = ""
    conditions: str = ""
    origin: str | None = None
    collector: str | None = None
    paced: bool = True
    stepwise: bool = False
    # Release 0.1 has neither of these.
    native: dict[str, Count] = {}  # the native allocations, by phase
    target: str = ""


class _Entry(msgspec.Struct, omit_defaults=True):
    scope: Literal["kernel", "build", "startup"]
    id: str
    compiler: str | None
    name: str
    members: list[_Member]
    signature: str = ""
    file: str | None = None
    line: WholeNumber | None = None
    internal: bool = False
    built: WholeNumber = 1
    most_in_process: WholeNumber = 1


class _Acceptance(msgspec.Struct):
    when: str
    commit: str | None
    reason: str
    names: list[str]


class _Document(msgspec.Struct):
    run: run_info.StoredRunInfo
    entries: list[Any]  # converted one at a time, so that a large file is not held three times over
    tests: list[str]
    modules: list[str]
    accepted: list[_Acceptance]
    # Release 0.1 has neither of these.
    skipped: list[str] = []
    drawing: list[str] = []


def to_text(baseline: Snapshot) -> str:
    """Return the text of a baseline's file."""
    entries = sorted(baseline.entries.values(), key=_file_order)
    accepted = [_Acceptance(each.when, each.commit, each.reason, list(each.names)) for each in baseline.accepted]
    run = json.dumps(msgspec.to_builtins(run_info.to_stored(baseline.info)), ensure_ascii=False)
    pieces = ['{\n "format": 1,\n "run": ', run]
    pieces += _section("accepted", accepted)
    pieces += _section("entries", map(_entry_to_stored, entries))
    pieces += _section("tests", baseline.tests)
    skipped = [test for test, outcome in baseline.not_passed.items() if outcome is Outcome.SKIPPED]
    if skipped:
        pieces += _section("skipped", sorted(skipped))
    if baseline.drawing:
        pieces += _section("drawing", baseline.drawing)
    pieces += _section("modules", sorted(baseline.modules))
    pieces.append("\n}\n")
    return "".join(pieces)  # joined once, since each copy of a large baseline is 70 MB


def from_document(parsed: object) -> Snapshot:
    """Return the baseline that a parsed file holds, or raise Invalid."""
    document = convert(parsed, _Document)
    entries: dict[str, Entry] = {}
    for position, value in enumerate(document.entries):
        place = f"entries[{position}]"
        stored = convert(value, _Entry, place)
        try:
            if stored.id in entries:
                raise ValueError("its id is there twice, as after a bad merge")
            entries[stored.id] = _entry_from_stored(stored)
        except ValueError as error:
            raise Invalid(f"{place} ({stored.name})", str(error)) from None
    return Snapshot(
        info=run_info.from_stored(document.run),
        entries=entries,
        tests=[sys.intern(test) for test in document.tests],
        modules=document.modules,
        accepted=[Acceptance(each.when, each.commit, each.reason, each.names) for each in document.accepted],
        not_passed=dict.fromkeys(document.skipped, Outcome.SKIPPED),
        drawing=document.drawing,
    )


def _file_order(entry: Entry) -> tuple[object, ...]:
    return entry.scope.value, entry.internal, entry.name, entry.signature, entry.id


def _section(name: str, values: Iterable[object]) -> list[str]:
    """Return the pieces of a list that has one value on each line."""
    pieces = [f',\n "{name}": [']
    separator = ""
    for value in values:
        pieces.append(f"{separator}\n  {_compact_json(msgspec.to_builtins(value))}")
        separator = ","
    pieces.append("\n ]" if separator else "]")
    return pieces


def _entry_to_stored(entry: Entry) -> _Entry:
    return _Entry(
        scope=entry.scope.value,  # type: ignore[arg-type]  # an entry has none of the other scopes
        id=entry.id,
        compiler=entry.compiler,
        name=entry.name,
        members=sorted(map(_member_to_stored, entry.members), key=lambda member: member.code),
        signature=entry.signature,
        file=entry.file,
        line=entry.line,
        internal=entry.internal,
        built=entry.times_compiled,
        most_in_process=entry.most_in_process,
    )


def _entry_from_stored(stored: _Entry) -> Entry:
    if not stored.members:
        raise ValueError("it has no members")
    if not 0 <= stored.most_in_process <= stored.built <= _MAX_BUILDS:
        raise ValueError("its counts do not add up")
    return Entry(
        scope=Scope(stored.scope),
        id=stored.id,
        compiler=_shared(stored.compiler),
        name=stored.name,
        members=[_member_from_stored(member) for member in stored.members],
        signature=sys.intern(stored.signature),
        file=_shared(stored.file),
        line=None if stored.line is None else int(stored.line),
        internal=stored.internal,
        times_compiled=int(stored.built),
        most_in_process=int(stored.most_in_process),
    )


def _member_to_stored(member: Member) -> _Member:
    code = flat_fields.join_code(member.source, member.variant)
    if member.failed:
        code += _FAILED
    costs = sorted(member.phases.items())
    return _Member(
        phases={phase: _phase_to_stored(cost) for phase, cost in costs},
        pace=float(format(member.pace, _PACE_FORMAT)),
        code=code,
        cache=sys.intern(member.cache),  # msgspec knows a default by its identity
        test=member.test,
        parent=member.parent,
        calls=flat_fields.join_calls(member.calls, member.after_clear),
        inherited=member.inherited,
        conditions=flat_fields.interference_to_text(member.interference),
        origin=member.origin,
        collector=member.collector,
        paced=member.pace_reliable,
        stepwise=member.stepwise,
        native={phase: cost.native_allocations for phase, cost in costs if cost.native_allocations is not None},
        target=member.target,
    )


def _member_from_stored(stored: _Member) -> Member:
    if stored.pace < _MIN_PACE:
        raise ValueError("its pace is not above 0")
    source, variant = flat_fields.split_code(stored.code.removesuffix(_FAILED))
    calls, after_clear = flat_fields.split_calls(stored.calls)
    phases = {}
    for phase, cost in stored.phases.items():
        phases[sys.intern(phase)] = _phase_from_stored(cost, stored.native.get(phase))
    return Member(
        phases=phases,
        pace=stored.pace,
        source=source,
        variant=variant,
        failed=stored.code.endswith(_FAILED),
        cache=sys.intern(stored.cache),
        test=_shared(stored.test),
        parent=stored.parent,
        calls=calls,
        inherited=stored.inherited,
        interference=flat_fields.interference_from_text(stored.conditions),
        origin=_shared(stored.origin),
        collector=_shared(stored.collector),
        pace_reliable=stored.paced,
        stepwise=stored.stepwise,
        after_clear=after_clear,
        target=sys.intern(stored.target),
    )


def _phase_to_stored(cost: PhaseCost) -> _Phase:
    return _Phase(
        seconds=round(cost.seconds, _SECONDS_DIGITS),
        busy_seconds=round(cost.busy_seconds, _SECONDS_DIGITS),
        blocked_seconds=round(cost.blocked_seconds, _SECONDS_DIGITS) or 0,  # most are 0, which is shorter than 0.0
        work=cost.work,
        native=cost.native,
    )


def _phase_from_stored(stored: _Phase, native_allocations: float | None) -> PhaseCost:
    return PhaseCost(
        stored.seconds,
        stored.busy_seconds,
        stored.blocked_seconds or 0.0,
        None if stored.work is None else int(stored.work),
        stored.native,
        None if native_allocations is None else int(native_allocations),
    )


def _shared(text: str | None) -> str | None:
    """Return the one copy of a text that many entries repeat."""
    return text and sys.intern(text)
