"""Tells a test that was deleted from one that a run's selection left out, and an old test from a new one."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_compiletime.model.runs import RunInfo, Selection
from pytest_compiletime.model.snapshots import Entry, Member, Snapshot

# What follows a path in the id of a test that lies under it.
_PATH_ENDS = ("/", "::", ".py::", "[")


def would_run(run: RunInfo, base: RunInfo, test: str) -> bool:
    """Say whether the run would have included this test of the baseline, if the test still exists."""
    if not run.complete:
        return False
    if run.all_shards:
        return True
    selection = run.selection
    if selection.varies or not filters_no_more(selection, base.selection):
        return False
    if selection.arguments == base.selection.arguments or "." in selection.paths:
        return True
    for path in selection.paths:
        if selection.pyargs:
            path = path.replace(".", "/")
        if test == path or test.startswith(tuple(path + end for end in _PATH_ENDS)):
            return True
    return False


def filters_no_more(selection: Selection, other: Selection) -> bool:
    """Say whether a selection has either no filters or the same ones as another."""
    if not selection.filtered:
        return True
    return selection.filters == other.filters and selection.varies == other.varies


@dataclass(frozen=True)
class TestOverlap:
    """How the tests of a run relate to those of its baseline."""

    base_tests: frozenset[str]
    base_files: frozenset[str]
    base_modules: frozenset[str]
    passed: frozenset[str]  # in the run
    selected: frozenset[str]  # the tests that the run passed, or would have run if they still existed
    whole: bool  # every test of the baseline is selected
    has_new_tests: bool

    def is_new(self, member: Member) -> bool:
        """Say whether a member of the run was reached by a test, or a test file, that the baseline lacks."""
        if member.test is not None:
            return member.test not in self.base_tests
        return (
            member.collector is not None
            and member.collector not in self.base_files
            and member.origin not in self.base_modules
        )

    def was_selected(self, member: Member) -> bool:
        """Say whether the run included the test that paid for a member of the baseline."""
        return self.whole or member.test is None or member.test in self.selected

    def is_gone(self, entry: Entry) -> bool:
        """Say whether an entry that only the baseline has is really gone, and not just left out by the selection."""
        return self.whole or any(member.test in self.selected for member in entry.members)


def overlap_of(base: Snapshot, run: Snapshot) -> TestOverlap:
    """Work out which of the baseline's tests the run includes."""
    base_tests = frozenset(base.tests)
    passed = frozenset(run.tests)
    # A member may belong to a test that did not pass, and so is not among the baseline's tests.
    known = set(base_tests)
    for entry in base.entries.values():
        known.update(member.test for member in entry.members if member.test is not None)
    selected = passed | {test for test in known - passed if would_run(run.info, base.info, test)}
    return TestOverlap(
        base_tests=base_tests,
        base_files=frozenset(test.partition("::")[0] for test in base_tests),
        base_modules=frozenset(base.modules),
        passed=passed,
        selected=selected,
        whole=base_tests <= selected,
        has_new_tests=not passed <= base_tests,
    )
