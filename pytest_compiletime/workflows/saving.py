"""The rules for saving a run as a baseline, which should move only on purpose."""

from __future__ import annotations

from typing import NamedTuple

from pytest_compiletime.gate.match.entries import match
from pytest_compiletime.gate.match.tests import followed
from pytest_compiletime.gate.pricing import total_native_allocations
from pytest_compiletime.gate.selection import Fate, would_run
from pytest_compiletime.gate.setups import Purpose, can_compare
from pytest_compiletime.model.runs import Outcome, Run
from pytest_compiletime.model.snapshots import Entry, Member, Scope, Snapshot
from pytest_compiletime.model.verdicts import Comparison

# A kernel keeps its line in the file while its figures stay this close. Work repeats to a fraction of a percent.
# Time is left alone within what the gate takes for noise, and for small kernels within a few scheduler ticks.
_KEEP_WITHIN_WORK = 0.01
_KEEP_WITHIN_TIME = 0.25
_KEEP_WITHIN_SECONDS = 0.01


class Merged(NamedTuple):
    """A new baseline, with what it has taken over from the one that it replaces."""

    baseline: Snapshot
    skipped: int = 0  # how many tests of the old one were skipped in this run
    kept: bool = False  # their figures were taken over


def refusal(run: Run, comparison: Comparison, replaced: Snapshot | None) -> str | None:
    """Say why a run may not become a baseline, and what to do. Return None if it may."""
    if not run.info.complete:
        return "the run was cut short or lost a process; run the whole suite again"
    if run.info.tests_failed:
        return "tests failed, and may have stopped before their compilations; fix them first"
    if comparison.failed:
        return "the gate failed; fix the regression, or take it over with `compiletime accept`"
    if not any(result.outcome is Outcome.PASSED for result in run.tests):
        return "no test passed; check the selection"
    if replaced is None:
        return None
    ran = {result.test for result in run.tests}
    dropped = [test for test in replaced.tests if test not in ran and not would_run(run.info, replaced.info, test)]
    if dropped:
        return (
            f"this run's selection leaves out {len(dropped)} of its tests, such as {dropped[0]}; "
            "run them all, or save under another name"
        )
    return None


def with_skipped(old: Snapshot | None, new: Snapshot) -> Merged:
    """Return the new baseline with the old one's entries for the tests that were skipped, if the two setups mix."""
    if old is None or not (new.not_passed or new.info.not_collected):
        return Merged(new)
    old = followed(old, new)
    matching = match(old, new)
    skipped = {test for test in old.tests if matching.tests.fate_of_test(test) is Fate.SKIPPED}
    if not skipped or not can_compare(Purpose.ACCEPT, old.info.environment, new.info.environment):
        return Merged(new, len(skipped))

    paired = {pair.key for pair in matching.pairs}
    entries = dict(new.entries)
    for key, entry in old.entries.items():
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
    return Merged(baseline, len(skipped), kept=True)


def _with_members(entry: Entry, members: list[Member], old: Entry) -> Entry:
    """Add the closures that skipped tests compile to a kernel that other tests have compiled in this run."""
    return entry._replace(
        members=[*entry.members, *members],
        times_compiled=max(old.times_compiled, entry.times_compiled + len(members)),
        most_in_process=max(old.most_in_process, entry.most_in_process + len(members)),
    )


def with_small_diff(old: Snapshot | None, new: Snapshot) -> Snapshot:
    """Return the new baseline with the old one's reasons, and with its figures wherever they say the same."""
    if old is None:
        return new
    if old.info.environment != new.info.environment:
        return new._replace(accepted=old.accepted)
    tests = set(new.tests)
    entries = dict(new.entries)
    for key, entry in new.entries.items():
        if key in old.entries and _same_entry(old.entries[key], entry, tests):
            entries[key] = old.entries[key]
    surviving_tests = [test for test in old.tests if test in tests]
    in_old_order = tuple(dict.fromkeys([*surviving_tests, *new.tests]))
    return new._replace(entries=entries, tests=in_old_order, accepted=old.accepted)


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
    if (old.code, old.cache, old.interference, old.target) != (new.code, new.cache, new.interference, new.target):
        return False
    for work_of in (_work, total_native_allocations):
        if abs(work_of(old) - work_of(new)) > _KEEP_WITHIN_WORK * work_of(old):
            return False
    seconds = new.steady_seconds * old.pace / new.pace
    return abs(seconds - old.steady_seconds) <= max(_KEEP_WITHIN_TIME * old.steady_seconds, _KEEP_WITHIN_SECONDS)


def _work(member: Member) -> int:
    return sum(cost.work or 0 for cost in member.phases.values())
