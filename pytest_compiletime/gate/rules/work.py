"""The work rule: a kernel or build that both sides have must not cost more, with all that it pulls in."""

from __future__ import annotations

from pytest_compiletime.gate.attribute.accounts import Account, Ledger
from pytest_compiletime.gate.rules.findings import finding_for
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.model.verdicts import Finding


def check(ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Return a finding for each paired account that moved by more than its limit."""
    findings = []
    for account in ledger.paired:
        if moved_past_limit(account, limits) and not limits.ignores(account):
            findings.append(finding_for(account, limits.threshold(account), ledger))
    return findings


def moved_past_limit(account: Account, limits: GateLimits) -> bool:
    """Say whether an account grew or shrank by more than its limit."""
    return limits.exceeded(abs(account.added_seconds), account.baseline_seconds, limits.threshold(account))
