"""Opens an account for each pair, and charges changed work, new compilations and vanished ones."""

from __future__ import annotations

import statistics
from collections import defaultdict

from pytest_compiletime.gate.attribute.accounts import Ledger, PairedAccount
from pytest_compiletime.gate.attribute.callers import move_charges_to_callees
from pytest_compiletime.gate.attribute.extras import charge_extras
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.pricing import max_unit_price, seconds_at_pace, unit_price
from pytest_compiletime.model.phases import IMPORT_PASS_PREFIX
from pytest_compiletime.model.snapshots import Scope, Snapshot
from pytest_compiletime.model.verdicts import Cause


def attribute(matching: Matching) -> Ledger:
    """Charge every difference between the two sides to one account."""
    paired = []
    for pair in matching.pairs:
        account = PairedAccount(pair.run_entry, pair.after, _baseline_seconds(pair), pair=pair)
        account.charge(added_by_work(matching, pair), Cause.MORE_WORK)
        paired.append(account)

    base_pace = _median_pace(matching.base)
    new = charge_extras(matching, paired, base_pace)
    _credit_vanished(matching, paired, base_pace)
    _charge_new_imports(matching, paired)
    move_charges_to_callees(paired)
    return Ledger(matching, paired, new, _signatures(matching))


def added_by_work(matching: Matching, pair: Pair) -> dict[str, float]:
    """Estimate the seconds that a pair's change in work adds to each phase, on the baseline's machine.

    A phase whose work cannot be compared is left out.
    """
    if not matching.comparable.sources_and_sizes or pair.before.inherited != pair.after.inherited:
        return {}
    allocations_comparable = matching.allocations_comparable(pair)
    base_phases = dict(pair.before.phases.items())  # a compact baseline unpacks them at each look

    added = {}
    for phase, after in pair.after.phases.items():
        if not after.work or not (after.native or allocations_comparable):
            continue
        before = base_phases.get(phase)
        if before is None:
            if pair.run_entry.scope is not Scope.STARTUP:  # see `_charge_new_imports`
                measured = after.busy_seconds * pair.before.pace / pair.after.pace
                added[phase] = min(measured, after.work * max_unit_price(after))
        elif before.work and before.native == after.native:
            added[phase] = (after.work - before.work) * unit_price(before)

    if allocations_comparable and not pair.may_lack_phases:
        for phase, before in base_phases.items():
            if phase not in pair.after.phases and before.work:
                added[phase] = -min(before.busy_seconds, before.work * max_unit_price(before))
    return added


def _baseline_seconds(pair: Pair) -> float:
    """Return the baseline's time for those of its phases that the run could be expected to have."""
    if not pair.may_lack_phases:
        return pair.before.steady_seconds
    return sum(cost.steady_seconds for phase, cost in pair.before.phases.items() if phase in pair.after.phases)


def _median_pace(snapshot: Snapshot) -> float | None:
    paces = [member.pace for entry in snapshot.entries.values() for member in entry.members]
    if not paces:
        return None
    return statistics.median(paces)


def _credit_vanished(matching: Matching, paired: list[PairedAccount], base_pace: float | None) -> None:
    """Credit each kernel with the callees and helpers that it no longer pulls in."""
    vanished = matching.vanished
    # With several members, it is not known which of them was the caller.
    callers = {each.pair.base_entry.id: each for each in paired if len(each.pair.base_entry.members) == 1}
    for entry in vanished.values():
        member = entry.members[0]
        parent = member.parent
        visited = {entry.id}  # kernels can call each other
        while parent in vanished and parent not in visited:
            visited.add(parent)
            parent = vanished[parent].members[0].parent
        caller = callers.get(parent or "")
        if caller is None or caller.member.loaded:
            continue
        saved = seconds_at_pace(member, base_pace or member.pace)
        caller.dropped.append(entry)
        caller.charge({phase: -seconds for phase, seconds in saved.items()}, Cause.NEW_KERNEL)


def _charge_new_imports(matching: Matching, paired: list[PairedAccount]) -> None:
    """Charge `startup` with each lazily imported package that the baseline never loaded."""
    known_modules = matching.tests.base_modules
    if not known_modules or matching.tests.has_new_tests:  # a new test may be what needs the package
        return
    for account in paired:
        if account.entry.scope is not Scope.STARTUP:
            continue
        for name, seconds in seconds_at_pace(account.member, account.pair.before.pace).items():
            if not name.startswith(IMPORT_PASS_PREFIX):
                continue
            package = name.removeprefix(IMPORT_PASS_PREFIX).partition(".")[0]
            # Whether a known package is imported lazily or by a test follows the order of the tests.
            if package not in known_modules:
                account.charge({name: seconds}, Cause.MORE_WORK)


def _signatures(matching: Matching) -> dict[str, list[str]]:
    signatures = defaultdict(list)
    if matching.extras:
        for entry in matching.base.entries.values():
            signatures[entry.name].append(entry.signature)
    return signatures
