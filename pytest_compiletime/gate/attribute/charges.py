"""Opens an account for each pair, and charges changed work, new compilations and vanished ones."""

from __future__ import annotations

import itertools
import statistics
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.gate import pricing
from pytest_compiletime.gate.alone import reach
from pytest_compiletime.gate.attribute.accounts import (
    Account,
    BaselineTotals,
    DroppedAccount,
    Ledger,
    NewAccount,
    PairedAccount,
    function_of,
    times_per_member,
)
from pytest_compiletime.gate.match.missing import is_dropped
from pytest_compiletime.gate.match.result import Extra, Matching, Pair
from pytest_compiletime.gate.patterns import matches_any
from pytest_compiletime.gate.pricing import seconds_at_pace
from pytest_compiletime.model.phases import IMPORT_PASS_PREFIX
from pytest_compiletime.model.snapshots import Entry, Member, Scope
from pytest_compiletime.model.spans import is_final_step
from pytest_compiletime.model.verdicts import Cause

# The work of unchanged code moves by less than this share of a kernel's time, from one run to the next.
_UNCHANGED = 0.02


def charge(matching: Matching, ignored: Sequence[str] = ()) -> Ledger:
    """Charge every difference between the two sides to one account. `ignored` are the policy's patterns."""
    paired = []
    for pair in matching.pairs:
        times = _times_on_both_sides(pair)
        account = PairedAccount(pair.run_entry, pair.after, times * _baseline_seconds(pair), pair=pair, times=times)
        added = added_by_work(matching, pair)
        account.charge({phase: times * seconds for phase, seconds in added.items()}, Cause.MORE_WORK)
        paired.append(account)

    new = charge_extras(matching, paired, ignored)
    dropped = credit_gains(matching, paired, ignored)
    _cancel_false_gains(matching, [*paired, *dropped])
    _charge_new_imports(matching, paired)
    move_charges_to_callees(paired)
    return Ledger(matching, paired, new, dropped)


def added_by_work(matching: Matching, pair: Pair) -> dict[str, float]:
    """Estimate the seconds that a pair's change in work adds to each phase, on the baseline's machine.

    A phase whose work cannot be compared is left out. Rough work that stays within its margin counts as unchanged.
    """
    usable = matching.usable(pair)
    base_phases = dict(pair.before.phases.items())  # a compact baseline unpacks them at each look

    added = {}
    for phase, after in pair.after.phases.items():
        before = base_phases.get(phase)
        if before is not None:
            seconds = pricing.added_seconds(before, after, usable, pricing.max_rough_price(pair.before))
            if seconds is not None:
                added[phase] = seconds
        elif after.work and pricing.has_usable_work(after, usable):
            if pair.run_entry.scope is not Scope.STARTUP:  # see `_charge_new_imports`
                measured = after.busy_seconds * pair.before.pace / pair.after.pace
                added[phase] = min(measured, after.work * pricing.max_unit_price(after))

    if usable.allocations and not pair.may_lack_phases:
        for phase, before in base_phases.items():
            if phase not in pair.after.phases and before.work:
                added[phase] = -min(before.busy_seconds, before.work * pricing.max_unit_price(before))
    allowance = matching.allowance(pair)
    if allowance and abs(sum(added.values())) <= allowance:
        return dict.fromkeys(added, 0.0)
    return added


def work_factors(matching: Matching) -> dict[str, dict[str, float]]:
    """Return the factor by which work has grown in each phase, for each entry whose built members are all paired."""
    by_entry: dict[str, list[Pair]] = defaultdict(list)
    for pair in matching.pairs:
        if not pair.after.loaded:
            by_entry[pair.run_entry.id].append(pair)
    factors = {}
    for key, pairs in by_entry.items():
        sides = (pairs[0].base_entry, pairs[0].run_entry)
        if any(sum(not member.loaded for member in entry.members) != len(pairs) for entry in sides):
            continue
        before: dict[str, float] = defaultdict(float)
        added: dict[str, float] = defaultdict(float)
        for pair in pairs:
            for phase, cost in pair.before.phases.items():
                before[phase] += cost.busy_seconds
            for phase, seconds in added_by_work(matching, pair).items():
                added[phase] += seconds
        factors[key] = {phase: 1 + added[phase] / seconds for phase, seconds in before.items() if seconds}
    return factors


def _times_on_both_sides(pair: Pair) -> int:
    """Return how often one process compiled a kernel on each side. More work is paid for each of those times."""
    old, new = pair.base_entry, pair.run_entry
    # How often a helper is compiled follows the order of the tests. With several members, it is not known of each.
    if new.internal or not _has_one_built_member(old) or not _has_one_built_member(new) or pair.after.loaded:
        return 1
    return max(1, min(old.most_in_process, new.most_in_process))


def _has_one_built_member(entry: Entry) -> bool:
    built = (member for member in entry.members if not member.loaded)
    first_two = list(itertools.islice(built, 2))  # there may be thousands, and each of them asks
    return len(first_two) == 1


def _cancel_false_gains(matching: Matching, accounts: Sequence[Account]) -> None:
    """Take the credit away from what did less only because its test stopped halfway, or its compiler gave up."""
    for account in accounts:
        if account.added_seconds >= 0:
            continue
        is_cut_short = isinstance(account, PairedAccount) and matching.was_cut_short(account.pair)
        if is_cut_short or account.entry.name in matching.given_up:
            account.by_phase, account.by_cause, account.dropped = {}, {}, []


