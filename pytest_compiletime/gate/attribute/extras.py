"""Charges each compilation that only the run has. The table in docs/gate.md says to whom."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.gate.attribute.accounts import Account, NewAccount, PairedAccount
from pytest_compiletime.gate.attribute.totals import BaselineTotals, function_of
from pytest_compiletime.gate.match.result import Extra, Matching
from pytest_compiletime.gate.patterns import matches_any
from pytest_compiletime.gate.pricing import seconds_at_pace
from pytest_compiletime.model.verdicts import Cause


class _Placement(NamedTuple):
    """Which new account a compilation goes to."""

    key: Hashable
    baseline_seconds: float
    pool: Hashable | None


def charge_extras(
    matching: Matching, paired: list[PairedAccount], base_pace: float | None, ignored: Sequence[str]
) -> list[NewAccount]:
    """Charge each extra to the paired kernel that pulled it in, or else to a new account. Return the new accounts.

    A kernel whose name matches one of the patterns `ignored` is charged to no caller.
    """
    if not matching.extras:
        return []
    paired_by_id: dict[str, PairedAccount] = {}
    for each in paired:
        paired_by_id.setdefault(each.entry.id, each)
    extras_by_id: dict[str, Extra] = {}
    for extra in matching.extras:
        extras_by_id.setdefault(extra.entry.id, extra)
    totals = BaselineTotals(matching.base)

    accounts: dict[Hashable, NewAccount] = {}
    pools: dict[Hashable, list[NewAccount]] = defaultdict(list)
    for extra in matching.extras:
        root = _outermost_extra(extra, extras_by_id, paired_by_id, ignored)
        cause = root.cause
        caller = paired_by_id.get(root.member.parent or "")
        if matches_any(root.entry.name, ignored):
            caller = None
        account: Account
        if caller is not None and (root.entry.internal or cause is Cause.NEW_KERNEL):
            if caller.pair.helpers_follow_order:
                continue
            account = caller
            if cause is Cause.NEW_SIGNATURE:
                cause = Cause.NEW_KERNEL  # to its caller, a helper's new signature is a new helper
        else:
            placement = _place(root, root.entry.id in paired_by_id, totals)
            if placement.key not in accounts:
                accounts[placement.key] = _open_account(root, placement, pools)
            account = accounts[placement.key]
        account.extras.append(extra)
        account.charge(seconds_at_pace(extra.member, base_pace or extra.member.pace), cause)
    return list(accounts.values())


def _outermost_extra(
    extra: Extra, extras: Mapping[str, Extra], paired: Mapping[str, PairedAccount], ignored: Sequence[str]
) -> Extra:
    """Follow the callers of an extra for as long as they are extras too: what a new kernel pulls in is its cost."""
    visited = {extra.entry.id}  # kernels can call each other
    while True:
        caller = extras.get(extra.member.parent or "")
        if caller is None or caller.entry.id in visited or matches_any(extra.entry.name, ignored):
            return extra
        # A known kernel that was merely compiled once more did not bring in something new by that.
        if caller.entry.id in paired and extra.cause in (Cause.NEW_KERNEL, Cause.NEW_SIGNATURE):
            return extra
        visited.add(caller.entry.id)
        extra = caller


def _place(extra: Extra, is_paired: bool, totals: BaselineTotals) -> _Placement:
    entry, test = extra.entry, extra.member.test
    if extra.cause is Cause.NEW_KERNEL and not is_paired:
        return _Placement(entry.id, totals.by_test[test], pool=("test", test))
    if entry.internal:
        # An eager operation is compiled again for each shape, and real suites draw shapes at random.
        key = entry.compiler, entry.name, test
        return _Placement(key, totals.by_compiler[entry.compiler], pool=("compiler", entry.compiler))
    function = function_of(entry)
    return _Placement(function, totals.by_function[function], pool=None)


def _open_account(extra: Extra, placement: _Placement, pools: dict[Hashable, list[NewAccount]]) -> NewAccount:
    account = NewAccount(extra.entry, extra.member, placement.baseline_seconds)
    if placement.pool is not None:
        account.pool = pools[placement.pool]
        account.pool.append(account)
    return account
