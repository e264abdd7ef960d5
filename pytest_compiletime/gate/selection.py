"""Says what has become of each test of the baseline, and tells an old test of the run from a new one."""

from __future__ import annotations

import enum
import functools
from collections import defaultdict

from pytest_compiletime.model.runs import Outcome, RunInfo, Selection
from pytest_compiletime.model.snapshots import Entry, Member, Snapshot

# What follows a path in the id of a test that lies under it.
_PATH_ENDS = ("/", "::", ".py::", "[")


class Fate(enum.Enum):
    """What has become of a test of the baseline."""

    PASSED = enum.auto()
    DELETED = enum.auto()
    SKIPPED = enum.auto()
    FAILED = enum.auto()
    LOST = enum.auto()  # the run ended before it, or its process died
    LEFT_OUT = enum.auto()  # by the selection
    DREW_AGAIN = enum.auto()  # it passed, with other random inputs


_FATE_OF_OUTCOME = {
    Outcome.PASSED: Fate.PASSED,
    Outcome.SKIPPED: Fate.SKIPPED,
    Outcome.FAILED: Fate.FAILED,
    Outcome.CRASHED: Fate.LOST,
}


def would_run(run: RunInfo, base: RunInfo, test: str) -> bool:
    """Say whether the run would have included this test of the baseline, if the test still exists."""
    return run.complete and _is_selected(run, base, test)


def filters_no_more(selection: Selection, other: Selection) -> bool:
    """Say whether a selection has either no filters or the same ones as another."""
    if not selection.filtered:
        return True
    return selection.filters == other.filters and selection.varies == other.varies


