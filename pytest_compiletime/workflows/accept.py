"""`compiletime accept`: takes the figures of one or more runs into their baseline, with the reason."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime import gate
from pytest_compiletime.model.acceptances import Accepted
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference, ReferenceKind
from pytest_compiletime.model.runs import Run
from pytest_compiletime.model.snapshots import Acceptance, Snapshot
from pytest_compiletime.model.verdicts import Comparison, Status
from pytest_compiletime.report.text import visible
from pytest_compiletime.report.wording import short_commit
from pytest_compiletime.store import setup_names
from pytest_compiletime.workflows import git, locating, sources, stored
from pytest_compiletime.workflows.amending import Amending
from pytest_compiletime.workflows.baselines import Baselines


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
        path = baselines.path_of(reference) if request.baseline else locating.gated_file(baselines, run, verdict)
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
    root = next(filter(None, (sources.project_root(place, tests) for place in places)), None)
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
