"""The user's policy, as the markers of single tests amend it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pytest_compiletime.gate.attribute.accounts import Account, PairedAccount
from pytest_compiletime.gate.patterns import matches_any
from pytest_compiletime.model.runs import Limits, TestResult
from pytest_compiletime.model.snapshots import Entry, Scope, Snapshot
from pytest_compiletime.model.verdicts import Policy


@dataclass(frozen=True)
class GateLimits:
    """Says which limit applies to an account, and whether a change exceeds it."""

    policy: Policy
    markers: Mapping[str, Limits]  # by test
    ignored_helpers: frozenset[str] = frozenset()  # the ids of those that an ignored kernel pulled in

    def tolerates(self, name: str) -> bool:
        """Say whether the policy's patterns match this kernel or build."""
        return matches_any(name, self.policy.ignore)

    def leaves_out(self, account: Account) -> bool:
        """Say whether this account may not fail the run and stays out of all sums, as by a pattern or a marker."""
        if isinstance(account, PairedAccount) and account.pair.outdated:
            return True
        if account.entry.scope is Scope.STARTUP:  # it belongs to no test, and so to no marker
            return self.tolerates(account.entry.name)
        return self.leaves_out_entry(account.entry, *account.tests)

    def leaves_out_entry(self, entry: Entry, *tests: str | None) -> bool:
        """Say the same of a kernel or build that these tests have paid for."""
        if self.policy.ignore and (self.tolerates(entry.name) or entry.id in self.ignored_helpers):
            return True
        return any(matches_any(entry.name, marker.ignore) for marker in self._markers_of(tests))

    def threshold(self, account: Account) -> float:
        """Return the relative limit for this account."""
        return self.threshold_of(*account.tests)

    def threshold_of(self, *tests: str | None) -> float:
        """Return the relative limit for what these tests have paid for."""
        asked = [marker.threshold for marker in self._markers_of(tests) if marker.threshold is not None]
        return max(asked, default=self.policy.threshold)

    def counts_in_totals(self, account: Account) -> bool:
        """Say whether an account is part of the totals, which would otherwise undo its marker's looser limit."""
        return not self.leaves_out(account) and self.threshold(account) <= self.policy.threshold

    def _markers_of(self, tests: Sequence[str | None]) -> list[Limits]:
        if not self.markers:
            return []
        return [self.markers[test] for test in tests if test is not None and test in self.markers]


def limits_for(policy: Policy, tests: Sequence[TestResult], sides: Sequence[Snapshot] = ()) -> GateLimits:
    """Combine a policy with the markers of a run's tests. `sides` show which helpers the ignored kernels have."""
    markers = {result.test: result.limits for result in tests if result.limits is not None}
    helpers: set[str] = set()
    if policy.ignore:
        for side in sides:
            helpers.update(_helpers_of(side, policy.ignore))
    return GateLimits(policy, markers, frozenset(helpers))


def _helpers_of(side: Snapshot, patterns: Sequence[str]) -> Iterator[str]:
    callers = {entry.id for entry in side.entries.values() if matches_any(entry.name, patterns)}
    for entry in side.entries.values():
        if entry.internal and all(member.parent in callers for member in entry.members):
            yield entry.id
