"""`compiletime accept`: takes the figures of one or more runs into their baseline, with the reason."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import click

from pytest_compiletime import gate
from pytest_compiletime.baselines import stored
from pytest_compiletime.baselines.amendment import Amending, Taken
from pytest_compiletime.baselines.lookup import Baselines
from pytest_compiletime.baselines.text import NAMES_SHOWN, regressions_left
from pytest_compiletime.commands import common
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Acceptance, Setups, Snapshot
from pytest_compiletime.model.verdicts import Comparison, Status
from pytest_compiletime.model.words import first_few, plural
from pytest_compiletime.report import causes
from pytest_compiletime.report.text import Line, visible, wrapped
from pytest_compiletime.report.wording import short_commit
from pytest_compiletime.runner import git, sources
from pytest_compiletime.store import baseline_files, database, setup_names

_DB_HELP = "A database, or a folder of them. Repeatable. Default: the nearest .compiletime/timings.db."


class Accepted(NamedTuple):
    """What `accept` does with one run."""

    baseline: str  # its name or its path
    setup: str
    run: str  # its number, and its database if there are several
    taken: Taken
    other_setups: Sequence[str] = ()  # those of the baseline that none of the runs is from


@click.command("accept")
@click.argument("kernels", nargs=-1)
@click.option("--reason", required=True, help="Why the change is right. It is kept in the baseline.")
@click.option("--run", help="The run to take figures from. Default: the last one.")
@click.option("--baseline", help="The baseline to change. Default: the one that the run was gated against.")
@click.option("--dry-run", is_flag=True, help="Show the change, and write nothing.")
@click.option("--db", "databases", type=common.PATH, multiple=True, help=_DB_HELP)
def command(
    kernels: tuple[str, ...],
    reason: str,
    run: str | None,
    baseline: str | None,
    dry_run: bool,
    databases: tuple[Path, ...],
) -> None:
    """Take a run's figures into the baseline.

    With KERNELS, it takes only theirs, and drops any of them that the run did not reach.
    Without, it takes every regression, improvement and new test.
    """
    request = Request(
        databases or [common.default_db()], Path.cwd(), reason, kernels, run, common.unless_empty(baseline), dry_run
    )
    request = request._replace(names_databases=bool(databases))
    common.echo(_lines(accept(request), dry_run))


class Request(NamedTuple):
    """What the user has asked for. By default each database's last run is taken, into its own baseline."""

    databases: Sequence[Path]  # a folder stands for all databases in it
    folder: Path  # where the command was typed
    reason: str
    names: Sequence[str] = ()
    run: str | None = None
    baseline: Reference | None = None
    dry_run: bool = False
    names_databases: bool = False  # the user has given --db


@dataclass
class _Target:
    """A baseline while runs are taken into it."""

    baselines: Baselines
    reference: Reference
    setups: dict[str, Snapshot]
    changed: set[str] = field(default_factory=set)
    commits: dict[str, str | None] = field(default_factory=dict)  # that of the runs, for each setup that has any


_Targets = dict[tuple[Path | None, str], _Target]  # by database and name, or by the path of a file


def accept(request: Request) -> list[Accepted]:
    """Change the baselines, and return what each run has changed. Nothing is written unless all of it can be done."""
    if not request.reason.strip(" ."):
        raise UserError(
            "--reason is empty or only dots; say why the change is right, for later readers of the baseline"
        )
    databases = list(dict.fromkeys(_databases(request.databases)))
    if request.run is not None and len(databases) > 1:
        raise UserError("--run names a run in one database; give one --db, or leave --run out to take each one's last")
    note = Acceptance(datetime.now(UTC).isoformat(timespec="seconds"), None, visible(request.reason), names=())

    targets: _Targets = {}
    done = []
    unknown = dict.fromkeys(request.names)
    choices: dict[str, None] = {}
    for db in databases:
        run, verdict = stored.load_run(db, request.run)
        label = f"run {run.info.number}" + (f" of {db}" if len(databases) > 1 else "")
        target = _target_of(request, db, run, verdict, label, targets)
        _check_same_code(request, run, verdict, label, target)
        choice = gate.nearest_setup(target.setups, run)
        run = sources.set_against(run, choice.snapshot, request.folder)
        amending = Amending(choice.snapshot, run, verdict, gated_here=request.baseline is None)
        names = {name: full for name in request.names if (full := amending.full_name(name)) is not None}
        unknown = {name: None for name in unknown if name not in names}
        choices.update(dict.fromkeys(amending.names_with_findings()))
        if request.names and not names:  # another of the runs may have them
            continue

        setup = choice.name
        own_note = note._replace(commit=run.info.commit)
        if not choice.is_own:
            setup = setup_names.name_of(run, target.setups)
            snapshot, taken = amending.as_new_setup(list(names.values()), own_note)
        elif names:
            snapshot, taken = amending.only(list(names.values()), own_note)
        else:
            snapshot, taken = amending.everything(own_note)
        if target.commits.setdefault(setup, run.info.commit) != run.info.commit:
            raise UserError(f"{label} is of another commit than the last run of its setup; give runs of one commit")
        if taken.changes_something:
            target.setups[setup] = snapshot
            target.changed.add(setup)
        done.append((target, Accepted(target.reference.text, setup, label, taken)))

    _check_names_found(list(unknown), list(choices))
    _check_something_taken([accepted for _, accepted in done])
    for target in targets.values():
        if target.changed and not request.dry_run:
            target.baselines.write(target.reference, {name: target.setups[name] for name in sorted(target.changed)})
    return [
        accepted._replace(other_setups=[name for name in target.setups if name not in target.commits])
        for target, accepted in done
    ]


