"""Finishes a run: judges it, stores it, saves it as a baseline and writes its reports.

pytest and `compiletime merge` both go through here, in the order `check`, `prepare`, `judge`, `keep`.
"""

from __future__ import annotations

import enum
import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime.gate.compact import compact
from pytest_compiletime.gate.no_baseline import without_baseline
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.facts import Message
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import Run, RunInfo
from pytest_compiletime.model.snapshots import Snapshot
from pytest_compiletime.model.verdicts import Comparison, FailOn, Policy
from pytest_compiletime.report.facts import sentence
from pytest_compiletime.store import database, files, journal, named, runs
from pytest_compiletime.workflows import outputs
from pytest_compiletime.workflows.baselines import Baselines, NoBaselineYet, check_savable


class Request(NamedTuple):
    """What the user has asked to be done with a run."""

    baselines: Baselines
    policy: Policy
    baseline: Reference | None = None  # to gate against
    save: Reference | None = None
    reports: Sequence[Path] = ()


@dataclass
class Plan:
    """A request with its baselines loaded."""

    request: Request
    base: Snapshot | None = None  # to gate against
    why_no_base: Message | None = None
    replaced: Snapshot | None = None  # what saving would overwrite


class Step(enum.Enum):
    """A part of keeping a run."""

    STORE = enum.auto()
    SAVE = enum.auto()
    REPORT = enum.auto()


class Failure(NamedTuple):
    """A step that went wrong. If the user had asked for it, the command must not exit with 0."""

    step: Step
    error: Exception
    requested: bool


@dataclass
class Kept:
    """What has become of a run."""

    number: int | None = None  # None if it could not be stored
    killed_runs: int = 0  # how many of those were stored along with it
    refusal: str | None = None  # why it may not become the baseline
    saved: bool = False
    skipped_tests: int = 0  # how many tests of the baseline that it replaces were skipped
    kept_skipped: bool = False  # their figures were taken over
    reports: list[Path] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


class Stored(NamedTuple):
    """The number that a run was stored under, and how many killed runs were stored along with it."""

    number: int
    killed_runs: int


def check(request: Request) -> None:
    """Refuse a request that could not be carried out. This changes nothing."""
    baselines, save = request.baselines, request.save
    database.check_writable(baselines.db)
    if save is not None and request.baseline is not None and _same_baseline(baselines, save, request.baseline):
        raise UserError(
            f"cannot save to {save}, the baseline that this run is gated against; move it on purpose "
            'with `compiletime accept --reason "..."`, or save without --compile-timing-baseline'
        )
    outputs.check_reports(request.reports, baselines, request.baseline, save)
    if save is not None:
        check_savable(save)
        if save.kind is ReferenceKind.FILE:
            files.check_writable(baselines.path_of(save), "the baseline")


def prepare(request: Request, subject: RunInfo) -> Plan:
    """Load the baselines of a request, and so refuse one that is unknown or damaged. `subject` is the run to gate."""
    plan = Plan(request)
    with collector_paused():
        if request.save is not None:
            plan.replaced = request.baselines.find(request.save)
        if request.baseline is not None:
            try:
                plan.base = compact(request.baselines.load(request.baseline, subject))
            except NoBaselineYet as reason:
                plan.why_no_base = Message(str(reason))
    return plan


def judge(plan: Plan, run: Run, compare: Callable[[Snapshot, Reference], Comparison]) -> Comparison:
    """Return a run's verdict. Where there is a baseline, `compare` gives it, since only a live run can re-measure."""
    request = plan.request
    base, plan.base = plan.base, None  # letting go of it makes room for saving and for the reports
    if base is not None and request.baseline is not None:
        return compare(base, request.baseline)
    policy = request.policy
    if request.save is not None:  # or the first baseline could never be made
        fail_on = tuple(outcome for outcome in policy.fail_on if outcome is not FailOn.NO_BASELINE)
        policy = policy._replace(fail_on=fail_on)
    return without_baseline(run, policy, request.baseline, plan.why_no_base)


def keep(plan: Plan, run: Run, comparison: Comparison) -> Kept:
    """Store the run, save it and write its reports. A step that fails does not stop the later ones."""
    request = plan.request
    kept = Kept()
    save = request.save
    if save is not None:
        from pytest_compiletime.workflows import saving  # it needs much of the gate, which other runs can do without

        kept.refusal = saving.refusal(run, comparison, plan.replaced)
        if kept.refusal is not None:
            save = None
    name = save.text if save is not None and save.kind is ReferenceKind.NAME else None

    with _attempt(kept, Step.STORE, requested=name is not None):
        # A name points to the run, unless it has to hold more than the run does.
        amended = None
        if name is not None and plan.replaced is not None:
            merged = _merge(plan, run, kept)
            amended = merged if kept.kept_skipped else None
        kept.number, kept.killed_runs = store(request.baselines.db, run, comparison, name, amended)
        kept.saved = name is not None
    if save is not None and save.kind is ReferenceKind.FILE:
        with _attempt(kept, Step.SAVE, requested=True):
            request.baselines.write(save, saving.with_small_diff(plan.replaced, _merge(plan, run, kept)))
            kept.saved = True
    for path in request.reports:
        with _attempt(kept, Step.REPORT, requested=True):
            outputs.write_report(path, run, comparison)
            kept.reports.append(path)
    return kept


def store(
    db: Path, run: Run, comparison: Comparison, name: str | None = None, amended: Snapshot | None = None
) -> Stored:
    """Store a run with its verdict and with what killed runs have left, in one transaction.

    It becomes the baseline `name`, whose figures are `amended` if they are not just the run's.
    """
    with database.writing(db) as connection:
        killed = journal.store_killed_runs(connection, db, run.info.uuid)
        number = runs.add(connection, run)
        runs.set_comparison(connection, number, comparison, sentence)
        if name is not None:
            named.point_to(connection, name, number)
            if amended is not None:
                named.amend(connection, name, amended)
    for uuid in (*killed, run.info.uuid):
        journal.discard(db, uuid)
    return Stored(number, len(killed))


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause garbage collection. Our records hold no cycles, and it would walk a million of them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _attempt(kept: Kept, step: Step, requested: bool) -> Iterator[None]:
    try:
        with collector_paused():
            yield
    except Exception as error:
        kept.failures.append(Failure(step, error, requested))


def _merge(plan: Plan, run: Run, kept: Kept) -> Snapshot:
    """Return the run as a baseline that has lost nothing to skipped tests, and note what that took."""
    from pytest_compiletime.workflows import saving

    baseline, kept.skipped_tests, kept.kept_skipped = saving.with_skipped(plan.replaced, take_snapshot(run))
    return baseline


def _same_baseline(baselines: Baselines, one: Reference, other: Reference) -> bool:
    if one.kind is ReferenceKind.FILE and other.kind is ReferenceKind.FILE:
        return baselines.path_of(one).resolve() == baselines.path_of(other).resolve()
    return one == other
