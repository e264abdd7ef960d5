"""Credits each compilation that only the baseline has: to the kernel that pulled it in, or else to its function."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence

from pytest_compiletime.gate.attribute.accounts import Account, DroppedAccount, PairedAccount
from pytest_compiletime.gate.attribute.totals import BaselineTotals, function_of, times_per_member
from pytest_compiletime.gate.match.missing import is_dropped
from pytest_compiletime.gate.match.result import Matching
from pytest_compiletime.gate.patterns import matches_any
from pytest_compiletime.model.snapshots import Entry, Member, Scope
from pytest_compiletime.model.verdicts import Cause


def credit_gains(matching: Matching, paired: list[PairedAccount], ignored: Sequence[str]) -> list[DroppedAccount]:
    """Credit what is no longer compiled, or is compiled less often. Return the accounts that this has opened.

    A kernel whose name matches one of the patterns `ignored` is credited to no caller.
    """
    saved_repeats = list(_saved_repeats(matching, paired))
    if not matching.vanished and not saved_repeats:
        return []
    totals = BaselineTotals(matching.base)
    accounts: dict[Hashable, DroppedAccount] = {}

    def account_of(entry: Entry) -> DroppedAccount:
        key = function_of(entry)
        if key not in accounts:
            accounts[key] = DroppedAccount(entry, entry.members[0], totals.by_function[key])
        return accounts[key]

    # With several members, it is not known which of them was the caller.
    callers = {each.pair.base_entry.id: each for each in paired if len(each.pair.base_entry.members) == 1}
    loaded = {pair.base_entry.id for pair in matching.cache_mismatches if pair.after.loaded}
    for entry in matching.vanished.values():
        if entry.scope is Scope.STARTUP:
            continue
        root = _outermost_vanished(entry, matching.vanished, ignored)
        if root.members[0].parent in loaded:  # it came out of the cache with its caller
            continue
        caller = callers.get(root.members[0].parent or "")
        if caller is not None and not matches_any(root.name, ignored):
            if not caller.member.loaded and not caller.pair.helpers_follow_order:
                _credit(caller, entry, entry.members[0], 1, Cause.NEW_KERNEL)
            continue
        # What a deleted test compiled is no gain, just as what a new test compiles is no regression.
        for member in entry.members:
            if is_dropped(matching, entry, member) and not member.loaded:
                _credit(account_of(root), entry, member, times_per_member(entry), Cause.DROPPED)

    for entry, times in saved_repeats:
        account = account_of(entry)
        account.repeats_saved += times
        _credit(account, entry, entry.members[0], times, Cause.DROPPED)
    return list(accounts.values())


def _outermost_vanished(entry: Entry, vanished: Mapping[str, Entry], ignored: Sequence[str]) -> Entry:
    visited = {entry.id}  # kernels can call each other
    while True:
        caller = vanished.get(entry.members[0].parent or "")
        if caller is None or caller.id in visited or matches_any(entry.name, ignored):
            return entry
        visited.add(caller.id)
        entry = caller


def _saved_repeats(matching: Matching, paired: list[PairedAccount]) -> Iterator[tuple[Entry, int]]:
    """Yield each kernel that all processes together now compile less often than one process of the baseline did."""
    if not matching.tests.all_passed or matching.run.info.problems:
        return
    seen = set()
    for account in paired:
        old, new = account.pair.base_entry, account.pair.run_entry
        saved = old.most_in_process - new.times_compiled
        if saved <= 0 or old.id in seen or old.internal or not new.times_compiled:
            continue
        seen.add(old.id)
        # Whether a clear of the caches falls between two uses follows the order of the tests.
        if not any(member.after_clear for member in (*old.members, *new.members)):
            yield old, saved


def _credit(account: Account, entry: Entry, member: Member, times: float, cause: Cause) -> None:
    if not account.dropped or account.dropped[-1] is not entry:
        account.dropped.append(entry)
    account.charge({phase: -times * cost.steady_seconds for phase, cost in member.phases.items()}, cause)
