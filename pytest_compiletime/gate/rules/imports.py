"""The import rule: importing a module must not compile more, even if that work has only moved there.

All of a library's users wait for an import, also those who never call what it compiles.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_compiletime.gate.alone import is_imported_with, package_of
from pytest_compiletime.gate.attribute.accounts import Ledger
from pytest_compiletime.gate.attribute.needs import Change, Needs, Root
from pytest_compiletime.gate.match.history import History
from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.gate.rules.findings import callees_in_words, finding_alone
from pytest_compiletime.gate.rules.limits import GateLimits
from pytest_compiletime.model import facts
from pytest_compiletime.model.snapshots import Entry, Member, Scope
from pytest_compiletime.model.verdicts import Cause, Finding

# People begin to notice a delay at this length. It is about what importing NumPy takes, or two very small kernels.
MIN_SECONDS = 0.1


def check(findings: Sequence[Finding], ledger: Ledger, limits: GateLimits) -> list[Finding]:
    """Return a finding for each module whose import compiles more or less. `findings` are the other rules'."""
    matching = ledger.matching
    by_module: dict[str, list[Root]] = defaultdict(list)
    for module, root in _roots(matching, limits):
        by_module[module].append(root)
    modules = _with_figures(matching, [module for module in by_module if _is_gated(module, matching)])
    if not modules:
        return []

    needs = Needs(matching)
    # Rough work has changed only where its own finding has outlasted the fresh runs.
    proven = {key for each in findings if each.status.is_proven for key in each.entries}
    unchanged = {pair.run_entry.id for pair in needs.pairs if pair.after.is_rough} - proven
    unchanged.update(account.entry.id for account in ledger.paired if limits.leaves_out(account))
    result = []
    for module in modules:
        change = needs.change(by_module[module], functools.partial(_is_of_sibling, module), unchanged)
        if abs(change.added) > MIN_SECONDS and limits.policy.is_exceeded(abs(change.added), change.before):
            result.append(_finding(module, by_module[module], change, needs, limits))
    return result


def _roots(matching: Matching, limits: GateLimits) -> Iterator[tuple[str, Root]]:
    """Yield each kernel that an import asks for on either side, with that module."""

    def is_root(entry: Entry, member: Member) -> bool:
        if member.origin is None or member.parent is not None or member.needs is None or member.loaded:
            return False
        is_compilers_own = (entry.compiler or "").startswith(package_of(member.origin)) and entry.internal
        return entry.scope is Scope.KERNEL and not is_compilers_own and not limits.leaves_out_entry(entry, member.test)

    for pair in matching.pairs:
        old, new, before, after = pair
        if before.needs is None or not (is_root(old, before) or is_root(new, after)):
            continue
        if before.origin != after.origin and _has_moved(pair, matching):
            if is_root(old, before):
                yield str(before.origin), Root(new.id, before, None, pair)
            if is_root(new, after):
                yield str(after.origin), Root(new.id, None, after, pair)
        elif before.origin is not None and after.origin is not None:
            yield after.origin, Root(new.id, before, after, pair)
    for entry, member, _ in matching.extras:
        if is_root(entry, member):
            yield str(member.origin), Root(entry.id, None, member)
    for entry in matching.vanished.values():
        for member in entry.members:
            if is_root(entry, member) and member.origin in matching.run.modules:
                yield str(member.origin), Root(entry.id, member, None)


def _has_moved(pair: Pair, matching: Matching) -> bool:
    """Say whether an edit is why another import or test has compiled a kernel, and not the order of the tests."""
    old, new, before, after = pair
    if before.origin is not None:
        if before.origin not in matching.run.modules:  # the module is gone, or the run has not imported it
            return False
        if after.origin is not None and old.name != new.name:  # the function has taken its cost to another module
            return False
    if matching.history is History.SAME and not matching.tests.has_new_tests:
        return True
    # Nothing can compile a function before its own module does, and no test comes before the collection.
    is_own = any(
        each.origin and entry.name.startswith(f"{each.origin}.") for entry, each in ((old, before), (new, after))
    )
    return is_own or (before.test is None) != (after.test is None)


def _is_gated(module: str, matching: Matching) -> bool:
    """Say whether users may import a module. None imports a test file."""
    name = module.rpartition(".")[2]
    if not name.isidentifier() or name == "conftest" or name.startswith("test_"):
        return False
    return not any(_is_test_in(module, test) for test in (*matching.run.tests, *matching.run.not_passed))


def _is_test_in(module: str, test: str) -> bool:
    """Say whether a module defines a test. A program is no such test, nor is a doctest, which has its module's name."""
    file, _, name = test.partition("::")
    is_doctest = f"{name}.".startswith(f"{module}.")
    return bool(name) and not is_doctest and f"/{file}".endswith(f"/{module.replace('.', '/')}.py")


def _with_figures(matching: Matching, modules: Sequence[str]) -> Sequence[str]:
    """Return these modules, or none if the baseline is from before imports were gated."""
    members = (member for entry in matching.base.entries.values() for member in entry.members)
    return modules if modules and any(member.needs is not None for member in members) else ()


def _is_of_sibling(module: str, member: Member) -> bool:
    """Say whether another module of the same package compiles a member. Its users are likely to import both."""
    return member.origin != module and is_imported_with(member, package_of(module))


def _finding(module: str, roots: Sequence[Root], change: Change, needs: Needs, limits: GateLimits) -> Finding:
    own = {root.key for root in roots}
    seconds = change.gained if change.added > 0 else change.lost
    moved = [needs.entry(key) for key in sorted(own & seconds.keys(), key=lambda key: -seconds[key])]
    edited = [entry for entry in map(needs.entry, sorted(change.edited)) if not entry.internal]
    details = []
    if moved:
        verb = "now compiles" if change.added > 0 else "no longer compiles"
        details.append(facts.Message(f"the import {verb} {callees_in_words(moved)}"))
    if edited:
        details.append(facts.Message(f"it compiles {callees_in_words(edited)}, which changed"))
    first = next((entry for entry in (*moved, *edited) if not entry.internal), None)
    return finding_alone(Scope.MODULE, module, Cause.IMPORT, change, limits.policy.threshold)._replace(
        file=first.file if first else None,
        line=first.line if first else None,
        test=next((root.after.test for root in roots if root.after is not None), None),
        details=[*details, *needs.upgrades_behind(change)],
        entries=needs.ids([*change.gained, *change.lost, *change.edited]),
    )
