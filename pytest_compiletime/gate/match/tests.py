"""Follows the baseline's tests through moves and renames, so that such a change does not make them new and ungated.

Each test of the baseline gets at most one successor. So if a test gains parameters, one of them stands for it, and the
others are new tests.
"""

from __future__ import annotations

import itertools
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_compiletime.gate.selection import Fate, TestOverlap, filters_no_more
from pytest_compiletime.model.snapshots import Entry, Scope, Snapshot

# The most candidates that are looked at for one test, so that moving thousands takes linear time.
_MAX_CANDIDATES = 64


class _Test(NamedTuple):
    """The parts of a test's id, `file::classes::function[parameters]`, and what the test has compiled."""

    id: str
    file: str
    classes: str
    function: str
    parameters: str
    traces: frozenset[Hashable]

    @property
    def without_folder(self) -> Hashable:
        """All of its id that stays when its file is moved."""
        return posixpath.basename(self.file), self.without_file

    @property
    def without_file(self) -> Hashable:
        """All of its id that stays when its file is renamed."""
        return self.classes, self.function, self.parameters


class _Key(NamedTuple):
    """A part of a test's id that a change may have kept."""

    of: Callable[[_Test], Hashable]
    weak: bool = False  # unrelated tests share it too, as with `test_basic`, so they must not compile unrelated things

    def allows(self, old: _Test, new: _Test) -> bool:
        """Say whether two tests that share this key may be the same test."""
        unrelated = bool(old.traces and new.traces) and old.traces.isdisjoint(new.traces)
        return not (self.weak and unrelated)


# What a deleted test and a new one must share to be taken for the same, the strongest evidence first.
_KEYS: Sequence[_Key] = (
    _Key(lambda test: test.without_folder),
    _Key(lambda test: (test.file, test.function, test.parameters)),
    _Key(lambda test: (test.function, test.parameters), weak=True),
    _Key(lambda test: (test.file, test.function)),
    _Key(lambda test: test.function, weak=True),
)


def find_moves(base: Snapshot, run: Snapshot) -> dict[str, str]:
    """Return the run's id of each test of the baseline that has another id now."""
    base_tests = {*base.tests, *base.not_passed}
    run_tests = dict.fromkeys([*run.tests, *run.not_passed, *(run.deselected or ())])
    missing_ids = [test for test in base.tests if test not in run_tests]
    new_ids = [test for test in run_tests if test not in base_tests]
    if not missing_ids or not new_ids:
        return {}

    overlap = TestOverlap(base, run)
    missing = _described(missing_ids, base, run)
    new = _described(new_ids, run, base)
    deleted = [test for test in missing if overlap.fate_of_test(test.id) is Fate.DELETED]
    left_out = [test for test in missing if overlap.fate_of_test(test.id) is Fate.LEFT_OUT]

    moves: dict[str, str] = {}
    for key in _KEYS:
        _pair_by(moves, deleted, new, key)
    _pair_by_traces(moves, deleted, new)
    # A test that did not pass may have compiled nothing to know it by. If it were taken for new, its kernels would seem
    # deleted, and would not be missed.
    not_passed = [test for test in new if test.id in run.not_passed]
    paying = [test for test in deleted if test.traces]
    _pair_by(moves, paying, not_passed, _Key(lambda test: posixpath.basename(test.file)))
    _pair_by(moves, [test for test in paying if not overlap.has_file(test.file)], not_passed, _Key(lambda test: None))
    # Nor has one that was left out. But under the baseline's own filters, it may have been left out all along.
    if not filters_no_more(run.info.selection, base.info.selection):
        deselected = set(run.deselected or ())
        _pair_by(moves, paying, [test for test in new if test.id in deselected], _Key(lambda test: test.file))
    # A test that the selection left out may well exist still, so it takes more to say that it has moved.
    left_out = [test for test in left_out if not overlap.has_file(test.file)]
    _pair_by(moves, left_out, not_passed, _Key(lambda test: test.without_folder))
    _pair_in_moved_files(moves, left_out, new)
    return moves


def with_moves(base: Snapshot, moves: Mapping[str, str]) -> Snapshot:
    """Return the baseline with its tests, and so its builds, under their new ids."""
    if not moves:
        return base
    entries = {}
    new_ids: dict[str | None, str] = {}
    for key, entry in base.entries.items():
        if any(member.test in moves for member in entry.members):
            entry = _moved_entry(entry, moves)
            new_ids[key] = entry.id
        entries[entry.id] = entry
    accepted = [note._replace(entry=new_ids.get(note.entry, note.entry)) for note in base.accepted]
    tests = [moves.get(test, test) for test in base.tests]
    drawing = [moves.get(test, test) for test in base.drawing]
    stopped_early = frozenset(moves.get(test, test) for test in base.stopped_early)
    return base._replace(entries=entries, tests=tests, drawing=drawing, accepted=accepted, stopped_early=stopped_early)


