"""The work rule: a kernel or build that both sides have must not cost more, with all that it pulls in."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_compiletime.gate.attribute.accounts import Account, Ledger
from pytest_compiletime.gate.rules.findings import finding_for
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.tolerance import tolerated
from pytest_compiletime.model.facts import Tolerance
from pytest_compiletime.model.verdicts import Finding


def check(ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Return a finding for each paired account that moved by more than its limit."""
    moved = []
    for account in ledger.paired:
        is_false_gain = account.added_seconds < 0 and ledger.matching.was_cut_short(account.pair)
        if moved_past_limit(account, limits) and not is_false_gain:
            moved.append(account)
    return findings_of(moved, ledger, limits)


def moved_past_limit(account: Account, limits: GateLimits) -> bool:
    """Say whether an account grew or shrank by more than its limit."""
    return limits.exceeded(abs(account.added_seconds), account.baseline_seconds, limits.threshold(account))


def findings_of(accounts: Iterable[Account], ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Describe accounts that are past their limits. A marker hides one, and the policy's patterns tolerate one."""
    findings = []
    for account in accounts:
        finding = finding_for(account, limits.threshold(account), ledger)
        if not limits.leaves_out(account):
            findings.append(finding)
        elif limits.tolerates(account.entry.name) and account.added_seconds > 0:
            findings.append(tolerated(finding, Tolerance.IGNORE))
    return findings
