"""Part of stage 5: the figures behind a verdict, kept with it so that a report can be written without the baseline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.gate import pricing
from pytest_compiletime.gate.attribute.accounts import Account, Ledger
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.tolerance import Net
from pytest_compiletime.model.changes import BUILDS, STARTUP, Changes, EntryChange, GoneKernel, Standing
from pytest_compiletime.model.snapshots import Entry, Member, Scope
from pytest_compiletime.model.verdicts import TOTAL_NAMES, Cause, Finding

# These are stored for every kernel of every run, so they are kept small. Seconds are rounded to a microsecond, and a
# change by phase is kept only for a kernel that moved by at least this share of its time.
_DIGITS = 6
_MOVED = 0.01
_PART_OF_SCOPE = {Scope.BUILD: BUILDS, Scope.STARTUP: STARTUP}


class _Part(NamedTuple):
    """Some of the baseline's time, by phase."""

    entry: Entry
    beside: str | None  # the id of the entry that it is shown with; None if the run has no counterpart to it
    seconds: Mapping[str, float]


def changes(ledger: Ledger, net: Net, limits: GateLimits) -> Changes:
    """Say what became of each kernel and build of either side, and divide the net change among them."""
    matching = ledger.matching
    entries = _standings(ledger, limits)
    before_by_phase: dict[str, float] = {}
    unreached = set()
    unreached_seconds = 0.0
    for part in _parts_of_baseline(ledger, entries):
        seconds = sum(part.seconds.values())
        if part.beside is not None:
            before = (entries[part.beside].before or 0.0) + seconds
            entries[part.beside] = entries[part.beside]._replace(before=round(before, _DIGITS))
        if part.entry.scope is Scope.KERNEL and part.beside is not None:
            _add(before_by_phase, part.seconds)
        elif part.entry.scope is Scope.KERNEL:
            unreached.add(part.entry.id)
            unreached_seconds += seconds
    # A kernel that the run has reached in part is counted with those that have a counterpart.
    unreached -= {pair.base_entry.id for pair in (*matching.pairs, *matching.cache_mismatches)}

    added_by_part = _divide_net_change(net, entries)
    return Changes(
        entries=entries,
        before=before_by_phase,
        added=added_by_part,
        unreached=len(unreached),
        unreached_seconds=unreached_seconds,
        suite_seconds=net.baseline_seconds,
    )


def _standings(ledger: Ledger, limits: GateLimits) -> dict[str, EntryChange]:
    """Return the standing of each entry, as yet without figures. Where several hold, the later one here wins."""
    matching = ledger.matching
    entries = {}
    for entry in (*matching.appeared, *matching.drawn):
        entries[entry.id] = EntryChange(Standing.UNGATED)
    for pair in matching.cache_mismatches:
        entries[pair.run_entry.id] = EntryChange(Standing.CACHE)

    accounts = (*ledger.paired, *ledger.new, *ledger.dropped)
    for account in accounts:
        is_ignored = limits.leaves_out(account)
        for extra in account.extras:
            standing = Standing.CACHE if extra.cause is Cause.CACHE_MISS else Standing.NEW
            entries[extra.entry.id] = EntryChange(Standing.IGNORED if is_ignored else standing)
        for entry in _gone(account, matching):
            function = account.entry.name if entry.internal else entry.name
            gone = GoneKernel(entry.name, entry.signature, entry.compiler, function)
            entries[entry.id] = EntryChange(Standing.IGNORED if is_ignored else Standing.GONE, gone=gone)

    for paired in ledger.paired:
        if paired.entry.scope is not Scope.STARTUP:
            change = _of_pair(paired.pair, matching)
            entries[paired.entry.id] = EntryChange(Standing.IGNORED) if limits.leaves_out(paired) else change
    return entries


def _gone(account: Account, matching: Matching) -> list[Entry]:
    return [entry for entry in account.dropped if entry.id not in matching.run.entries]


def _of_pair(pair: Pair, matching: Matching) -> EntryChange:
    usable = matching.usable(pair)
    if usable.sizes and usable.allocations:
        return EntryChange(Standing.COMPARED)
    before = dict(pair.before.phases.items())
    uncompared = []
    for phase, cost in pair.after.phases.items():
        if pricing.added_seconds(before.get(phase, cost), cost, usable) is None:
            uncompared.append(phase)
    standing = Standing.NO_WORK if len(uncompared) == len(pair.after.phases) else Standing.COMPARED
    return EntryChange(standing, uncompared=tuple(uncompared))


