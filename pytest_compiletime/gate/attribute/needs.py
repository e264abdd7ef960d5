"""Compares what some kernels cost alone on the two sides, with all that they need.

A kernel that both sides have is priced at the baseline's time, plus what its work has added. So no noise gets in.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from pytest_compiletime.gate.alone import Graph, needed_part, reach, seconds_by_phase
from pytest_compiletime.gate.attribute.charges import added_by_work, median_pace
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.pricing import seconds_at_pace
from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Entry, Member, Scope


class Change(NamedTuple):
    """How the cost of some kernels alone has changed. Kernels go by their ids in the run, if they are in it."""

    before: float
    by_phase: Mapping[str, float]  # the added seconds
    gained: Mapping[str, float]  # the seconds of each kernel that only the run needs
    lost: Mapping[str, float]  # and of each that only the baseline needs
    edited: Collection[str]  # the kernels that both need, and whose work or needs have changed

    @property
    def added(self) -> float:
        """The added seconds, which are negative for a gain."""
        return sum(self.by_phase.values())


class Root(NamedTuple):
    """A member that is compiled for its own sake, on one side or on both."""

    key: str
    before: Member | None
    after: Member | None
    pair: Pair | None = None


class Needs:
    """The needs of both sides of a matching."""

    def __init__(self, matching: Matching) -> None:
        self._matching = matching
        self._base, self._run = Graph(matching.base), Graph(matching.run)
        self._pace = median_pace(matching)
        self.pairs = [pair for pair in matching.pairs if pair.run_entry.scope is Scope.KERNEL]
        # Of several closures with one id, the cheapest that was built stands for them all.
        by_cost = sorted(self.pairs, key=lambda pair: (pair.before.loaded, pair.before.steady_seconds), reverse=True)
        self._pair_of = {pair.run_entry.id: pair for pair in by_cost}
        self._run_id = {pair.base_entry.id: pair.run_entry.id for pair in by_cost}

    def entry(self, key: str) -> Entry:
        """Return the run's entry for a kernel, or else the baseline's."""
        return self._run.entries.get(key) or self._base.entries[key]

    def ids(self, keys: Iterable[str]) -> list[str]:
        """Return the ids that these kernels have on either side."""
        return sorted({each for key in keys for each in (key, self._base_id(key))})

    def reached_by_edits(self) -> set[str]:
        """Return the kernels that have another input or another compiler, and all that need one of those."""
        edited = [pair.run_entry.id for pair in self.pairs if self._is_edited(pair)]
        if not edited:
            return set()
        callers = defaultdict(list)
        for key, entry in self._run.entries.items():
            for member in entry.members:
                for need in self._run.links(key, member):
                    callers[need].append(key)
        return reach(edited, callers.__getitem__)

    def change(
        self, roots: Iterable[Root], is_free: Callable[[Member], bool], unchanged: Collection[str] = ()
    ) -> Change:
        """Compare the cost of some roots with all that they need.

        Args:
            roots: What is compiled for its own sake.
            is_free: Says of either side's member that nobody would wait for it.
            unchanged: The kernels to take as they were in the baseline, since their change is accounted for.
        """
        roots = [self._settled(root, unchanged) for root in roots]
        own = {root.key for root in roots}
        needs: dict[str, Root] = {}

        def need(key: str) -> Root | None:
            if key not in needs and key not in own:
                sides = self._sides(key)
                if sides is not None and not any(each and is_free(each) for each in (sides.before, sides.after)):
                    needs[key] = self._settled(sides, unchanged)
            return needs.get(key)

        def reached(links: Callable[[Root], list[str]]) -> set[str]:
            start = [key for root in roots for key in links(root)]
            return reach(start, lambda key: links(found) if (found := need(key)) else ()) & needs.keys()

        in_base, in_run = reached(self._links_before), reached(self._links_after)
        parts = [(root, root.before is not None, root.after is not None, False) for root in roots]
        parts += [(needs[key], key in in_base, key in in_run, True) for key in sorted(in_base | in_run)]
        return self._sum(parts)

    def upgrades_behind(self, change: Change) -> list[facts.Detail]:
        """Return the versions that have changed, unless the user's own functions can explain a change."""
        upgrades = self._matching.comparable.upgrades
        edited = [key for key in change.edited if key in self._pair_of and self._pair_of[key].edited]
        is_users = any(not self.entry(key).internal for key in (*edited, *change.gained, *change.lost))
        return [facts.VersionsCompared(upgrades)] if upgrades and not is_users else []

    def _sum(self, parts: Iterable[tuple[Root, bool, bool, bool]]) -> Change:
        """Add up kernels, each with whether the baseline needs it, whether the run does, and whether as a callee."""
        before = 0.0
        by_phase: dict[str, float] = defaultdict(float)
        gained: dict[str, float] = defaultdict(float)
        lost: dict[str, float] = defaultdict(float)
        edited = set()
        for kernel, in_base, in_run, is_callee in parts:
            old, added = self._prices(kernel, is_callee)
            if in_base:
                before += sum(old.values())
            if in_base and in_run:
                if self._links_before(kernel) != self._links_after(kernel) or _has_edit(kernel):
                    edited.add(kernel.key)
            elif in_run:
                added = {phase: old.get(phase, 0.0) + added.get(phase, 0.0) for phase in {*old, *added}}
                gained[kernel.key] += sum(added.values())
            else:
                added = {phase: -seconds for phase, seconds in old.items()}
                lost[kernel.key] += sum(old.values())
            for phase, seconds in added.items():
                by_phase[phase] += seconds
        return Change(before, dict(by_phase), dict(gained), dict(lost), edited)

    def _prices(self, kernel: Root, is_callee: bool) -> tuple[Mapping[str, float], Mapping[str, float]]:
        """Return a kernel's seconds on the baseline's machine, and what its work has added to them, by phase."""
        member = kernel.pair.before if kernel.pair else kernel.before or kernel.after
        assert member is not None
        if kernel.pair is None and (kernel.before is None or kernel.key not in self._base.entries):
            seconds = seconds_at_pace(member, self._pace or member.pace)
        else:
            seconds = seconds_by_phase(member)
        added = added_by_work(self._matching, kernel.pair) if kernel.pair else {}
        if is_callee:
            return needed_part(member, seconds), needed_part(member, added)
        return seconds, added

    def _sides(self, key: str) -> Root | None:
        """Return a needed kernel. What only one side has stands in for the other, which may list it all the same."""
        pair = self._pair_of.get(key)
        if pair is not None:
            return Root(key, pair.before, pair.after, pair)
        member = self._base.member(key) or self._run.member(key)
        return None if member is None else Root(key, member, member)

    def _settled(self, kernel: Root, unchanged: Collection[str]) -> Root:
        """Return a kernel as it was in the baseline, if its change is accounted for, cannot be told or is chance."""
        pair = kernel.pair
        if pair is None or kernel.before is None or kernel.after is None:
            return kernel
        if kernel.key in unchanged or pair.before.needs is None or pair.outdated or pair.helpers_follow_order:
            return Root(kernel.key, pair.before, pair.before)
        return kernel

    def _links_before(self, kernel: Root) -> list[str]:
        if kernel.before is None:
            return []
        base_id = self._base_id(kernel.key)
        graph = self._base if base_id in self._base.entries else self._run
        return self._steady_links(graph, base_id, kernel.before)

    def _links_after(self, kernel: Root) -> list[str]:
        if kernel.after is None:
            return []
        if kernel.after is kernel.before:
            return self._links_before(kernel)
        return self._steady_links(self._run, kernel.key, kernel.after)

    def _steady_links(self, graph: Graph, key: str, member: Member) -> list[str]:
        """Return a kernel's needs, without what is only inside it because it came before another caller."""
        inside = graph.inside.get(key, ())
        links = {self._run_id.get(each, each): each for each in graph.links(key, member)}
        return sorted(each for each in links if links[each] not in inside or not self._has_other_parent(each))

    def _has_other_parent(self, key: str) -> bool:
        before, after = self._base.member(self._base_id(key)), self._run.member(key)
        if before is None or after is None:
            return False
        return self._run_id.get(before.parent or "", before.parent) != after.parent

    def _base_id(self, key: str) -> str:
        return self._pair_of[key].base_entry.id if key in self._pair_of else key

    def _is_edited(self, pair: Pair) -> bool:
        if pair.helpers_follow_order:
            return False
        return pair.has_other_input or self._matching.has_upgraded_compiler(pair)


def _has_edit(kernel: Root) -> bool:
    return kernel.pair is not None and kernel.pair.has_other_input