def _databases(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        found = sorted(path.rglob("*.db")) if path.is_dir() else [path]
        if not found:
            raise UserError(f"there is no *.db file in the folder {path}; check the path")
        yield from found


def _target_of(request: Request, db: Path, run: Run, verdict: Comparison, label: str, targets: _Targets) -> _Target:
    """Return the baseline that a run goes into. It is loaded into `targets` if no earlier run has needed it."""
    reference = request.baseline or verdict.baseline
    if reference is None:
        raise UserError(f"{label} was not gated against a baseline; give --baseline, or --run")
    if not reference.writable:
        raise UserError(f"{reference} is a stored run, which cannot be changed; give a name or a file as --baseline")
    if not run.info.succeeded:
        raise UserError(f"{label} was cut short or had failing tests; accept from a complete, passing run")

    baselines = Baselines(db, request.folder, search_upwards=True)
    key: tuple[Path | None, str] = (db, reference.text)
    if reference.kind is ReferenceKind.FILE:
        path = baselines.path_of(reference) if request.baseline else gated_file(baselines, run, verdict)
        reference = Reference(ReferenceKind.FILE, os.path.relpath(path, request.folder))
        key = (None, str(path.resolve()))
    if key not in targets:
        targets[key] = _Target(baselines, reference, dict(baselines.load(reference).setups))
    return targets[key]


def _check_same_code(request: Request, run: Run, verdict: Comparison, label: str, target: _Target) -> None:
    """Refuse a run of other code than the working tree's, unless the user has named it."""
    if request.run is not None:
        return
    tests = [result.test for result in run.tests]
    places = [request.folder]
    if target.reference.kind is ReferenceKind.FILE:
        places.insert(0, target.baselines.path_of(target.reference).resolve().parent)
    root = sources.project_root(places, tests)
    if root is None and run.info.commit is None:
        return
    root = root or places[0]
    if request.names_databases and _is_from_elsewhere(
        run, verdict, root
    ):  # such as a CI job's, which has only that run
        return
    if not sources.is_of_this_code(run, root):
        where = (
            f" ({run.info.branch} at {short_commit(run.info.commit)})" if run.info.branch and run.info.commit else ""
        )
        raise UserError(
            f"{label}{where} was made with other code than your working tree has; "
            f"run the gate again, or name that run with --run {run.info.number}"
        )


def _is_from_elsewhere(run: Run, verdict: Comparison, root: Path) -> bool:
    """Say whether a run was made in another checkout."""
    if run.info.commit is not None and git.commit_of(root, run.info.commit) is None:
        return True
    top = git.repository_root(root) or root
    return verdict.baseline_file is not None and not Path(verdict.baseline_file).is_relative_to(top)


def _check_names_found(unknown: Sequence[str], choices: Sequence[str]) -> None:
    if not unknown:
        return
    name = unknown[0]
    if name.endswith(".db"):
        raise UserError(f"{name!r} names no kernel; put --db before each database, or give their folder as --db")
    listed = ", ".join(choices) or "it has no findings"
    raise UserError(f"{name!r} names nothing in that run; choose from: {listed}")


def _check_something_taken(done: Sequence[Accepted]) -> None:
    if any(each.taken.changes_something for each in done):
        return
    unseen = [name for each in done for name in each.taken.unseen]
    if unseen:
        raise UserError(f"the baseline of {unseen[0]} has changed since that run; run the gate again, and then accept")
    left = [finding for each in done for finding in each.taken.left]
    for finding in left:
        if finding.status is Status.IMPROVED:
            raise UserError(
                f"only the tests that ran have dropped a signature of {finding.name}, and others may need it; "
                "accept from a run of the whole suite, or name that kernel"
            )
    unreached = [name for each in done for name in each.taken.still_unreached]
    if unreached:
        raise UserError(f"that run did not reach {unreached[0]}, which is dropped only if you name it")
    if left:
        raise UserError("that run has only suspects and notices, which may be noise, so there is nothing to accept")
    raise UserError("that run has no finding and no new test, so there is nothing to accept")


# Finds the baseline file that a stored run was gated against, from any folder and in any checkout.


def gated_file(baselines: Baselines, run: Run, verdict: Comparison) -> Path:
    """Return the file. In a monorepo several have its name, so it is known by the run that it was saved from."""
    assert verdict.baseline is not None
    top = git.repository_root(baselines.root)
    in_checkout = top / verdict.baseline_in_repository if top and verdict.baseline_in_repository else None
    above_here = baselines.path_of(verdict.baseline)
    beside_database = None
    if baselines.db.parent.name == database.DEFAULT.parent.name:
        beside_database = baselines.db.absolute().parent.parent / verdict.baseline.text
    where_it_was = Path(verdict.baseline_file) if verdict.baseline_file else None
    read = functools.cache(baseline_files.read)

    for path in _baselines_among(in_checkout, above_here, beside_database):
        if any(snapshot.info.uuid == verdict.baseline_run for snapshot in read(path).values()):
            return path
        if path == in_checkout and _is_of_same_suite(read(path), run):
            return path
    # It has been saved again since, or the command was typed outside its project.
    for path in _baselines_among(beside_database, above_here, where_it_was):
        if _is_of_same_suite(read(path), run):
            return path
    raise UserError(
        f"found no {verdict.baseline} that belongs to the project of run {run.info.number}; "
        "run this in that project's folder, or give the file as --baseline"
    )


def _baselines_among(*paths: Path | None) -> list[Path]:
    return [path for path in paths if path is not None and path.is_file()]


def _is_of_same_suite(setups: Setups, run: Run) -> bool:
    tests = {result.test for result in run.tests}
    kernels = {span.kernel_id for span in run.compilations if not span.internal}
    return any(not tests.isdisjoint(each.tests) or not kernels.isdisjoint(each.entries) for each in setups.values())


def _lines(done: Sequence[Accepted], dry_run: bool) -> Iterator[Line]:
    """Yield all that each run changes, and all that is left as it is."""
    for each in done:
        taken = each.taken
        if taken.changes_something:
            verb = "Would accept" if dry_run else "Accepted"
            yield from wrapped(f"{verb} into {each.baseline}, from {each.run}: {_summary(taken)}")
        else:
            yield from wrapped(f"Nothing to accept into {each.baseline} from {each.run}.")
        if taken.is_new_setup:
            yield from wrapped(f"all of the run, as the new setup {each.setup}", 2)
        elif each.other_setups or len(done) > 1:
            yield from wrapped(f"in the setup {each.setup}", 2)
        yield from _changes(taken)

    others = dict.fromkeys(name for each in done for name in each.other_setups)
    if others:
        yield from wrapped(f"These setups are left as they are: {'; '.join(others)}. Give their runs too, with --db.")
    if dry_run:
        yield Line("Nothing was written.")


def _summary(taken: Taken) -> str:
    names = sorted({*(finding.name for finding in taken.findings), *taken.further, *taken.dropped})
    if names:
        return first_few(names, NAMES_SHOWN)
    return "a new setup" if taken.is_new_setup else "the new tests"


def _changes(taken: Taken) -> Iterator[Line]:
    for finding in taken.findings:
        yield from wrapped(causes.with_signature(finding), 2, bold=True)
        yield from wrapped(causes.change_of([finding]), 4)
        if len(finding.entries) > 1:
            yield from wrapped(f"{len(finding.entries):,} kernels in all, with the helpers that it needs", 4)
    if taken.further:
        yield from wrapped(f"measured again: {first_few(taken.further, NAMES_SHOWN)}", 2)
    if taken.dropped:
        yield from wrapped(f"not reached, and no longer gated: {first_few(taken.dropped, NAMES_SHOWN)}", 2)
    if taken.still_unreached:
        names = first_few(taken.still_unreached, NAMES_SHOWN)
        yield from wrapped(f"not taken, not reached by any test (name it to drop it): {names}", 2, "yellow")
    if taken.new_tests:
        yield from wrapped(f"{plural(len(taken.new_tests), 'new test')}: {first_few(taken.new_tests)}", 2)
    if taken.of_new_tests:
        yield from wrapped(f"compiled by new tests: {first_few(taken.of_new_tests, NAMES_SHOWN)}", 2)
    if taken.outdated:
        names = first_few(taken.outdated, NAMES_SHOWN)
        yield from wrapped(f"changed too, but not all of it ran, so not gated until accepted again: {names}", 2)
    yield from regressions_left(taken.left)
    if taken.unseen:
        names = first_few(taken.unseen, NAMES_SHOWN)
        yield from wrapped(f"not taken, changed in the baseline since the run: {names}", 2, "yellow")
