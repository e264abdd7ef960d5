"""The last rule: lets pass the regressions that the policy's patterns, basis or net threshold excuse."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pytest_compiletime.gate.attribute.accounts import Ledger
from pytest_compiletime.gate.attribute.totals import seconds_of, times_per_member
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.model.facts import Tolerance, Tolerated
from pytest_compiletime.model.verdicts import Basis, Finding, Policy, Status


class Net(NamedTuple):
    """The estimated change of the whole suite, and the baseline's time for the same part of it."""

    seconds: float
    baseline_seconds: float


def net_change(ledger: Ledger, limits: GateLimits, counted: Sequence[Finding], final: Sequence[Finding]) -> Net:
    """Add up all charges and gains, however small.

    `counted` are the findings by work and count, and `final` those that all rules have left. Their difference takes out
    what the order of the tests may explain, and puts in the slowdowns that fresh runs have confirmed.
    """
    seconds = _proven_seconds(final) - _proven_seconds(counted)
    baseline_seconds = 0.0
    for account in (*ledger.paired, *ledger.new, *ledger.dropped):
        if not limits.leaves_out(account):
            seconds += account.added_seconds
            gone = [entry for entry in account.dropped if entry.id in ledger.matching.vanished]
            baseline_seconds += sum(map(seconds_of, gone))
    for account in ledger.paired:
        if not limits.leaves_out(account):
            baseline_seconds += account.baseline_seconds * times_per_member(account.pair.base_entry)
    return Net(seconds, baseline_seconds)


def check(findings: Sequence[Finding], net: Net, policy: Policy) -> list[Finding]:
    """Return the findings, with those that may not fail the run marked as tolerated."""
    excused = []
    for finding in findings:
        if finding.status.blames and finding.basis not in policy.basis:
            finding = tolerated(finding, Tolerance.BASIS)
        excused.append(finding)
    if policy.net_threshold is None:
        return excused

    limit = policy.net_threshold * net.baseline_seconds
    in_doubt = sum(finding.added_seconds for finding in excused if finding.status is Status.INCONCLUSIVE)
    within_limit = set()
    if net.seconds <= limit:
        within_limit.add(Status.REGRESSED)
    if net.seconds + in_doubt <= limit:  # so measuring the suspects again could not change the verdict
        within_limit.add(Status.INCONCLUSIVE)
    return [tolerated(each, Tolerance.NET_THRESHOLD) if each.status in within_limit else each for each in excused]


def tolerated(finding: Finding, by: Tolerance) -> Finding:
    """Return a finding that no longer fails the run. A slow time that nothing has confirmed is only a notice."""
    unproven = finding.status is Status.INCONCLUSIVE and finding.basis is Basis.TIME
    status = Status.NOTICE if unproven else Status.TOLERATED
    return dataclasses.replace(finding, status=status, details=[*finding.details, Tolerated(by)])


def _proven_seconds(findings: Iterable[Finding]) -> float:
    return sum(each.added_seconds for each in findings if each.status in (Status.REGRESSED, Status.IMPROVED))
