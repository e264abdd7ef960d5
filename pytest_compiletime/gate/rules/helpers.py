"""Gives the finding of a compiler's own helper to the user's function that pulled the helper in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from pytest_compiletime.gate.attribute.accounts import Ledger, PairedAccount
from pytest_compiletime.gate.rules.findings import finding_for
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.model import facts
from pytest_compiletime.model.verdicts import Finding, Measured
from pytest_compiletime.model.words import HELPERS

_INCLUDES = facts.Message(f"includes the change in {HELPERS} that it needs")


def fold(findings: Sequence[Finding], ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Return the findings, with that of each helper added to its user's. This changes no status, and so no verdict."""
    if not any(finding.internal for finding in findings):
        return list(findings)
    accounts = {account.entry.id: account for account in ledger.paired}
    result = [finding for finding in findings if not finding.internal]
    positions = {(finding.kernel_id, finding.status): at for at, finding in enumerate(result)}
    for finding in (each for each in findings if each.internal):
        user = _user_of(finding.kernel_id or "", accounts)
        if user is None or limits.leaves_out(user):
            result.append(finding)
            continue
        key = user.entry.id, finding.status
        if key not in positions:
            positions[key] = len(result)
            own = finding_for(user, finding.cause, limits.threshold(user), ledger)
            # Its own change is within its limit, or has a finding with another status.
            result.append(_without_figures(own, finding))
        result[positions[key]] = _joined(result[positions[key]], finding)
    return result


def _user_of(helper: str, accounts: Mapping[str, PairedAccount]) -> PairedAccount | None:
    """Return the account of the nearest caller that is the user's own."""
    visited = set()  # kernels can call each other
    account = accounts.get(helper)
    while account is not None and account.entry.internal and account.entry.id not in visited:
        visited.add(account.entry.id)
        account = accounts.get(account.member.parent or "")
    return None if account is None or account.entry.internal else account


def _without_figures(own: Finding, helper: Finding) -> Finding:
    """Return a function's finding with only its name, place and details, and with a helper's kind and reasons."""
    details = [*own.details, *(each for each in helper.details if isinstance(each, facts.Message))]
    blank = own._replace(baseline_seconds=0.0, seconds=0.0, added_seconds=0.0, change=None, phases={}, details=details)
    return blank._replace(status=helper.status, basis=helper.basis, phase=helper.phase, measured=Measured(0.0, 0.0))


def _joined(own: Finding, helper: Finding) -> Finding:
    added = own.added_seconds + helper.added_seconds
    relative_to = sum(each.added_seconds / each.change for each in (own, helper) if each.change)
    before = (own.baseline_seconds or 0.0) + (helper.baseline_seconds or 0.0)
    phases = Counter(own.phases)
    phases.update(helper.phases)
    measured = None
    if own.measured and helper.measured:
        measured = Measured(
            *((one or 0.0) + (other or 0.0) for one, other in zip(own.measured, helper.measured, strict=True))
        )
    return own._replace(
        baseline_seconds=before,
        seconds=(own.seconds or 0.0) + (helper.seconds or 0.0),
        estimated_seconds=max(0.0, before + added),
        added_seconds=added,
        change=added / relative_to if relative_to else None,
        phases=dict(phases),
        details=own.details if _INCLUDES in own.details else [*own.details, _INCLUDES],
        entries=sorted({*own.entries, *helper.entries}),
        measured=measured,
    )
