"""The rules for saving a run as a baseline, which should move only on purpose."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from pytest_compiletime.gate import nearest
from pytest_compiletime.gate.match.entries import match
from pytest_compiletime.gate.match.tests import followed
from pytest_compiletime.gate.pricing import total_native_allocations
from pytest_compiletime.gate.selection import Fate, would_run
from pytest_compiletime.gate.snapshot import take_snapshot
from pytest_compiletime.model import outlines
from pytest_compiletime.model.events import EventKind
from pytest_compiletime.model.runs import Run, RunInfo
from pytest_compiletime.model.snapshots import Entry, Member, Scope, Setups, Snapshot
from pytest_compiletime.model.verdicts import Comparison
from pytest_compiletime.store import setup_names

# A kernel keeps its line in the file while its figures stay this close. Work repeats to a fraction of a percent.
# Time is left alone within what the gate takes for noise, and for small kernels within a few scheduler ticks.
_KEEP_WITHIN_WORK = 0.01
_KEEP_WITHIN_TIME = 0.25
_KEEP_WITHIN_SECONDS = 0.01


class Saved(NamedTuple):
    """The new figures of one setup of a baseline."""

    setup: str
    snapshot: Snapshot
    skipped: int = 0  # how many tests skipped in this run, and have kept their old figures


def refusal(run: Run, comparison: Comparison, replaced: Setups | None) -> str | None:
    """Say why a run may not become a baseline, and what to do. Return None if it may."""
    if not run.info.complete:
        return "the run was cut short or lost a process; run the whole suite again"
    if run.info.tests_failed:
        return "tests failed, and may have stopped before their compilations; fix them first"
    if comparison.failed:
        return "the gate failed; fix the regression, or take it over with `compiletime accept`"
    if not any(result.outcome.ran for result in run.tests):
        return "no test passed; check the selection"
    own = _own_setup(replaced, run)
    dropped = [] if own is None else tests_left_out(own.snapshot, run.info, {result.test for result in run.tests})
    if dropped:
        return (
            f"this run's selection leaves out {len(dropped)} of its tests, such as {dropped[0]}; "
            "run them all, or save under another name"
        )
    return None


def tests_left_out(base: Snapshot, run: RunInfo, ran: Container[str]) -> list[str]:
    """Return the tests of a baseline that a run's selection has left out, unlike those that were deleted."""
    return [test for test in base.tests if test not in ran and not would_run(run, base.info, test)]


def as_saved(run: Run, replaced: Setups | None) -> Saved:
    """Return what a run's setup holds once it is saved: its figures, the old reasons, and what skipped tests had."""
    snapshot = take_snapshot(run)
    own = _own_setup(replaced, run)
    if own is None:
        return Saved(setup_names.name_of(snapshot, replaced or ()), snapshot)
    snapshot, skipped = _with_skipped(own.snapshot, snapshot)
    return Saved(own.name, snapshot._replace(accepted=own.snapshot.accepted), skipped)


def _own_setup(replaced: Setups | None, run: Run) -> nearest.Choice | None:
    choice = nearest.choose(replaced, run) if replaced else None
    return choice if choice is not None and choice.is_own else None


