"""The first-call rule: a function must not cost more in a fresh process, with all the callees and helpers it needs.

In a suite, only the first function that needs a helper pays for it. So the other rules miss a function that starts to
need what another has compiled already.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence

from pytest_compiletime.gate.alone import is_called, is_imported_with, package_of
from pytest_compiletime.gate.attribute.accounts import Ledger, PairedAccount
from pytest_compiletime.gate.attribute.needs import Change, Needs, Root
from pytest_compiletime.gate.rules.edits import edits_of
from pytest_compiletime.gate.rules.findings import callees_in_words, finding_alone, located
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.tolerance import is_long_wait
from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.verdicts import Cause, Finding, Status
from pytest_compiletime.model.words import duration


def check(findings: Sequence[Finding], counted: Sequence[Finding], ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Return the other rules' findings, and one for each first call whose change they do not explain.

    `counted` are the findings by work and count, before fresh runs have refuted any.
    """
    needs = Needs(ledger.matching)
    left_out = {account.entry.id for account in ledger.paired if limits.leaves_out(account)}
    refuted = _covered(counted, *Status) - _covered(findings, *Status)
    # A change that another finding covers is not told twice. But one that is tolerated may still make a long wait.
    failing = left_out | refuted | _covered(findings, Status.REGRESSED, Status.INCONCLUSIVE)
    tolerated = _covered(findings, Status.TOLERATED)
    improved = left_out | refuted | _covered(findings, Status.IMPROVED)

    result = list(findings)
    for account, whole in _changed_calls(needs, ledger, limits, left_out):
        if account.entry.id in failing:
            if whole.added <= 0:  # no gain: as after a new graph break, the rest of its work has moved to other kernels
                continue
            result = [_with_first_call(each, account, whole) for each in result]
        change = _change(needs, account, failing if whole.added > 0 else improved)
        is_long = is_long_wait(change.added, change.before)
        if whole.added > 0 and not is_long:
            change = _change(needs, account, failing | tolerated)
        if change.added * whole.added <= 0 or not _is_past_limits(change, account, limits):
            continue
        finding = _finding(account, change, needs, ledger, limits)
        if is_long:
            failing.update(finding.entries)
            result = _in_place_of_tolerated(finding, result)
        else:
            (tolerated if change.added > 0 else improved).update(finding.entries)
            result.append(finding)
    return result


def _changed_calls(
    needs: Needs, ledger: Ledger, limits: GateLimits, left_out: Collection[str]
) -> list[tuple[PairedAccount, Change]]:
    """Return the functions whose first call has moved past the limits, each before its callers."""
    reached = needs.reached_by_edits()
    changed = []
    for account in ledger.paired:
        pair = account.pair
        if account.entry.id not in reached or account.entry.id in left_out or not _is_called_on_both_sides(account):
            continue
        change = _change(needs, account, left_out)
        if _is_past_limits(change, account, limits):
            changed.append((change.before + max(0.0, change.added), pair.run_entry.id, account, change))
    changed.sort(key=lambda each: each[:2])
    return [(account, change) for *_, account, change in changed]


def _is_called_on_both_sides(account: PairedAccount) -> bool:
    """Say whether both sides have a first call. What has moved to or from an import is a matter for that rule."""
    old, new, before, after = account.pair
    if not is_called(new, after._replace(parent=None)) or not is_called(old, before._replace(parent=None)):
        return False
    return is_called(new, after) or is_called(old, before)


def _change(needs: Needs, account: PairedAccount, unchanged: Collection[str]) -> Change:
    pair = account.pair
    is_imported = functools.partial(is_imported_with, package=package_of(account.entry.name))
    return needs.change([Root(account.entry.id, pair.before, pair.after, pair)], is_imported, unchanged)


def _is_past_limits(change: Change, account: PairedAccount, limits: GateLimits) -> bool:
    return limits.policy.is_exceeded(abs(change.added), change.before, limits.threshold(account))


def _covered(findings: Sequence[Finding], *statuses: Status) -> set[str]:
    return {key for finding in findings if finding.status in statuses for key in finding.entries}


def _with_first_call(finding: Finding, account: PairedAccount, change: Change) -> Finding:
    """Add the first call to a function's own finding, if that has grown by more than the finding says."""
    if finding.kernel_id != account.entry.id or not is_long_wait(change.added - finding.added_seconds, change.before):
        return finding
    text = f"its first call in a fresh process: {duration(change.before)} -> {duration(change.before + change.added)}"
    return finding._replace(details=[*finding.details, facts.Message(text)])


def _in_place_of_tolerated(finding: Finding, others: Sequence[Finding]) -> list[Finding]:
    """Return the findings, with a long wait in place of the tolerated ones that are its cause."""
    entries = set(finding.entries)
    kept = []
    for other in others:
        if other.status is Status.TOLERATED and other.scope is Scope.KERNEL and other.kernel_id in finding.entries:
            entries.update(other.entries)
        else:
            kept.append(other)
    return [*kept, finding._replace(entries=sorted(entries))]


def _finding(account: PairedAccount, change: Change, needs: Needs, ledger: Ledger, limits: GateLimits) -> Finding:
    matching = ledger.matching
    # The kernels that both sides have stay as they are when this is accepted, unless they have changed themselves.
    one_sided = [key for key in change.gained if key not in matching.base.entries]
    one_sided += [key for key in change.lost if key in matching.vanished]
    finding = finding_alone(Scope.KERNEL, account.entry.name, Cause.FIRST_CALL, change, limits.threshold(account))
    finding = finding._replace(
        details=[*edits_of(account.pair, matching), *_what_it_needs(account, change, needs)],
        entries=needs.ids([account.entry.id, *change.edited, *one_sided]),
    )
    return located(finding, account.entry, account.member.test)


def _what_it_needs(account: PairedAccount, change: Change, needs: Needs) -> Iterator[facts.Detail]:
    def in_words(seconds: Mapping[str, float]) -> str:
        return callees_in_words([needs.entry(key) for key in sorted(seconds, key=lambda key: -seconds[key])])

    if change.gained:
        yield facts.Message(f"in a fresh process it now also compiles {in_words(change.gained)}")
    if change.lost:
        yield facts.Message(f"it no longer needs {in_words(change.lost)}")
    callees = [needs.entry(key) for key in sorted(change.edited)]
    callees = [entry for entry in callees if not entry.internal and entry.name != account.entry.name]
    if callees:
        yield facts.Message(f"it needs {callees_in_words(callees)}, which changed")
    yield from needs.upgrades_behind(change)
