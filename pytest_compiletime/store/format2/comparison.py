"""Format 2 of a run's verdict, which the database holds as JSON.

Every fact is kept as the sentence that reports showed, so writing needs the function that words a fact. Those that code
inspects are kept as data too; see `stored_facts.py`. A record of the model that a struct holds as it is, such as
`Measured`, is stored as the list of its fields, so their order must stay.

A reader of this format may not know the value `spill` of a cause or a policy, so each is kept in a field of its own.
"""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from pytest_compiletime.model import facts
from pytest_compiletime.model.changes import Changes
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import (
    Basis,
    BlamedLine,
    Cause,
    Comparison,
    Difference,
    FailOn,
    Finding,
    LineRole,
    ListedLine,
    Measured,
    Policy,
    Status,
    Verdict,
)
from pytest_compiletime.store.format2 import changes as changes_format
from pytest_compiletime.store.format2 import stored_facts
from pytest_compiletime.store.same_fields import to_record, to_struct

InWords = Callable[[facts.Fact], str]


class _Policy(msgspec.Struct):
    threshold: float = 0.10
    min_delta: float = 0.020
    fail_on: tuple[FailOn, ...] = (FailOn.REGRESSED,)
    net_threshold: float | None = None
    ignore: tuple[str, ...] = ()
    basis: tuple[Basis, ...] = (Basis.COUNT, Basis.WORK, Basis.TIME)


class _Line(msgspec.Struct, omit_defaults=True):
    file: str
    line: int
    source: str
    added_seconds: float
    role: LineRole
    construct: str = ""


class _Finding(msgspec.Struct, omit_defaults=True):
    scope: Scope
    name: str
    status: Status
    basis: Basis
    cause: Cause
    baseline_seconds: float | None
    seconds: float | None
    estimated_seconds: float | None = None
    phase: str | None = None
    kernel_id: str | None = None
    signature: str | None = None
    file: str | None = None
    line: int | None = None
    test: str | None = None
    change: float | None = None
    added_seconds: float = 0.0
    limit: float | None = None
    phases: dict[str, float] = {}
    details: list[str] = []
    entries: list[str] = []
    grew_most: str | None = msgspec.field(default=None, name="dearest")
    internal: bool = False
    lines: list[_Line] = []
    measured: Measured | None = None
    listing: tuple[ListedLine, ...] = ()
    detail_facts: stored_facts.Data = ()
    is_spill: bool = False


class StoredComparison(msgspec.Struct, omit_defaults=True):
    """The stored form of `Comparison`."""

    verdict: Verdict
    policy: _Policy
    failed: bool
    baseline: str | None = None
    can_accept: bool = msgspec.field(default=True, name="movable")
    baseline_run: str | None = None
    baseline_commit: str | None = None
    baseline_file: str | None = None
    baseline_in_repository: str | None = None
    compared: int = 0
    kernels: int = 0
    baseline_kernels: int = 0
    builds_compared: int = 0
    compared_share: float | None = None
    net_seconds: float | None = None
    net_change: float | None = None
    findings: list[_Finding] = []
    reasons: list[str] = []
    notes: list[str] = []
    stale: list[str] = []
    new_tests: tuple[str, ...] = ()
    appeared: tuple[str, ...] = ()
    vanished: tuple[str, ...] = ()
    unreached: tuple[str, ...] = ()
    differences: tuple[Difference, ...] = ()
    figures: changes_format.StoredChanges | None = None
    reason_facts: stored_facts.Data = ()
    note_facts: stored_facts.Data = ()
    fails_on_spill: bool = False
    # Format 1 had these two in place of `figures`.
    entries: dict[str, changes_format.OldChange] = {}
    phases: dict[str, changes_format.OldChange] = {}


def to_stored(comparison: Comparison, in_words: InWords) -> StoredComparison:
    """Map a verdict to format 2."""
    fail_on = tuple(outcome for outcome in comparison.policy.fail_on if outcome is not FailOn.SPILL)
    return to_struct(
        comparison,
        StoredComparison,
        policy=to_struct(comparison.policy, _Policy, fail_on=fail_on),
        fails_on_spill=FailOn.SPILL in comparison.policy.fail_on,
        baseline=None if comparison.baseline is None else comparison.baseline.text,
        findings=[_finding_to_stored(finding, in_words) for finding in comparison.findings],
        reasons=[in_words(reason) for reason in comparison.reasons],
        notes=[in_words(note) for note in comparison.notes],
        stale=[in_words(note) for note in comparison.stale],
        figures=to_struct(comparison.changes, changes_format.StoredChanges),
        reason_facts=stored_facts.to_data(comparison.reasons),
        note_facts=stored_facts.to_data(comparison.notes),
    )


def from_stored(stored: StoredComparison) -> Comparison:
    """Map a verdict from format 2."""
    baseline = None if stored.baseline is None else Reference.parse(stored.baseline)
    # Release 0.1 stored `movable` for a run that was given by its UUID, and where nothing had been compared.
    can_accept = stored.can_accept and stored.baseline_run is not None and baseline is not None and baseline.writable
    figures = stored.figures or changes_format.upgraded(stored.entries, stored.phases)
    fail_on = stored.policy.fail_on + ((FailOn.SPILL,) if stored.fails_on_spill else ())
    return to_record(
        stored,
        Comparison,
        policy=to_record(stored.policy, Policy, fail_on=fail_on),
        baseline=baseline,
        can_accept=can_accept,
        findings=[_finding_from_stored(finding) for finding in stored.findings],
        reasons=stored_facts.from_stored(stored.reasons, stored.reason_facts),
        notes=stored_facts.from_stored(stored.notes, stored.note_facts),
        stale=[facts.Message(text) for text in stored.stale],
        changes=to_record(figures, Changes),
    )


def _finding_to_stored(finding: Finding, in_words: InWords) -> _Finding:
    return to_struct(
        finding,
        _Finding,
        cause=Cause.MORE_WORK if finding.cause is Cause.SPILL else finding.cause,
        is_spill=finding.cause is Cause.SPILL,
        details=[in_words(detail) for detail in finding.details],
        entries=list(finding.entries),
        lines=[to_struct(line, _Line) for line in finding.lines],
        detail_facts=stored_facts.to_data(finding.details),
    )


def _finding_from_stored(stored: _Finding) -> Finding:
    return to_record(
        stored,
        Finding,
        cause=Cause.SPILL if stored.is_spill else stored.cause,
        details=stored_facts.details_from_stored(stored.details, stored.detail_facts),
        lines=tuple(to_record(line, BlamedLine) for line in stored.lines),
    )