class TestOverlap:
    """How the tests of a run relate to those of its baseline."""

    def __init__(self, base: Snapshot, run: Snapshot) -> None:
        self.base_tests = frozenset(base.tests)
        self.base_modules = frozenset(base.modules)
        self.passed = frozenset(run.tests)
        self.drawing = frozenset(run.drawing)
        self.has_new_tests = not self.passed <= self.base_tests
        # These may well compile or build before they skip, and have then done as much on both sides.
        self.skipped_twice = _skipped(base) & _skipped(run)
        self._base_files = frozenset(map(file_of, base.tests))
        self._run_files = frozenset(map(file_of, [*run.tests, *run.not_passed, *(run.deselected or ())]))
        self._new_uncollected = _new_uncollected(base, run)
        self._newly_stopped = (run.stopped_early - base.stopped_early) & self.base_tests
        self._base_info = base.info
        self._run = run
        self._run_modules = frozenset(run.modules)
        self._deselected = frozenset(run.deselected or ())
        self._fates = {test: self._find_fate(test) for test in base.tests}
        self._fates_by_file: dict[str | None, set[Fate]] = defaultdict(set)  # with all of them under None
        for test, fate in self._fates.items():
            self._fates_by_file[file_of(test)].add(fate)
            self._fates_by_file[None].add(fate)

    @property
    def all_passed(self) -> bool:
        """Whether the run repeated every test of the baseline."""
        return self._fates_by_file[None] <= {Fate.PASSED} and not self._newly_stopped

    @property
    def all_reached(self) -> bool:
        """Whether the run repeated every test of the baseline that still exists."""
        return self._fates_by_file[None] <= {Fate.PASSED, Fate.DREW_AGAIN, Fate.DELETED} and not self._newly_stopped

    @functools.cached_property
    def _outcomes_by_function(self) -> dict[str, Outcome]:
        """The outcome of each test function of the run. It has passed if any of its cases has."""
        outcomes = {function_of_test(test): outcome for test, outcome in self._run.not_passed.items()}
        return outcomes | dict.fromkeys(map(function_of_test, self.passed), Outcome.PASSED)

    @functools.cached_property
    def _deselected_functions(self) -> set[str]:
        """The test functions of which the selection has left out every case."""
        return set(map(function_of_test, self._deselected)) - self._outcomes_by_function.keys()

    def shows_drop(self, test: str | None) -> bool:
        """Say whether the suite has surely lost what this test, or with None an import, no longer compiles.

        Otherwise a test that did not run may have paid for it ever since the baseline was saved.
        """
        return test is None or self.all_reached

    def has_file(self, file: str) -> bool:
        """Say whether the run has collected any test from this file."""
        return file in self._run_files

    def is_new(self, member: Member) -> bool:
        """Say whether a member of the run was reached by a test, a test file or an input that the baseline lacks."""
        if member.test is not None:
            is_known = member.test in self.base_tests or member.test in self.skipped_twice
            return not is_known or member.test in self.drawing
        return (
            member.collector is not None
            and member.collector not in self._base_files
            and member.origin not in self.base_modules
        )

    def fate_of_test(self, test: str) -> Fate:
        """Return what has become of a test of the baseline."""
        # `accept` can leave a member whose test the baseline does not list.
        return self._fates.get(test) or self._find_fate(test)

    def fate(self, member: Member) -> Fate:
        """Return what has become of the test, or the import, that paid for a member of the baseline."""
        if member.test is not None:
            return self.fate_of_test(member.test)
        if member.origin in self._run_modules:
            return Fate.PASSED
        if member.collector is not None:
            not_collected = self._why_not_collected(member.collector)
            if not_collected is not None:
                return not_collected
        # A file that imports an optional package only if it can has tests that skip without it.
        for fate in (Fate.SKIPPED, Fate.FAILED):
            if fate in self._fates_by_file.get(member.collector, self._fates_by_file[None]):
                return fate
        if Fate.LEFT_OUT in self._fates_by_file[None]:
            return Fate.LEFT_OUT
        return Fate.DELETED if self._run.info.complete else Fate.LOST

    def was_selected(self, member: Member) -> bool:
        """Say whether the run would have this member of the baseline, if the code still needed it."""
        return self.fate(member) in (Fate.PASSED, Fate.DELETED) or member.test in self.skipped_twice

    def was_deleted(self, member: Member) -> bool:
        """Say whether the test function, or the test file whose import, paid for a member is gone.

        A test that has only lost one of its cases is not, since its parameters may depend on what is installed. And
        nothing is sure while a test that stopped short may need the same kernel.
        """
        if self.fate(member) is not Fate.DELETED or self.is_missing_without_an_edit(member):
            return False
        if self._newly_stopped or not self._fates_by_file[None].isdisjoint((Fate.SKIPPED, Fate.FAILED)):
            return False
        if member.test is None:
            return member.collector is not None and not self.has_file(member.collector)
        return function_of_test(member.test) not in self._outcomes_by_function

    def is_missing_without_an_edit(self, member: Member) -> bool:
        """Say whether a member's test seems deleted, though its file has the same text as for the baseline."""
        if member.test is None or self.fate(member) is not Fate.DELETED:
            return False
        before = self._base_info.code.test_files.get(file_of(member.test))
        return before is not None and before == self._run.info.code.test_files.get(file_of(member.test))

    def is_gone(self, entry: Entry) -> bool:
        """Say whether an entry that only the baseline has is really gone, and not just out of this run's reach."""
        return any(map(self.was_selected, entry.members))

    def _find_fate(self, test: str) -> Fate:
        if test in self.passed:
            return Fate.DREW_AGAIN if test in self.drawing else Fate.PASSED
        # It need not have been collected for that to hold.
        if f"--deselect {test}, " in f"{self._run.info.selection.filters}, ":
            return Fate.LEFT_OUT
        if test in self._run.not_passed:
            return _FATE_OF_OUTCOME[self._run.not_passed[test]]
        if self._was_left_out(test):
            return Fate.LEFT_OUT
        not_collected = self._why_not_collected(test)
        if not_collected is not None:
            # A plugin that picks the tests may pass over whole files.
            return Fate.LEFT_OUT if self._run.info.selection.varies else not_collected
        # pytest puts one skipped case in the place of an empty set of parameters.
        if self._outcomes_by_function.get(function_of_test(test)) is Outcome.SKIPPED:
            return Fate.SKIPPED
        return Fate.DELETED if self._run.info.complete else Fate.LOST

    def _was_left_out(self, test: str) -> bool:
        if self._run.deselected is None:
            return not _is_selected(self._run.info, self._base_info, test)
        if function_of_test(test) in self._deselected_functions:
            return True
        return test in self._deselected or not _is_in_paths(self._run.info.selection, self._base_info.selection, test)

    def _why_not_collected(self, test: str) -> Fate | None:
        """Return the fate of a test in a file that pytest passed over."""
        for path, outcome in self._run.info.not_collected.items():
            if _lies_under(test, path):
                return _FATE_OF_OUTCOME[outcome]
        # Nothing shows what a file that was passed over holds. So a new one may be the test's, moved or renamed.
        if self._new_uncollected and not self.has_file(file_of(test)):
            return _FATE_OF_OUTCOME[self._new_uncollected[0]]
        return None


def file_of(test: str) -> str:
    """Return the path in a test's id."""
    return test.partition("::")[0]


def function_of_test(test: str) -> str:
    """Return a test's id without its parameters."""
    file, separator, rest = test.partition("::")
    return file + separator + rest.partition("[")[0]


def _skipped(side: Snapshot) -> frozenset[str]:
    return frozenset(test for test, outcome in side.not_passed.items() if outcome is Outcome.SKIPPED)


def _new_uncollected(base: Snapshot, run: Snapshot) -> list[Outcome]:
    """Return the outcomes of the files that the run passed over, and that the baseline does not know."""
    outcomes = []
    for path, outcome in run.info.not_collected.items():
        if path not in base.info.not_collected and not any(_lies_under(test, path) for test in base.tests):
            outcomes.append(outcome)
    return outcomes


def _is_selected(run: RunInfo, base: RunInfo, test: str) -> bool:
    if run.all_shards:
        return True
    selection = run.selection
    if selection.varies or not filters_no_more(selection, base.selection):
        return False
    return _is_in_paths(selection, base.selection, test)


def _is_in_paths(selection: Selection, base_selection: Selection, test: str) -> bool:
    if selection.arguments == base_selection.arguments or "." in selection.paths:
        return True
    for path in selection.paths:
        if selection.pyargs:
            path = path.replace(".", "/")
        if _lies_under(test, path):
            return True
    return False


def _lies_under(test: str, path: str) -> bool:
    return test == path or test.startswith(tuple(path + end for end in _PATH_ENDS))