def _baseline_seconds(pair: Pair) -> float:
    """Return the baseline's time for those of its phases that the run could be expected to have."""
    phases = pair.before.phases.items()
    costs = [cost for phase, cost in phases if not pair.may_lack_phases or phase in pair.after.phases]
    return sum(pricing.explained_seconds(pair.before, cost) for cost in costs)


def median_pace(matching: Matching) -> float | None:
    """Return the baseline's usual pace, or None if it has none that the run's can be set against."""
    if not matching.comparable.cpu_time:
        return None
    paces = [member.pace for entry in matching.base.entries.values() for member in entry.members]
    if not paces:
        return None
    return statistics.median(paces)


def _charge_new_imports(matching: Matching, paired: list[PairedAccount]) -> None:
    """Charge `startup` with each lazily imported package that the baseline never loaded."""
    known_modules = matching.tests.base_modules
    if not known_modules or matching.tests.has_new_tests:  # a new test may be what needs the package
        return
    if not matching.comparable.sources:  # another Python has other modules
        return
    for account in paired:
        if account.entry.scope is not Scope.STARTUP:
            continue
        for name, seconds in pricing.seconds_at_pace(account.member, account.pair.before.pace).items():
            if not name.startswith(IMPORT_PASS_PREFIX):
                continue
            package = name.removeprefix(IMPORT_PASS_PREFIX).partition(".")[0]
            # Whether a known package is imported lazily or by a test follows the order of the tests.
            if package not in known_modules:
                account.charge({name: seconds}, Cause.MORE_WORK)


# Charges each compilation that only the run has. The table in docs/reference/gate.md says to whom.


class _Placement(NamedTuple):
    """Which new account a compilation goes to."""

    key: Hashable
    baseline_seconds: float
    pool: Hashable | None


def charge_extras(matching: Matching, paired: list[PairedAccount], ignored: Sequence[str]) -> list[NewAccount]:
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
    base_pace = median_pace(matching)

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


# Credits each compilation that only the baseline has: to the kernel that pulled it in, or else to its function.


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
        if new.former_id == old.id:  # the run may have its other compilations under other ids
            continue
        # Whether a clear of the caches falls between two uses follows the order of the tests.
        if not any(member.after_clear for member in (*old.members, *new.members)):
            yield old, saved


def _credit(account: Account, entry: Entry, member: Member, times: float, cause: Cause) -> None:
    if not account.dropped or account.dropped[-1] is not entry:
        account.dropped.append(entry)
    account.charge({phase: -times * cost.steady_seconds for phase, cost in member.phases.items()}, cause)


# Moves a caller's growth to the callee that caused it.
#
# A larger callee is linked into each of its callers, and makes their native phases slower. That is one cause, so it
# should be one finding.


def move_charges_to_callees(paired: list[PairedAccount]) -> None:
    """For each kernel that moved without having changed itself, move its charges to a callee that did change."""
    kernels = [account for account in paired if account.entry.scope is Scope.KERNEL]
    # Of the signatures of one function, the one that moved most comes last, and so stands for the function.
    changed = sorted(filter(_changed_itself, kernels), key=lambda account: abs(account.added_seconds))
    changed_by_name = {account.entry.name: account for account in changed}
    if not changed_by_name:
        return
    callees: dict[str, set[str]] = defaultdict(set)
    for account in kernels:
        callees[account.entry.name].update(account.member.calls)

    for caller in kernels:
        added = caller.added_seconds
        if _changed_itself(caller) or abs(added) < _UNCHANGED * caller.baseline_seconds:
            continue
        names = reachable([caller.entry.name], callees)
        # A ufunc's loop or a link step has the name of the function that it finishes, which counts as its callee.
        if not is_final_step(caller.entry.signature):
            names.remove(caller.entry.name)
        candidates = [changed_by_name[name] for name in sorted(names) if name in changed_by_name]
        if candidates:
            # Multiplying picks the callee that moved most in the caller's own direction.
            _move(caller, max(candidates, key=lambda callee: callee.added_seconds * added))


def _changed_itself(account: PairedAccount) -> bool:
    """Say whether the kernel itself is different, and not only what is linked into it."""
    if account.extras or account.dropped:
        return True
    if account.pair.edited and not is_final_step(account.entry.signature):
        return True
    python_seconds = 0.0
    for phase, seconds in account.by_phase.items():
        cost = account.member.phases.get(phase)
        if cost is not None and not cost.native:
            python_seconds += seconds
    return abs(python_seconds) > _UNCHANGED * account.baseline_seconds


def reachable(names: Collection[str], links: Mapping[str, set[str]]) -> set[str]:
    """Return these functions' names, and all that their links lead to at any depth."""
    return reach(names, lambda name: links.get(name, ()))


def _move(caller: PairedAccount, callee: PairedAccount) -> None:
    callee.callers.append(caller.entry)
    for phase, seconds in caller.by_phase.items():
        callee.by_phase[phase] = callee.by_phase.get(phase, 0.0) + seconds
    caller.by_phase = {}
    caller.by_cause = {}
