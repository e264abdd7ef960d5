"""The user's policy, as the markers of single tests amend it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from pytest_compiletime.gate.attribute.accounts import Account
from pytest_compiletime.model.runs import Limits, TestResult
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Policy


@dataclass(frozen=True)
class GateLimits:
    """Says which limit applies to an account, and whether a change exceeds it."""

    policy: Policy
    markers: Mapping[str, Limits]  # by test

    def ignores(self, account: Account) -> bool:
        """Say whether a marker leaves this account out of the comparison."""
        if account.entry.scope is Scope.STARTUP:
            return False
        name = account.entry.name
        for marker in self._markers_of(account):
            for pattern in marker.ignore:
                if fnmatchcase(name, pattern) or fnmatchcase(name, f"*.{pattern}"):
                    return True
        return False

    def threshold(self, account: Account) -> float:
        """Return the relative limit for this account."""
        asked = [marker.threshold for marker in self._markers_of(account) if marker.threshold is not None]
        return max(asked, default=self.policy.threshold)

    def counts_in_totals(self, account: Account) -> bool:
        """Say whether an account is part of the totals, which would otherwise undo its marker's looser limit."""
        return not self.ignores(account) and self.threshold(account) <= self.policy.threshold

    def exceeded(self, added_seconds: float, baseline_seconds: float, threshold: float) -> bool:
        """Say whether a change exceeds both the minimum and this relative limit."""
        return added_seconds > self.policy.min_delta and added_seconds > threshold * baseline_seconds

    def _markers_of(self, account: Account) -> list[Limits]:
        if not self.markers:
            return []
        return [self.markers[test] for test in account.tests if test is not None and test in self.markers]


def limits_for(policy: Policy, tests: Sequence[TestResult]) -> GateLimits:
    """Combine a policy with the markers of a run's tests."""
    return GateLimits(policy, {result.test: result.limits for result in tests if result.limits is not None})
