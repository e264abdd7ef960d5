"""The rules for saving a run as a baseline, which should move only on purpose."""

from __future__ import annotations

from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_compiletime import gate
from pytest_compiletime.baselines.entries import as_gone, updated_tunings
from pytest_compiletime.gate import (
    DrawnFunctions,
    Fate,
    Matching,
    TestOverlap,
    file_of,
    find_moves,
    pair_up,
    take_snapshot,
    total_native_allocations,
    total_rough_work,
    why_missing,
    with_moves,
    would_run,
)
from pytest_compiletime.model import outlines, support
from pytest_compiletime.model.events import EventKind
from pytest_compiletime.model.runs import Run, RunInfo, Selection
from pytest_compiletime.model.snapshots import Entry, Member, Scope, Setups, Snapshot
from pytest_compiletime.model.verdicts import Comparison, Verdict
from pytest_compiletime.runner import sources
from pytest_compiletime.store import setup_names

# A kernel keeps its line in the file while its figures stay this close. Work repeats to a fraction of a percent.
# Time is left alone within what the gate takes for noise, and for small kernels within a few scheduler ticks.
_KEEP_WITHIN_WORK = 0.01
_KEEP_WITHIN_ROUGH_WORK = 0.08
_KEEP_WITHIN_TIME = 0.25
_KEEP_WITHIN_SECONDS = 0.01


class Saved(NamedTuple):
    """The new figures of one setup of a baseline."""

    setup: str
    snapshot: Snapshot
    kept_tests: int = 0  # how many tests did not run to their end, and have kept their old figures
    kept_functions: Sequence[str] = ()  # those that no test reached, and that have kept theirs
    has_more_than_run: bool = False


def refusal(run: Run, comparison: Comparison) -> str | None:
    """Say why a run may not become a baseline, and what to do. Return None if it may."""
    if run.info.environment.program and not run.info.succeeded:
        return "the program failed, and may have stopped before its compilations; fix it first"
    if not run.info.complete:
        return "the run was cut short or lost a process; run the whole suite again"
    if run.info.tests_failed:
        return "tests failed, and may have stopped before their compilations; fix them first"
    for problem in run.info.problems:
        if support.is_unsupported(problem):
            return problem
    if comparison.failed and comparison.verdict is not Verdict.INCONCLUSIVE:  # saving is often the cure for that
        return "the gate failed; fix the regression, or take it over with `compiletime accept`"
    if not any(result.outcome.ran for result in run.tests):
        return "no test passed; check the selection"
    return None


def tests_left_out(base: Snapshot, run: RunInfo, ran: Container[str]) -> list[str]:
    """Return the tests of a baseline that a run's selection has left out, unlike those that were deleted."""
    return [test for test in base.tests if test not in ran and not would_run(run, base.info, test)]


def as_saved(run: Run, replaced: Setups | None, root: Path) -> Saved:
    """Return what a run's setup holds once it is saved: its figures, the old reasons, and all that it did not reach."""
    new = take_snapshot(run)
    own = gate.nearest_setup(replaced, run) if replaced else None
    if own is None or not own.is_own:
        return Saved(setup_names.name_of(new, replaced or ()), new)

    run = sources.set_against(run, own.snapshot, root)
    new = take_snapshot(run) if run.info != new.info else new
    old = with_moves(own.snapshot, _sure_moves(own.snapshot, new, root))
    matching = pair_up(old, new)
    not_run = {test for test in old.tests if matching.tests.fate_of_test(test) in (Fate.SKIPPED, Fate.LEFT_OUT)}
    kept = _unreached_members(matching)
    entries = _with_kept(matching, kept, old)
    holders = set(old.tests).intersection(member.test for members in kept.values() for member in members)

    snapshot = new._replace(entries=entries, accepted=own.snapshot.accepted, tunings=updated_tunings(matching))
    if not_run or holders:
        snapshot = _with_tests(snapshot, old, not_run | holders)
    if any(matching.tests.fate_of_test(test) is Fate.LEFT_OUT for test in not_run):
        snapshot = snapshot._replace(
            info=snapshot.info._replace(selection=_both(old.info.selection, new.info.selection))
        )
    functions = sorted({entry.name for entry in matching.unreached.values() if entry.id in kept})
    stopped = (holders & new.stopped_early) | not_run
    has_more = bool(not_run or snapshot.accepted or entries != new.entries)
    return Saved(own.name, snapshot, len(stopped), functions, has_more)


def _sure_moves(old: Snapshot, new: Snapshot, root: Path) -> dict[str, str]:
    """Return the tests that have moved, without the namesakes in a file that exists and was only left out."""
    moves = find_moves(old, new)
    if not moves:
        return {}
    overlap = TestOverlap(old, new)
    left_out = {test for test in moves if overlap.fate_of_test(test) is Fate.LEFT_OUT}
    return {test: moves[test] for test in moves if test not in left_out or not (root / file_of(test)).exists()}


