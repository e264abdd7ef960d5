"""Takes some of a run's entries into a baseline, and keeps all that the run could not tell."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from pytest_compiletime.gate import Matching, Pair, file_of, has_same_work, is_one_function, pair_up, reachable
from pytest_compiletime.model.snapshots import STARTUP_ID, Entry, Member, Scope, Snapshot
from pytest_compiletime.model.tunings import Tuning


def with_entries(base: Snapshot, run: Snapshot, keys: Collection[str], grown: Collection[str] = ()) -> Snapshot:
    """Return a baseline with the run's figures for these ids, or without them where the run has none.

    `grown` are those of the ids that cost more now. What the run did not reach of their functions and their callers
    has grown as well, by an unknown amount, and is marked as outdated.
    """
    matching = pair_up(base, run)
    whole_suite = matching.tests.all_reached
    pairs = _by_run_id(matching.pairs)
    extras = Counter(extra.entry.id for extra in matching.extras)

    entries = dict(base.entries)
    for key in keys:
        old, new = matching.base.entries.get(key), run.entries.get(key)
        if new is None:
            remains = None if old is None else as_gone(old, whole_suite)
            if remains is not None:
                entries[key] = remains
            elif whole_suite:
                entries.pop(key, None)
        elif old is None or new.scope is not Scope.KERNEL:
            entries[key] = new
        elif new.internal and extras[key] and all(has_same_work(each.before, each.after) for each in pairs[key]):
            entries[key] = _extended(old, new, pairs[key], extras[key], whole_suite)
        elif whole_suite:
            entries[key] = new
        else:
            paired = {pair.key for pair in pairs[key]}
            members = [*new.members, *(each for each in old.members if id(each) not in paired)]
            entries[key] = _with_counts(new._replace(members=members), old, new, extras[key])

    if not whole_suite:
        entries.update(_outdated(matching, entries, [pair for key in grown for pair in pairs[key]]))
    modules = sorted({*base.modules, *run.modules}) if STARTUP_ID in keys else base.modules
    names = {side.entries[key].name for side in (base, run) for key in keys if key in side.entries}
    names.update([matching.new_names.get(name, name) for name in names])
    untouched = [each for each in base.tunings if matching.new_names.get(each.function, each.function) not in names]
    tunings = untouched + [each for each in updated_tunings(matching) if each.function in names]
    return base._replace(entries=entries, modules=modules, tunings=tunings)


def updated_tunings(matching: Matching) -> list[Tuning]:
    """Return the run's sessions of autotuners, with the baseline's for the tests that the run has not repeated."""
    run = matching.run
    if matching.tests.all_reached:
        return list(run.tunings)
    repeated = matching.tests.passed - run.stopped_early
    kept = [each for each in matching.base_tunings if each.test not in repeated]
    # An import, or a test that stopped early, can be on both sides. The larger figure stands.
    tunings = {}
    for each in sorted([*kept, *_countable_tunings(matching)], key=lambda each: each.sessions):
        tunings[each.function, each.test, each.key, each.cached] = each
    return list(tunings.values())


def _countable_tunings(matching: Matching) -> list[Tuning]:
    """Return the run's sessions, but not of a function for which the baseline lacks those of the other tests."""
    if matching.tests.all_reached:
        return list(matching.run.tunings)
    known = {*matching.base_members, *matching.new_names.values()}
    uncounted = known.difference(each.function for each in matching.base_tunings)
    return [each for each in matching.run.tunings if each.function not in uncounted]


def as_gone(entry: Entry, whole_suite: bool) -> Entry | None:
    """Return what a baseline keeps of an entry that a run no longer needs, if anything.

    A test that did not run may still need it. So may a kernel on another branch, if it is a helper that all share.
    """
    if whole_suite and not (entry.internal and entry.members[0].parent):
        return None
    return entry._replace(members=[each._replace(dropped=True, retired=whole_suite) for each in entry.members])


def without_entries(base: Snapshot, keys: Collection[str]) -> Snapshot:
    """Return a baseline without these kernels and builds, which a run has not reached, and without their helpers."""
    entries = {key: entry for key, entry in base.entries.items() if key not in keys}
    for key, entry in entries.items():
        parents = {member.parent for member in entry.members}
        if entry.internal and all(each in base.entries and each not in entries for each in parents):
            entries[key] = as_gone(entry, whole_suite=True) or entry
    return base._replace(entries=entries)


