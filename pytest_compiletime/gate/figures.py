"""Part of stage 5: the figures behind a verdict, kept with it so that a report can be written without the baseline."""

from __future__ import annotations

from collections import defaultdict

from pytest_compiletime.gate.attribute.accounts import Ledger, PairedAccount
from pytest_compiletime.gate.rules.totals import sum_phases
from pytest_compiletime.model.phases import PHASES
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import CostChange

# These are stored for every kernel of every run, so they are kept small. Seconds are rounded to ten microseconds, and
# a change by phase is kept only for a kernel that moved by at least this share of its time.
_DIGITS = 5
_MOVED = 0.01


def by_entry(ledger: Ledger) -> dict[str, CostChange]:
    """Return the change of each kernel and build that both sides have, summed over its members."""
    accounts_by_id: dict[str, list[PairedAccount]] = defaultdict(list)
    for account in ledger.paired:
        if account.entry.scope is not Scope.STARTUP:
            accounts_by_id[account.entry.id].append(account)
    return {key: _entry_change(accounts) for key, accounts in accounts_by_id.items()}


def by_phase(ledger: Ledger) -> dict[str, CostChange]:
    """Return the change of each phase, summed over the kernels that both sides have."""
    sums = sum_phases([account for account in ledger.paired if account.entry.scope is Scope.KERNEL])
    changes = {}
    for phase in PHASES:
        if phase in sums.before or phase in sums.after or phase in sums.added:
            changes[phase] = CostChange(sums.before[phase], sums.after[phase], sums.added[phase], 0.0, {})
    return changes


def _entry_change(accounts: list[PairedAccount]) -> CostChange:
    before = after = added = steady_before = 0.0
    for account in accounts:
        before += account.pair.before.seconds
        after += account.pair.after.seconds
        added += account.added_seconds
        steady_before += account.baseline_seconds
    phases = {}
    if abs(added) >= _MOVED * steady_before:
        phases = {phase: round(seconds, _DIGITS) for phase, seconds in accounts[-1].by_phase.items()}
    return CostChange(
        before=round(before, _DIGITS),
        after=round(after, _DIGITS),
        added=round(added, _DIGITS),
        steady_before=round(steady_before, _DIGITS),
        phases=phases,
    )