def _with_skipped(old: Snapshot, new: Snapshot) -> tuple[Snapshot, int]:
    """Return the new figures with the old entries of the tests that were skipped, and the number of those tests."""
    if not (new.not_passed or new.info.not_collected):
        return new, 0
    old = followed(old, new)
    matching = match(old, new)
    skipped = {test for test in old.tests if matching.tests.fate_of_test(test) is Fate.SKIPPED}
    if not skipped:
        return new, 0

    paired = {pair.key for pair in matching.pairs}
    entries = dict(new.entries)
    functions = {entry.name for entry in new.entries.values()}
    for key, entry in old.entries.items():
        # A skipped test may still need a signature or a helper that another test used to pay for.
        if key not in new.entries and entry.scope is Scope.KERNEL and (entry.internal or entry.name in functions):
            if all(map(matching.tests.was_selected, entry.members)):
                entries[key] = entry._replace(members=[each._replace(dropped=True) for each in entry.members])
                continue
        members = [each for each in entry.members if id(each) not in paired]
        members = [each for each in members if matching.tests.fate(each) is Fate.SKIPPED]
        if not members or entry.scope is Scope.STARTUP:
            continue
        if key in entries:
            entries[key] = _with_members(entries[key], members, entry)
        else:
            entries[key] = entry._replace(members=members)

    passed = set(new.tests)
    old_tests = [test for test in old.tests if test in skipped or test in passed]
    baseline = new._replace(
        entries=entries,
        tests=tuple(dict.fromkeys([*old_tests, *new.tests])),
        not_passed={test: outcome for test, outcome in new.not_passed.items() if test not in skipped},
        modules=sorted({*old.modules, *new.modules}),
        drawing=tuple(dict.fromkeys([*new.drawing, *skipped.intersection(old.drawing)])),
    )
    return baseline, len(skipped)


def _with_members(entry: Entry, members: list[Member], old: Entry) -> Entry:
    """Add the closures that skipped tests compile to a kernel that other tests have compiled in this run."""
    return entry._replace(
        members=[*entry.members, *members],
        times_compiled=max(old.times_compiled, entry.times_compiled + len(members)),
        most_in_process=max(old.most_in_process, entry.most_in_process + len(members)),
    )


def with_small_diff(old: Snapshot | None, new: Snapshot) -> Snapshot:
    """Return a setup's new figures, but with the old ones wherever they say the same."""
    if old is None or old.info.environment != new.info.environment:
        return new
    tests = set(new.tests)
    entries = dict(new.entries)
    for key, entry in new.entries.items():
        if key in old.entries and _same_entry(old.entries[key], entry, tests):
            entries[key] = old.entries[key]
    surviving_tests = [test for test in old.tests if test in tests]
    in_old_order = tuple(dict.fromkeys([*surviving_tests, *new.tests]))
    return new._replace(entries=entries, tests=in_old_order)


def _same_entry(old: Entry, new: Entry, tests: set[str]) -> bool:
    if (old.times_compiled, old.most_in_process, old.file) != (new.times_compiled, new.most_in_process, new.file):
        return False
    if len(old.members) != len(new.members):
        return False
    # The old line would name a test that is gone.
    if any(member.test is not None and member.test not in tests for member in old.members):
        return False
    return all(map(_same_member, _by_code(old), _by_code(new)))


def _by_code(entry: Entry) -> list[Member]:
    return sorted(entry.members, key=lambda member: member.code)


def _same_member(old: Member, new: Member) -> bool:
    if (old.outdated, old.dropped) != (new.outdated, new.dropped):
        return False
    if (old.code, old.cache, old.interference, old.target) != (new.code, new.cache, new.interference, new.target):
        return False
    if _gated_events(old) != _gated_events(new):
        return False
    old_outline, new_outline = outlines.from_text(old.outline), outlines.from_text(new.outline)
    # The marks may differ, so that a new comment does not change the file.
    if old_outline.steady_reads != new_outline.steady_reads or bool(old.outline) != bool(new.outline):
        return False
    for work_of in (_work, total_native_allocations):
        if abs(work_of(old) - work_of(new)) > _KEEP_WITHIN_WORK * work_of(old):
            return False
    seconds = new.steady_seconds * old.pace / new.pace
    return abs(seconds - old.steady_seconds) <= max(_KEEP_WITHIN_TIME * old.steady_seconds, _KEEP_WITHIN_SECONDS)


def _gated_events(member: Member) -> set[tuple[str, str]]:
    return {(each.reason, each.source) for each in member.events if each.kind is not EventKind.RECOMPILE}


def _work(member: Member) -> int:
    return sum(cost.work or 0 for cost in member.phases.values())
