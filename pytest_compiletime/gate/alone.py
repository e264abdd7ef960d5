"""What a kernel costs in a fresh process: its own time, and that of all that it needs, whoever compiled that first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from pytest_compiletime.model.snapshots import Entry, Member, Scope, Snapshot
from pytest_compiletime.model.spans import LINK_SUFFIX, UFUNC_LOOP_SUFFIX

T = TypeVar("T")


class FirstCall(NamedTuple):
    """What the first call of one kernel costs a process that has imported its package and compiled nothing else."""

    entry: Entry
    seconds: float
    own_seconds: float
    needs: int  # how many callees and helpers have the rest


class Graph:
    """The kernels of one side, and what each needs."""

    def __init__(self, side: Snapshot) -> None:
        self.entries = {key: entry for key, entry in side.entries.items() if entry.scope is Scope.KERNEL}
        self.last_steps: dict[str, list[str]] = defaultdict(list)  # a kernel's loop or link, which is recorded apart
        # What was compiled inside a kernel, and is among nobody's needs. Not every compiler tells those.
        self.inside: dict[str, list[str]] = defaultdict(list)
        ids = {(entry.name, entry.signature): key for key, entry in self.entries.items()}
        needed = {key for entry in self.entries.values() for member in entry.members for key in needs_of(member)}
        for key, entry in self.entries.items():
            parent = entry.members[0].parent
            if is_last_step(entry):
                self.last_steps[ids.get((entry.name, entry.signature.rpartition(" ")[0]), "")].append(key)
            elif parent is not None and key not in needed:
                self.inside[parent].append(key)

    def member(self, key: str) -> Member | None:
        """Return the member that stands for a kernel. Of several closures, that is the cheapest that was built."""
        if key not in self.entries:
            return None
        return min(self.entries[key].members, key=lambda member: (member.loaded, member.steady_seconds))

    def links(self, key: str, member: Member) -> list[str]:
        """Return the ids of what one member of a kernel needs directly."""
        return [*needs_of(member), *self.last_steps.get(key, ()), *self.inside.get(key, ())]

    def needed(self, root: str, member: Member, is_free: Callable[[Member], bool]) -> dict[str, Member]:
        """Return all that one member of a kernel needs at any depth, by id, as far as that is not free."""
        found: dict[str, Member] = {}

        def links(key: str) -> list[str]:
            need = self.member(key)
            if need is None or key == root or is_free(need):
                return []
            found[key] = need
            return self.links(key, need)

        reach(self.links(root, member), links)
        return found

    def first_call(self, entry: Entry, member: Member) -> FirstCall:
        """Return what the first call of one member of a kernel costs."""
        found = self.needed(entry.id, member, lambda need: is_imported_with(need, package_of(entry.name)))
        of_needs = sum(sum(needed_part(each, seconds_by_phase(each)).values()) for each in found.values())
        return FirstCall(entry, member.steady_seconds + of_needs, member.steady_seconds, len(found))


def first_calls(side: Snapshot) -> list[FirstCall]:
    """Return the slowest first call of each function that can be called, the slowest function first."""
    graph = Graph(side)
    calls = []
    for entry in graph.entries.values():
        calls += [graph.first_call(entry, member) for member in entry.members if is_called(entry, member)]
    calls.sort(key=lambda call: call.seconds)
    slowest = {(call.entry.compiler, call.entry.name): call for call in calls}
    return sorted(slowest.values(), key=lambda call: -call.seconds)


def is_called(entry: Entry, member: Member) -> bool:
    """Say whether somebody may wait for a member's first call.

    A call of what is compiled already leaves no trace. So a callee counts as called if its name is public.
    """
    if entry.scope is not Scope.KERNEL or entry.internal or is_last_step(entry):
        return False
    if member.needs is None or member.loaded or member.failed or is_imported_with(member, package_of(entry.name)):
        return False
    if member.parent is None or any(each.member.parent is None for each in entry.occurrences):
        return True
    return not member.stepwise and "<" not in entry.name and not entry.name.rpartition(".")[2].startswith("_")


def is_last_step(entry: Entry) -> bool:
    """Say whether an entry is the ufunc loop or the link step of another."""
    return entry.signature.endswith((UFUNC_LOOP_SUFFIX, LINK_SUFFIX))


def needs_of(member: Member) -> list[str]:
    """Return the ids of the kernels that a member has asked for."""
    return (member.needs or "").split()


def package_of(name: str) -> str:
    """Return the top-level package of a function or a module."""
    return name.partition(".")[0]


def is_imported_with(member: Member, package: str) -> bool:
    """Say whether importing a package has compiled a member already."""
    return member.origin is not None and package_of(member.origin) == package


def seconds_by_phase(member: Member) -> dict[str, float]:
    """Return the time of each of a member's phases."""
    return {phase: cost.steady_seconds for phase, cost in member.phases.items()}


def needed_part(member: Member, by_phase: Mapping[str, T]) -> Mapping[str, T]:
    """Return the phases that a caller needs of a callee. A stepwise compiler only traces one."""
    if member.stepwise:
        return {phase: each for phase, each in by_phase.items() if phase == "frontend"}
    return by_phase


def reach(start: Iterable[str], links: Callable[[str], Iterable[str]]) -> set[str]:
    """Return these keys, and all that their links lead to at any depth."""
    reached = set(start)
    pending = list(reached)
    while pending:
        unseen = set(links(pending.pop())) - reached
        reached |= unseen
        pending += unseen
    return reached
