"""Finds the new kernels that an old test may need, though a new test compiled them first.

Only the first test to use a kernel compiles it, so the run cannot show which later ones use it too. A run of the old
tests alone can. Its answer goes into `Code.needed_by`.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from pytest_compiletime.gate.attribute.accounts import BaselineTotals
from pytest_compiletime.gate.match.result import Matching
from pytest_compiletime.gate.selection import file_of
from pytest_compiletime.model.runs import Run, TestResult
from pytest_compiletime.model.snapshots import Entry, Scope


class Doubt(NamedTuple):
    """The kernels that old tests may need."""

    worst_case: dict[str, str]  # by a kernel's id, the old test in which it would weigh most
    tests: list[str]  # all that may need any of them, in the run's order


def find(matching: Matching, run: Run) -> Doubt:
    """Return the kernels that only new tests have compiled, and that an old test could have found ready."""
    new = {entry.id: entry for entry in matching.appeared if entry.scope is Scope.KERNEL}
    by_place: dict[tuple[str | None, str | None], list[str]] = defaultdict(list)
    for key, entry in new.items():
        root = _outermost(entry, new)
        if key in run.info.code.needed_by or not matching.tests.is_new(root.members[0]):
            continue
        for test in {each.member.test for each in entry.occurrences}:
            test_file = root.members[0].collector if test is None else file_of(test)
            is_beside_test = not root.internal and root.file == test_file
            if not (is_beside_test and "<locals>" in root.name):  # that one is the test's own
                by_place[test, root.file if is_beside_test else None].append(key)
    if not by_place:
        return Doubt({}, [])

    seconds = BaselineTotals(matching.base).by_test
    worst_case = {}
    possible = set()
    for (first, file), keys in by_place.items():
        later = [each.test for each in _after(run, first) if each.test in matching.tests.base_tests]
        later = [test for test in later if test not in matching.tests.drawing and file in (None, file_of(test))]
        if later:
            worst_case.update(dict.fromkeys(keys, min(later, key=seconds.__getitem__)))
            possible.update(later)
    return Doubt(worst_case, [each.test for each in run.tests if each.test in possible])


def _outermost(entry: Entry, new: dict[str, Entry]) -> Entry:
    """Return the new kernel that has pulled an entry in, or the entry itself."""
    visited = {entry.id}  # kernels can call each other
    while (caller := new.get(entry.members[0].parent or "")) and caller.id not in visited:
        visited.add(caller.id)
        entry = caller
    return entry


def _after(run: Run, test: str | None) -> list[TestResult]:
    """Return the tests that may have run after this one in its process. With None, after the imports."""
    ran = [each for each in run.tests if each.outcome.ran]
    for position, first in enumerate(run.tests):
        if first.test == test:
            if run.info.workers:  # a worker need not keep to the order of collection
                return [each for each in ran if each.worker == first.worker]
            return [each for each in run.tests[position + 1 :] if each.outcome.ran]
    return ran
