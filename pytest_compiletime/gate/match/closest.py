"""Finds the member of the baseline that is most like a member of the run."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence

from pytest_compiletime.gate.pricing import has_same_work, total_native_allocations, total_work
from pytest_compiletime.model.snapshots import Member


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
    native_allocations = total_native_allocations(after)
    if not native_allocations:
        return found
    twins = [each for each in candidates if _options(each) == _options(found) and has_same_work(each, found)]

    def distance(before: Member) -> tuple[bool, int]:
        if before.target != after.target:
            return True, 0
        return False, abs(total_native_allocations(before) - native_allocations)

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