def followed(base: Snapshot, run: Snapshot) -> Snapshot:
    """Return the baseline with its tests under the ids that they have in the run."""
    return with_moves(base, find_moves(base, run))


def _moved_entry(entry: Entry, moves: Mapping[str, str]) -> Entry:
    members = [member._replace(test=moves.get(member.test or "", member.test)) for member in entry.members]
    key = entry.id
    if entry.scope is Scope.BUILD:
        key = f"{members[0].test}{key.removeprefix(entry.members[0].test or '')}"
    return entry._replace(id=key, members=members)


def _described(ids: Sequence[str], own: Snapshot, other: Snapshot) -> list[_Test]:
    traces: dict[str | None, set[Hashable]] = {test: set() for test in ids}
    for entry in own.entries.values():
        if entry.internal or entry.scope is Scope.STARTUP:
            continue
        for member in entry.members:
            if member.test in traces:
                traces[member.test].update(_traces_of(entry, member.source, entry.id in other.entries))

    tests = []
    for test in ids:
        file, _, rest = test.partition("::")
        qualified_name, _, parameters = rest.partition("[")
        classes, _, function = qualified_name.rpartition("::")
        tests.append(_Test(test, file, classes, function, parameters, frozenset(traces[test])))
    return tests


def _traces_of(entry: Entry, source: str, on_both_sides: bool) -> Iterator[Hashable]:
    """Yield each way in which a kernel or build can be known again, after a change that keeps at least one of them."""
    yield entry.id
    yield entry.compiler, entry.name.rpartition(".")[2]
    if source:
        yield source
    if not on_both_sides:
        yield entry.compiler, entry.file, entry.line, entry.signature


def _pair_by(moves: dict[str, str], old_tests: Sequence[_Test], new_tests: Sequence[_Test], key: _Key) -> None:
    """Pair each old test with a new one that has its key: the one that compiled most of the same, or the first."""
    by_key: dict[Hashable, list[_Test]] = defaultdict(list)
    for new in _still_free(moves, new_tests):
        by_key[key.of(new)].append(new)
    # Those that compiled something choose first, since it matters little where the others go.
    for old in sorted(old_tests, key=lambda test: not test.traces):
        if old.id in moves:
            continue
        same_key = by_key.get(key.of(old), [])
        candidates = [new for new in same_key[:_MAX_CANDIDATES] if key.allows(old, new)]
        if candidates:
            best = max(candidates, key=lambda new: len(new.traces & old.traces))
            same_key.remove(best)
            moves[old.id] = best.id


def _pair_by_traces(moves: dict[str, str], old_tests: Sequence[_Test], new_tests: Sequence[_Test]) -> None:
    """Pair each old test with the new one that compiled most of the same, which finds a test that was renamed."""
    by_trace: dict[Hashable, dict[str, None]] = defaultdict(dict)  # the inner keys are the ids of new tests, in order
    free = {new.id: new for new in _still_free(moves, new_tests)}
    for new in free.values():
        for trace in new.traces:
            by_trace[trace][new.id] = None

    for old in old_tests:
        if old.id in moves:
            continue
        shared: Counter[str] = Counter()
        for trace in old.traces:
            shared.update(itertools.islice(by_trace[trace], _MAX_CANDIDATES))
        if shared:
            best = min(shared, key=lambda test: (-shared[test], test))
            moves[old.id] = best
            for trace in free[best].traces:
                del by_trace[trace][best]


def _pair_in_moved_files(moves: dict[str, str], old_tests: Sequence[_Test], new_tests: Sequence[_Test]) -> None:
    """Pair the namesakes in two files, if any one of them compiled the same in both."""
    namesakes: dict[Hashable, list[_Test]] = defaultdict(list)
    for new in _still_free(moves, new_tests):
        namesakes[new.without_file].append(new)
    pairs = []
    for old in old_tests:
        pairs += [(old, new) for new in namesakes[old.without_file][:_MAX_CANDIDATES]]
    moved_files = {(old.file, new.file) for old, new in pairs if old.traces & new.traces}
    taken = set()
    for old, new in pairs:
        if (old.file, new.file) in moved_files and old.id not in moves and new.id not in taken:
            taken.add(new.id)
            moves[old.id] = new.id


def _still_free(moves: Mapping[str, str], new_tests: Sequence[_Test]) -> list[_Test]:
    taken = set(moves.values())
    return [test for test in new_tests if test.id not in taken]
