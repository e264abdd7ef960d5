"""`compiletime accept`: takes a run's figures into a baseline, with the reason."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from pytest_compiletime.gate import pipeline
from pytest_compiletime.gate.match.entries import match
from pytest_compiletime.gate.match.result import Matching
from pytest_compiletime.gate.match.tests import followed
from pytest_compiletime.gate.setups import Purpose, can_compare
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model.errors import UserError
from pytest_compiletime.model.references import Reference
from pytest_compiletime.model.snapshots import STARTUP_ID, Acceptance, Snapshot
from pytest_compiletime.model.verdicts import Cause, Finding, Status
from pytest_compiletime.report.text import visible
from pytest_compiletime.workflows import stored
from pytest_compiletime.workflows.baselines import Baselines


class Accepted(NamedTuple):
    """What `accept` has done."""

    baseline: Reference
    run_number: int | None
    names: Sequence[str]  # empty if it took only new tests


def accept(
    baselines: Baselines, names: Sequence[str], reason: str, run: str | None, baseline: Reference | None
) -> Accepted:
    """Change a baseline. By default the last run is taken, into the baseline that it was gated against."""
    if not reason.strip(" ."):
        raise UserError("--reason is empty; say why the change is right, for whoever reads the baseline later")
    loaded, comparison = stored.load_run(baselines.db, run)
    baseline = baseline or comparison.baseline
    if baseline is None:
        raise UserError(f"run {loaded.info.number} was not gated against a baseline; give --baseline, or --run")
    if not baseline.writable:
        raise UserError(f"{baseline} is a stored run, which cannot be changed; give a name or a file as --baseline")

    snapshot = take_snapshot(loaded)
    base = followed(baselines.load(baseline), snapshot)
    # The baseline may have changed since, so the run is gated again. What fresh runs decided is only in its verdict.
    decided = None
    if comparison.baseline_run == base.info.uuid:
        decided = pipeline.decided_by_fresh_runs([comparison], snapshot)
    findings = pipeline.compare(base, loaded, comparison.policy, baseline, decided=decided).findings

    note = Acceptance(datetime.now(UTC).isoformat(timespec="seconds"), loaded.info.commit, visible(reason), names=())
    changed = amended(base, snapshot, findings, names, note)
    baselines.write(baseline, changed)
    return Accepted(baseline, loaded.info.number, changed.accepted[-1].names)


def amended(
    base: Snapshot, run: Snapshot, findings: Sequence[Finding], names: Sequence[str], note: Acceptance
) -> Snapshot:
    """Return a baseline with the run's figures for the named kernels and all that is charged to them.

    With no name, it takes every finding and every new test. The note is added, with the names that were taken.
    """
    if not run.info.succeeded:
        raise UserError("that run was cut short or had failing tests; accept from a complete, passing run")
    if not can_compare(Purpose.ACCEPT, base.info.environment, run.info.environment):
        raise UserError(
            "that run differs from the baseline in its Python version, process mode, allocation counter or compiler "
            "settings, so their work does not mix; accept from a run like the baseline's, or save a new baseline"
        )
    findings = [each for each in findings if each.cause is not Cause.BUDGET and each.status is not Status.NOTICE]
    tests = list(base.tests)
    if names:
        keys = {key for name in names for key in _entries_named(name, run, findings)}
    else:
        keys = {key for finding in findings for key in finding.entries}
        keys.update(_reached_by_new_tests(match(base, run)))
        tests = list(dict.fromkeys([*base.tests, *run.tests]))
        if not keys and len(tests) == len(base.tests):
            raise UserError("that run has no finding and no new test, so there is nothing to accept")

    entries = dict(base.entries)
    taken = []
    for key in keys:
        if key in run.entries:
            entries[key] = run.entries[key]
            taken.append(run.entries[key])
        elif key in entries:  # such as a helper that is no longer needed
            taken.append(entries.pop(key))
    modules = base.modules
    if STARTUP_ID in keys or not names:
        modules = sorted({*base.modules, *run.modules})
    note = note._replace(names=sorted({entry.name for entry in taken if not entry.internal}))
    drawing = list(dict.fromkeys([*base.drawing, *run.drawing]))
    accepted = [*base.accepted, note]
    return base._replace(entries=entries, tests=tests, modules=modules, accepted=accepted, drawing=drawing)


def _reached_by_new_tests(matching: Matching) -> Iterator[str]:
    """Yield the ids of the entries that new tests bring, and of those that they compile once more."""
    for entry in matching.appeared:
        yield entry.id
    for key, entry in matching.run.entries.items():
        old = matching.base.entries.get(key)
        if old is not None and entry.most_in_process > old.most_in_process:
            if any(matching.tests.is_new(each.member) for each in entry.occurrences):
                yield key


def _entries_named(name: str, run: Snapshot, findings: Sequence[Finding]) -> set[str]:
    """Return the ids of all that the findings of this name cover, or if it has none, of its own entries."""
    name = _full_name(name, run, findings)
    covered = {key for finding in findings if finding.name == name for key in finding.entries}
    return covered or {entry.id for entry in run.entries.values() if entry.name == name}


def _full_name(name: str, run: Snapshot, findings: Sequence[Finding]) -> str:
    """Return the kernel, build or total that a user means by an id, a name, or the end of a name."""
    if name in run.entries:
        return run.entries[name].name
    known = {entry.name for entry in run.entries.values()} | {finding.name for finding in findings}
    if name in known:
        return name
    matches = sorted(each for each in known if each.endswith(f".{name}"))
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise UserError(f"{name!r} names several kernels in that run; choose from: {', '.join(matches)}")
    choices = ", ".join(dict.fromkeys(finding.name for finding in findings)) or "it has no findings"
    raise UserError(f"{name!r} names nothing in that run; choose from: {choices}")
