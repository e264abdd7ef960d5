"""Opens an account for each pair, and charges changed work, new compilations and vanished ones."""

from __future__ import annotations

import itertools
import statistics
from collections import defaultdict
from collections.abc import Sequence

from pytest_compiletime.gate import pricing
from pytest_compiletime.gate.attribute.accounts import Ledger, PairedAccount
from pytest_compiletime.gate.attribute.callers import move_charges_to_callees
from pytest_compiletime.gate.attribute.extras import charge_extras
from pytest_compiletime.gate.attribute.gains import credit_gains
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.model.phases import IMPORT_PASS_PREFIX
from pytest_compiletime.model.snapshots import Entry, Scope
from pytest_compiletime.model.verdicts import Cause


def charge(matching: Matching, ignored: Sequence[str] = ()) -> Ledger:
    """Charge every difference between the two sides to one account. `ignored` are the policy's patterns."""
    paired = []
    for pair in matching.pairs:
        times = _times_on_both_sides(pair)
        account = PairedAccount(pair.run_entry, pair.after, times * _baseline_seconds(pair), pair=pair, times=times)
        added = added_by_work(matching, pair)
        account.charge({phase: times * seconds for phase, seconds in added.items()}, Cause.MORE_WORK)
        paired.append(account)

    new = charge_extras(matching, paired, _median_pace(matching), ignored)
    dropped = credit_gains(matching, paired, ignored)
    _cancel_false_gains(matching, paired)
    _charge_new_imports(matching, paired)
    move_charges_to_callees(paired)
    return Ledger(matching, paired, new, dropped)


def added_by_work(matching: Matching, pair: Pair) -> dict[str, float]:
    """Estimate the seconds that a pair's change in work adds to each phase, on the baseline's machine.

    A phase whose work cannot be compared is left out.
    """
    usable = matching.usable(pair)
    base_phases = dict(pair.before.phases.items())  # a compact baseline unpacks them at each look

    added = {}
    for phase, after in pair.after.phases.items():
        before = base_phases.get(phase)
        if before is not None:
            seconds = pricing.added_seconds(before, after, usable)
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


def _cancel_false_gains(matching: Matching, paired: list[PairedAccount]) -> None:
    """Take the credit away from what did less only because its test failed or skipped halfway."""
    for account in paired:
        if matching.was_cut_short(account.pair) and account.added_seconds < 0:
            account.by_phase, account.by_cause, account.dropped = {}, {}, []


def _baseline_seconds(pair: Pair) -> float:
    """Return the baseline's time for those of its phases that the run could be expected to have."""
    if not pair.may_lack_phases:
        return pair.before.steady_seconds
    return sum(cost.steady_seconds for phase, cost in pair.before.phases.items() if phase in pair.after.phases)


def _median_pace(matching: Matching) -> float | None:
    """Return the baseline's usual pace, or None if it has none that the run's can be set against."""
    if not matching.extras or not matching.comparable.cpu_time:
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
