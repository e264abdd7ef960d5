"""The rough rule: work that varies from run to run fails the run only if the clock and a fresh run allow that.

docs/reference/time.md has the reasoning.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.gate.attribute.accounts import Ledger
from pytest_compiletime.gate.attribute.charges import added_by_work
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.pricing import is_mostly_native
from pytest_compiletime.gate.rules import margins
from pytest_compiletime.gate.rules.order import was_cold
from pytest_compiletime.gate.setups import Time
from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Cause, Finding, Status

# Noise can explain a gap between estimate and clock as wide as the time rule's margin for a total. After an upgrade of
# the compiler, the clock must show a slowdown of this part of that margin.
_UPGRADE_PART = 0.5
# Growth in native threads is measured again unless it is this many times their margin.
_CLEAR_OF_MARGIN = 2


class _Figures(NamedTuple):
    """The seconds of some pairs in the baseline, and what their work and the clock say that the run adds."""

    before: float
    estimated: float
    measured: float
    noise: float  # a share of the time

    @property
    def change(self) -> float:
        return self.measured / self.before


def check(findings: Sequence[Finding], ledger: Ledger, fresh_ledgers: Sequence[Ledger]) -> list[Finding]:
    """Return the findings, with each doubtful one made a suspect, or a notice once it has been refuted."""
    return [_judged(finding, ledger.matching, fresh_ledgers) for finding in findings]


def _judged(finding: Finding, matching: Matching, fresh_ledgers: Sequence[Ledger]) -> Finding:
    if finding.status is not Status.REGRESSED or finding.cause is not Cause.MORE_WORK:
        return finding
    pairs = _timed_pairs(finding, matching)
    if not pairs:
        return finding
    # Another version of a compiler may allocate more in the same time, so the clock must agree in both runs.
    is_upgrade = any(map(matching.has_upgraded_compiler, pairs))
    figures = _figures(pairs, matching)
    if figures.estimated <= 0:  # the growth is in something else that the finding covers
        return finding
    objection = _objection(finding, figures, is_upgrade)
    if is_upgrade and objection:
        return _with_status(finding, Status.NOTICE, objection)
    doubt = "the compiler's version has changed" if is_upgrade else objection or _near_margin(pairs, figures, matching)
    if not doubt:
        return finding

    for fresh in fresh_ledgers:
        again = _timed_pairs(finding, fresh.matching)
        members = [pair.after for pair in again]
        if again and was_cold(members, [pair.before for pair in again], members):
            objection = _objection(finding, _figures(again, fresh.matching), is_upgrade)
            return _with_status(finding, Status.NOTICE, f"in a fresh process, {objection}") if objection else finding
    return _with_status(finding, Status.INCONCLUSIVE, doubt)


def _with_status(finding: Finding, status: Status, why: str) -> Finding:
    return finding._replace(status=status, details=[*finding.details, facts.Message(why)])


def _timed_pairs(finding: Finding, matching: Matching) -> list[Pair]:
    pairs = [pair for key in finding.entries for pair in matching.rough_pairs.get(key, ())]
    return [pair for pair in pairs if matching.usable(pair).time is Time.DIRECTLY and pair.before.steady_seconds]


def _figures(pairs: Sequence[Pair], matching: Matching) -> _Figures:
    before = sum(pair.before.steady_seconds for pair in pairs)
    estimated = sum(sum(added_by_work(matching, pair).values()) for pair in pairs)
    # A faster machine must not hide a slowdown. A slower one only leaves the count to decide.
    after = sum(pair.after.steady_seconds * max(1.0, pair.before.pace / pair.after.pace) for pair in pairs)
    noise = margins.MARGINS[Scope.SUITE] * margins.widening_for_one(matching, pairs[0])
    return _Figures(before, estimated, after - before, noise)


def _objection(finding: Finding, figures: _Figures, is_upgrade: bool) -> str:
    """Say what speaks against a finding in one run, if anything does."""
    if figures.estimated <= 0:
        return "its work is within the margin"
    limit = finding.limit or 0.0
    if is_upgrade:
        agrees = figures.change > max(limit, _UPGRADE_PART * figures.noise)
    else:
        is_within_noise = (1 + figures.change) * (1 + figures.noise) >= 1 + figures.estimated / figures.before
        agrees = figures.change > limit or is_within_noise
    return "" if agrees else f"the clock shows only {figures.change:+.0%}"


def _near_margin(pairs: Sequence[Pair], figures: _Figures, matching: Matching) -> str:
    threaded = [pair for pair in pairs if any(map(is_mostly_native, pair.before.phases.values()))]
    if figures.estimated < _CLEAR_OF_MARGIN * sum(map(matching.allowance, threaded)):
        return "that is near the margin by which its work varies"
    return ""
