"""Part of stage 5: says whether a baseline has fallen so far behind its suite that it lets regressions through."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pytest_compiletime.gate.attribute.accounts import Ledger
from pytest_compiletime.gate.attribute.totals import seconds_of
from pytest_compiletime.gate.match.result import Matching
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.tolerance import Net
from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Entry, Member, Scope

# The share of a suite's compile time that may go ungated before its baseline is stale.
_MOST_UNGATED = 0.1


def check(ledger: Ledger, net: Net, limits: GateLimits) -> list[facts.Note]:
    """Return why the baseline is stale. Shares are of the whole suite, so that a few tests do not speak for all."""
    matching = ledger.matching
    if not matching.run.info.succeeded:
        return []
    doubtful = [each for each in ledger.dropped if not matching.tests.shows_drop(each.member.test)]
    gain = sum(each.added_seconds for each in doubtful if not limits.leaves_out(each)) - net.seconds
    ungated = _ungated_seconds(matching, limits)
    if max(ungated, gain) <= limits.policy.min_delta:
        return []
    not_run = [entry for key, entry in matching.base.entries.items() if key not in matching.run.entries]
    unreached = _sum_seconds([entry for entry in not_run if entry.id not in matching.vanished], limits)

    found: list[facts.Note] = []
    before = net.baseline_seconds + unreached
    if before and limits.policy.is_exceeded(gain, before, limits.policy.threshold):
        found.append(facts.StaleByGains(gain / before))
    now = _sum_seconds(matching.run.entries.values(), limits) + unreached
    if ungated > limits.policy.min_delta and ungated >= _MOST_UNGATED * now > 0:
        found.append(facts.StaleByNewTests(ungated / now))
    return found


def _ungated_seconds(matching: Matching, limits: GateLimits) -> float:
    seconds = _sum_seconds(matching.appeared, limits)
    outdated = [(pair.run_entry, pair.after) for pair in matching.pairs if pair.outdated]
    for entry, member in (*outdated, *_closures_of_new_tests(matching)):
        if not limits.leaves_out_entry(entry, member.test):
            seconds += member.steady_seconds
    return seconds


def _closures_of_new_tests(matching: Matching) -> Iterator[tuple[Entry, Member]]:
    """Yield what new tests compile under an id that the baseline has for other code, such as that of a lambda."""
    if not matching.tests.has_new_tests:
        return
    paired = {id(pair.after) for pair in matching.pairs}
    for key, entry in matching.run.entries.items():
        if key in matching.base.entries and entry.scope is Scope.KERNEL:
            codes = {member.code for member in matching.base.entries[key].members}
            for member in entry.members:
                is_new = matching.tests.is_new(member) and member.test not in matching.tests.drawing
                if is_new and member.code not in codes and id(member) not in paired:
                    yield entry, member


def _sum_seconds(entries: Iterable[Entry], limits: GateLimits) -> float:
    seconds = 0.0
    for entry in entries:
        if entry.scope is not Scope.STARTUP and not limits.leaves_out_entry(entry, entry.members[0].test):
            seconds += seconds_of(entry)
    return seconds
