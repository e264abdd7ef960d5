"""The work rule: a kernel or build that both sides have must not cost more, with all that it pulls in."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_compiletime.gate.attribute.accounts import Account, Ledger, PairedAccount
from pytest_compiletime.gate.rules.findings import basis_of, finding_for, moved_most
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.tolerance import Tolerance, tolerated
from pytest_compiletime.model.verdicts import Basis, Cause, Finding


def check(ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Return a finding for each paired account that moved by more than its limit."""
    moved = [account for account in ledger.paired if moved_past_limit(account, limits)]
    return findings_of(moved, ledger, limits)


def _is_reshaped(account: PairedAccount) -> bool:
    """Say whether this is an eager operation on another shape. As for an added one, only the total of those counts."""
    pair = account.pair
    return account.entry.internal and pair.after.parent is None and pair.base_entry.id != pair.run_entry.id


def moved_past_limit(account: Account, limits: GateLimits) -> bool:
    """Say whether an account grew or shrank by more than its limit."""
    if isinstance(account, PairedAccount) and _is_reshaped(account):
        return False
    return limits.policy.is_exceeded(abs(account.added_seconds), account.baseline_seconds, limits.threshold(account))


def findings_of(accounts: Iterable[Account], ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Describe accounts that are past their limits. A marker hides one, and the policy's patterns tolerate one."""
    findings = []
    for account in accounts:
        finding = finding_for(account, _cause_to_blame(account, limits), limits.threshold(account), ledger)
        if not limits.leaves_out(account):
            findings.append(finding)
        elif limits.tolerates(account.entry.name) and account.added_seconds > 0:
            findings.append(tolerated(finding, Tolerance.IGNORE))
    return findings


def _cause_to_blame(account: Account, limits: GateLimits) -> Cause:
    """Return an account's largest cause. If the basis allows only work or only counts, that kind is judged alone."""
    added = account.added_seconds
    allowed = [basis for basis in (Basis.WORK, Basis.COUNT) if basis in limits.policy.basis]
    causes = account.by_cause
    if added > 0 and len(allowed) == 1:
        by_count = sum(seconds for cause, seconds in causes.items() if basis_of(cause) is Basis.COUNT)
        seconds = by_count if Basis.COUNT in allowed else added - by_count
        fails = limits.policy.is_exceeded(seconds, account.baseline_seconds, limits.threshold(account))
        causes = {cause: each for cause, each in causes.items() if (basis_of(cause) in allowed) == fails} or causes
    cause = moved_most(causes, added)
    assert cause is not None
    return cause