def with_new_tests(base: Snapshot, run: Snapshot) -> Snapshot:
    """Return a baseline with the run's new tests, and with what they compile. Old tests keep their figures."""
    matching = pair_up(base, run)
    pairs = _by_run_id(matching.pairs)
    entries = dict(base.entries)
    entries.update((entry.id, entry) for entry in matching.appeared)
    for key, new in run.entries.items():
        old = matching.base.entries.get(key)
        times = _compilations_by_new_tests(matching, new)
        if old is None or not times or new.scope is not Scope.KERNEL:
            continue
        # A named function is compiled once, whichever test is first. Each closure is another compilation.
        is_shared = is_one_function(old, new) or new.internal
        added = 0 if is_shared else times
        extended = _extended(old, new, pairs[key], added, matching.tests.all_reached)
        if (len(extended.members), extended.most_in_process) != (len(old.members), old.most_in_process):
            entries[key] = extended
    counted = {each.function for each in matching.base_tunings}
    known = {"", *base.tests, *map(file_of, base.tests)}
    tunings = [each for each in _countable_tunings(matching) if each.test not in known or each.function not in counted]
    return base._replace(
        entries=entries,
        tunings=list(dict.fromkeys([*base.tunings, *tunings])),
        tests=list(dict.fromkeys([*base.tests, *run.tests])),
        modules=sorted({*base.modules, *run.modules}),
        stopped_early=base.stopped_early | run.stopped_early.difference(base.tests),
        drawing=list(dict.fromkeys([*base.drawing, *run.drawing])),
    )


def _by_run_id(pairs: Iterable[Pair]) -> dict[str, list[Pair]]:
    by_id = defaultdict(list)
    for pair in pairs:
        by_id[pair.run_entry.id].append(pair)
    return by_id


def _compilations_by_new_tests(matching: Matching, entry: Entry) -> int:
    members = [each.member for each in entry.occurrences if each.member.test not in matching.tests.drawing]
    return sum(matching.tests.is_new(member) for member in members)


def _extended(old: Entry, new: Entry, pairs: Sequence[Pair], added: int, whole_suite: bool) -> Entry:
    """Return the old entry with the run's further members and compilations."""
    known = {id(pair.after) for pair in pairs if _options(pair.before) == _options(pair.after)}
    members = [*old.members, *(each for each in new.members if id(each) not in known)]
    return _with_counts(old._replace(members=members), old, new, 0 if whole_suite else added)


def _options(member: Member) -> tuple[str, bool]:
    return member.inherited, member.loaded


def _with_counts(entry: Entry, old: Entry, new: Entry, added: int) -> Entry:
    """Set the counts that the whole suite needs, where the run has shown `added` compilations more than the old."""
    return entry._replace(
        times_compiled=max(new.times_compiled, old.times_compiled + added),
        most_in_process=max(new.most_in_process, old.most_in_process + added),
    )


def _outdated(matching: Matching, entries: dict[str, Entry], grown: Sequence[Pair]) -> dict[str, Entry]:
    """Return the entries that have members which the run did not reach, and which share in these pairs' growth."""
    grown = [pair for pair in grown if not pair.run_entry.internal and pair.run_entry.scope is Scope.KERNEL]
    edits: dict[str, list[Pair]] = defaultdict(list)
    for pair in grown:
        edits[pair.base_entry.name].append(pair)
    affected = _with_callers(set(edits), entries.values())
    measured = {pair.key for pair in matching.pairs}
    measured.update(id(member) for entry in matching.run.entries.values() for member in entry.members)

    changed = {}
    for key, entry in entries.items():
        members = []
        for member in entry.members:
            source = None if id(member) in measured else _source_now(member, edits[entry.name], affected)
            if source is not None:
                member = member._replace(outdated=True, source=source)
            members.append(member)
        if members != list(entry.members):
            changed[key] = entry._replace(members=members)
    return changed


def _source_now(member: Member, grown: Sequence[Pair], affected: set[str]) -> str | None:
    """Return the source that an unreached member has after the change, or None if the change has left it alone.

    `grown` are the pairs of its own function. An empty source stands for any.
    """
    for pair in grown:
        if pair.before.source == member.source:
            return pair.after.source
    for pair in grown:
        if "<locals>" in pair.base_entry.name:  # a closure's source includes the values that it closes over
            return "" if pair.edited else member.source
    return None if affected.isdisjoint(member.calls) else member.source


def _with_callers(names: set[str], entries: Collection[Entry]) -> set[str]:
    """Return these functions' names, with those of all that call them at any depth."""
    callers = defaultdict(set)
    for entry in entries:
        for member in entry.members:
            for callee in member.calls:
                callers[callee].add(entry.name)
    return reachable(names, callers)
