"""Moves a caller's growth to the callee that caused it.

A larger callee is linked into each of its callers, and makes their native phases slower. That is one cause, so it
should be one finding.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

from pytest_compiletime.gate.attribute.accounts import PairedAccount
from pytest_compiletime.model.snapshots import Scope
from pytest_compiletime.model.spans import is_final_step

# The work of unchanged code moves by less than this share of a kernel's time, from one run to the next.
_UNCHANGED = 0.02


def move_charges_to_callees(paired: list[PairedAccount]) -> None:
    """For each kernel that moved without having changed itself, move its charges to a callee that did change."""
    kernels = [account for account in paired if account.entry.scope is Scope.KERNEL]
    # Of the signatures of one function, the one that moved most comes last, and so stands for the function.
    changed = sorted(filter(_changed_itself, kernels), key=lambda account: abs(account.added_seconds))
    changed_by_name = {account.entry.name: account for account in changed}
    if not changed_by_name:
        return
    callees: dict[str, set[str]] = defaultdict(set)
    for account in kernels:
        callees[account.entry.name].update(account.member.calls)

    for caller in kernels:
        added = caller.added_seconds
        if _changed_itself(caller) or abs(added) < _UNCHANGED * caller.baseline_seconds:
            continue
        names = reachable([caller.entry.name], callees)
        # A ufunc's loop or a link step has the name of the function that it finishes, which counts as its callee.
        if not is_final_step(caller.entry.signature):
            names.remove(caller.entry.name)
        candidates = [changed_by_name[name] for name in sorted(names) if name in changed_by_name]
        if candidates:
            # Multiplying picks the callee that moved most in the caller's own direction.
            _move(caller, max(candidates, key=lambda callee: callee.added_seconds * added))


def _changed_itself(account: PairedAccount) -> bool:
    """Say whether the kernel itself is different, and not only what is linked into it."""
    if account.extras or account.dropped:
        return True
    if account.pair.edited and not is_final_step(account.entry.signature):
        return True
    python_seconds = 0.0
    for phase, seconds in account.by_phase.items():
        cost = account.member.phases.get(phase)
        if cost is not None and not cost.native:
            python_seconds += seconds
    return abs(python_seconds) > _UNCHANGED * account.baseline_seconds


def reachable(names: Collection[str], links: Mapping[str, set[str]]) -> set[str]:
    """Return these functions' names, and all that their links lead to at any depth."""
    reached = set(names)
    pending = list(names)
    while pending:
        unseen = links.get(pending.pop(), set()) - reached
        reached |= unseen
        pending += unseen
    return reached


def _move(caller: PairedAccount, callee: PairedAccount) -> None:
    callee.callers.append(caller.entry)
    for phase, seconds in caller.by_phase.items():
        callee.by_phase[phase] = callee.by_phase.get(phase, 0.0) + seconds
    caller.by_phase = {}
    caller.by_cause = {}