def _parts_of_baseline(ledger: Ledger, entries: Mapping[str, EntryChange]) -> Iterator[_Part]:
    """Yield all of the baseline's time. It keeps one time for a member, which stands for each of its compilations."""
    matching = ledger.matching
    # Members are not hashable, so they go by their id().
    pairs = {id(pair.before): pair for pair in (*matching.cache_mismatches, *matching.pairs)}
    compiled_less = {entry.id for account in ledger.dropped for entry in account.dropped}
    times_in_run = {key: _times_each(entry) for key, entry in matching.run.entries.items()}
    for entry in matching.base.entries.values():
        if entry.scope is Scope.STARTUP:
            continue
        times = _times_each(entry)
        own = entries.get(entry.id)
        has_own_row = own is not None and (own.gone is not None or own.standing is Standing.CACHE)
        for member in _counted_members(entry):
            pair = pairs.get(id(member))
            if pair is None:
                yield _Part(entry, entry.id if has_own_row else None, _by_phase_times(member, times))
                continue
            reached = times
            if entry.id not in compiled_less:  # then fewer compilations mean that fewer tests ran
                reached = min(times, times_in_run[pair.run_entry.id])
            yield _Part(entry, pair.run_entry.id, _by_phase_times(member, reached))
            if reached < times:
                yield _Part(entry, None, _by_phase_times(member, times - reached))


def _counted_members(entry: Entry) -> Sequence[Member]:
    """Loads count only where nothing was built."""
    return [member for member in entry.members if not member.loaded] or entry.members


def _times_each(entry: Entry) -> float:
    return max(1.0, entry.most_in_process / len(_counted_members(entry)))


def _by_phase_times(member: Member, times: float) -> dict[str, float]:
    return {phase: times * cost.steady_seconds for phase, cost in member.phases.items()}


def _divide_net_change(net: Net, entries: dict[str, EntryChange]) -> dict[str, float]:
    """Give each of `entries` its part of the net change. Return that change by phase."""
    by_part: dict[str, float] = defaultdict(float)
    by_entry: dict[str, Mapping[str, float]] = {}
    for scope, key, seconds in _charges(net, entries):
        if scope in _PART_OF_SCOPE:
            by_part[_PART_OF_SCOPE[scope]] += sum(seconds.values())
        else:
            _add(by_part, seconds)
        if key in by_entry:
            seconds = _add(dict(by_entry[key]), seconds)
        by_entry[key] = seconds

    for key, seconds in by_entry.items():
        change = entries.get(key)
        if change is None or (change.standing is Standing.NO_WORK and not seconds):
            continue
        added = sum(seconds.values())
        phases = {}
        if abs(added) >= _MOVED * (change.before or 0.0):
            phases = {phase: round(each, _DIGITS) for phase, each in seconds.items()}
        entries[key] = change._replace(added=round(added, _DIGITS), phases=phases)
    return dict(by_part)


def _charges(net: Net, entries: Mapping[str, EntryChange]) -> Iterator[tuple[Scope, str, Mapping[str, float]]]:
    """Yield the scope, the entry's id and the seconds by phase of each part of the net change."""
    for account in net.accounts:
        yield account.entry.scope, account.entry.id, account.by_phase
    for finding, sign in net.corrections:
        scope = Scope.BUILD if finding.name == TOTAL_NAMES[Scope.BUILD] else finding.scope
        for key, share in _shares(finding, entries).items():
            yield scope, key, _by_phase(finding, sign * share)


def _shares(finding: Finding, entries: Mapping[str, EntryChange]) -> dict[str, float]:
    """Return whose a finding's seconds are. Those of a total are shared by the baseline's times."""
    times = {key: entries[key].before or 0.0 for key in finding.entries if key in entries}
    whole = sum(times.values())
    if finding.subject or not whole:
        return {finding.subject: 1.0}
    return {key: seconds / whole for key, seconds in times.items()}


def _by_phase(finding: Finding, factor: float) -> dict[str, float]:
    """Share a finding's seconds among its phases, which for a slowdown are those of only its first measurement."""
    in_phases = sum(finding.phases.values())
    if not in_phases:
        return {"other": factor * finding.added_seconds}
    scale = factor * finding.added_seconds / in_phases
    return {phase: scale * seconds for phase, seconds in finding.phases.items()}


def _add(totals: dict[str, float], seconds: Mapping[str, float]) -> dict[str, float]:
    for phase, each in seconds.items():
        totals[phase] = totals.get(phase, 0.0) + each
    return totals
