"""Format 2 of a run's verdict, which the database holds as JSON.

Every fact is kept as the sentence that reports showed, so writing needs the function that words a fact. Those that code
inspects are kept as data too; see `stored_facts.py`.
"""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from pytest_compiletime.model import facts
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
from pytest_compiletime.store.format2 import changes, stored_facts

InWords = Callable[[facts.Fact], str]


class _Policy(msgspec.Struct):
    threshold: float = 0.10
    min_delta: float = 0.020
    fail_on: tuple[str, ...] = ("regressed",)
    net_threshold: float | None = None
    ignore: tuple[str, ...] = ()
    basis: tuple[str, ...] = ("count", "work", "time")


class _Line(msgspec.Struct, omit_defaults=True):
    file: str
    line: int
    source: str
    added_seconds: float
    role: str
    construct: str = ""


class _Finding(msgspec.Struct, omit_defaults=True):
    scope: str
    name: str
    status: str
    basis: str
    cause: str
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
    dearest: str | None = None
    internal: bool = False
    lines: list[_Line] = []
    measured: tuple[float | None, float | None, float] | None = None  # before, after, extra
    listing: list[tuple[str, int, str, float, float, bool, str]] = []  # as `_listed_to_stored` orders them
    detail_facts: stored_facts.Data = ()


class StoredComparison(msgspec.Struct, omit_defaults=True):
    """The stored form of `Comparison`."""

    verdict: str
    policy: _Policy
    failed: bool
    baseline: str | None = None
    movable: bool = True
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
    new_tests: list[str] = []
    appeared: list[str] = []
    vanished: list[str] = []
    unreached: list[str] = []
    differences: list[tuple[str, str, str]] = []
    figures: changes.StoredChanges | None = None
    reason_facts: stored_facts.Data = ()
    note_facts: stored_facts.Data = ()
    # Format 1 had these two in place of `figures`.
    entries: dict[str, changes.OldChange] = {}
    phases: dict[str, changes.OldChange] = {}


def to_stored(comparison: Comparison, in_words: InWords) -> StoredComparison:
    """Map a verdict to format 2."""
    return StoredComparison(
        verdict=comparison.verdict.value,
        policy=_policy_to_stored(comparison.policy),
        failed=comparison.failed,
        baseline=None if comparison.baseline is None else comparison.baseline.text,
        movable=comparison.can_accept,
        baseline_run=comparison.baseline_run,
        baseline_commit=comparison.baseline_commit,
        baseline_file=comparison.baseline_file,
        baseline_in_repository=comparison.baseline_in_repository,
        compared=comparison.compared,
        kernels=comparison.kernels,
        baseline_kernels=comparison.baseline_kernels,
        builds_compared=comparison.builds_compared,
        compared_share=comparison.compared_share,
        net_seconds=comparison.net_seconds,
        net_change=comparison.net_change,
        findings=[_finding_to_stored(finding, in_words) for finding in comparison.findings],
        reasons=[in_words(reason) for reason in comparison.reasons],
        notes=[in_words(note) for note in comparison.notes],
        stale=[in_words(note) for note in comparison.stale],
        new_tests=list(comparison.new_tests),
        appeared=list(comparison.appeared),
        vanished=list(comparison.vanished),
        unreached=list(comparison.unreached),
        differences=[(each.what, each.before, each.after) for each in comparison.differences],
        figures=changes.to_stored(comparison.changes),
        reason_facts=stored_facts.to_data(comparison.reasons),
        note_facts=stored_facts.to_data(comparison.notes),
    )


