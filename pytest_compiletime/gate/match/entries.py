"""Matches entries: first by id, then those that were renamed, then those that share a cache entry."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from pytest_compiletime.gate.match.history import History
from pytest_compiletime.gate.match.members import match_members
from pytest_compiletime.gate.match.missing import sort_missing
from pytest_compiletime.gate.match.renames import MAX_CANDIDATES, match_renamed
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.pricing import total_work
from pytest_compiletime.gate.selection import TestOverlap
from pytest_compiletime.gate.setups import Comparability
from pytest_compiletime.gate.snapshot import in_one_process
from pytest_compiletime.model import outlines
from pytest_compiletime.model.snapshots import Entry, Member, Occurrence, Scope, Snapshot
from pytest_compiletime.model.verdicts import Cause


def pair_up(base: Snapshot, run: Snapshot) -> Matching:
    """Pair the run's entries with the baseline's, and list what is left over on each side."""
    run = _without_dropped(run, None)
    base = _without_dropped(base, run)
    matching = Matching(base, run, TestOverlap(base, run), Comparability(base, run))
    matching.vanished = {key: entry for key, entry in base.entries.items() if key not in run.entries}

    unmatched = []
    for key, entry in run.entries.items():
        if entry.scope is Scope.STARTUP and matching.comparable.new_packages:
            continue
        if key in base.entries:
            match_members(matching, base.entries[key], entry)
        elif entry.former_id in base.entries and entry.former_id not in run.entries:
            matching.vanished.pop(entry.former_id, None)
            match_members(matching, base.entries[entry.former_id], entry)
        elif entry.scope is not Scope.STARTUP:
            unmatched.append(entry)
    unmatched = match_renamed(matching, unmatched)
    _add_new_entries(matching, unmatched)

    # A kept cache could have held either kernel, so only cold caches show that two share an entry.
    if base.info.environment.cache == run.info.environment.cache == "cold":
        _match_shared_cache_entries(matching)
    sort_missing(matching)
    return matching


def _without_dropped(side: Snapshot, run: Snapshot | None) -> Snapshot:
    """Return a baseline without the entries that were accepted as gone, unless something else in the run needs them."""
    gone = set()
    for key, entry in side.entries.items():
        if entry.members[0].dropped:
            if run is None or key not in run.entries or not _is_needed_elsewhere(entry, side, run):
                gone.add(key)
    if not gone:
        return side
    return side._replace(entries={key: entry for key, entry in side.entries.items() if key not in gone})


def _is_needed_elsewhere(entry: Entry, base: Snapshot, run: Snapshot) -> bool:
    """Say whether the run has a dropped entry for a test or a kernel that may have needed it all along."""
    before, after = entry.members[0], run.entries[entry.id].members[0]
    if not before.retired:
        return after.test != before.test
    return after.parent != before.parent and bool(_unedited_caller(after, base, run))


def _unedited_caller(member: Member, base: Snapshot, run: Snapshot) -> list[Member]:
    """Return the baseline's members for the kernel that pulled this one in, if they have its code and its values."""
    old, new = base.entries.get(member.parent or ""), run.entries.get(member.parent or "")
    if old is None or new is None:
        return []
    inputs = set(map(_inputs, new.members))
    return [each for each in old.members if _inputs(each) in inputs]


def _inputs(member: Member) -> Hashable:
    return member.code, tuple(outlines.from_text(member.outline).steady_reads.items())


def _add_new_entries(matching: Matching, entries: Sequence[Entry]) -> None:
    """Record each entry that has no counterpart as an extra, unless only new tests or random inputs reach it."""
    if not entries:
        return
    paired_callers = {(pair.run_entry.id, pair.after.test) for pair in matching.pairs}
    known_functions: set[tuple[str | None, str]] = set()
    for entry in matching.base.entries.values():
        if entry.scope is Scope.KERNEL:
            known_functions.add((entry.compiler, entry.name))

    lacking = _lacking_callees(matching, entries, known_functions)
    for entry in entries:
        if entry.id in lacking:
            matching.appeared.append(entry)
            continue
        # A build, or a kernel from a baseline file, has only its members.
        occurrences = entry.occurrences or [Occurrence(0, "", member) for member in entry.members]
        gated = []
        for each in occurrences:
            if not matching.tests.is_new(each.member) or _is_pulled_in(matching.run, each.member, paired_callers):
                gated.append(each)
        if not gated:
            is_drawn = all(each.member.test in matching.tests.drawing for each in occurrences)
            (matching.drawn if is_drawn else matching.appeared).append(entry)
            continue
        cause = Cause.NEW_SIGNATURE if (entry.compiler, entry.name) in known_functions else Cause.NEW_KERNEL
        # Only one process is charged, or the number of workers would change the cost.
        for occurrence in in_one_process(gated):
            matching.add_extra(entry, occurrence.member, cause)


def _lacking_callees(matching: Matching, entries: Sequence[Entry], known: set[tuple[str | None, str]]) -> set[str]:
    """Return the ids of the callees that the baseline lists but has no figures for, and of what those pull in.

    That comes of a merge, when one branch has stopped calling a function that the other has begun to call.
    """
    lacking = set()
    for entry in entries:  # a caller comes before its callees
        member = entry.members[0]
        if member.parent in lacking:
            lacking.add(entry.id)
        elif not entry.internal and (entry.compiler, entry.name) not in known:
            callers = _unedited_caller(member, matching.base, matching.run)
            if any(entry.name in each.calls for each in callers):
                lacking.add(entry.id)
    return lacking


def _is_pulled_in(run: Snapshot, member: Member, paired_callers: set[tuple[str, str | None]]) -> bool:
    """Say whether a kernel that the baseline has now needs this one. That is its cost, whichever test comes first."""
    caller = member.parent
    visited = set()  # kernels can call each other
    while caller is not None and caller in run.entries and caller not in visited:
        if (caller, member.test) in paired_callers:
            return True
        visited.add(caller)
        caller = run.entries[caller].members[0].parent
    return False


def _match_shared_cache_entries(matching: Matching) -> None:
    """Pair two kernels that have one cache key. Whichever comes first is compiled, and the other is loaded."""
    now_loaded: dict[str | None, list[Pair]] = defaultdict(list)
    now_compiled = []
    for pair in matching.cache_mismatches:
        if pair.after.loaded:
            now_loaded[pair.run_entry.compiler].append(pair)
        else:
            now_compiled.append(pair)

    unexplained = []
    for compiled in now_compiled:
        candidates = now_loaded[compiled.run_entry.compiler]
        if not candidates:
            unexplained.append(compiled)
            continue
        work = total_work(compiled.after)
        partner = min(candidates[:MAX_CANDIDATES], key=lambda pair: abs(total_work(pair.before) - work))
        candidates.remove(partner)
        matching.add_pair(partner.base_entry, compiled.run_entry, partner.before, compiled.after)
    for candidates in now_loaded.values():
        unexplained += candidates
    matching.cache_mismatches = [pair for pair in unexplained if not pair.after.is_rough]

    # Inductor finds a graph that another function has just had compiled. An edit to either ends that, or begins it.
    for pair in filter(lambda pair: pair.after.is_rough, unexplained):
        is_no_chance = pair.edited or pair.has_other_size or matching.history is History.SAME
        if is_no_chance and not pair.after.loaded:
            matching.add_extra(pair.run_entry, pair.after, Cause.CACHE_MISS)
        else:  # nothing is known to have changed
            same = pair.after._replace(phases=pair.before.phases, pace=pair.before.pace)
            matching.add_pair(pair.base_entry, pair.run_entry, pair.before, same)
