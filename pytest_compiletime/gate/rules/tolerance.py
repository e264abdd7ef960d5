"""The last rule: lets pass the regressions that the policy's patterns, basis or net threshold excuse."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from pytest_compiletime.gate.attribute.accounts import Account, Ledger, PairedAccount, seconds_of, times_per_member
from pytest_compiletime.gate.match.result import Matching
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.model.facts import MeasuredInTurn, Message
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Basis, Cause, Finding, Policy, Status

_LONG_WAIT_SECONDS = 0.5


class Tolerance(StrEnum):
    """Why a regression does not fail the run."""

    IGNORE = "its name is among those to ignore"
    BASIS = "this kind of evidence is not in the basis"
    NET_THRESHOLD = "the whole suite is within the net threshold"


class Net(NamedTuple):
    """The estimated change of the whole suite, and the time that the suite would take without that change."""

    seconds: float
    baseline_seconds: float
    # What `seconds` is the sum of. A finding's seconds are put in with 1, and taken out with -1.
    accounts: Sequence[Account]
    corrections: Sequence[tuple[Finding, int]]


def net_change(ledger: Ledger, limits: GateLimits, counted: Sequence[Finding], final: Sequence[Finding]) -> Net:
    """Add up all charges and gains, however small.

    `counted` are the findings by work and count, and `final` those that all rules have left. Their difference takes out
    what the order of the tests may explain, and puts in the slowdowns that fresh runs have confirmed.
    """
    accounts = [each for each in (*ledger.paired, *ledger.new, *ledger.dropped) if not limits.leaves_out(each)]
    baseline_seconds = _unchanged_seconds(ledger.matching, accounts, limits)

    # The times of `ab` include what the work has added, which must not count twice.
    measured: set[str] = set()
    for finding in final:
        if finding.status is Status.REGRESSED and any(isinstance(each, MeasuredInTurn) for each in finding.details):
            if finding.scope is Scope.SUITE:
                return Net(finding.added_seconds, baseline_seconds, (), [(finding, 1)])
            measured.update(finding.entries)

    accounts = [account for account in accounts if account.entry.id not in measured]
    corrections = [(finding, 1) for finding in _proven_only_in(final, counted)]
    corrections += [(finding, -1) for finding in _proven_only_in(counted, final)]
    seconds = sum(account.added_seconds for account in accounts)
    seconds += sum(sign * finding.added_seconds for finding, sign in corrections)
    return Net(seconds, baseline_seconds, accounts, corrections)


def _unchanged_seconds(matching: Matching, accounts: Sequence[Account], limits: GateLimits) -> float:
    """Return the baseline's time for what the run has compared or dropped, plus that of the kernels of new tests."""
    seconds = 0.0
    for account in accounts:
        seconds += sum(seconds_of(entry) for entry in account.dropped if entry.id in matching.vanished)
        if isinstance(account, PairedAccount):
            seconds += account.baseline_seconds / account.times * times_per_member(account.pair.base_entry)
    # They are not gated, but they are part of the suite. Without them, an old baseline makes every change look larger.
    for entry in (*matching.appeared, *matching.drawn):
        if not limits.leaves_out_entry(entry, entry.members[0].test):
            seconds += seconds_of(entry)
    return seconds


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
    result = []
    for finding in excused:
        if finding.status in within_limit and _can_be_made_up_for(finding):
            finding = tolerated(finding, Tolerance.NET_THRESHOLD)
        result.append(finding)
    return result


def _can_be_made_up_for(finding: Finding) -> bool:
    """Say whether the rest of the suite can excuse a finding. It cannot for run time, or for what users wait for."""
    if finding.cause is Cause.FIRST_CALL:
        return not is_long_wait(finding.added_seconds, finding.baseline_seconds or 0.0)
    return not finding.cause.is_wait and finding.cause not in (Cause.GRAPH_BREAK, Cause.FALLBACK)


def is_long_wait(added_seconds: float, baseline_seconds: float) -> bool:
    """Say whether a first call has doubled, and has grown by enough for its caller to notice."""
    return added_seconds >= max(baseline_seconds, _LONG_WAIT_SECONDS)


def tolerated(finding: Finding, by: Tolerance) -> Finding:
    """Return a finding that no longer fails the run. A slow time that nothing has confirmed is only a notice."""
    unproven = finding.status is Status.INCONCLUSIVE and finding.basis is Basis.TIME
    status = Status.NOTICE if unproven else Status.TOLERATED
    return finding._replace(status=status, details=[*finding.details, Message(f"does not fail the run: {by}")])


def _proven_only_in(findings: Sequence[Finding], others: Sequence[Finding]) -> list[Finding]:
    """Return the regressions and improvements among `findings` that `others` do not have."""
    shared = set(map(id, others))
    proven = [each for each in findings if each.status in (Status.REGRESSED, Status.IMPROVED)]
    return [each for each in proven if id(each) not in shared]
