"""Finishes a run: judges it, stores it, saves it as a baseline and writes its reports.

`ending.py` and `compiletime merge` both go through here, in the order `check`, `prepare`, `judge`, `keep`.
"""

import enum
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from pytest_compiletime.baselines import outputs
from pytest_compiletime.baselines.lookup import Baseline, Baselines, NoBaselineYet, changed_text
from pytest_compiletime.gate import compacted, without_baseline
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.facts import Message
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import Run, RunInfo
from pytest_compiletime.model.snapshots import Setups, Snapshot
from pytest_compiletime.model.verdicts import Comparison, FailOn, Judged, Policy
from pytest_compiletime.record.collector import collector_paused
from pytest_compiletime.report.commands import LAST_RUN, Origin
from pytest_compiletime.report.facts import sentence
from pytest_compiletime.runner import git, sources
from pytest_compiletime.store import database, files, journal, named, runs

if TYPE_CHECKING:
    from pytest_compiletime.baselines.save import Saved


class Request(NamedTuple):
    """What the user has asked to be done with a run."""

    baselines: Baselines
    policy: Policy
    baseline: Reference | None = None  # to gate against
    save: Reference | None = None
    reports: Sequence[Path] = ()
    folder: Path | None = None  # where the user types commands; None for the current one


class Plan(msgspec.Struct):
    """A request with its baselines loaded. It is a struct, since defining a dataclass would slow every run's start."""

    request: Request
    base: Baseline | None = None  # to gate against
    why_no_base: Message | None = None
    replaced: Setups | None = None  # what the baseline to save to holds so far
    replaced_stamp: object = None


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


class Kept(msgspec.Struct):
    """What has become of a run."""

    number: int | None = None  # None if it could not be stored
    killed_runs: int = 0  # how many of those were stored along with it
    refusal: str | None = None  # why it may not become the baseline
    saved: bool = False
    setup: str = ""  # the one that it was saved as
    other_setups: Sequence[str] = ()  # those that the baseline has besides
    kept_tests: int = 0  # how many tests did not run to their end, and have kept their old figures
    kept_functions: Sequence[str] = ()  # those that no test reached, and that have kept theirs
    origin: Origin = LAST_RUN  # how a command finds it
    reports: list[Path] = msgspec.field(default_factory=list)
    failures: list[Failure] = msgspec.field(default_factory=list)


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
        baselines.check_savable(save)
        if save.kind is ReferenceKind.FILE:
            files.check_writable(baselines.path_of(save), "the baseline")


def prepare(request: Request, subject: RunInfo) -> Plan:
    """Load the baselines of a request, and so refuse one that is unknown or damaged. `subject` is the run to gate."""
    plan = Plan(request)
    with collector_paused():
        if request.save is not None:
            _load_replaced(plan, request.save)
        if request.baseline is not None:
            try:
                plan.base = _compact(request.baselines.load(request.baseline, subject))
            except NoBaselineYet as reason:
                plan.why_no_base = Message(str(reason))
    return plan


def judge(plan: Plan, run: Run, compare: Callable[[Run, Snapshot, Reference], Judged]) -> Judged:
    """Return a run's verdict, and the run with what judging it has found out about its code.

    Where there is a baseline, `compare` gives the verdict, since only a live run can re-measure.
    """
    request = plan.request
    base, plan.base = plan.base, None  # letting go of it makes room for saving and for the reports
    reference = request.baseline
    if base is not None and reference is not None:
        from pytest_compiletime.baselines import choice  # a run with no baseline can do without it

        def against(setup: Snapshot) -> Comparison:
            nonlocal run
            run, comparison = compare(sources.set_against(run, setup, request.baselines.root), setup, reference)
            return comparison

        comparison = choice.compare_with_nearest(base, reference, run, request.policy, against)
        return Judged(run, _with_place_of_file(comparison, request.baselines, reference))

    policy = request.policy
    if request.save is not None:  # or the first baseline could never be made
        fail_on = tuple(outcome for outcome in policy.fail_on if outcome is not FailOn.NO_BASELINE)
        policy = policy._replace(fail_on=fail_on)
    return Judged(run, without_baseline(run, policy, request.baseline, plan.why_no_base))


