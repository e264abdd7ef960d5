"""Part of stage 5: accounts for the baseline's compile time. Each second was compared, or has a reason why not.

What was deleted, and what the selection or the user's patterns leave out, is no part of the sum.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.gate.attribute.accounts import Ledger
from pytest_compiletime.gate.match.missing import GAP_OF_FATE, DrawnFunctions, why_missing
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.pricing import has_usable_work
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.selection import Fate
from pytest_compiletime.gate.setups import Time
from pytest_compiletime.model.facts import Gap, GapCause
from pytest_compiletime.model.snapshots import Entry, Member, Scope
from pytest_compiletime.model.verdicts import Basis

# A pass needs this share. A few skipped tests should not take the verdict away, and many should.
NEEDED = 0.9


class Share(NamedTuple):
    """The share of the baseline's compile time that was compared, and the rest by cause, the largest first."""

    compared: float
    gaps: Sequence[Gap]
    unreached: Sequence[str] = ()  # the names of all that was not reached though its test ran, the largest first


class _Sums:
    """The seconds that were compared, and those that were not, by cause and example."""

    def __init__(self) -> None:
        self.compared = 0.0
        self.missed: dict[GapCause, dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def miss(self, cause: GapCause, example: str, seconds: float) -> None:
        if seconds > 0:
            self.missed[cause][example] += seconds

    def as_share(self, has_pairs: bool) -> Share:
        total = self.compared + sum(sum(examples.values()) for examples in self.missed.values())
        if not total:  # all that both sides have is ignored, or there is no such thing
            return Share(float(has_pairs), [])
        gaps = []
        for cause, examples in self.missed.items():
            [(example, _)] = Counter(examples).most_common(1)
            gaps.append(Gap(cause, sum(examples.values()) / total, example))
        unreached = [name for name, _ in Counter(self.missed.get(GapCause.NOT_REACHED, {})).most_common()]
        return Share(self.compared / total, sorted(gaps, key=lambda gap: -gap.share), unreached)


def account_for_baseline(ledger: Ledger, limits: GateLimits) -> Share:
    """Return how much of the baseline the run has compared, of all that its selection should have reached."""
    matching = ledger.matching
    sums = _Sums()
    seen = set()  # the baseline's members, by id()
    for account in ledger.paired:
        pair = account.pair
        if pair.key not in seen and account.entry.scope is not Scope.STARTUP and not limits.leaves_out(account):
            _add_pair(sums, matching, pair, limits.policy.basis)
        seen.add(pair.key)
    for pair in matching.cache_mismatches:
        if pair.key not in seen:
            sums.miss(GapCause.CACHE, pair.base_entry.name, pair.before.steady_seconds)
        seen.add(pair.key)

    drawn = DrawnFunctions(matching)
    for entry in matching.base.entries.values():
        for member in entry.members:
            if id(member) in seen or entry.scope is Scope.STARTUP or limits.leaves_out_entry(entry, member.test):
                continue
            if entry.id in matching.unreached and limits.leaves_out_entry(matching.unreached[entry.id], member.test):
                continue
            cause = why_missing(matching, entry, member)
            if cause is None and matching.tests.fate(member) is Fate.DREW_AGAIN:
                cause = drawn.why_unchecked(entry, member)
            if cause is not None:
                sums.miss(cause, _example(matching, cause, entry, member), member.steady_seconds)
    return sums.as_share(has_pairs=any(pair.run_entry.scope is not Scope.STARTUP for pair in matching.pairs))


def _add_pair(sums: _Sums, matching: Matching, pair: Pair, basis: Sequence[Basis]) -> None:
    seconds = pair.before.steady_seconds
    if matching.was_cut_short(pair):
        test = pair.after.test or ""
        sums.miss(GAP_OF_FATE.get(matching.tests.fate_of_test(test), GapCause.STOPPED_EARLY), test, seconds)
        return
    usable = matching.usable(pair)
    by_time = Basis.TIME in basis and usable.time is Time.DIRECTLY
    if usable.obstacle is None or by_time or list(basis) == [Basis.COUNT]:
        sums.compared += seconds
        return
    for cost in pair.before.phases.values():
        if Basis.WORK in basis and has_usable_work(cost, usable):
            sums.compared += cost.steady_seconds
        else:
            sums.miss(usable.obstacle, pair.base_entry.name, cost.steady_seconds)


def _example(matching: Matching, cause: GapCause, entry: Entry, member: Member) -> str:
    if cause is GapCause.JIT_DISABLED:
        return matching.run.info.environment.disabled[entry.compiler or ""]
    if cause is GapCause.NOT_REACHED:
        return matching.unreached[entry.id].name
    if cause is GapCause.DRAWN:
        return entry.name
    return member.test or member.collector or entry.name