def _unreached_members(matching: Matching) -> dict[str, list[Member]]:
    """Return, by id, the baseline's members that the run says nothing about."""
    # A function that the gate takes for renamed may just have the same code as one that is still there.
    paired = set()
    for pair in (*matching.pairs, *matching.cache_mismatches):
        name = pair.base_entry.name
        is_same_function = name == pair.run_entry.name and pair.base_entry.scope is Scope.KERNEL
        if pair.base_entry.id == pair.run_entry.id or is_same_function or name in matching.removed:
            paired.add(pair.key)
    drawn = DrawnFunctions(matching)

    def is_unreached(entry: Entry, member: Member) -> bool:
        fate = matching.tests.fate(member)
        if fate is Fate.DREW_AGAIN and drawn.why_unchecked(entry, member) is not None:
            return entry.name not in matching.removed
        return fate is Fate.LEFT_OUT or why_missing(matching, entry, member) is not None

    found = {}
    for key, entry in matching.base.entries.items():
        members = [each for each in entry.members if id(each) not in paired and is_unreached(entry, each)]
        if members and entry.scope is not Scope.STARTUP:
            found[key] = members
    return found


def _with_kept(matching: Matching, kept: dict[str, list[Member]], old: Snapshot) -> dict[str, Entry]:
    """Return the run's entries, with the members to keep and with what a test that did not run may still need."""
    entries = dict(matching.run.entries)
    is_another_part = matching.tests.passed.isdisjoint(old.tests) and not matching.tests.all_reached
    for key, entry in matching.base.entries.items():
        if key in kept and key in entries:
            entries[key] = _with_members(entries[key], kept[key], entry)
        elif key in kept:
            entries[key] = entry._replace(members=kept[key])
        elif key in entries and is_another_part and entry.scope is Scope.KERNEL:
            # As with two workers, a run of both parts in one process may compile it as often as the two together.
            entries[key] = entries[key]._replace(times_compiled=entries[key].times_compiled + entry.times_compiled)
        elif key in matching.vanished and entry.scope is Scope.KERNEL and entry.name not in matching.removed:
            remains = as_gone(entry, matching.tests.all_reached)
            if remains is not None:
                entries[key] = remains
    if not matching.tests.all_reached:  # then what was dropped earlier is still in doubt
        for key in old.entries.keys() - matching.base.entries.keys() - entries.keys():
            entries[key] = old.entries[key]
    return entries


def _with_members(entry: Entry, members: list[Member], old: Entry) -> Entry:
    """Add the closures that other tests compile to a kernel that this run has compiled too."""
    return entry._replace(
        members=[*entry.members, *members],
        times_compiled=max(old.times_compiled, entry.times_compiled + len(members)),
        most_in_process=max(old.most_in_process, entry.most_in_process + len(members)),
    )


def _with_tests(new: Snapshot, old: Snapshot, kept: set[str]) -> Snapshot:
    """Return the new figures with these tests of the old, each in its old place."""
    passed = set(new.tests)
    old_tests = [test for test in old.tests if test in kept or test in passed]
    code = new.info.code._replace(test_files={**old.info.code.test_files, **new.info.code.test_files})
    return new._replace(
        info=new.info._replace(code=code),
        tests=tuple(dict.fromkeys([*old_tests, *new.tests])),
        not_passed={test: outcome for test, outcome in new.not_passed.items() if test not in kept},
        modules=sorted({*old.modules, *new.modules}),
        drawing=tuple(dict.fromkeys([*new.drawing, *(test for test in old.drawing if test in kept)])),
        stopped_early=(new.stopped_early - kept) | (old.stopped_early & kept),
    )


def _both(old: Selection, new: Selection) -> Selection:
    """Return a selection that leaves out no test of either."""
    filters = new.filters if old.filters == new.filters else ""
    return Selection(sorted({*old.paths, *new.paths}), new.pyargs, filters)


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
    if (old.times_compiled, old.most_in_process) != (new.times_compiled, new.most_in_process):
        return False
    if (old.file, old.in_file) != (new.file, new.in_file):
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
    if (old.outdated, old.dropped, old.retired) != (new.outdated, new.dropped, new.retired):
        return False
    if (old.code, old.cache, old.interference, old.target) != (new.code, new.cache, new.interference, new.target):
        return False
    if (old.needs, old.origin) != (new.needs, new.origin):
        return False
    if _gated_events(old) != _gated_events(new) or old.resources != new.resources:
        return False
    if old.cached_phases != new.cached_phases:
        return False
    old_outline, new_outline = outlines.from_text(old.outline), outlines.from_text(new.outline)
    # The marks may differ, so that a new comment does not change the file.
    if old_outline.steady_reads != new_outline.steady_reads or bool(old.outline) != bool(new.outline):
        return False
    if old_outline.all_options != new_outline.all_options:
        return False
    tolerances = {_work: _KEEP_WITHIN_WORK, total_native_allocations: _KEEP_WITHIN_WORK}
    if new.is_rough:
        tolerances = {_work: _KEEP_WITHIN_WORK, total_rough_work: _KEEP_WITHIN_ROUGH_WORK}
    for work_of, within in tolerances.items():
        if abs(work_of(old) - work_of(new)) > within * work_of(old):
            return False
    seconds = new.steady_seconds * old.pace / new.pace
    return abs(seconds - old.steady_seconds) <= max(_KEEP_WITHIN_TIME * old.steady_seconds, _KEEP_WITHIN_SECONDS)


def _gated_events(member: Member) -> set[tuple[str, str]]:
    return {(each.reason, each.source) for each in member.events if each.kind is not EventKind.RECOMPILE}


def _work(member: Member) -> int:
    return sum(cost.work or 0 for cost in member.phases.values())
