"""The count rule: new signatures, new kernels, recompilations and lost cache hits must not add too much.

Signatures and recompilations that have gone are gains by the same limits.
"""

from __future__ import annotations

from typing import NamedTuple

from pytest_compiletime.gate.attribute.accounts import Account, Ledger, NewAccount
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.work import findings_of, moved_past_limit
from pytest_compiletime.model.verdicts import Finding


class _PoolTotal(NamedTuple):
    added_seconds: float
    largest: NewAccount


def check(ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Return a finding for each new account that exceeds its limit, alone or with its pool, and for each large gain."""
    moved: list[Account] = []
    pool_totals: dict[int, _PoolTotal] = {}  # by the pool's id(), so that each is summed once
    for account in ledger.new:
        if account.pool is None or limits.leaves_out(account):
            exceeded = moved_past_limit(account, limits)
        else:
            if id(account.pool) not in pool_totals:
                pool_totals[id(account.pool)] = _sum_pool(account.pool, limits)
            exceeded = _answers_for_pool(account, pool_totals[id(account.pool)], limits)
        if exceeded:
            moved.append(account)
    for gain in ledger.dropped:
        if not gain.entry.internal and moved_past_limit(gain, limits):
            moved.append(gain)
    return findings_of(moved, ledger, limits)


def _sum_pool(pool: list[NewAccount], limits: GateLimits) -> _PoolTotal:
    gated = [account for account in pool if not limits.leaves_out(account)]
    added_seconds = sum(account.added_seconds for account in gated)
    return _PoolTotal(added_seconds, max(gated, key=lambda account: account.added_seconds))


def _answers_for_pool(account: NewAccount, pool: _PoolTotal, limits: GateLimits) -> bool:
    """Say whether the pool exceeds the limit, and this account is large enough to be named for it."""
    if not limits.policy.is_exceeded(pool.added_seconds, account.baseline_seconds, limits.threshold(account)):
        return False
    return account.added_seconds > limits.policy.min_delta or account is pool.largest
