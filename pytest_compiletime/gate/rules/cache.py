"""The cache rule: a kernel that a second process could load from a disk cache must stay so.

One cold run shows that, since the adapters say what each cache can hold. It takes evidence on both sides: where an
adapter says nothing, as in a baseline from an earlier release, there is no finding.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from pytest_compiletime.gate.alone import Graph
from pytest_compiletime.gate.attribute.accounts import Ledger
from pytest_compiletime.gate.attribute.charges import added_by_work
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.rules.findings import located
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.gate.rules.tolerance import Tolerance, tolerated
from pytest_compiletime.model import facts
from pytest_compiletime.model.events import Event, EventKind, of_kind
from pytest_compiletime.model.phases import WHOLE
from pytest_compiletime.model.snapshots import Entry, Member, Scope, Snapshot
from pytest_compiletime.model.verdicts import Basis, BlamedLine, Cause, Finding, Status

# A process takes longer than this just to import a compiler, so nobody would notice a smaller loss.
MIN_SECONDS = 0.1
_OPTION_DROPPED = Event(
    EventKind.NOT_CACHED, "it no longer asks for the disk cache", cure="give its decorator cache=True again"
)
_SWITCHED_OFF = Event(
    EventKind.NOT_CACHED, "the compiler's disk cache is no longer switched on", cure="switch it on again"
)


class _Side:
    """A baseline or a run, with what the rule looks up in it."""

    def __init__(self, snapshot: Snapshot, matching: Matching) -> None:
        self._matching = matching
        self._pairs = {id(pair.after): pair for pair in matching.pairs}
        self.entries = snapshot.entries
        self.by_name: dict[str, list[Entry]] = defaultdict(list)
        self.graph = Graph(snapshot)
        self.caching_compilers = set()
        for entry in snapshot.entries.values():
            self.by_name[entry.name].append(entry)
            for member in _compilations(entry):
                if member.cache != "off":
                    self.caching_compilers.add(entry.compiler)

    def seconds(self, member: Member, phases: Collection[str] = (WHOLE,)) -> float:
        """Return the time of some of a member's phases. The run's is estimated from the baseline's, by its work."""
        pair = self._pairs.get(id(member))
        measured = member if pair is None else pair.before
        by_phase = [(phase, cost.steady_seconds) for phase, cost in measured.phases.items()]
        if pair is not None:
            by_phase += added_by_work(self._matching, pair).items()
        return sum(seconds for phase, seconds in by_phase if WHOLE in phases or phase in phases)


class _Change(NamedTuple):
    """A kernel that one side can load and the other cannot."""

    pair: Pair
    why: Event
    # What a second process compiles on the other side alone, by id, at the speed of the baseline's machine.
    seconds: dict[str, float]
    always_seconds: float  # what it compiles of the kernel on both sides