def keep(plan: Plan, run: Run, comparison: Comparison) -> Kept:
    """Store the run, save it and write its reports. A step that fails does not stop the later ones."""
    request = plan.request
    kept = Kept()
    save = request.save
    if save is not None:
        from pytest_compiletime.baselines import (
            save as saving,  # it needs much of the gate, which other runs can do without
        )

        kept.refusal = saving.refusal(run, comparison)
        if kept.refusal is not None:
            save = None
    name = save.text if save is not None and save.kind is ReferenceKind.NAME else None

    with _attempt(kept, Step.STORE, requested=name is not None):
        changes = None
        with nullcontext() if name is None else files.one_writer(request.baselines.db):
            if save is not None and name is not None:
                _load_replaced(plan, save)
            if name is not None and plan.replaced is not None:
                saved = _as_saved(plan, run, kept)
                # A name points to the run, unless it has to hold more than the run does.
                if kept.other_setups or saved.has_more_than_run:
                    changes = {kept.setup: saved.snapshot}
            kept.number, kept.killed_runs = store(request.baselines.db, run, comparison, name, changes)
        kept.saved = name is not None

    if save is not None and save.kind is ReferenceKind.FILE:
        with _attempt(kept, Step.SAVE, requested=True), files.one_writer(request.baselines.path_of(save)):
            _load_replaced(plan, save)
            snapshot = _as_saved(plan, run, kept).snapshot
            snapshot = saving.with_small_diff((plan.replaced or {}).get(kept.setup), snapshot)
            request.baselines.write(save, {kept.setup: snapshot})
            kept.saved = True

    origin = outputs.origin_of(run, request.baselines.db, request.folder or Path.cwd(), kept.number is not None)
    kept.origin = origin._replace(is_saved=kept.saved)
    for path in request.reports:
        with _attempt(kept, Step.REPORT, requested=True):
            outputs.write_report(path, run, comparison, kept.origin)
            kept.reports.append(path)
    return kept


def store(db: Path, run: Run, comparison: Comparison, name: str | None = None, changes: Setups | None = None) -> Stored:
    """Store a run with its verdict and with what killed runs have left, in one transaction.

    It becomes the baseline `name`. With `changes`, that baseline gets those setups instead, and keeps its others.
    """
    with database.writing(db) as connection:
        killed = journal.store_killed_runs(connection, db, run.info.uuid)
        number = runs.add(connection, run)
        runs.set_comparison(connection, number, comparison, sentence)
        if name is not None:
            text = None if changes is None else changed_text(connection, name, changes)
            named.point_to(connection, name, number)
            if text is not None:
                named.amend(connection, name, text)
    for uuid in (*killed, run.info.uuid):
        journal.discard(db, uuid)
    return Stored(number, len(killed))


@contextmanager
def _attempt(kept: Kept, step: Step, requested: bool) -> Iterator[None]:
    try:
        with collector_paused():
            yield
    except Exception as error:
        kept.failures.append(Failure(step, error, requested))


def _load_replaced(plan: Plan, save: Reference) -> None:
    """Load the baseline to save to, unless it is unchanged since then. Another part of the suite may have saved."""
    stamp = plan.request.baselines.stamp(save)
    if plan.replaced is None or stamp != plan.replaced_stamp:
        replaced = plan.request.baselines.find(save)
        plan.replaced = None if replaced is None else _compact(replaced).setups
        plan.replaced_stamp = stamp


def _compact(baseline: Baseline) -> Baseline:
    return baseline._replace(setups={name: compacted(each) for name, each in baseline.setups.items()})


def _with_place_of_file(comparison: Comparison, baselines: Baselines, reference: Reference) -> Comparison:
    if reference.kind is not ReferenceKind.FILE:
        return comparison
    path = Path(os.path.abspath(baselines.path_of(reference)))
    top = git.repository_root(path.parent)
    in_repository = None if top is None else path.relative_to(top).as_posix()
    return comparison._replace(baseline_file=str(path), baseline_in_repository=in_repository)


def _as_saved(plan: Plan, run: Run, kept: Kept) -> "Saved":
    """Return the figures to save, and note which setup they are for."""
    from pytest_compiletime.baselines import save as saving

    saved = saving.as_saved(run, plan.replaced, plan.request.baselines.root)
    kept.setup, kept.kept_tests, kept.kept_functions = saved.setup, saved.kept_tests, saved.kept_functions
    kept.other_setups = [name for name in plan.replaced or () if name != kept.setup]
    return saved


def _same_baseline(baselines: Baselines, one: Reference, other: Reference) -> bool:
    if one.kind is ReferenceKind.FILE and other.kind is ReferenceKind.FILE:
        return baselines.path_of(one).resolve() == baselines.path_of(other).resolve()
    return one == other
