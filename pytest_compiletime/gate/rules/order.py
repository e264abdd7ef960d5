"""The order rule: what another order of the tests could explain is a suspect, until it repeats in the baseline's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pytest_compiletime.gate.match.history import History, ran_in_baseline_order
from pytest_compiletime.gate.pricing import total_work
from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Member, Scope, Snapshot
from pytest_compiletime.model.verdicts import Basis, Cause, Finding, Status

# A repeat that did less than this share of the work, or took less than this share of the time, has found something
# ready. Work repeats almost exactly, and time does not.
_LEAST_WORK = 0.8
_LEAST_TIME = 0.4
_OTHER_ORDER = "the tests ran in another order than the baseline's"


class Repeat(NamedTuple):
    """A fresh run in the baseline's order, and its own findings by work and count."""

    run: Snapshot
    findings: Sequence[Finding]


def check(findings: Sequence[Finding], base: Snapshot, run: Snapshot, repeats: Sequence[Repeat]) -> list[Finding]:
    """Return the findings, with those that depend on the order kept, made suspects or dropped."""
    if ran_in_baseline_order(base, run):
        return list(findings)
    repeated = [(repeat.run, _regressed_entries(repeat.findings)) for repeat in repeats]

    kept = []
    for finding in without_doubtful_gains(findings, base, run):
        effect = possible_effect(finding, run)
        if effect is None or finding.status is Status.TOLERATED:
            kept.append(finding)
            continue
        came_again = _came_again(finding, base, run, repeated)
        if came_again is None:
            details = [*finding.details, facts.Message(f"{_OTHER_ORDER}, which can {effect}")]
            kept.append(finding._replace(status=Status.INCONCLUSIVE, details=details))
        elif came_again:
            kept.append(finding)
    return kept


def without_doubtful_gains(findings: Sequence[Finding], base: Snapshot, run: Snapshot) -> list[Finding]:
    """Drop each gain that the order could explain. It is not worth a fresh run."""
    if ran_in_baseline_order(base, run):
        return list(findings)
    return [each for each in findings if each.status is not Status.IMPROVED or possible_effect(each, run) is None]


def _came_again(
    finding: Finding, base: Snapshot, run: Snapshot, repeated: Sequence[tuple[Snapshot, set[str]]]
) -> bool | None:
    """Say whether a fresh run has this regression too. Return None if no fresh run has repeated its entries."""
    for fresh_run, regressed in repeated:
        # Work and counts repeat closely, so the first run that repeated an entry decides.
        if not regressed.isdisjoint(finding.entries):
            return True
        fresh = _members(fresh_run, finding.entries)
        if fresh and was_cold(fresh, _members(base, finding.entries), _members(run, finding.entries)):
            return False
    return None


def _members(snapshot: Snapshot, keys: Sequence[str]) -> list[Member]:
    return [snapshot.entries[key].members[0] for key in keys if key in snapshot.entries]


def is_rough(finding: Finding, run: Snapshot) -> bool:
    """Say whether a finding rests on work that varies from run to run."""
    return finding.cause is Cause.MORE_WORK and any(member.is_rough for member in _members(run, finding.entries))


def possible_effect(finding: Finding, run: Snapshot) -> str | None:
    """Return what another order of the tests can do that would cause a finding, or None if nothing."""
    entries = [run.entries[key] for key in finding.entries if key in run.entries]
    builds = [entry for entry in entries if entry.scope is Scope.BUILD]
    # A build is the user's own code, whose caches we cannot see. The first one to run pays for the others.
    if finding.basis is Basis.WORK and builds and len(builds) == len(finding.entries):
        return "move a build's work"
    if is_rough(finding, run) and abs(finding.change or 0.0) <= History.PARTIAL.margin(changed=True):
        return "change what the compiler finds in its caches"
    # What a compiler with guards assumes follows the order of the calls, and so does what it can trace.
    if finding.cause in (Cause.RECOMPILED, Cause.FALLBACK, Cause.GRAPH_BREAK):
        for entry in entries:
            if any(member.is_recompiled for member in entry.members):
                return "change what the compiler assumes at first, and so how often it compiles again"
    if finding.cause is Cause.RECOMPILED:
        for entry in entries:
            if any(occurrence.member.after_clear for occurrence in entry.occurrences):
                return "put a clear of the caches between two uses of a kernel"
    return None


def _regressed_entries(findings: Sequence[Finding]) -> set[str]:
    return {key for finding in findings if finding.status is Status.REGRESSED for key in finding.entries}


# For the rules that use fresh runs: says whether one has really repeated what it was started for.


def was_cold(fresh: Sequence[Member], base: Sequence[Member], first: Sequence[Member]) -> bool:
    """Say whether a fresh run did as much for some members as either the baseline or the first run did.

    A suite can have a disk cache of its own, which we cannot empty and which the first run has filled.
    """
    if _work(fresh) < _LEAST_WORK * min(_work(base), _work(first)):
        return False
    return _seconds(fresh) >= _LEAST_TIME * min(_seconds(base), _seconds(first))


def _work(members: Sequence[Member]) -> int:
    return sum(map(total_work, members))


def _seconds(members: Sequence[Member]) -> float:
    return sum(member.steady_seconds for member in members)
