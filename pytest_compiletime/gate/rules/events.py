"""The events rule: a new graph break, or a function that the compiler has given up on, is a regression at any cost.

Either can make compiling cheaper, since less is compiled. So this rule's finding takes the place of the function's
other findings, its gains included.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_compiletime.gate.attribute.accounts import Ledger
from pytest_compiletime.gate.match.result import Matching
from pytest_compiletime.gate.rules.findings import located
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.tolerance import Tolerance, tolerated
from pytest_compiletime.model import facts
from pytest_compiletime.model.events import Event, EventKind, of_kind
from pytest_compiletime.model.snapshots import Entry, Member, Scope
from pytest_compiletime.model.verdicts import Basis, BlamedLine, Cause, Finding, LineRole, Measured, Status
from pytest_compiletime.model.words import plural, two_of

_Place = tuple[str, int, str]  # a file and a line, which hold for one side only, and the reason for a break there
_Kind = tuple[str, str]  # a break's reason and its line's text, which stay the same when the line moves


class _Compiled(NamedTuple):
    entry: Entry
    member: Member


@dataclass
class _Function:
    """What both sides have of one function."""

    known: list[Member] = field(default_factory=list)  # all of the baseline's
    expected: list[Member] = field(default_factory=list)  # those of them that this run should have reached
    compiled: list[_Compiled] = field(default_factory=list)  # the run's, as far as they are gated


def check(findings: Sequence[Finding], ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Return the findings by work and count, with one for each function that has new events in place of its own."""
    matching = ledger.matching
    if not any(member.events for entry in matching.run.entries.values() for member in entry.members):
        return list(findings)
    functions = _by_function(matching)
    anywhere = _breaks(member for entry in matching.base.entries.values() for member in entry.members)

    result = list(findings)
    # A break in a callee shows in its callers too, and counts for the first. Known functions that can fail go first.
    claimed: set[_Place] = set()
    for name in sorted(functions, key=lambda name: (limits.tolerates(name), not functions[name].known)):
        function = functions[name]
        members = [each.member for each in function.compiled]
        own = _breaks(members)
        expected = _breaks(function.expected)
        added = _beyond(own, _breaks(function.known) if function.known else anywhere)
        new = [event for event in added if _place(event) not in claimed]
        claimed.update(own)
        details: list[facts.Detail] = []
        if len(added) <= len(_beyond(expected, own)):  # their lines were only edited
            new = []
        if new:
            reasons = two_of([each.reason for each in new])
            details.append(facts.Message(f"from {plural(len(expected), 'graph break')} to {len(own):,}: {reasons}"))
        fallbacks = [] if _fallbacks(function.known) else _fallbacks(members)
        if fallbacks:
            details.append(facts.FellBack(fallbacks[0].reason))
        if details:
            event = (*new, *fallbacks)[0]
            compiled = sorted(function.compiled, key=lambda each: event not in each.member.events)
            result = _with_finding(result, compiled, details, new, ledger, limits)
    return result


def _by_function(matching: Matching) -> dict[str, _Function]:
    """Return each function that the run has, and that is gated."""
    functions: dict[str, _Function] = defaultdict(_Function)
    entries: dict[str, list[_Compiled]] = defaultdict(list)
    for pair in matching.pairs:
        functions[pair.run_entry.name].known.append(pair.before)  # it may have had another name
        functions[pair.run_entry.name].expected.append(pair.before)
        entries[pair.run_entry.id].append(_Compiled(pair.run_entry, pair.after))
    for extra in matching.extras:
        entries[extra.entry.id].append(_Compiled(extra.entry, extra.member))
    for gated in entries.values():
        entry = gated[0].entry
        # A member has the events of all compilations that are like it, among which those of new tests are not gated.
        of_old_tests = [each.member for each in entry.occurrences if not matching.tests.is_new(each.member)]
        functions[entry.name].compiled += [_Compiled(entry, member) for member in of_old_tests] or gated
    for key, entry in matching.base.entries.items():
        if entry.name in functions:
            functions[entry.name].known += entry.members
            if key in matching.vanished:
                functions[entry.name].expected += entry.members
    return functions


def _place(event: Event) -> _Place:
    return event.file, event.line, event.reason


def _breaks(members: Iterable[Member]) -> dict[_Place, Event]:
    found = {}
    for member in members:
        for event in of_kind(member.events, EventKind.GRAPH_BREAK):
            found[_place(event)] = event
    return found


def _beyond(breaks: Mapping[_Place, Event], others: Mapping[_Place, Event]) -> list[Event]:
    """Return the breaks that are left when each of the `others` has explained one of its own kind."""
    spare: Counter[_Kind] = Counter((event.reason, event.source) for event in others.values())
    left = []
    for place in sorted(breaks, key=lambda place: (place not in others, place)):
        kind = breaks[place].reason, breaks[place].source
        spare[kind] -= 1
        if spare[kind] < 0:
            left.append(breaks[place])
    return left


def _fallbacks(members: Iterable[Member]) -> list[Event]:
    return [event for member in members for event in of_kind(member.events, EventKind.FALLBACK)]


def _with_finding(
    findings: Sequence[Finding],
    compiled: Sequence[_Compiled],
    details: list[facts.Detail],
    new_breaks: Sequence[Event],
    ledger: Ledger,
    limits: GateLimits,
) -> list[Finding]:
    """Return the findings with one for a function's events, in place of those that the function had."""
    entry, member = compiled[0]
    is_ignored = limits.leaves_out_entry(entry, *(each.member.test for each in compiled))
    if is_ignored and not limits.tolerates(entry.name):  # a marker hides it
        return list(findings)
    accounts = [each for each in (*ledger.paired, *ledger.new, *ledger.dropped) if each.entry.name == entry.name]
    added = sum(account.added_seconds for account in accounts)
    base_members = [each.pair.before for each in ledger.paired if each.entry.name == entry.name]
    baseline_seconds = sum(each.seconds for each in base_members)
    steady_before = sum(each.steady_seconds for each in base_members)
    entries = {each.entry.id for each in compiled}
    entries.update(key for key, each in ledger.matching.base.entries.items() if each.name == entry.name)

    kept = []
    can_fail = Basis.COUNT in limits.policy.basis  # if not, this finding must not hide one that can
    for other in findings:
        if can_fail and other.scope is Scope.KERNEL and other.name == entry.name:
            entries.update(other.entries)
            if other.cause is Cause.RECOMPILED:
                details += [each for each in other.details if isinstance(each, facts.Recompiled | facts.GuardFailed)]
        else:
            kept.append(other)
    share = max(0.0, added) / max(1, len(new_breaks))
    finding = Finding(
        scope=Scope.KERNEL,
        name=entry.name,
        status=Status.REGRESSED,
        basis=Basis.COUNT,
        cause=Cause.FALLBACK if any(isinstance(each, facts.FellBack) for each in details) else Cause.GRAPH_BREAK,
        baseline_seconds=baseline_seconds,
        seconds=sum(each.member.seconds for each in compiled),
        estimated_seconds=max(0.0, baseline_seconds + added),
        added_seconds=added,
        details=details,
        entries=sorted(entries),
        lines=tuple(BlamedLine(each.file, each.line, each.source, share, LineRole.BREAK) for each in new_breaks),
        measured=Measured(steady_before, sum(each.member.steady_seconds for each in compiled)),
    )
    finding = located(finding, entry, member.test)
    return [*kept, tolerated(finding, Tolerance.IGNORE) if is_ignored else finding]
