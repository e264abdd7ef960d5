"""Matches the members of one entry, and finds the compilations of it that the baseline does not explain."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence

from pytest_compiletime.gate.match.result import Extra, Matching, Pair
from pytest_compiletime.gate.pricing import has_same_work, total_native_allocations, total_rough_work, total_work
from pytest_compiletime.gate.selection import Fate
from pytest_compiletime.gate.setups import has_same_target
from pytest_compiletime.gate.snapshot import most_in_one
from pytest_compiletime.model.snapshots import Entry, Member, Occurrence, Scope
from pytest_compiletime.model.verdicts import Cause

# The most members that are looked at for one member of a new test, so that thousands of lambdas take linear time.
_MAX_MEMBERS_SEARCHED = 256


def match_members(matching: Matching, old: Entry, new: Entry) -> None:
    """Add the pairs and extras of two entries that are known to be the same kernel or build."""
    if _is_plain_repeat(matching, old, new):
        matching.add_pair(old, new, old.members[0], new.members[0])
        return
    added_codes = _pair_members(matching, old, new)
    if old.times_compiled:
        for extra in _repeated_compilations(matching, old, new, added_codes):
            matching.add_extra(*extra)


def _is_plain_repeat(matching: Matching, old: Entry, new: Entry) -> bool:
    """Say whether each side has the same one function, compiled at most once. Nearly every kernel is like that."""
    if len(old.members) != 1 or len(new.members) != 1 or new.times_compiled > 1:
        return False
    before, after = old.members[0], new.members[0]
    if before.code != after.code or before.loaded != after.loaded:
        return False
    return not matching.tests.is_new(after) or matching.tests.was_selected(before)


def _pair_members(matching: Matching, old: Entry, new: Entry) -> set[Hashable]:
    """Pair each of the run's members with one of the baseline's. Return the codes of those that are new."""
    by_code: dict[Hashable, list[Member]] = defaultdict(list)
    for member in old.members:
        by_code[member.code].append(member)
    # A member whose code the baseline lacks may be an edit of one whose code the run lacks. Those go under None.
    run_codes = {member.code for member in new.members}
    by_code[None] = [member for member in old.members if member.code not in run_codes]

    indexes: dict[Hashable, MemberIndex] = {}
    added_codes: set[Hashable] = set()
    paired: set[int] = set()  # the baseline's members, by id()
    of_new_tests: list[tuple[Member, MemberIndex]] = []
    for after in _likeliest_first(old, new):
        code = after.code if after.code in by_code else None
        candidates = by_code[code]
        if not candidates:
            added_codes.add(after.code)
            if not matching.tests.is_new(after):
                matching.add_extra(new, after, Cause.NEW_KERNEL)
            continue

        if (code, after.loaded) not in indexes:
            indexes[code, after.loaded] = MemberIndex([each for each in candidates if each.loaded == after.loaded])
        index = indexes[code, after.loaded]
        if not index.members:
            _note_cache_change(matching, Pair(old, new, candidates[0], after))
            continue

        before = index.closest(after)
        if len(index.members) > 1:
            before = closest_twin(before, after, index.members[:_MAX_MEMBERS_SEARCHED])
        if after.is_rough and id(before) in paired and (after.is_recompiled or has_same_work(before, after)):
            # It is one more compilation of a function that has its pair, which is a matter for the count.
            unpaired = [each for each in index.members[:_MAX_MEMBERS_SEARCHED] if id(each) not in paired]
            unpaired = [each for each in unpaired if each.is_recompiled or has_same_work(each, before)]
            if not unpaired:
                continue
            before = closest(after, unpaired)
        if matching.tests.is_new(after) and not has_same_work(before, after):
            of_new_tests.append((after, index))
        else:
            paired.add(id(before))
            matching.add_pair(old, new, before, after)

    for after, index in of_new_tests:
        if is_one_function(old, new):
            free: Member | None = index.members[0]
        else:
            free = _free_member(matching, after, index.members, paired)
        if free is not None:
            paired.add(id(free))
            matching.add_pair(old, new, free, after)
        elif after.test in matching.tests.drawing:
            matching.redrawn.append(new)
    return added_codes


def _likeliest_first(old: Entry, new: Entry) -> Sequence[Member]:
    """Return the run's members. Those with rough work take a pair each, so the most like the baseline's go first."""
    if len(new.members) == 1 or not new.members[0].is_rough:
        return new.members
    known = [total_rough_work(member) or 1 for member in old.members[:_MAX_MEMBERS_SEARCHED]]
    if not old.members[0].is_rough:
        return sorted(new.members, key=lambda member: member.is_recompiled)

    def distance(member: Member) -> tuple[bool, float]:
        work = total_rough_work(member) or 1
        return member.is_recompiled, min(max(work / each, each / work) for each in known)

    return sorted(new.members, key=distance)


def is_one_function(old: Entry, new: Entry) -> bool:
    """Say whether a kernel is a function that only one definition can stand behind, unlike a closure or a lambda."""
    if old.scope is not Scope.KERNEL or len(old.members) != 1 or len(new.members) != 1:
        return False
    return "<" not in new.name and "." in new.name


def _free_member(matching: Matching, after: Member, candidates: Sequence[Member], paired: set[int]) -> Member | None:
    """Return the baseline's member that a new test has compiled in an old test's place, if there is one.

    A new test may bring a closure of its own, which is not gated. But it may also just happen to run first, and compile
    the closure that an old test then finds ready. That leaves the baseline's member without a pair.
    """
    free = []
    for before in candidates[:_MAX_MEMBERS_SEARCHED]:
        # Random inputs can change a closure's work, but not its source.
        redrawn_and_edited = matching.tests.fate(before) is Fate.DREW_AGAIN and before.source != after.source
        if id(before) not in paired and (matching.tests.was_selected(before) or redrawn_and_edited):
            free.append(before)
    if not free:
        return None
    return closest(after, free)


def _note_cache_change(matching: Matching, pair: Pair) -> None:
    """Record a member that was compiled on one side and only loaded on the other."""
    if pair.after.cache == "off":
        matching.add_extra(pair.run_entry, pair.after, Cause.CACHE_MISS)
        return
    # Whether a kernel that was compiled is also loaded depends on which worker got which test.
    also_compiled = pair.after.loaded and pair.run_entry.times_compiled > 0
    if not also_compiled:
        matching.cache_mismatches.append(pair)


def _repeated_compilations(matching: Matching, old: Entry, new: Entry, added_codes: set[Hashable]) -> list[Extra]:
    """Return the compilations of a kernel that no order of the tests and no number of workers could explain."""
    if any(member.loaded and member.is_recompiled for member in old.members):
        return []  # release 0.1 did not count those, so its baseline's counts are too low
    if not new.occurrences:
        # The run's side is a baseline file, which keeps the counts but not which test each compilation was in.
        if matching.tests.has_new_tests:
            return []
        excess = new.most_in_process - old.times_compiled - len(added_codes)
        return [Extra(new, new.members[0], Cause.RECOMPILED) for _ in range(excess)]

    compilations = []
    for occurrence in new.occurrences:
        member = occurrence.member
        if not member.loaded and member.code not in added_codes and not matching.tests.is_new(member):
            compilations.append(occurrence)

    lost_hits = _has_loads(old) and not _has_loads(new)
    if lost_hits:
        # The child processes of one worker share a disk cache, so between them they should compile it once.
        most_behind_one_cache = most_in_one(each.worker for each in compilations)
    else:
        most_behind_one_cache = most_in_one(each.process for each in compilations)
    most_in_test = most_in_one((each.process, each.member.test) for each in compilations)
    # One process needs at most what all of the baseline's processes did, and one test at most what one process did.
    excess = max(most_behind_one_cache - old.times_compiled, most_in_test - old.most_in_process)
    if excess <= 0:
        return []

    known_callers = {member.parent for member in old.members}
    known_options = {member.inherited for member in old.members}

    def likeness_to_baseline(each: Occurrence) -> tuple[bool, bool, bool]:
        caller = each.member.parent
        is_old_caller = caller is None or caller in matching.base.entries
        return is_old_caller, each.member.inherited in known_options, caller in known_callers

    # The extra compilations are most likely those that are least like the baseline's, and then the latest.
    latest_first = compilations[::-1]
    likeliest_first = sorted(latest_first, key=likeness_to_baseline)
    cause = Cause.CACHE_MISS if lost_hits else Cause.RECOMPILED
    return [Extra(new, each.member, cause) for each in likeliest_first[:excess]]


def _has_loads(entry: Entry) -> bool:
    return any(member.loaded for member in entry.members)


# Finds the member of the baseline that is most like a member of the run.


def closest(after: Member, candidates: Sequence[Member]) -> Member:
    """Return the best candidate: one with the same options, then the same work, the same test, or the nearest work."""
    work = total_work(after)

    def distance(before: Member) -> tuple[bool, bool, bool, int]:
        other_options = _options(before) != _options(after)
        other_work = not has_same_work(before, after)
        other_test = other_work and before.test != after.test
        return other_options, other_work, other_test, abs(total_work(before) - work)

    return min(candidates, key=distance)


def closest_twin(found: Member, after: Member, candidates: Sequence[Member]) -> Member:
    """Choose among the members that `closest` cannot tell from the one that it has found.

    One source may be compiled for several targets, or with options that change only the native work.
    """
    work_of = total_rough_work if after.is_rough else total_native_allocations
    work = work_of(after)
    if not work:
        return found
    twins = [each for each in candidates if _options(each) == _options(found) and has_same_work(each, found)]

    def distance(before: Member) -> tuple[bool, int]:
        if not has_same_target(before, after):
            return True, 0
        return False, abs(work_of(before) - work)

    return min([found, *twins], key=distance)


class MemberIndex:
    """Gives the same answer as `closest` without looking at every member. Thousands of lambdas can share one id."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        # Each group holds (work, position in `members`), sorted.
        self._groups: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        for work, position in sorted((total_work(member), position) for position, member in enumerate(members)):
            for key in _group_keys(members[position]):
                self._groups[key].append((work, position))

    def closest(self, after: Member) -> Member:
        """Return the member that is most like `after`."""
        # Whichever member `closest` prefers is next to `after` in work, in one of the groups that `after` belongs to.
        work = total_work(after)
        neighbours = set()
        for key in _group_keys(after):
            group = self._groups.get(key, [])
            above = bisect_left(group, (work,))
            for neighbour_work, _ in group[max(0, above - 1) : above + 1]:
                _, first_with_that_work = group[bisect_left(group, (neighbour_work,))]
                neighbours.add(first_with_that_work)
        return closest(after, [self.members[position] for position in sorted(neighbours)])


def _options(member: Member) -> tuple[Hashable, ...]:
    return member.inherited, member.interference


def _group_keys(member: Member) -> list[Hashable]:
    """Return the keys of its groups: all members, and those with its test, with its options, and with both."""
    return [(), (member.test,), _options(member), (*_options(member), member.test)]
