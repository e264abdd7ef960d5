"""States what the user has changed about a function that both sides have: its code, its values and its options."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from pytest_compiletime.gate.match.result import Matching, Pair
from pytest_compiletime.model import facts, outlines
from pytest_compiletime.model.outlines import Options
from pytest_compiletime.model.snapshots import Member, Scope
from pytest_compiletime.model.words import two_of

Members = Mapping[str, Sequence[Member]]  # by function name


def edits_of(pair: Pair, matching: Matching) -> Iterator[facts.Detail]:
    """Yield whether a kernel's code has changed, which of its options and values have, and its earlier name."""
    if pair.run_entry.scope is not Scope.KERNEL:
        return
    if pair.base_entry.id == pair.run_entry.former_id:  # the baseline has it under a wrapper's name, or code
        return
    if matching.comparable.sources and pair.before.source and pair.after.source:
        others = [*_own_options(pair, matching), *_inputs(pair, matching)]
        causes = [each for each in others if getattr(each, "name", "") != outlines.OPERATIONS]
        if pair.edited or not causes:
            yield facts.SourceCompared(changed=pair.edited)
        yield from others
    if pair.base_entry.id != pair.run_entry.id:
        yield facts.Renamed(pair.base_entry.name, pair.base_entry.signature, pair.run_entry.signature)


def options_of_extra(name: str, member: Member, matching: Matching) -> Iterator[facts.OptionChanged]:
    """Yield the options that have changed for a function which is now compiled more often."""
    known = matching.base_members.get(name, ())
    if "<lambda>" in name:  # only their code tells these apart
        known = [each for each in known if each.source == member.source]
    in_base = _all_options(known)
    in_run = _all_options(matching.run_members.get(name, ()))
    after = _options(member)
    # A function may be compiled with several sets of options. Only one that is gone can have been changed.
    gone = [each for each in in_base if each not in in_run]
    if after not in in_base and None not in in_base and gone:
        yield from _changed_options(gone[0], after)


def _own_options(pair: Pair, matching: Matching) -> Iterator[facts.OptionChanged]:
    after = _options(pair.after)
    # If the baseline has these options too, then two kernels of one function may have been paired crosswise.
    if after not in _all_options(matching.base_members.get(pair.base_entry.name, ())):
        yield from _changed_options(_options(pair.before), after)


def _options(member: Member) -> Options | None:
    return outlines.from_text(member.outline).options


def _all_options(members: Sequence[Member]) -> list[Options | None]:
    texts = dict.fromkeys(member.outline for member in members if member.outline)
    return [outlines.from_text(text).options for text in texts]


def _changed_options(before: Options | None, after: Options | None, callee: str = "") -> Iterator[facts.OptionChanged]:
    if before is None or after is None:
        return
    for name in {**after, **before}:
        if before.get(name) != after.get(name):
            yield facts.OptionChanged(name, before.get(name), after.get(name), callee)


def _inputs(pair: Pair, matching: Matching) -> Iterator[facts.Detail]:
    """Yield the values that have changed, and the options of the functions that either side has inlined."""
    before, after = outlines.from_text(pair.before.outline), outlines.from_text(pair.after.outline)
    if not pair.before.outline:
        if after.reads and not pair.edited:
            names = two_of(list(after.reads))
            yield facts.Message(f"its own code is the same; the baseline is too old to tell whether these are: {names}")
        return
    called_before = _callees(pair.before, matching.base_members)
    called_after = _callees(pair.after, matching.run_members)
    for name, value in after.reads.items():
        old_value = before.reads.get(name)
        if old_value is None and pair.after.is_rough and not pair.before.is_rough:  # its release noted less
            continue
        is_function = value.startswith(outlines.FUNCTION)
        if is_function and old_value is None and _short(name) in called_before:
            changes = list(_changed_options(called_before[_short(name)], after.options_of(name), name))
            yield from changes
            if not changes:
                yield facts.Message(f"{name} is now inlined into it")
            continue
        if is_function and old_value is not None:
            yield from _changed_options(before.options_of(name), after.options_of(name), name)
        # An edit shows which names it has added. But an array is worth a word, since it becomes part of the code.
        is_part_of_edit = pair.edited and old_value is None and not value.startswith(outlines.ARRAY)
        if old_value != value and not is_part_of_edit:
            yield facts.ReadChanged(name, old_value, value)
    for name in before.functions:
        if name not in after.reads and _short(name) in called_after:
            yield from _changed_options(before.options_of(name), called_after[_short(name)], name)


def _callees(caller: Member, members: Members) -> dict[str, Options | None]:
    """Return the options of each kernel that one calls at any depth, by the last part of its name."""
    found: dict[str, Options | None] = {}
    seen = set()
    pending = list(caller.calls)
    while pending:
        name = pending.pop()
        if name in members and name not in seen:
            seen.add(name)
            found[_short(name)] = _options(members[name][0])
            pending += [callee for member in members[name] for callee in member.calls]
    return found


def _short(name: str) -> str:
    return name.rpartition(".")[2]