def from_stored(stored: StoredComparison) -> Comparison:
    """Map a verdict from format 2."""
    baseline = None if stored.baseline is None else Reference.parse(stored.baseline)
    # Release 0.1 stored `movable` for a run that was given by its UUID, and where nothing had been compared.
    can_accept = stored.movable and stored.baseline_run is not None and baseline is not None and baseline.writable
    return Comparison(
        verdict=Verdict(stored.verdict),
        policy=_policy_from_stored(stored.policy),
        failed=stored.failed,
        baseline=baseline,
        can_accept=can_accept,
        baseline_run=stored.baseline_run,
        baseline_commit=stored.baseline_commit,
        baseline_file=stored.baseline_file,
        baseline_in_repository=stored.baseline_in_repository,
        compared=stored.compared,
        kernels=stored.kernels,
        baseline_kernels=stored.baseline_kernels,
        builds_compared=stored.builds_compared,
        compared_share=stored.compared_share,
        net_seconds=stored.net_seconds,
        net_change=stored.net_change,
        findings=[_finding_from_stored(finding) for finding in stored.findings],
        reasons=stored_facts.from_stored(stored.reasons, stored.reason_facts),
        notes=stored_facts.from_stored(stored.notes, stored.note_facts),
        stale=[facts.Message(text) for text in stored.stale],
        new_tests=stored.new_tests,
        appeared=stored.appeared,
        vanished=stored.vanished,
        unreached=stored.unreached,
        differences=[Difference(what, before, after) for what, before, after in stored.differences],
        changes=changes.from_stored(stored.figures or changes.upgraded(stored.entries, stored.phases)),
    )


def _policy_to_stored(policy: Policy) -> _Policy:
    return _Policy(
        threshold=policy.threshold,
        min_delta=policy.min_delta,
        fail_on=tuple(each.value for each in policy.fail_on),
        net_threshold=policy.net_threshold,
        ignore=tuple(policy.ignore),
        basis=tuple(each.value for each in policy.basis),
    )


def _policy_from_stored(stored: _Policy) -> Policy:
    return Policy(
        threshold=stored.threshold,
        min_delta=stored.min_delta,
        fail_on=tuple(map(FailOn, stored.fail_on)),
        net_threshold=stored.net_threshold,
        ignore=stored.ignore,
        basis=tuple(map(Basis, stored.basis)),
    )


def _finding_to_stored(finding: Finding, in_words: InWords) -> _Finding:
    measured = finding.measured
    return _Finding(
        scope=finding.scope.value,
        name=finding.name,
        status=finding.status.value,
        basis=finding.basis.value,
        cause=finding.cause.value,
        baseline_seconds=finding.baseline_seconds,
        seconds=finding.seconds,
        estimated_seconds=finding.estimated_seconds,
        phase=finding.phase,
        kernel_id=finding.kernel_id,
        signature=finding.signature,
        file=finding.file,
        line=finding.line,
        test=finding.test,
        change=finding.change,
        added_seconds=finding.added_seconds,
        limit=finding.limit,
        phases=dict(finding.phases),
        details=[in_words(detail) for detail in finding.details],
        entries=list(finding.entries),
        dearest=finding.grew_most,
        internal=finding.internal,
        lines=[_line_to_stored(line) for line in finding.lines],
        measured=None if measured is None else (measured.before, measured.after, measured.extra),
        listing=[_listed_to_stored(line) for line in finding.listing],
        detail_facts=stored_facts.to_data(finding.details),
    )


def _listed_to_stored(line: ListedLine) -> tuple[str, int, str, float, float, bool, str]:
    return line.file, line.line, line.source, line.baseline_seconds, line.added_seconds, line.is_new, line.construct


def _line_to_stored(line: BlamedLine) -> _Line:
    return _Line(line.file, line.line, line.source, line.added_seconds, line.role.value, line.construct)


def _line_from_stored(stored: _Line) -> BlamedLine:
    role = LineRole(stored.role)
    return BlamedLine(stored.file, stored.line, stored.source, stored.added_seconds, role, stored.construct)


def _finding_from_stored(stored: _Finding) -> Finding:
    return Finding(
        scope=Scope(stored.scope),
        name=stored.name,
        status=Status(stored.status),
        basis=Basis(stored.basis),
        cause=Cause(stored.cause),
        baseline_seconds=stored.baseline_seconds,
        seconds=stored.seconds,
        estimated_seconds=stored.estimated_seconds,
        phase=stored.phase,
        kernel_id=stored.kernel_id,
        signature=stored.signature,
        file=stored.file,
        line=stored.line,
        test=stored.test,
        change=stored.change,
        added_seconds=stored.added_seconds,
        limit=stored.limit,
        phases=stored.phases,
        details=stored_facts.details_from_stored(stored.details, stored.detail_facts),
        entries=stored.entries,
        grew_most=stored.dearest,
        internal=stored.internal,
        lines=tuple(map(_line_from_stored, stored.lines)),
        measured=None if stored.measured is None else Measured(*stored.measured),
        listing=tuple(ListedLine(*line) for line in stored.listing),
    )
