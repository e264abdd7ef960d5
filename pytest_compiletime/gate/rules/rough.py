"""The rough rule: work that varies from run to run must not fail the run while the clock contradicts it.

Such a finding is a suspect until a fresh run has measured it again. docs/time.md has the reasoning.
"""

from __future__ import annotations

from collections.abc import Sequence

from pytest_compiletime.gate.attribute.accounts import Ledger
from pytest_compiletime.gate.attribute.charges import added_by_work
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.rules import margins
from pytest_compiletime.gate.rules.order import was_cold
from pytest_compiletime.gate.setups import Time
from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Cause, Finding, Status

# Noise can explain a gap between estimate and clock as wide as the time rule's margin for a total. After an upgrade of
# the compiler, the clock must show a slowdown of this part of that margin.
_UPGRADE_PART = 0.5


def check(findings: Sequence[Finding], ledger: Ledger, fresh_ledgers: Sequence[Ledger]) -> list[Finding]:
    """Return the findings, with each that the clock contradicts made a suspect, or after a fresh run a notice."""
    return [_judged(finding, ledger.matching, fresh_ledgers) for finding in findings]


def _judged(finding: Finding, matching: Matching, fresh_ledgers: Sequence[Ledger]) -> Finding:
    if finding.status is not Status.REGRESSED or finding.cause is not Cause.MORE_WORK:
        return finding
    pairs = _timed_pairs(finding, matching)
    if not pairs:
        return finding
    # Another version of a compiler may allocate more for the same time, so one slow reading proves too little.
    is_upgrade = any(map(matching.has_upgraded_compiler, pairs))
    agrees, change = _clock(finding, pairs, matching, is_upgrade)
    if agrees and not is_upgrade:
        return finding

    for fresh in fresh_ledgers:
        again = _timed_pairs(finding, fresh.matching)
        members = [pair.after for pair in again]
        if again and was_cold(members, [pair.before for pair in again], members):
            agrees_again, fresh_change = _clock(finding, again, fresh.matching, is_upgrade)
            if agrees_again and (agrees or not is_upgrade):
                return finding
            text = f"the clock does not bear that out: {change:+.0%}, and {fresh_change:+.0%} in a fresh process"
            return finding._replace(status=Status.NOTICE, details=[*finding.details, facts.Message(text)])
    text = "the compiler's version has changed" if agrees else f"the clock shows only {change:+.0%}"
    return finding._replace(status=Status.INCONCLUSIVE, details=[*finding.details, facts.Message(text)])


def _timed_pairs(finding: Finding, matching: Matching) -> list[Pair]:
    pairs = [pair for key in finding.entries for pair in matching.rough_pairs.get(key, ())]
    return [pair for pair in pairs if matching.usable(pair).time is Time.DIRECTLY]


def _clock(finding: Finding, pairs: Sequence[Pair], matching: Matching, is_upgrade: bool) -> tuple[bool, float]:
    """Say whether the clock bears an estimate out, and return the change that it shows."""
    before = sum(pair.before.steady_seconds for pair in pairs)
    if not before:
        return True, 0.0
    estimated = before + sum(sum(added_by_work(matching, pair).values()) for pair in pairs)
    # A faster machine must not hide a slowdown. A slower one only leaves the count to decide.
    measured = sum(pair.after.steady_seconds * max(1.0, pair.before.pace / pair.after.pace) for pair in pairs)
    change = measured / before - 1
    noise = margins.MARGINS[Scope.SUITE] * margins.widening_for_one(matching, pairs[0])
    if is_upgrade:
        return change > max(finding.limit or 0.0, _UPGRADE_PART * noise), change
    return change > (finding.limit or 0.0) or measured * (1 + noise) >= estimated, change