def check(ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Return a finding for each function that has lost its disk cache, and for each that has gained one."""
    matching = ledger.matching
    pairs = [pair for pair in matching.pairs if pair.before.cached_phases != pair.after.cached_phases]
    pairs = [pair for pair in pairs if _is_judged(pair)]
    if not pairs:
        return []
    base, run = _Side(matching.base, matching), _Side(matching.run, matching)
    changes: dict[tuple[Status, str], list[_Change]] = defaultdict(list)
    for pair in pairs:
        is_hidden = limits.leaves_out_entry(pair.run_entry, pair.after.test, pair.before.test)
        if loss := _change(pair, base, run, matching, is_loss=True):
            if limits.tolerates(pair.run_entry.name):
                changes[Status.TOLERATED, loss.why.reason].append(loss)
            elif not is_hidden:
                changes[Status.REGRESSED, loss.why.reason].append(loss)
        elif not is_hidden and (gain := _change(pair, run, base, matching, is_loss=False)):
            changes[Status.IMPROVED, ""].append(gain)  # so that `accept` can keep it

    findings: list[Finding] = []
    # One edit, as to a shared decorator, can cost many small kernels their cache. So those of one reason add up.
    for (status, _), pool in changes.items():
        pool = [change for change in pool if _exceeds_threshold(change, limits)]
        if _seconds(pool) > max(MIN_SECONDS, limits.policy.min_delta):
            findings += _findings(pool, status)
    return findings


def _is_judged(pair: Pair) -> bool:
    """Say whether both sides have compiled one of the user's kernels. A load or a failure shows nothing."""
    if pair.run_entry.scope is not Scope.KERNEL or pair.run_entry.internal:
        return False
    return not any(member.loaded or member.failed for member in (pair.before, pair.after))


def _change(pair: Pair, having: _Side, lacking: _Side, matching: Matching, is_loss: bool) -> _Change | None:
    """Return what the side `lacking` cannot load of a kernel that the side `having` can, if that is certain."""
    sides = [(pair.base_entry, pair.before), (pair.run_entry, pair.after)]
    (cached_entry, cached), (entry, member) = sides if is_loss else reversed(sides)
    # A suite may compile one function both with a cache and without. The order of its tests must then not decide.
    phases = set(cached.cached_phases)
    for each in _compilations(entry):
        if each.code == member.code:
            phases.difference_update(each.cached_phases)
    why = _why_not_cached(member, WHOLE in phases)
    if not phases or why is None or why.reason in _reasons(having, cached_entry.name, cached, WHOLE in phases):
        return None
    # One test can flip a switch that serves all kernels, for the tests after it.
    if why is _SWITCHED_OFF and (entry.compiler in lacking.caching_compilers or not matching.tests.all_reached):
        return None
    if _is_inside_cached_kernel(entry, member, lacking) and cached.parent is not None:
        return None

    own = {entry.id: lacking.seconds(member, phases)}
    if WHOLE in phases:
        needed = {key: lacking.seconds(need) for key, need in _needed_by(entry, member, lacking).items()}
        return _Change(pair, why, needed | own, always_seconds=0.0)
    return _Change(pair, why, own, having.seconds(cached, set(cached.phases).difference(cached.cached_phases)))


def _compilations(entry: Entry) -> Sequence[Member]:
    """Return each compilation of a kernel. A baseline has only one for each different function."""
    return [each.member for each in entry.occurrences] or entry.members


def _why_not_cached(member: Member, has_own_cache: bool) -> Event | None:
    """Return why a second process cannot load a kernel, or None if that is not known."""
    refusals = of_kind(member.events, EventKind.NOT_CACHED)
    if refusals:
        return refusals[0]
    if member.cache != "off":
        return None
    return _OPTION_DROPPED if has_own_cache else _SWITCHED_OFF


def _reasons(side: _Side, name: str, member: Member, has_own_cache: bool) -> set[str]:
    """Return why any signature of a function is not cached on one side. Such a reason is nothing new on the other."""
    members = [each for entry in side.by_name[name] for each in _compilations(entry)]
    if "<lambda>" in name:  # only their code tells these apart
        members = [each for each in members if each.source == member.source]
    reasons = {event.reason for each in members for event in of_kind(each.events, EventKind.NOT_CACHED)}
    if has_own_cache and any(each.cache == "off" and not each.failed for each in members):
        reasons.add(_OPTION_DROPPED.reason)
    return reasons


def _is_inside_cached_kernel(entry: Entry, member: Member, side: _Side) -> bool:
    """Say whether a private function was compiled for a caller whose own cache holds it too."""
    if not entry.name.rpartition(".")[2].startswith("_") and "<locals>" not in entry.name:
        return False
    seen = set()  # kernels can call each other
    while member.parent in side.entries and member.parent not in seen:
        seen.add(member.parent)
        member = side.entries[member.parent or ""].members[0]
        if WHOLE in member.cached_phases:
            return True
    return False


def _needed_by(entry: Entry, member: Member, side: _Side) -> dict[str, Member]:
    """Return the callees and helpers that a second process compiles with a kernel: all that it cannot load."""
    return side.graph.needed(entry.id, member, lambda need: need.loaded or WHOLE in need.cached_phases)


def _exceeds_threshold(change: _Change, limits: GateLimits) -> bool:
    threshold = limits.threshold_of(change.pair.after.test, change.pair.before.test)
    return _seconds([change]) > threshold * change.always_seconds


def _seconds(changes: Sequence[_Change]) -> float:
    """Return what some changes cost a second process together. A callee that they share counts once."""
    return sum({key: seconds for change in changes for key, seconds in change.seconds.items()}.values())


def _findings(pool: Sequence[_Change], status: Status) -> Iterator[Finding]:
    """Yield one finding for each function. The costliest is charged with what it shares with others."""
    by_name: dict[str, list[_Change]] = defaultdict(list)
    for change in pool:
        by_name[change.pair.run_entry.name].append(change)
    own_ids = {entry.id for change in pool for entry in (change.pair.base_entry, change.pair.run_entry)}
    charged: set[str] = set()
    for changes in sorted(by_name.values(), key=_seconds, reverse=True):
        entries = {entry.id for change in changes for entry in (change.pair.base_entry, change.pair.run_entry)}
        left_out = charged | (own_ids - entries)
        seconds = {key: each for change in changes for key, each in change.seconds.items() if key not in left_out}
        charged.update(seconds)
        yield _finding(changes, status, sum(seconds.values()), sorted(entries))


def _finding(changes: Sequence[_Change], status: Status, seconds: float, entries: Sequence[str]) -> Finding:
    pair, why = changes[0].pair, changes[0].why
    before = sum(change.always_seconds for change in changes)
    details: list[facts.Detail] = [facts.NotCached(why.reason, why.cure)]
    lines = (BlamedLine(why.file, why.line, why.source, seconds),) if why.line else ()
    if status is Status.IMPROVED:
        before, seconds = before + seconds, -seconds
        details, lines = [facts.Message("a second process now loads it from a disk cache")], ()
    finding = Finding(
        scope=Scope.KERNEL,
        name=pair.run_entry.name,
        status=status,
        basis=Basis.COUNT,
        cause=Cause.CACHE_LOST,
        baseline_seconds=before,
        seconds=before + seconds,
        estimated_seconds=before + seconds,
        added_seconds=seconds,
        details=details,
        entries=entries,
        lines=lines,
    )
    finding = located(finding, pair.run_entry, pair.after.test)
    return tolerated(finding, Tolerance.IGNORE) if status is Status.TOLERATED else finding
