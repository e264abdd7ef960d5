"""Pairs a vanished entry with a new one, so that a renamed kernel is charged only its difference."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable

from pytest_compiletime.gate.match.members import match_members
from pytest_compiletime.gate.match.result import Matching, source_failed
from pytest_compiletime.gate.pricing import has_same_work, total_work
from pytest_compiletime.gate.selection import TestOverlap
from pytest_compiletime.model.snapshots import Entry, Scope

# The most candidates that are looked at for one entry, so that renaming thousands of builds takes linear time.
MAX_CANDIDATES = 64
_INNERMOST_BRACKETS = re.compile(r"\([^()\[\]]*\)|\[[^()\[\]]*\]")

Key = Callable[[Entry], Hashable]
Condition = Callable[[TestOverlap, Entry, Entry], bool]


def match_renamed(matching: Matching, unmatched: list[Entry]) -> list[Entry]:
    """Pair what can be paired with a vanished entry, by the strongest evidence first. Return the rest."""
    unmatched = _pair_by(matching, unmatched, _source_and_signature, _moved)
    unmatched = _pair_by(matching, unmatched, _name_and_code, _replaced)
    unmatched = _pair_by(matching, unmatched, _name_and_test, _replaced_by_the_user)
    unmatched = _pair_by(matching, unmatched, _function, _outdated)
    unmatched = _pair_by(matching, unmatched, _short_name_and_signature, _outdated)
    if not unmatched:
        return []
    known = {entry.name for entry in matching.base.entries.values() if entry.scope is Scope.KERNEL}

    def renamed_and_edited(tests: TestOverlap, old: Entry, new: Entry) -> bool:
        # Another signature of a function that the baseline has is no new name for some other function.
        is_known = new.name in known and "<" not in new.name
        # A test that stopped early may not have got as far as the old one.
        if old.members[0].test in matching.run.stopped_early and old.name not in matching.removed:
            return False
        return not is_known and _replaced_by_the_user(tests, old, new)

    return _pair_by(matching, unmatched, _test_alone, renamed_and_edited)


def _pair_by(matching: Matching, unmatched: list[Entry], key: Key, condition: Condition) -> list[Entry]:
    """Pair each entry with the vanished one that has its key, meets the condition, and is closest to it in work."""
    if not unmatched:
        return []
    vanished: dict[Hashable, list[Entry]] = defaultdict(list)
    for entry in matching.vanished.values():
        vanished[key(entry)].append(entry)

    left = []
    for new in unmatched:
        same_key = vanished.get(key(new), [])
        candidates = [old for old in same_key[:MAX_CANDIDATES] if condition(matching.tests, old, new)]
        if not candidates:
            left.append(new)
            continue
        work = total_work(new.members[0])
        closest = min(candidates, key=lambda old: abs(total_work(old.members[0]) - work))
        same_key.remove(closest)
        del matching.vanished[closest.id]
        match_members(matching, closest, new)
    return left


def _source_and_signature(entry: Entry) -> Hashable:
    """Finds a function that has a new name.

    Where the source is not known, as for a build, the name stands in. One that failed is known by its failure instead.
    """
    first = entry.members[0]
    if first.source or source_failed(first):
        return entry.compiler, first.code, entry.signature
    return entry.compiler, entry.name, entry.signature


def _name_and_code(entry: Entry) -> Hashable:
    """Finds a function that is now called with other types."""
    return entry.compiler, entry.name, entry.members[0].code


def _name_and_test(entry: Entry) -> Hashable:
    """Finds a function that was edited and has a new signature too."""
    return entry.compiler, entry.name, entry.members[0].test


def _function(entry: Entry) -> Hashable:
    """Finds a function that has a new signature, whichever test reaches it."""
    return entry.compiler, entry.name


def _short_name_and_signature(entry: Entry) -> Hashable:
    """Finds a function that was edited and moved to another module."""
    return entry.compiler, entry.name.rpartition(".")[2], entry.signature


def _test_alone(entry: Entry) -> Hashable:
    """Finds a function that was both renamed and edited."""
    first = entry.members[0]
    return entry.compiler, first.payer, first.parent is None


def _moved(tests: TestOverlap, old: Entry, new: Entry) -> bool:
    if new.scope is Scope.BUILD:
        # The build in a shared fixture moves to whichever test is first.
        return not tests.is_new(new.members[0]) or old.members[0].test not in tests.passed
    if tests.is_gone(old):
        return True
    return not new.internal and has_same_work(old.members[0], new.members[0])


def _replaced(tests: TestOverlap, old: Entry, new: Entry) -> bool:
    return tests.is_gone(old) and not tests.is_new(new.members[0])


def _replaced_by_the_user(tests: TestOverlap, old: Entry, new: Entry) -> bool:
    return _replaced(tests, old, new) and not old.internal and not new.internal


def _outdated(tests: TestOverlap, old: Entry, new: Entry) -> bool:
    """Say whether one of the user's named functions has lost this signature for good."""
    if old.scope is not Scope.KERNEL or old.internal or new.internal or new.name.endswith(">"):
        return False
    if tests.is_gone(old):
        return new.members[0].test not in tests.drawing
    # Its test did not run. But a function that was edited to take other arguments cannot have its old signature.
    is_top_level = old.name == new.name and "." in new.name and "<" not in new.name
    edited = old.members[0].source != new.members[0].source
    return is_top_level and edited and _count_arguments(old.signature) != _count_arguments(new.signature)


def _count_arguments(signature: str) -> int:
    arguments = signature.removeprefix("(").rpartition(")")[0]
    while _INNERMOST_BRACKETS.search(arguments):
        arguments = _INNERMOST_BRACKETS.sub("_", arguments)
    return len(arguments.split(",")) if arguments else 0
