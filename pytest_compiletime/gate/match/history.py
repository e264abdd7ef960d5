"""Says how far a kernel's rough work can move by chance. That depends on what its process had compiled before it."""

from __future__ import annotations

import enum

from pytest_compiletime.model.snapshots import Snapshot

# The least margin of a phase that runs in native threads. XLA sets itself up again whenever they fall behind.
THREADS_MARGIN = 0.15
# What a process's first compilation may pay for warming the compiler up, beyond the costs that hooks can set apart.
WARM_UP_SECONDS = 0.05


class History(enum.Enum):
    """How the tests of a run stand to those of its baseline.

    Each value holds two margins: for a kernel whose input has changed, and for one whose input has not. Chance is the
    likelier cause in the second case. docs/reference/figures.md has the spreads that these allow for.
    """

    SAME = (0.08, 0.25)  # as long as no other kernel has changed, which can leave the caches colder
    REORDERED = (0.08, 1.0)  # a fresh run in the baseline's order settles the first case
    PARTIAL = (0.4, 1.0)  # most of the tests that had filled the compiler's caches did not run

    def margin(self, changed: bool) -> float:
        """Return the share by which a kernel's rough work can move without meaning anything."""
        return self.value[0 if changed else 1]


def history_of(base: Snapshot, run: Snapshot) -> History:
    """Return how a run's tests stand to its baseline's."""
    if ran_in_baseline_order(base, run):
        return History.SAME
    ran = set(run.tests)
    seconds = {True: 0.0, False: 0.0}
    for entry in base.entries.values():
        for member in entry.members:
            if member.test is not None and member.is_rough:
                seconds[member.test in ran] += member.steady_seconds
    return History.PARTIAL if seconds[False] > seconds[True] else History.REORDERED


def ran_in_baseline_order(base: Snapshot, run: Snapshot) -> bool:
    """Say whether one process ran all of the baseline's tests, in their order."""
    known = set(base.tests)
    old_tests = [test for test in run.tests if test in known]
    return old_tests == list(base.tests) and run.info.workers <= 1
